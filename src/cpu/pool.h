/* Two-dimensional pooling and its gradients, on contiguous planes.
 *
 * One plan serves both directions, and none needs scratch. Every function overwrites its results,
 * which do not depend on the number of threads. */
#ifndef WK_CPU_POOL_H
#define WK_CPU_POOL_H

#include "cpu/cpu.h"
#include "cpu/window.h"

typedef enum wk_pool_kind {
  WK_POOL_MAX,
  WK_POOL_AVERAGE,          /* dilation must be 1 */
  WK_POOL_ADAPTIVE_AVERAGE, /* reads only `input` and `output` of each window */
  WK_POOL_ADAPTIVE_MAX,     /* likewise; only for wk_max_pool, with indices */
} wk_pool_kind;

/* input [planes][y.input][x.input] and output [planes][y.output][x.output]. Each must have a size
 * in bytes that fits int64_t, and may be empty. */
typedef struct wk_pool_shape {
  wk_pool_kind kind;
  wk_dtype dtype; /* WK_FLOAT32 or WK_FLOAT64 */
  int64_t planes;
  wk_window y, x;

  /* For WK_POOL_AVERAGE. */
  bool count_include_pad;
  int64_t divisor_override; /* 0 for none */
} wk_pool_shape;

/* Plain data, which may be copied. */
typedef struct wk_pool_plan {
  wk_pool_shape shape;
  const struct wk_pool_kernels *kernels; /* NULL where plain loops do the work */
  bool halves;                           /* 2 by 2 windows that tile the input */
  int parts;
  int64_t taps; /* about the most in a window */
} wk_pool_plan;

wk_status wk_pool_prepare(wk_pool_plan *plan, const wk_pool_shape *shape, const wk_cpu *cpu,
                          int threads);

/* `indices`, which may be NULL, gets each maximum's position in its plane, counted from 1. The
 * first of equal maxima wins, and the last NaN beats them all. A window that holds only padding
 * gives minus infinity and the index 0. */
void wk_max_pool(const wk_pool_plan *plan, const void *input, void *output, int64_t *indices);

/* Finds the maxima again, which for small windows costs less than keeping their indices. */
void wk_max_pool_grad(const wk_pool_plan *plan, const void *input, const void *output_grad,
                      void *input_grad);

/* Fails if an index is neither 0 nor within the plane. */
wk_status wk_max_pool_grad_from_indices(const wk_pool_plan *plan, const int64_t *indices,
                                        const void *output_grad, void *input_grad);

/* For both kinds of average. A window that holds only padding gives 0. */
void wk_average_pool(const wk_pool_plan *plan, const void *input, void *output);
void wk_average_pool_grad(const wk_pool_plan *plan, const void *output_grad, void *input_grad);

/* The values of any kind of float32 pooling of `channels` at a time, which are adjacent in the
 * input and the output. In the input, the pixels of all images are one pitch apart. */
typedef struct wk_pool_pixels {
  const float *input;
  float *output;
  int64_t channels, input_pitch;
} wk_pool_pixels;

void wk_pool_channels_last(const wk_pool_plan *plan, const wk_cpu *cpu, wk_pool_pixels pixels);

#endif
