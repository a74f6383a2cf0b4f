#include <math.h>

#include "cpu/isa/maxima.h"
#include "cpu/pool_kernels.h"

/* For the two ends of the tensor, where a whole vector would reach outside it. */
static __attribute__((noinline)) vec load_lanes(const float *input, int64_t at, int64_t step,
                                                vec_int wanted) {
  vec v = vec_zero();
  for (int i = 0; i < VEC_LANES; i++)
    if (wanted[i]) v[i] = input[at + i * step];
  return v;
}

/* One tap of a vector of outputs. Lanes on padding read a neighbouring row, and must be masked. */
VEC_INLINE vec load_tap(const float *input, int64_t total, int64_t at, int64_t step,
                        vec_int inside) {
  if (at >= 0 && at + step * VEC_LANES <= total) return load_every(input + at, step);
  return load_lanes(input, at, step, inside);
}

VEC_INLINE vec_int columns_from(int64_t column, int64_t step) {
  return vec_lane_numbers() * (int32_t)step + (int32_t)column;
}

/* Maxima or sums. Each column of taps is reduced first, so that it is masked only once. */
VEC_INLINE void reduce_by(const wk_pool_shape *shape, const float *input, wk_pool_run run,
                          int64_t step, bool sum, float *values) {
  const wk_window x = shape->x;
  int64_t area = shape->y.input * x.input, total = shape->planes * area, down = shape->y.dilation;
  wk_pool_taps rows = wk_pool_taps_of(&shape->y, run.row);
  vec nothing = vec_splat(sum ? 0 : -INFINITY);
  for (int64_t o = 0; o < run.count; o += VEC_LANES) {
    int64_t column = (run.first + o) * step - x.padding;
    vec result = nothing;
    for (int64_t tap = 0; tap < x.kernel; tap++, column += x.dilation) {
      vec_int columns = columns_from(column, step);
      vec_int inside = (columns >= 0) & (columns < (int32_t)x.input);
      vec part = nothing, nans = vec_zero();
      for (int64_t y = rows.first; y < rows.end; y += down) {
        vec next = load_tap(input, total, run.plane * area + y * x.input + column, step, inside);
        part = sum ? part + next : vec_max(next, part);
        nans = (vec)((vec_int)nans | vec_is_nan(next));
      }
      if (sum)
        result += vec_keep(inside, part);
      else
        result = better(
            vec_select(inside, vec_select((vec_int)nans, vec_splat(NAN), part), nothing), result);
    }
    vec_store_part(values + o, result, (int)wk_min(VEC_LANES, run.count - o));
  }
}

VEC_INLINE void locate_by(const wk_pool_shape *shape, const float *input, wk_pool_run run,
                          int64_t step, float *values, int64_t *indices) {
  const wk_window x = shape->x;
  int64_t area = shape->y.input * x.input, total = shape->planes * area,
          reach = x.kernel * x.dilation;
  wk_pool_taps rows = wk_pool_taps_of(&shape->y, run.row);
  for (int64_t o = 0; o < run.count; o += VEC_LANES) {
    int64_t left = (run.first + o) * step - x.padding;
    vec best = vec_splat(-INFINITY);
    vec_int found = {0};
    for (int64_t y = rows.first; y < rows.end; y += shape->y.dilation) {
      for (int64_t column = left; column < left + reach; column += x.dilation) {
        vec_int columns = columns_from(column, step);
        vec_int inside = (columns >= 0) & (columns < (int32_t)x.input);
        vec next = load_tap(input, total, run.plane * area + y * x.input + column, step, inside);
        vec_int wins = inside & (beats(next, best) | (found == 0));
        found = (vec_int)vec_select(wins, (vec)(columns + (int32_t)(y * x.input + 1)), (vec)found);
        best = vec_select(wins, next, best);
      }
    }
    int count = (int)wk_min(VEC_LANES, run.count - o);
    vec_store_part(values + o, best, count);
    for (int i = 0; i < count; i++) indices[o + i] = found[i];
  }
}

VEC_INLINE void pool_by(const wk_pool_shape *shape, const float *input, wk_pool_run run,
                        int64_t step, float *values, int64_t *indices) {
  if (indices)
    locate_by(shape, input, run, step, values, indices);
  else if (shape->kind == WK_POOL_MAX)
    reduce_by(shape, input, run, step, false, values);
  else
    reduce_by(shape, input, run, step, true, values);
}

static void reduce(const wk_pool_shape *shape, const float *input, wk_pool_run run, float *values,
                   int64_t *indices) {
  if (shape->x.stride == 1)
    pool_by(shape, input, run, 1, values, indices);
  else if (shape->x.stride == 2)
    pool_by(shape, input, run, 2, values, indices);
  else
    pool_by(shape, input, run, shape->x.stride, values, indices);
}

/* The corners of `count` windows, in reading order. Reads on past them while before `end`. */
VEC_INLINE void load_corners(vec *corners, const float *top, int64_t width, int count,
                             const float *end) {
  bool room = end - top >= 2 * width + 2 * VEC_LANES;
  for (int row = 0; row < 2; row++) {
    const float *from = top + row * 2 * width;
    int first = room ? VEC_LANES : (int)wk_min(2 * count, VEC_LANES);
    vec low = load_some(from, first);
    vec high = load_some(from + first, room ? VEC_LANES : 2 * count - first);
    corners[2 * row] = vec_evens(low, high);
    corners[2 * row + 1] = vec_odds(low, high);
  }
}

static void halve(wk_pool_kind kind, const float *input, int64_t pairs, int64_t width,
                  float *output) {
  const float *end = input + 4 * pairs * width;
  for (int64_t pair = 0; pair < pairs; pair++, input += 4 * width, output += width) {
    for (int64_t x = 0; x < width; x += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, width - x);
      vec c[4];
      load_corners(c, input + 2 * x, width, count, end);
      vec result = kind == WK_POOL_MAX ? better(better(c[3], c[2]), better(c[1], c[0]))
                                       : (c[0] + c[1] + c[2] + c[3]) * 0.25f;
      /* Spare lanes spill into rows that are yet to be written. */
      vec_store_part(output + x, result,
                     (pairs - pair) * width - x < VEC_LANES ? count : VEC_LANES);
    }
  }
}

VEC_INLINE void store_zipped(float *to, vec left, vec right, int count) {
  vec_store_part(to, vec_zip_low(left, right), (int)wk_min(2 * count, VEC_LANES));
  if (2 * count > VEC_LANES)
    vec_store_part(to + VEC_LANES, vec_zip_high(left, right), 2 * count - VEC_LANES);
}

static void halve_max_grad(const float *input, const float *output_grad, int64_t pairs,
                           int64_t width, float *input_grad) {
  const float *end = input + 4 * pairs * width;
  for (int64_t pair = 0; pair < pairs; pair++) {
    for (int64_t x = 0; x < width; x += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, width - x);
      int64_t at = 4 * pair * width + 2 * x;
      vec c[4], grad = load_some(output_grad + pair * width + x, count);
      load_corners(c, input + at, width, count, end);
      vec_int top_right = beats(c[1], c[0]), bottom_right = beats(c[3], c[2]);
      vec_int bottom =
          beats(vec_select(bottom_right, c[3], c[2]), vec_select(top_right, c[1], c[0]));
      vec above = vec_keep(~bottom, grad), below = vec_keep(bottom, grad);
      store_zipped(input_grad + at, vec_keep(~top_right, above), vec_keep(top_right, above), count);
      store_zipped(input_grad + at + 2 * width, vec_keep(~bottom_right, below),
                   vec_keep(bottom_right, below), count);
    }
  }
}

static void halve_average_grad(const float *output_grad, int64_t pairs, int64_t width,
                               float *input_grad) {
  for (int64_t pair = 0; pair < pairs; pair++, output_grad += width, input_grad += 4 * width) {
    for (int64_t x = 0; x < width; x += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, width - x);
      vec share = load_some(output_grad + x, count) * 0.25f;
      store_zipped(input_grad + 2 * x, share, share, count);
      store_zipped(input_grad + 2 * (x + width), share, share, count);
    }
  }
}

void WK_ISA_SYMBOL(wk_halve_pixels)(wk_pixel_pairs rows);
void WK_ISA_SYMBOL(wk_spread_pixels)(wk_pixel_pairs rows);
void WK_ISA_SYMBOL(wk_max_pixels)(const wk_pool_window *window, float *output);
void WK_ISA_SYMBOL(wk_average_pixels)(const wk_pool_window *window, double divisor, float *output);

const wk_pool_kernels WK_ISA_SYMBOL(wk_pool_kernels) = {
    .reduce = reduce,
    .halve = halve,
    .halve_max_grad = halve_max_grad,
    .halve_average_grad = halve_average_grad,
    .halve_pixels = WK_ISA_SYMBOL(wk_halve_pixels),
    .spread_pixels = WK_ISA_SYMBOL(wk_spread_pixels),
    .max_pixels = WK_ISA_SYMBOL(wk_max_pixels),
    .average_pixels = WK_ISA_SYMBOL(wk_average_pixels),
};
