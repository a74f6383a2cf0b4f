/* The float32 loops of convolution. */
#ifndef WK_CPU_CONV_KERNELS_H
#define WK_CPU_CONV_KERNELS_H

#include "cpu/window.h"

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

/* What becomes of the sums of channels-last pixels: target = clamp(sum + bias + addend). */
typedef struct wk_pixel_results {
  float *target;
  const float *bias, *addend; /* either may be NULL, and `addend` may be `target` */
  int64_t target_pitch, addend_pitch;
  float low, high;
} wk_pixel_results;

/* `multiply_pixels` does best with a multiple of this many. */
enum { WK_TILE_PIXELS = 6 };

/* Pixels times a panel of filters. For each run, pixel i takes the floats from `begin` to before
 * `end` at sources[run * run_stride + i], and each of those meets the next row of the panel. */
typedef struct wk_pixel_product {
  int64_t pixels, channels;
  const float *const *sources;
  int64_t runs, run_stride, begin, end;
  const float *filters; /* rows of whole vectors */
  bool streams;         /* the filters that follow these are next, and in no near cache */
  wk_pixel_results results;
} wk_pixel_product;

/* A row of a convolution whose groups have `group` channels each, a number that divides the lanes.
 * For each vector of channels, the filters have a vector for each row, group member and column. */
typedef struct wk_depthwise_row {
  int64_t channels, group;
  wk_window x;
  int64_t rows, kernel_rows;     /* those on the image, and all */
  const float *source, *filters; /* at the first of `rows` */
  int64_t row_step, pixel_step;
  wk_pixel_results results;
} wk_depthwise_row;

/* A tile on its way from Winograd's points, of which some rows and columns are kept. */
typedef struct wk_winograd_tile_results {
  int tile, rows, columns;
  int64_t channels, width; /* whole vectors, and the pixels in a row of the image */
  const float *points;
  int64_t point_stride;
  wk_pixel_results results;
} wk_winograd_tile_results;

typedef struct wk_conv_kernels {
  int lanes, panel_vectors;

  /* Writes run after run. The bias follows the weights. */
  void (*correlate)(const wk_pixel_runs *runs, const float *weights, float *results);

  /* Adds, for each tap, the sum of its pixels times those of the contiguous `gradient`. */
  void (*correlate_gradient)(const wk_pixel_runs *runs, const float *gradient, float *sums);

  void (*rectify)(float *values, int64_t count);

  void (*to_points)(const wk_winograd_square *square);
  void (*from_points)(const wk_winograd_square *square); /* not for the source */
  void (*finish_tile)(const wk_winograd_tile_results *tile);

  /* Copies a row of pixels with few channels, so that those are last. */
  void (*interleave)(float *to, const float *from, int64_t channel_step, int64_t pixel_step,
                     int64_t channels, int64_t pixels);

  void (*multiply_pixels)(const wk_pixel_product *product);
  void (*depthwise_row)(const wk_depthwise_row *row);
} wk_conv_kernels;

#endif
