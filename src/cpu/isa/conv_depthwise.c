/* Channels-last convolution in which each vector of channels depends only on itself. */
#include "base/threads.h"
#include "cpu/isa/conv_results.h"

enum { RUN = 7, WIDEST_KERNEL = 7 };

/* Lane i of the result is lane picks[i] of `v`. */
VEC_INLINE vec pick_lanes(vec v, vec_int picks) {
#if defined(__clang__)
  vec picked = v;
  UNROLLED for (int i = 0; i < VEC_LANES; i++) picked[i] = v[picks[i]];
  return picked;
#else
  return __builtin_shuffle(v, picks);
#endif
}

/* One vector of channels in RUN adjacent pixels. Bit j of `inside` says that column j under them is
 * on the image. Each column is loaded once for all the taps that lie on it. */
VEC_INLINE void sum_sliding(const wk_depthwise_row *row, int kernel, int stride, bool grouped,
                            int64_t at, const float *filters, uint32_t inside, vec *sums) {
  int group = grouped ? (int)row->group : 1;
  int64_t pixel_step = row->pixel_step;
  for (int64_t y = 0; y < row->rows; y++, at += row->row_step) {
    for (int member = 0; member < group; member++, filters += kernel * VEC_LANES) {
      vec_int picks = (vec_lane_numbers() & -group) + member;
      vec taps[WIDEST_KERNEL];
      UNROLLED for (int t = 0; t < kernel; t++) taps[t] = vec_load(filters + t * VEC_LANES);
      int64_t column = at;
#pragma GCC unroll 24
      for (int j = 0; j < (RUN - 1) * stride + kernel; j++, column += pixel_step) {
        if (__builtin_expect(!(inside >> j & 1), 0)) continue;
        vec value = vec_load(row->source + column);
        if (grouped) value = pick_lanes(value, picks);
        KEEP_IN_REGISTER(value);
        UNROLLED for (int t = 0; t < kernel; t++) {
          int i = (j - t) / stride;
          if (j >= t && (j - t) % stride == 0 && i < RUN)
            sums[i] = vec_fma(value, taps[t], sums[i]);
        }
      }
    }
  }
}

static inline int64_t filter_step(const wk_depthwise_row *row) {
  return row->kernel_rows * row->group * row->x.kernel * VEC_LANES;
}

/* For the channels that fill whole vectors. */
VEC_INLINE void slide(const wk_depthwise_row *given, int kernel, int stride, bool grouped) {
  const wk_depthwise_row row = *given;
  int span = (RUN - 1) * stride + kernel;
  for (int64_t first = 0; first < row.x.output; first += RUN) {
    int64_t left = first * stride - row.x.padding, kept = row.x.output - first;
    uint32_t inside = (1U << wk_count_below(left, 1, span, row.x.input)) -
                      (1U << wk_count_below(left, 1, span, 0));
    const float *filters = row.filters;
    for (int64_t c = 0; c + VEC_LANES <= row.channels; c += VEC_LANES) {
      vec sums[RUN], bias = bias_at(&row.results, c, VEC_LANES);
      UNROLLED for (int i = 0; i < RUN; i++) sums[i] = bias;
      sum_sliding(&row, kernel, stride, grouped, left * row.pixel_step + c, filters, inside, sums);
      filters += filter_step(&row);
      UNROLLED for (int i = 0; i < RUN; i++) {
        if (i < kept) finish_vector(&row.results, sums[i], first + i, c, VEC_LANES);
      }
    }
  }
}

/* For any window, and the channels from `begin` on. */
VEC_INLINE void tap_by_tap(const wk_depthwise_row *given, int64_t begin, bool grouped) {
  const wk_depthwise_row row = *given;
  int group = grouped ? (int)row.group : 1;
  for (int64_t first = 0, unpolled = 0; first < row.x.output; first += RUN) {
    if (wk_stops_after(&unpolled, row.rows * row.x.kernel * row.channels)) return;
    for (int64_t c = begin; c < row.channels; c += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, row.channels - c);
      const float *filters = row.filters + c / VEC_LANES * filter_step(&row);
      vec sums[RUN], bias = bias_at(&row.results, c, count);
      UNROLLED for (int i = 0; i < RUN; i++) sums[i] = bias;
      for (int64_t line = 0; line < row.rows * group; line++) {
        vec_int picks = (vec_lane_numbers() & -group) + (int)(line % group);
        const float *source = row.source + line / group * row.row_step + c;
        for (int64_t t = 0; t < row.x.kernel; t++, filters += VEC_LANES) {
          int64_t x = first * row.x.stride - row.x.padding + t * row.x.dilation;
          vec tap = vec_load(filters);
          UNROLLED for (int i = 0; i < RUN; i++, x += row.x.stride) {
            if ((uint64_t)x >= (uint64_t)row.x.input) continue;
            vec value = load_channels(source + x * row.pixel_step, count);
            sums[i] = vec_fma(grouped ? pick_lanes(value, picks) : value, tap, sums[i]);
          }
        }
      }
      UNROLLED for (int i = 0; i < RUN; i++) {
        if (first + i < row.x.output) finish_vector(&row.results, sums[i], first + i, c, count);
      }
    }
  }
}

/* False if no loop is made for this window. */
static bool slide_common_window(const wk_depthwise_row *row) {
  int64_t kernel = row->x.kernel, stride = row->x.stride;
  bool grouped = row->group > 1;
  if (row->x.dilation > 1 || stride > 2) return false;
  if (kernel == 3 && grouped)
    stride == 1 ? slide(row, 3, 1, true) : slide(row, 3, 2, true);
  else if (kernel == 3)
    stride == 1 ? slide(row, 3, 1, false) : slide(row, 3, 2, false);
  else if (kernel == 5 && !grouped)
    stride == 1 ? slide(row, 5, 1, false) : slide(row, 5, 2, false);
  else if (kernel == 7 && !grouped && stride == 1)
    slide(row, 7, 1, false);
  else
    return false;
  return true;
}

void WK_ISA_SYMBOL(wk_depthwise_row)(const wk_depthwise_row *row) {
  int64_t done = slide_common_window(row) ? row->channels / VEC_LANES * VEC_LANES : 0;
  if (done == row->channels) return;
  if (row->group > 1)
    tap_by_tap(row, done, true);
  else
    tap_by_tap(row, done, false);
}
