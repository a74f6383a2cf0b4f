/* The float32 loops of pooling. */
#ifndef WK_CPU_POOL_KERNELS_H
#define WK_CPU_POOL_KERNELS_H

#include "cpu/pool.h"

/* Adjacent outputs in one row of one plane. */
typedef struct wk_pool_run {
  int64_t plane, row, first, count;
} wk_pool_run;

/* The taps of one output that lie on the input: first, first + dilation... up to before end. */
typedef struct wk_pool_taps {
  int64_t first, end;
} wk_pool_taps;

static inline wk_pool_taps wk_pool_taps_of(const wk_window *window, int64_t output) {
  int64_t start = output * window->stride - window->padding;
  int64_t first = start >= 0 ? start : start + wk_round_up(-start, window->dilation);
  return (wk_pool_taps){first,
                        wk_min(start + (window->kernel - 1) * window->dilation + 1, window->input)};
}

/* The pixels under one window of a channels-last image. */
typedef struct wk_pool_window {
  const float *first;
  int64_t channels, rows, columns, row_step, column_step;
} wk_pool_window;

/* Pairs of channels-last rows that are 2 * width long. Each pixel has room for whole vectors. */
typedef struct wk_pixel_pairs {
  float *pixels;
  uint8_t *choices; /* for each 2 by 2 window and channel, the corner with the maximum */
  int64_t pairs, width, channels;
  int64_t pitch, choice_pitch;
} wk_pixel_pairs;

typedef struct wk_pool_kernels {
  /* Maxima, or the sums for averages, for planes whose positions, padding included, fit 32 bits.
   * `indices` may be NULL. */
  void (*reduce)(const wk_pool_shape *shape, const float *input, wk_pool_run run, float *values,
                 int64_t *indices);

  /* For 2 by 2 windows that tile the input, given as `pairs` of rows that are 2 * width long. */
  void (*halve)(wk_pool_kind kind, const float *input, int64_t pairs, int64_t width, float *output);
  void (*halve_max_grad)(const float *input, const float *output_grad, int64_t pairs, int64_t width,
                         float *input_grad);
  void (*halve_average_grad)(const float *output_grad, int64_t pairs, int64_t width,
                             float *input_grad);

  /* In place, with the maxima or their gradients at the start of the pixels. */
  void (*halve_pixels)(wk_pixel_pairs rows);
  void (*spread_pixels)(wk_pixel_pairs rows);

  void (*max_pixels)(const wk_pool_window *window, float *output);
  void (*average_pixels)(const wk_pool_window *window, double divisor, float *output);
} wk_pool_kernels;

#endif
