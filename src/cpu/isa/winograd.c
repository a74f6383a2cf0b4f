/* Winograd's F(2, 3) evaluates at 0, 1, -1 and infinity; F(4, 3) at 0, A, -A, B, -B and infinity.
 * The way from points is the transpose of the way to them, which gives the weight's gradient. */
#include "cpu/isa/conv_results.h"

enum { MOST_POINTS = 6 };

/* These round several times better than the usual 1 and 2, and their powers are exact. */
static const float A = 0.625f, B = 1.5f;

VEC_INLINE vec add_scaled(vec base, float scale, vec v) {
  return vec_fma(vec_splat(scale), v, base);
}

/* The values of a polynomial at x and -x, from its even part and its odd part over x. */
VEC_INLINE void evaluate_pair(vec *pair, float x, vec even, vec odd) {
  pair[0] = add_scaled(even, x, odd);
  pair[1] = add_scaled(even, -x, odd);
}

/* One over the product of the distances from x to the other finite points of F(4, 3). */
VEC_INLINE float lagrange_scale(float x, float other) {
  return 1 / (2 * x * x * (x * x - other * other));
}

VEC_INLINE void source_to_points(int tile, const vec *d, vec *p) {
  if (tile == 2) {
    p[0] = d[0] - d[2];
    p[1] = d[2] + d[1];
    p[2] = d[2] - d[1];
    p[3] = d[3] - d[1];
    return;
  }
  float a2 = A * A, b2 = B * B;
  p[0] = add_scaled(add_scaled(d[4], -a2 - b2, d[2]), a2 * b2, d[0]);
  evaluate_pair(p + 1, A, add_scaled(d[4], -b2, d[2]), add_scaled(d[3], -b2, d[1]));
  evaluate_pair(p + 3, B, add_scaled(d[4], -a2, d[2]), add_scaled(d[3], -a2, d[1]));
  p[5] = add_scaled(add_scaled(d[5], -a2 - b2, d[3]), a2 * b2, d[1]);
}

VEC_INLINE void weight_to_pair(vec *pair, float x, float scale, const vec *w) {
  evaluate_pair(pair, x * scale, add_scaled(w[0], x * x, w[2]) * scale, w[1]);
}

VEC_INLINE void weight_to_points(int tile, const vec *w, vec *p) {
  if (tile == 2) {
    p[0] = w[0];
    weight_to_pair(p + 1, 1, 0.5f, w);
  } else {
    p[0] = w[0] * (1 / (A * A * B * B));
    weight_to_pair(p + 1, A, lagrange_scale(A, B), w);
    weight_to_pair(p + 3, B, lagrange_scale(B, A), w);
  }
  p[tile + 1] = w[2];
}

VEC_INLINE void add_pair_to_weight(const vec *pair, float x, float scale, vec *w) {
  w[0] = add_scaled(w[0], scale, pair[0] + pair[1]);
  w[1] = add_scaled(w[1], scale * x, pair[0] - pair[1]);
  w[2] = add_scaled(w[2], scale * x * x, pair[0] + pair[1]);
}

VEC_INLINE void weight_from_points(int tile, const vec *p, vec *w) {
  w[0] = tile == 2 ? p[0] : p[0] * (1 / (A * A * B * B));
  w[1] = vec_zero();
  w[2] = p[tile + 1];
  if (tile == 2) {
    add_pair_to_weight(p + 1, 1, 0.5f, w);
  } else {
    add_pair_to_weight(p + 1, A, lagrange_scale(A, B), w);
    add_pair_to_weight(p + 3, B, lagrange_scale(B, A), w);
  }
}

VEC_INLINE void target_to_points(int tile, const vec *y, vec *p) {
  p[0] = y[0];
  if (tile == 2) {
    p[1] = y[0] + y[1];
    p[2] = y[0] - y[1];
  } else {
    evaluate_pair(p + 1, A, add_scaled(y[0], A * A, y[2]), add_scaled(y[1], A * A, y[3]));
    evaluate_pair(p + 3, B, add_scaled(y[0], B * B, y[2]), add_scaled(y[1], B * B, y[3]));
  }
  p[tile + 1] = y[tile - 1];
}

VEC_INLINE void target_from_points(int tile, const vec *p, vec *y) {
  vec even = p[1] + p[2], odd = p[1] - p[2];
  if (tile == 2) {
    y[0] = p[0] + even;
    y[1] = odd + p[3];
    return;
  }
  vec far_even = p[3] + p[4], far_odd = p[3] - p[4];
  y[0] = p[0] + even + far_even;
  y[1] = add_scaled(odd * A, B, far_odd);
  y[2] = add_scaled(even * (A * A), B * B, far_even);
  y[3] = add_scaled(add_scaled(p[5], A * A * A, odd), B * B * B, far_odd);
}

VEC_INLINE int side_of(wk_winograd_operand operand, int tile) {
  return operand == WK_WINOGRAD_SOURCE ? tile + 2 : operand == WK_WINOGRAD_WEIGHT ? 3 : tile;
}

VEC_INLINE void line_to_points(wk_winograd_operand operand, int tile, const vec *line, vec *p) {
  if (operand == WK_WINOGRAD_SOURCE) source_to_points(tile, line, p);
  if (operand == WK_WINOGRAD_WEIGHT) weight_to_points(tile, line, p);
  if (operand == WK_WINOGRAD_TARGET) target_to_points(tile, line, p);
}

VEC_INLINE void line_from_points(wk_winograd_operand operand, int tile, const vec *p, vec *line) {
  if (operand == WK_WINOGRAD_WEIGHT) weight_from_points(tile, p, line);
  if (operand == WK_WINOGRAD_TARGET) target_from_points(tile, p, line);
}

VEC_INLINE void to_points(const wk_winograd_square *square, wk_winograd_operand operand, int tile) {
  int side = side_of(operand, tile), points = tile + 2;
  int64_t stride = square->point_stride;
  for (int64_t at = 0; at < square->channels; at += VEC_LANES) {
    vec half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], done[MOST_POINTS];
    UNROLLED for (int x = 0; x < side; x++) {
      UNROLLED for (int y = 0; y < side; y++) line[y] = vec_load(square->cells[y * side + x] + at);
      line_to_points(operand, tile, line, half[x]);
    }
    float *to = square->points + at;
    UNROLLED for (int y = 0; y < points; y++) {
      UNROLLED for (int x = 0; x < side; x++) line[x] = half[x][y];
      line_to_points(operand, tile, line, done);
      UNROLLED for (int x = 0; x < points; x++, to += stride) vec_store(to, done[x]);
    }
  }
}

VEC_INLINE void from_points(const wk_winograd_square *square, wk_winograd_operand operand,
                            int tile) {
  int side = side_of(operand, tile), points = tile + 2;
  int64_t stride = square->point_stride;
  for (int64_t at = 0; at < square->channels; at += VEC_LANES) {
    vec half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], done[MOST_POINTS];
    const float *from = square->points + at;
    UNROLLED for (int y = 0; y < points; y++) {
      UNROLLED for (int x = 0; x < points; x++, from += stride) line[x] = vec_load(from);
      line_from_points(operand, tile, line, half[y]);
    }
    vec bias = square->bias ? vec_load(square->bias + at) : vec_zero();
    UNROLLED for (int x = 0; x < side; x++) {
      UNROLLED for (int y = 0; y < points; y++) line[y] = half[y][x];
      line_from_points(operand, tile, line, done);
      UNROLLED for (int y = 0; y < side; y++) {
        vec_store(square->cells[y * side + x] + at, done[y] + bias);
      }
    }
  }
}

VEC_INLINE void any_to_points(const wk_winograd_square *square, int tile) {
  switch (square->operand) {
  case WK_WINOGRAD_SOURCE: to_points(square, WK_WINOGRAD_SOURCE, tile); break;
  case WK_WINOGRAD_WEIGHT: to_points(square, WK_WINOGRAD_WEIGHT, tile); break;
  case WK_WINOGRAD_TARGET: to_points(square, WK_WINOGRAD_TARGET, tile); break;
  }
}

VEC_INLINE void any_from_points(const wk_winograd_square *square, int tile) {
  if (square->operand == WK_WINOGRAD_WEIGHT)
    from_points(square, WK_WINOGRAD_WEIGHT, tile);
  else
    from_points(square, WK_WINOGRAD_TARGET, tile);
}

void WK_ISA_SYMBOL(wk_winograd_to_points)(const wk_winograd_square *square) {
  if (square->tile == 2)
    any_to_points(square, 2);
  else
    any_to_points(square, 4);
}

void WK_ISA_SYMBOL(wk_winograd_from_points)(const wk_winograd_square *square) {
  if (square->tile == 2)
    any_from_points(square, 2);
  else
    any_from_points(square, 4);
}

VEC_INLINE void finish_tile(const wk_winograd_tile_results *t, int tile) {
  const wk_pixel_results results = t->results;
  int points = tile + 2, rows = t->rows, columns = t->columns;
  int64_t stride = t->point_stride, width = t->width;
  for (int64_t at = 0; at < t->channels; at += VEC_LANES) {
    vec half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], done[MOST_POINTS];
    const float *from = t->points + at;
    UNROLLED for (int y = 0; y < points; y++) {
      UNROLLED for (int x = 0; x < points; x++, from += stride) line[x] = vec_load(from);
      target_from_points(tile, line, half[y]);
    }
    vec bias = bias_at(&results, at, VEC_LANES);
    UNROLLED for (int x = 0; x < tile; x++) {
      if (x >= columns) continue;
      UNROLLED for (int y = 0; y < points; y++) line[y] = half[y][x];
      target_from_points(tile, line, done);
      UNROLLED for (int y = 0; y < tile; y++) {
        if (y < rows) finish_vector(&results, done[y] + bias, y * width + x, at, VEC_LANES);
      }
    }
  }
}

void WK_ISA_SYMBOL(wk_winograd_finish_tile)(const wk_winograd_tile_results *tile) {
  if (tile->tile == 2)
    finish_tile(tile, 2);
  else
    finish_tile(tile, 4);
}
