/* Folds over one compute type. The includer defines T, TOTAL, TYPED, WRAPPING (TOTAL, but with
 * defined overflow) and, for floats, EXP. */

VEC_INLINE bool TYPED(is_nan)(TOTAL x) { return isnan((double)x); }

/* What an element adds to its total. */
VEC_INLINE TOTAL TYPED(term)(wk_fold fold, T x, TOTAL centre, TOTAL position) {
  switch (fold) {
  case WK_FOLD_NONZERO: return (TOTAL)x != 0 ? 1 : 0;
  case WK_FOLD_FIND: return (x == centre) | TYPED(is_nan)(x) ? position : (TOTAL)INT64_MAX;
#ifdef EXP
  case WK_FOLD_SQUARES: return (x - centre) * (x - centre);
  case WK_FOLD_EXP: return EXP(x - (T)centre);
#endif
  default: return x;
  }
}

VEC_INLINE TOTAL TYPED(join)(wk_fold fold, TOTAL a, TOTAL b) {
  switch (fold) {
  case WK_FOLD_PRODUCT: return (TOTAL)((WRAPPING)a * (WRAPPING)b);
  case WK_FOLD_MAX: return (b > a) | TYPED(is_nan)(b) ? b : a;
  case WK_FOLD_MIN: return (b < a) | TYPED(is_nan)(b) ? b : a;
  case WK_FOLD_FIND: return b < a ? b : a;
  default: return (TOTAL)((WRAPPING)a + (WRAPPING)b);
  }
}

VEC_INLINE TOTAL TYPED(fold_row)(wk_fold fold, const T *x, int64_t count, TOTAL total, TOTAL centre,
                                 int64_t position) {
  int64_t i = 0;
  if (count >= LANES) {
    TOTAL lanes[LANES];
    for (int j = 0; j < LANES; j++) lanes[j] = TYPED(term)(fold, x[j], centre, (TOTAL)position + j);
    for (i = LANES; i + LANES <= count; i += LANES) {
      TOTAL first = (TOTAL)(position + i);
      for (int j = 0; j < LANES; j++)
        lanes[j] = TYPED(join)(fold, lanes[j], TYPED(term)(fold, x[i + j], centre, first + j));
    }
    for (int half = LANES / 2; half > 0; half /= 2)
      for (int j = 0; j < half; j++) lanes[j] = TYPED(join)(fold, lanes[j], lanes[j + half]);
    total = TYPED(join)(fold, total, lanes[0]);
  }
  for (; i < count; i++)
    total = TYPED(join)(fold, total, TYPED(term)(fold, x[i], centre, (TOTAL)(position + i)));
  return total;
}

VEC_INLINE void TYPED(fold_columns)(wk_fold fold, const wk_fold_block *block, int64_t first,
                                    int rows) {
  int64_t columns = block->columns, stride = block->stride;
  const T *restrict x = (const T *)block->elements + first * stride;
  const TOTAL *restrict centres = block->centres;
  TOTAL *restrict totals = block->totals, position = (TOTAL)(block->position + first);
  for (int64_t i = 0; i < columns; i++) {
    TOTAL total = totals[i], centre = fold >= WK_FOLD_FIND ? centres[i] : 0;
    for (int row = 0; row < rows; row++) {
      TOTAL term = TYPED(term)(fold, x[row * stride + i], centre, position + row);
      total = TYPED(join)(fold, total, term);
    }
    totals[i] = total;
  }
}

VEC_INLINE void TYPED(fold_block)(wk_fold fold, const wk_fold_block *block) {
  int64_t row = 0;
  if (block->by_columns) {
    for (; row + ROWS_AT_ONCE <= block->rows; row += ROWS_AT_ONCE)
      TYPED(fold_columns)(fold, block, row, ROWS_AT_ONCE);
    for (; row < block->rows; row++) TYPED(fold_columns)(fold, block, row, 1);
    return;
  }
  for (TOTAL *totals = block->totals; row < block->rows; row++) {
    const T *x = (const T *)block->elements + row * block->stride;
    TOTAL centre = fold >= WK_FOLD_FIND ? ((const TOTAL *)block->centres)[row] : 0;
    totals[row] = TYPED(fold_row)(fold, x, block->columns, totals[row], centre, block->position);
  }
}

/* Each case gets a copy of the loops in which the fold is a constant. */
static void TYPED(fold)(wk_fold fold, const wk_fold_block *block) {
  switch (fold) {
  case WK_FOLD_SUM: TYPED(fold_block)(WK_FOLD_SUM, block); break;
  case WK_FOLD_PRODUCT: TYPED(fold_block)(WK_FOLD_PRODUCT, block); break;
  case WK_FOLD_MAX: TYPED(fold_block)(WK_FOLD_MAX, block); break;
  case WK_FOLD_MIN: TYPED(fold_block)(WK_FOLD_MIN, block); break;
  case WK_FOLD_NONZERO: TYPED(fold_block)(WK_FOLD_NONZERO, block); break;
  case WK_FOLD_FIND: TYPED(fold_block)(WK_FOLD_FIND, block); break;
#ifdef EXP
  case WK_FOLD_SQUARES: TYPED(fold_block)(WK_FOLD_SQUARES, block); break;
  case WK_FOLD_EXP: TYPED(fold_block)(WK_FOLD_EXP, block); break;
#endif
  default: break;
  }
}

#undef T
#undef TOTAL
#undef WRAPPING
#undef EXP
#undef TYPED
