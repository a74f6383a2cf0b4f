/* Softmax and its logarithm along the middle dim of contiguous [outer, size, inner] floats. */
#ifndef WK_CPU_SOFTMAX_H
#define WK_CPU_SOFTMAX_H

#include "base/threads.h"

typedef struct wk_softmax {
  wk_dtype dtype; /* float32 or float64 */
  bool is_log;
  int64_t outer, size, inner;
  const void *input; /* with `grad`, the result of the forward pass */
  const void *grad;  /* asks for the backward pass */
  void *output;
} wk_softmax;

void wk_softmax_run(const wk_softmax *softmax, int threads);

/* Does a range of the outer * inner lines. */
typedef void wk_softmax_loop(const wk_softmax *softmax, wk_range lines);

typedef struct wk_softmax_kernels {
  wk_softmax_loop *f32, *f64;
} wk_softmax_kernels;

#endif
