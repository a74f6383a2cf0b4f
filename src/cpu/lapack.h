/* The LAPACK routines in OpenBLAS. Matrices are column-major, and Fortran takes the length of each
 * string after all other arguments. */
#ifndef WK_CPU_LAPACK_H
#define WK_CPU_LAPACK_H

#include "cpu/openblas.h"

typedef struct wk_lapack {
  const wk_openblas *blas;
  void (*getrf)(const int *m, const int *n, void *a, const int *lda, int *pivots, int *info);
  void (*getrs)(const char *trans, const int *n, const int *nrhs, const void *a, const int *lda,
                const int *pivots, void *b, const int *ldb, int *info, size_t);
  void (*potrf)(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t);
  void (*trsm)(const char *side, const char *uplo, const char *trans, const char *diag,
               const int *m, const int *n, const void *alpha, const void *a, const int *lda,
               void *b, const int *ldb, size_t, size_t, size_t, size_t);
  void (*geqrf)(const int *m, const int *n, void *a, const int *lda, void *tau, void *work,
                const int *lwork, int *info);
  void (*orgqr)(const int *m, const int *n, const int *k, void *a, const int *lda, const void *tau,
                void *work, const int *lwork, int *info);
  void (*syevd)(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w,
                void *work, const int *lwork, int *iwork, const int *liwork, int *info, size_t,
                size_t);
  void (*gesdd)(const char *jobz, const int *m, const int *n, void *a, const int *lda, void *s,
                void *u, const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork,
                int *iwork, int *info, size_t);
} wk_lapack;

/* The routines for float32 or float64. The table lasts as long as the process. */
wk_status wk_lapack_load(wk_dtype dtype, const wk_lapack **lapack);

#endif
