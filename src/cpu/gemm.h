/* Matrix products: C = alpha * A * B + beta * C + bias, over a batch.
 *
 * Prepare once for given sizes and strides, then run any number of times, from any thread. Nothing
 * here allocates, and one plan always gives the same bits for the same data. */
#ifndef WK_CPU_GEMM_H
#define WK_CPU_GEMM_H

#include "base/status.h"
#include "cpu/cpu.h"
#include "tensor/layout.h"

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
  bool b_is_packed; /* by the kernels' `pack`, so its strides mean nothing; float32 only */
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

  /* Optional. Is given each finished block of C, on the thread that still has it in its cache. The
   * rows are plan->shape.c_row apart. */
  void (*finish)(const void *data, const void *corner, int64_t rows, int64_t columns);
  const void *finish_data;
} wk_gemm_args;

/* Along the dim that is `from_end` places before the matrices; 0 where the factor is broadcast. */
static inline int64_t wk_batch_stride(const wk_layout *factor, int from_end) {
  int axis = factor->ndim - 2 - from_end;
  return axis < 0 || factor->shape[axis] == 1 ? 0 : factor->stride[axis];
}

/* Whether a float32 B that serves many products is worth a packed copy. */
bool wk_gemm_gains_by_packing(int64_t m, int64_t n, int64_t k);

/* Fails for another dtype, and when OpenBLAS is needed and missing. */
wk_status wk_gemm_prepare(wk_gemm_plan *plan, const wk_gemm_shape *shape, wk_gemm_options options);

/* `scratch` is plan->scratch_bytes long and aligned to 64 bytes. */
void wk_gemm_run(const wk_gemm_plan *plan, const wk_gemm_args *args, void *scratch);

#endif
