/* The float32 loops of convolution that are not matrix products. */
#ifndef WK_CPU_CONV_KERNELS_H
#define WK_CPU_CONV_KERNELS_H

#include "base/status.h"

/* `correlate` takes runs this many at a time, and its tables and results are padded to suit. */
enum { WK_RUNS_TOGETHER = 8 };

/* A band of one target channel, whose rows are cut into runs of one vector of pixels. Lane i of run
 * r reads, for tap t, source[run_at[r] + tap_at[t] + i * step]; whole vectors are read. */
typedef struct wk_pixel_runs {
  const float *source;
  const int32_t *run_at, *tap_at;
  int64_t rows, columns, taps, step;
} wk_pixel_runs;

/* The transforms of Winograd's method for 3 by 3 kernels. Each maps a square of channel vectors to
 * or from the (tile + 2) squared points at which convolution is a plain product. */
typedef enum wk_winograd_operand {
  WK_WINOGRAD_SOURCE, /* (tile + 2) squared pixels */
  WK_WINOGRAD_WEIGHT, /* nine taps */
  WK_WINOGRAD_TARGET, /* tile squared pixels */
} wk_winograd_operand;

typedef struct wk_winograd_square {
  wk_winograd_operand operand;
  int tile;         /* 2 or 4 */
  int64_t channels; /* whole vectors */
  float *cells[36]; /* the pixels or taps, row by row */
  float *points;
  int64_t point_stride;
  const float *bias; /* added on the way from points; may be NULL */
} wk_winograd_square;

typedef struct wk_conv_kernels {
  /* Writes run after run. The bias follows the weights. */
  void (*correlate)(const wk_pixel_runs *runs, const float *weights, float *results);

  /* Adds, for each tap, the sum of its pixels times those of the contiguous `gradient`. */
  void (*correlate_gradient)(const wk_pixel_runs *runs, const float *gradient, float *sums);

  void (*to_points)(const wk_winograd_square *square);
  void (*from_points)(const wk_winograd_square *square); /* not for the source */
} wk_conv_kernels;

#endif
