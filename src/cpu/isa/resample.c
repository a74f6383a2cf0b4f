/* Weighted sums of rows, for resizing float32. */
#include "cpu/resample.h"

#include "cpu/cpu.h"
#include "cpu/vec.h"

_Static_assert(VEC_LANES <= WK_RESAMPLE_ROWS, "the room holds a vector for each input");

enum { WIDE = 4 };

VEC_INLINE vec load_some(const float *from, int lanes) {
  return lanes == VEC_LANES ? vec_load(from) : vec_load_part(from, lanes);
}

/* `width` vectors of output `o`, each with so many lanes, from inputs that are `step` apart. */
VEC_INLINE void sum_taps(vec *sums, int width, int lanes, const wk_taps *t, int64_t o,
                         const float *from, int64_t step) {
  const wk_tap *tap = t->taps + t->starts[o], *end = t->taps + t->starts[o + 1];
  if (tap == end) {
    for (int k = 0; k < width; k++) sums[k] = vec_zero();
    return;
  }
  for (int64_t k = 0; k < width; k++)
    sums[k] = vec_splat(tap->f32) * load_some(from + tap->source * step + k * VEC_LANES, lanes);
  while (++tap < end)
    for (int64_t k = 0; k < width; k++)
      sums[k] = vec_fma(vec_splat(tap->f32),
                        load_some(from + tap->source * step + k * VEC_LANES, lanes), sums[k]);
}

static void blend_rows(const wk_taps *taps, float *to, const float *from, int64_t inner,
                       int64_t first, int64_t end) {
  const wk_taps t = *taps; /* a copy, which no store can change */
  vec sums[WIDE];
  for (int64_t o = first; o < end; o++) {
    float *row = to + o * inner;
    int64_t i = 0;
    for (; inner - i >= (int64_t)WIDE * VEC_LANES; i += (int64_t)WIDE * VEC_LANES) {
      sum_taps(sums, WIDE, VEC_LANES, &t, o, from + i, inner);
      for (int64_t k = 0; k < WIDE; k++) vec_store(row + i + k * VEC_LANES, sums[k]);
    }
    for (; inner - i >= VEC_LANES; i += VEC_LANES) {
      sum_taps(sums, 1, VEC_LANES, &t, o, from + i, inner);
      vec_store(row + i, sums[0]);
    }
    if (i == inner) continue;
    sum_taps(sums, 1, (int)(inner - i), &t, o, from + i, inner);
    vec_store_part(row + i, sums[0], (int)(inner - i));
  }
}

/* Turns so many rows and columns into a vector for each column. */
VEC_INLINE void load_square(float *room, const float *from, int64_t step, int rows, int columns) {
  vec square[VEC_LANES];
  for (int k = 0; k < VEC_LANES; k++)
    square[k] = k < rows ? load_some(from + k * step, columns) : vec_zero();
  vec_transpose(square);
  for (int64_t k = 0; k < columns; k++) vec_store(room + k * VEC_LANES, square[k]);
}

VEC_INLINE void blend_square(const wk_taps *t, float *to, const float *room, int64_t first,
                             int rows, int columns) {
  vec square[VEC_LANES];
#pragma GCC unroll 16
  for (int k = 0; k < VEC_LANES; k++) {
    square[k] = vec_zero();
    if (k < columns) sum_taps(&square[k], 1, VEC_LANES, t, first + k, room, VEC_LANES);
  }
  vec_transpose(square);
  for (int k = 0; k < rows; k++) vec_store_part(to + k * t->output + first, square[k], columns);
}

VEC_INLINE void blend_strip(const wk_taps *t, float *to, const float *from, int rows, float *room) {
  int64_t i = 0, o = 0;
  for (; t->input - i >= VEC_LANES; i += VEC_LANES)
    load_square(room + i * VEC_LANES, from + i, t->input, rows, VEC_LANES);
  if (i < t->input)
    load_square(room + i * VEC_LANES, from + i, t->input, rows, (int)(t->input - i));
  for (; t->output - o >= VEC_LANES; o += VEC_LANES) blend_square(t, to, room, o, rows, VEC_LANES);
  if (o < t->output) blend_square(t, to, room, o, rows, (int)(t->output - o));
}

static void blend_columns(const wk_taps *taps, float *to, const float *from, int64_t rows,
                          float *room) {
  const wk_taps t = *taps;
  int64_t i = 0;
  for (; rows - i >= VEC_LANES; i += VEC_LANES)
    blend_strip(&t, to + i * t.output, from + i * t.input, VEC_LANES, room);
  if (i < rows) blend_strip(&t, to + i * t.output, from + i * t.input, (int)(rows - i), room);
}

const wk_resample_kernels WK_ISA_SYMBOL(wk_resample_kernels) = {blend_rows, blend_columns};
