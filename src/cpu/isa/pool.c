#include <math.h>

#include "cpu/isa/tiles.h"
#include "cpu/pool_kernels.h"

/* Where `next` replaces `best`. */
VEC_INLINE vec_int beats(vec next, vec best) { return (next > best) | (next != next); }

VEC_INLINE vec better(vec next, vec best) {
  return vec_select(next != next, next, vec_max(next, best));
}

/* For the two ends of the tensor, where a whole vector would reach outside it. */
static __attribute__((noinline)) vec load_lanes(const float *input, int64_t at, int64_t step,
                                                vec_int wanted) {
  vec v = vec_zero();
  for (int i = 0; i < VEC_LANES; i++)
    if (wanted[i]) v[i] = input[at + i * step];
  return v;
}

/* Lanes that fall on padding read a neighbouring row, and are then masked. */
VEC_INLINE void maxima_by(const wk_pool_shape *shape, const float *input, wk_pool_run run,
                          int64_t step, float *values, int64_t *indices) {
  const wk_window x = shape->x;
  int64_t area = shape->y.input * x.input, plane_at = run.plane * area;
  int64_t last_load = shape->planes * area - step * VEC_LANES, reach = x.kernel * x.dilation;
  wk_pool_taps rows = wk_pool_taps_of(&shape->y, run.row);
  for (int64_t o = 0; o < run.count; o += VEC_LANES) {
    int64_t left = (run.first + o) * step - x.padding;
    vec best = vec_splat(-INFINITY);
    vec_int found = {0};
    for (int64_t y = rows.first; y < rows.end; y += shape->y.dilation) {
      for (int64_t column = left; column < left + reach; column += x.dilation) {
        vec_int columns = vec_lane_numbers() * (int32_t)step + (int32_t)column;
        vec_int inside = (columns >= 0) & (columns < (int32_t)x.input);
        int64_t at = plane_at + y * x.input + column;
        vec next = at >= 0 && at <= last_load ? load_every(input + at, step)
                                              : load_lanes(input, at, step, inside);
        if (indices) {
          vec_int wins = inside & (beats(next, best) | (found == 0));
          found = (vec_int)vec_select(wins, (vec)(columns + (int32_t)(y * x.input + 1)), (vec)found);
        }
        best = better(vec_select(inside, next, vec_splat(-INFINITY)), best);
      }
    }
    int count = (int)wk_min(VEC_LANES, run.count - o);
    vec_store_part(values + o, best, count);
    for (int i = 0; indices && i < count; i++) indices[o + i] = found[i];
  }
}

static void maxima(const wk_pool_shape *shape, const float *input, wk_pool_run run, float *values,
                   int64_t *indices) {
  if (shape->x.stride == 1)
    maxima_by(shape, input, run, 1, values, indices);
  else if (shape->x.stride == 2)
    maxima_by(shape, input, run, 2, values, indices);
  else
    maxima_by(shape, input, run, shape->x.stride, values, indices);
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

static void halve(const float *input, int64_t pairs, int64_t width, float *output) {
  const float *end = input + 4 * pairs * width;
  for (int64_t pair = 0; pair < pairs; pair++, input += 4 * width, output += width) {
    for (int64_t x = 0; x < width; x += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, width - x);
      vec c[4];
      load_corners(c, input + 2 * x, width, count, end);
      vec best = better(better(c[3], c[2]), better(c[1], c[0]));
      /* Spare lanes spill into rows that are yet to be written. */
      vec_store_part(output + x, best, (pairs - pair) * width - x < VEC_LANES ? count : VEC_LANES);
    }
  }
}

VEC_INLINE void store_zipped(float *to, vec left, vec right, int count) {
  vec_store_part(to, vec_zip_low(left, right), (int)wk_min(2 * count, VEC_LANES));
  if (2 * count > VEC_LANES)
    vec_store_part(to + VEC_LANES, vec_zip_high(left, right), 2 * count - VEC_LANES);
}

static void halve_grad(const float *input, const float *output_grad, int64_t pairs, int64_t width,
                       float *input_grad) {
  const float *end = input + 4 * pairs * width;
  for (int64_t pair = 0; pair < pairs; pair++) {
    for (int64_t x = 0; x < width; x += VEC_LANES) {
      int count = (int)wk_min(VEC_LANES, width - x);
      int64_t at = 4 * pair * width + 2 * x;
      vec c[4], grad = load_some(output_grad + pair * width + x, count);
      load_corners(c, input + at, width, count, end);
      vec_int top_right = beats(c[1], c[0]), bottom_right = beats(c[3], c[2]);
      vec_int bottom = beats(vec_select(bottom_right, c[3], c[2]), vec_select(top_right, c[1], c[0]));
      vec above = vec_keep(~bottom, grad), below = vec_keep(bottom, grad);
      store_zipped(input_grad + at, vec_keep(~top_right, above), vec_keep(top_right, above), count);
      store_zipped(input_grad + at + 2 * width, vec_keep(~bottom_right, below),
                   vec_keep(bottom_right, below), count);
    }
  }
}

const wk_pool_kernels WK_ISA_SYMBOL(wk_pool_kernels) = {
    .maxima = maxima,
    .halve = halve,
    .halve_grad = halve_grad,
};
