#include "base/threads.h"
#include "cpu/isa/conv_results.h"

enum {
  TAPS_TOGETHER = 10, /* a 3 by 3 kernel and its bias */
  MANY_TAPS = 128,    /* make a single row take long */
};

VEC_INLINE void correlate_by(const wk_pixel_runs *runs, int64_t step, const float *weights,
                             float *results) {
  int64_t count = runs->rows * wk_ceil_div(runs->columns, VEC_LANES), taps = runs->taps;
  const int32_t *tap_at = runs->tap_at;
  for (int64_t first = 0; first < count; first += WK_RUNS_TOGETHER) {
    if (taps >= MANY_TAPS && wk_should_stop()) return;
    const float *source[WK_RUNS_TOGETHER];
    vec sums[WK_RUNS_TOGETHER];
    UNROLLED for (int r = 0; r < WK_RUNS_TOGETHER; r++) {
      source[r] = runs->source + runs->run_at[first + r];
      sums[r] = vec_splat(weights[taps]);
    }
    for (int64_t t = 0; t < taps; t++) {
      vec weight = vec_splat(weights[t]);
      UNROLLED for (int r = 0; r < WK_RUNS_TOGETHER; r++) {
        sums[r] = vec_fma(load_every(source[r] + tap_at[t], step), weight, sums[r]);
      }
    }
    UNROLLED for (int r = 0; r < WK_RUNS_TOGETHER; r++) {
      vec_store(results + (first + r) * VEC_LANES, sums[r]);
    }
  }
}

static void correlate(const wk_pixel_runs *runs, const float *weights, float *results) {
  if (runs->step == 1)
    correlate_by(runs, 1, weights, results);
  else if (runs->step == 2)
    correlate_by(runs, 2, weights, results);
  else
    correlate_by(runs, runs->step, weights, results);
}

VEC_INLINE void correlate_gradient_by(const wk_pixel_runs *runs, int64_t step,
                                      const float *gradient, float *totals) {
  int64_t columns = runs->columns;
  for (int64_t first = 0; first < runs->taps; first += TAPS_TOGETHER) {
    if (first >= MANY_TAPS && wk_should_stop()) return;
    const float *source[TAPS_TOGETHER];
    vec sums[TAPS_TOGETHER];
    UNROLLED for (int t = 0; t < TAPS_TOGETHER; t++) {
      source[t] = runs->source + runs->tap_at[wk_min(first + t, runs->taps - 1)];
      sums[t] = vec_zero();
    }
    const int32_t *run_at = runs->run_at;
    for (int64_t y = 0; y < runs->rows; y++) {
      for (int64_t x = 0; x < columns; x += VEC_LANES, run_at++) {
        int count = (int)wk_min(VEC_LANES, columns - x);
        vec factor = load_some(gradient + y * columns + x, count);
        /* A zero factor would not cancel an infinity in an unused lane. */
        vec_int used = vec_lane_numbers() < count;
        UNROLLED for (int t = 0; t < TAPS_TOGETHER; t++) {
          sums[t] = vec_fma(vec_keep(used, load_every(source[t] + *run_at, step)), factor, sums[t]);
        }
      }
    }
    UNROLLED for (int t = 0; t < TAPS_TOGETHER; t++) {
      if (first + t < runs->taps) totals[first + t] += vec_sum_lanes(sums[t]);
    }
  }
}

static void correlate_gradient(const wk_pixel_runs *runs, const float *gradient, float *sums) {
  if (runs->step == 1)
    correlate_gradient_by(runs, 1, gradient, sums);
  else if (runs->step == 2)
    correlate_gradient_by(runs, 2, gradient, sums);
  else
    correlate_gradient_by(runs, runs->step, gradient, sums);
}

static void rectify(float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = values[i] < 0 ? 0 : values[i];
}

static void interleave(float *restrict to, const float *restrict from, int64_t channel_step,
                       int64_t pixel_step, int64_t channels, int64_t pixels) {
  if (channels == 3 && pixel_step == 1) { /* colour planes, which the compiler does in vectors */
    for (int64_t x = 0; x < pixels; x++)
      for (int c = 0; c < 3; c++) to[3 * x + c] = from[c * channel_step + x];
    return;
  }
  for (int64_t c = 0; c < channels; c++)
    for (int64_t x = 0; x < pixels; x++)
      to[x * channels + c] = from[c * channel_step + x * pixel_step];
}

void WK_ISA_SYMBOL(wk_winograd_to_points)(const wk_winograd_square *square);
void WK_ISA_SYMBOL(wk_winograd_from_points)(const wk_winograd_square *square);
void WK_ISA_SYMBOL(wk_winograd_finish_tile)(const wk_winograd_tile_results *tile);
void WK_ISA_SYMBOL(wk_multiply_pixels)(const wk_pixel_product *product);
void WK_ISA_SYMBOL(wk_depthwise_row)(const wk_depthwise_row *row);

const wk_conv_kernels WK_ISA_SYMBOL(wk_conv_kernels) = {
    .lanes = VEC_LANES,
    .panel_vectors = FILTER_VECTORS,
    .correlate = correlate,
    .correlate_gradient = correlate_gradient,
    .rectify = rectify,
    .to_points = WK_ISA_SYMBOL(wk_winograd_to_points),
    .from_points = WK_ISA_SYMBOL(wk_winograd_from_points),
    .finish_tile = WK_ISA_SYMBOL(wk_winograd_finish_tile),
    .interleave = interleave,
    .multiply_pixels = WK_ISA_SYMBOL(wk_multiply_pixels),
    .depthwise_row = WK_ISA_SYMBOL(wk_depthwise_row),
};
