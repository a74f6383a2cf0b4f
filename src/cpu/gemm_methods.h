/* The ways to compute one product on one thread, among which gemm.c chooses. */
#ifndef WK_CPU_GEMM_METHODS_H
#define WK_CPU_GEMM_METHODS_H

#include "cpu/gemm.h"

enum {
  WK_GEMM_PANELS,
  WK_GEMM_DOTS,
  WK_GEMM_STREAMED_DOTS,
  WK_GEMM_STREAMED_ROWS,
  WK_GEMM_OPENBLAS,
  WK_GEMM_INTEGER
};

/* Each `prepare` sets the method, blocks and part_bytes for pieces of C of at most m by n. Each
 * `run` computes one such piece, to whose corner `args` point. The first says whether it has
 * called `finish`. */
void wk_gemm_float_prepare(wk_gemm_plan *plan, int64_t m, int64_t n);
bool wk_gemm_float_run(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m, int64_t n,
                       void *scratch);

void wk_gemm_blas_prepare(wk_gemm_plan *plan, int64_t m, int64_t n);
void wk_gemm_blas_run(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m, int64_t n,
                      void *scratch);

/* How many of `threads` may call OpenBLAS at once. */
int wk_gemm_blas_threads(const struct wk_openblas *blas, int threads);

static inline int64_t wk_gemm_item_size(wk_dtype dtype) { return dtype == WK_FLOAT32 ? 4 : 8; }

/* The size of the equal blocks, of about `limit` at most, that make up `size`. */
static inline int64_t wk_even_block(int64_t size, int64_t limit, int64_t multiple) {
  return size <= limit ? size : wk_round_up(wk_ceil_div(size, wk_ceil_div(size, limit)), multiple);
}

#endif
