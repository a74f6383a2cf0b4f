/* The loops of reductions, for each instruction set. */
#include <math.h>

#include "base/status.h"
#include "cpu/cpu.h"
#include "cpu/reduce_kernels.h"
#include "cpu/vec.h"

enum { AHEAD = 8192 }; /* bytes that a long row is fetched ahead */

/* Totals are twice as wide as floats. DEPTH vectors are in flight at once. */
enum { LANES = VEC_LANES / 2, DEPTH = 4, BLOCK = DEPTH * LANES };

typedef double reals __attribute__((vector_size(sizeof(vec))));
typedef int64_t integers __attribute__((vector_size(sizeof(vec))));
typedef uint64_t naturals __attribute__((vector_size(sizeof(vec))));

/* Spelled out, since GCC converts some of these a lane at a time. */
VEC_INLINE reals widen_floats(const float *from) {
#if VEC_LANES == 16
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif VEC_LANES == 8
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  reals v = {0};
  for (int i = 0; i < LANES; i++) v[i] = from[i];
  return v;
#endif
}

#define T float
#define TOTAL double
#define TOTALS reals
#define WRAPPING reals
#define TYPED(name) name##_f32
#include "cpu/isa/reduce_typed.inc"

#define T double
#define TOTAL double
#define TOTALS reals
#define WRAPPING reals
#define TYPED(name) name##_f64
#include "cpu/isa/reduce_typed.inc"

#define T int64_t
#define TOTAL int64_t
#define TOTALS integers
#define WRAPPING naturals
#define TYPED(name) name##_i64
#include "cpu/isa/reduce_typed.inc"

/* ---- Comparing floats needs no wider type, so it takes twice as many at a time ---- */

enum { GROUP = 8, SPAN = GROUP * VEC_LANES, STRIP = 1024 };

VEC_INLINE vec_int either_is_nan(vec a, vec b) {
#if VEC_LANES == 8
  return (vec_int)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
#else
  return vec_is_nan(a) | vec_is_nan(b);
#endif
}

VEC_INLINE vec extreme(wk_fold fold, vec a, vec b) {
  return fold == WK_FOLD_MAX ? vec_max(a, b) : vec_min(a, b);
}

/* Of GROUP vectors, lane by lane. A lane that meets a NaN is set in `nans`, and all ones is NaN. */
VEC_INLINE vec extreme_of_group(wk_fold fold, const float *x, int64_t stride, vec_int *nans) {
  vec pairs[GROUP / 2];
  for (int i = 0; i < GROUP / 2; i++, x += 2 * stride) {
    vec a = vec_load(x), b = vec_load(x + stride);
    *nans |= either_is_nan(a, b);
    pairs[i] = extreme(fold, a, b);
  }
  return extreme(fold, extreme(fold, pairs[0], pairs[1]), extreme(fold, pairs[2], pairs[3]));
}

/* Each row has at least SPAN elements. The last span may overlap the one before. */
VEC_INLINE void extremes_of_rows(wk_fold fold, const wk_fold_block *block) {
  for (int64_t row = 0; row < block->rows; row++) {
    const float *x = (const float *)block->elements + row * block->stride;
    const float *last = x + block->columns - SPAN;
    vec_int nans = {0};
    vec best = extreme_of_group(fold, last, VEC_LANES, &nans);
    for (; x < last; x += SPAN)
      best = extreme(fold, best, extreme_of_group(fold, x, VEC_LANES, &nans));
    double found = fold == WK_FOLD_MAX ? vec_max_lane(best) : -vec_max_lane(-best);
    double *total = (double *)block->totals + row;
    *total = join_f32(fold, splat_f32(*total), splat_f32(vec_any(nans) ? NAN : found))[0];
  }
}

/* There are at least GROUP rows, and from VEC_LANES to STRIP columns. Again the last may overlap.
 */
VEC_INLINE void extremes_of_columns(wk_fold fold, const wk_fold_block *block) {
  int64_t rows = block->rows, columns = block->columns, stride = block->stride;
  float best[STRIP];
  memcpy(best, block->elements, columns * sizeof *best);
  for (int64_t row = 0; row < rows; row += GROUP) {
    const float *x = (const float *)block->elements + wk_min(row, rows - GROUP) * stride;
    for (int64_t i = 0; i < columns; i += VEC_LANES) {
      int64_t at = wk_min(i, columns - VEC_LANES);
      vec_int nans = {0};
      vec found = extreme(fold, extreme_of_group(fold, x + at, stride, &nans), vec_load(best + at));
      vec_store(best + at, (vec)((vec_int)found | nans));
    }
  }
  fold_f32(fold, &(wk_fold_block){best, 1, columns, .by_columns = true, .totals = block->totals});
}

VEC_INLINE void fold_extremes(wk_fold fold, const wk_fold_block *block) {
  int64_t columns = block->columns;
  if (!block->by_columns && columns >= SPAN)
    extremes_of_rows(fold, block);
  else if (block->by_columns && block->rows >= GROUP && columns >= VEC_LANES && columns <= STRIP)
    extremes_of_columns(fold, block);
  else
    fold_f32(fold, block);
}

VEC_INLINE bool span_has(const float *x, float wanted) {
  vec_int hits = {0};
  if (isnan(wanted))
    for (int i = 0; i < SPAN; i += VEC_LANES) hits |= vec_is_nan(vec_load(x + i));
  else
    for (int i = 0; i < SPAN; i += VEC_LANES) hits |= vec_load(x + i) == wanted;
  return vec_any(hits);
}

/* Skips to the first span of each row that has its centre. */
static void find_in_rows(const wk_fold_block *block) {
  for (int64_t row = 0; row < block->rows; row++) {
    const float *x = (const float *)block->elements + row * block->stride;
    const double *centre = (const double *)block->centres + row;
    int64_t at = 0;
    while (at + SPAN < block->columns && !span_has(x + at, (float)*centre)) at += SPAN;
    wk_fold_block span = {x + at,
                          1,
                          wk_min(SPAN, block->columns - at),
                          .position = block->position + at,
                          .totals = (double *)block->totals + row,
                          .centres = centre};
    fold_rows_f32(WK_FOLD_FIND, &span);
  }
}

static void fold_floats(wk_fold fold, const wk_fold_block *block) {
  if (fold == WK_FOLD_MAX)
    fold_extremes(WK_FOLD_MAX, block);
  else if (fold == WK_FOLD_MIN)
    fold_extremes(WK_FOLD_MIN, block);
  else if (fold == WK_FOLD_FIND && !block->by_columns && block->columns > SPAN)
    find_in_rows(block);
  else
    fold_f32(fold, block);
}

const wk_reduce_kernels WK_ISA_SYMBOL(wk_reduce_kernels) = {fold_floats, fold_f64, fold_i64};
