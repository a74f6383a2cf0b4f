/* Normalisation of contiguous floats, forward and backward. */
#ifndef WK_CPU_NORM_H
#define WK_CPU_NORM_H

#include "base/threads.h"

typedef enum wk_norm_kind {
  WK_NORM_BATCH, /* finds the moments of each channel */
  WK_NORM_FIXED, /* is given them */
  WK_NORM_LAYER, /* finds the moments of each row, and keeps none */
  WK_NORM_RMS,   /* the same about zero; `inner` is 1 */
} wk_norm_kind;

/* The input is [outer, channels, inner]. The weight, the bias, their gradients and the moments have
 * a value for each channel. */
typedef struct wk_norm {
  wk_norm_kind kind;
  wk_dtype dtype; /* float32 or float64 */
  int64_t outer, channels, inner;
  int64_t groups; /* for the kinds with rows: the channels of one sample make this many */
  double eps;
  const void *input, *weight, *bias; /* the last two may be NULL */
  void *mean, *variance;             /* written only by the forward pass of WK_NORM_BATCH */
  void *output;                      /* or the input's gradient */

  /* For the forward pass of the kinds without rows: `addend`, if given, is added, and relu follows.
   */
  bool rectifies;
  const void *addend;

  const void *grad;              /* asks for the backward pass */
  void *grad_weight, *grad_bias; /* the last may be NULL for the kinds with rows */
} wk_norm;

/* The bytes of scratch for the backward pass of the kinds with rows. Nothing else needs any. */
int64_t wk_norm_scratch(const wk_norm *norm, int threads);

void wk_norm_run(const wk_norm *norm, int threads, void *scratch);

typedef struct wk_norm_loops {
  void (*channels)(const wk_norm *norm, wk_range channels);

  /* The backward pass adds the weight's gradient to `sums`, and the bias's after it. As many zeros
   * again follow, for it to work in. */
  void (*rows)(const wk_norm *norm, wk_range rows, double *sums);
} wk_norm_loops;

typedef struct wk_norm_kernels {
  wk_norm_loops f32, f64;
  void (*add_rows)(float *sum, const float *const *rows, int count, int64_t size); /* two or more */
} wk_norm_kernels;

#endif
