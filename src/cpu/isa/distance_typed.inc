/* The squared distance over one float type. The includer defines T and TYPED. */
#include "cpu/isa/rows_typed.inc"

static double TYPED(distance)(const wk_distance *distance, wk_range range) {
  const T *x = (const T *)distance->x + range.begin, *y = (const T *)distance->y + range.begin;
  int64_t count = range.end - range.begin;
  if (!distance->differences) return TYPED(sum_row)(TERM_DISTANCE, x, y, 0, count);
  T *restrict out = (T *)distance->differences + range.begin, scale = (T)distance->scale;
  for (int64_t i = 0; i < count; i++) out[i] = (x[i] - y[i]) * scale;
  return 0;
}

#undef T
#undef TYPED
