/* Matrix products: C = alpha * A * B + beta * C + bias, over a batch.
 *
 * Prepare once for given sizes and strides, then run any number of times, from any thread. Nothing
 * here allocates, and one plan always gives the same bits for the same data. */
#ifndef WK_CPU_GEMM_H
#define WK_CPU_GEMM_H

#include "base/status.h"
#include "cpu/cpu.h"

typedef struct wk_gemm_options {
  const wk_cpu *cpu;
  int threads;
  bool openblas; /* for float32; float64 always uses it */
} wk_gemm_options;

/* The kernels that WICK_ISA and WICK_GEMM ask for. */
wk_gemm_options wk_gemm_defaults(int threads);

/* In elements. Those of A and B may be anything, zero included. */
typedef struct wk_gemm_strides {
  int64_t row, column;
} wk_gemm_strides;

/* One dimension of the batch, and the stride of each operand along it. */
typedef struct wk_gemm_batch {
  int64_t size, a, b, c;
} wk_gemm_batch;

/* A is m by k, B is k by n and C is m by n. Any size may be zero. The rows of C are contiguous, and
 * its elements overlap neither each other nor an operand. */
typedef struct wk_gemm_shape {
  wk_dtype dtype; /* WK_FLOAT32, WK_FLOAT64 or WK_INT64 */
  int batch_dims; /* 0 for a single product */
  int64_t m, n, k;
  wk_gemm_strides a, b;
  int64_t c_row;
  wk_gemm_batch batch[WK_MAX_DIMS - 2];
} wk_gemm_shape;

/* Plain data, which may be copied. Only `scratch_bytes` is for the caller. */
typedef struct wk_gemm_plan {
  int64_t scratch_bytes;

  const struct wk_gemm_kernels *kernels;
  const struct wk_openblas *blas;
  int method;
  int parts, row_cuts, column_cuts;
  bool flipped; /* a single column is computed as a single row, with A and B exchanged */
  bool copy_a, copy_b;
  int64_t products;
  int64_t block_m, block_n, block_k;
  int64_t a_scratch_at, part_bytes;
  wk_gemm_shape shape;
} wk_gemm_plan;

typedef struct wk_gemm_args {
  const void *a, *b;
  const void *bias; /* n contiguous values added to every row, or NULL */
  void *c;

  /* With a beta of 0, C is never read. int64 products wrap around, and take alpha as 1 and any
   * other beta as 1. */
  double alpha, beta;
} wk_gemm_args;

/* Fails for another dtype, and when OpenBLAS is needed and missing. */
wk_status wk_gemm_prepare(wk_gemm_plan *plan, const wk_gemm_shape *shape, wk_gemm_options options);

/* `scratch` is plan->scratch_bytes long and aligned to 64 bytes. */
void wk_gemm_run(const wk_gemm_plan *plan, const wk_gemm_args *args, void *scratch);

#endif
