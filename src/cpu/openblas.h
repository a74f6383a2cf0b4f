/* OpenBLAS, loaded at first use. */
#ifndef WK_CPU_OPENBLAS_H
#define WK_CPU_OPENBLAS_H

#include <cblas.h>

#include "base/status.h"

typedef struct wk_openblas {
  void *library; /* for dlsym, to reach LAPACK */
  __typeof__(cblas_sgemm) *sgemm;
  __typeof__(cblas_dgemm) *dgemm;
  __typeof__(cblas_sgemv) *sgemv;
  __typeof__(cblas_dgemv) *dgemv;

  /* More than 1 only for a copy that the host loaded, which should not be run inside our pool. */
  __typeof__(openblas_get_num_threads) *threads;
} wk_openblas;

/* Starts no thread. Cheap after the first call; the table lasts as long as the process. */
wk_status wk_openblas_load(const wk_openblas **blas);

#endif
