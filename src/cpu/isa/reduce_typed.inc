/* Folds over one compute type. The includer defines T, TYPED, TOTAL, TOTALS (a vector of them) and
 * WRAPPING (the same, with defined overflow). A lone element fills a whole vector, so that
 * remainders take the same branch-free path. */

VEC_INLINE TOTALS TYPED(splat)(TOTAL x) { return x - (TOTALS){0}; }

/* `count` is LANES or 1. */
VEC_INLINE TOTALS TYPED(widen)(const T *from, int count) {
  if (sizeof *from == sizeof(float) && count == LANES)
    return (TOTALS)widen_floats((const float *)from);
  TOTALS v = {0};
  for (int i = 0; i < LANES; i++) v[i] = from[count == 1 ? 0 : i];
  return v;
}

VEC_INLINE TOTALS TYPED(load)(const TOTAL *from, int count) {
  TOTALS v = TYPED(splat)(*from);
  if (count == LANES) memcpy(&v, from, sizeof v);
  return v;
}

VEC_INLINE TOTALS TYPED(select)(integers mask, TOTALS yes, TOTALS no) {
  return (TOTALS)vec_select((vec_int)mask, (vec)yes, (vec)no);
}

VEC_INLINE integers TYPED(differ)(TOTALS a, TOTALS b) { return (integers)(a != b); }

/* What elements add to their totals. Only NaN differs from itself. */
VEC_INLINE TOTALS TYPED(term)(wk_fold fold, TOTALS x, TOTALS centre, TOTALS position) {
  TOTALS zero = {0};
  switch (fold) {
  case WK_FOLD_NONZERO: return TYPED(select)(TYPED(differ)(x, zero), zero + 1, zero);
  case WK_FOLD_FIND:
    return TYPED(select)((integers)(x == centre) | TYPED(differ)(x, x), position,
                         TYPED(splat)((TOTAL)INT64_MAX));
  case WK_FOLD_SQUARES: return (x - centre) * (x - centre);
  default: return x;
  }
}

VEC_INLINE TOTALS TYPED(join)(wk_fold fold, TOTALS a, TOTALS b) {
  switch (fold) {
  case WK_FOLD_PRODUCT: return (TOTALS)((WRAPPING)a * (WRAPPING)b);
  case WK_FOLD_MAX: return TYPED(select)((integers)(b > a) | TYPED(differ)(b, b), b, a);
  case WK_FOLD_MIN: return TYPED(select)((integers)(b < a) | TYPED(differ)(b, b), b, a);
  case WK_FOLD_FIND: return TYPED(select)((integers)(b < a), b, a);
  default: return (TOTALS)((WRAPPING)a + (WRAPPING)b);
  }
}

/* Of `count` elements, which is a multiple of BLOCK. The result is in every lane. */
VEC_INLINE TOTALS TYPED(fold_blocks)(wk_fold fold, const T *x, int64_t count, TOTALS centre,
                                     TOTALS position) {
  TOTALS chains[DEPTH];
  for (int i = 0; i < LANES; i++) position[i] += i;
  for (int j = 0; j < DEPTH; j++, x += LANES, position += LANES)
    chains[j] = TYPED(term)(fold, TYPED(widen)(x, LANES), centre, position);
#pragma GCC unroll 2
  for (int64_t done = BLOCK; done < count; done += BLOCK) {
    for (size_t at = 0; at < BLOCK * sizeof *x; at += 64)
      __builtin_prefetch((const char *)x + AHEAD + at);
    for (int j = 0; j < DEPTH; j++, x += LANES) {
      TOTALS term = TYPED(term)(fold, TYPED(widen)(x, LANES), centre, position + j * LANES);
      chains[j] = TYPED(join)(fold, chains[j], term);
    }
    position += BLOCK;
  }
  for (int j = 1; j < DEPTH; j++) chains[0] = TYPED(join)(fold, chains[0], chains[j]);
  TOTALS total = TYPED(splat)(chains[0][0]);
  for (int i = 1; i < LANES; i++) total = TYPED(join)(fold, total, TYPED(splat)(chains[0][i]));
  return total;
}

VEC_INLINE void TYPED(fold_rows)(wk_fold fold, const wk_fold_block *block) {
  TOTAL *totals = block->totals;
  const TOTAL *centres = fold >= WK_FOLD_FIND ? block->centres : totals;
  int64_t count = block->columns, blocked = count / BLOCK * BLOCK;
  TOTALS first = TYPED(splat)((TOTAL)block->position);
  for (int64_t row = 0; row < block->rows; row++) {
    const T *x = (const T *)block->elements + row * block->stride;
    TOTALS total = TYPED(splat)(totals[row]), centre = TYPED(splat)(centres[row]);
    if (blocked > 0)
      total = TYPED(join)(fold, total, TYPED(fold_blocks)(fold, x, blocked, centre, first));
    TOTALS position = first + (TOTAL)blocked;
    for (int64_t i = blocked; i < count; i++, position += 1)
      total = TYPED(join)(fold, total, TYPED(term)(fold, TYPED(widen)(x + i, 1), centre, position));
    totals[row] = total[0];
  }
}

/* `count` columns from `column`, over `rows` rows from `first`. */
VEC_INLINE void TYPED(fold_strip)(wk_fold fold, const wk_fold_block *block, int64_t first, int rows,
                                  int64_t column, int count) {
  const T *x = (const T *)block->elements + first * block->stride + column;
  TOTAL *totals = (TOTAL *)block->totals + column;
  const TOTAL *centres = fold >= WK_FOLD_FIND ? (const TOTAL *)block->centres + column : totals;
  TOTALS total = TYPED(load)(totals, count), centre = TYPED(load)(centres, count);
  TOTALS position = TYPED(splat)((TOTAL)(block->position + first));
  for (int row = 0; row < rows; row++) {
    TOTALS elements = TYPED(widen)(x + row * block->stride, count);
    total = TYPED(join)(fold, total, TYPED(term)(fold, elements, centre, position + row));
  }
  memcpy(totals, &total, count * sizeof *totals);
}

VEC_INLINE void TYPED(fold_columns)(wk_fold fold, const wk_fold_block *block, int64_t first,
                                    int rows) {
  int64_t i = 0;
  for (; i + LANES <= block->columns; i += LANES)
    TYPED(fold_strip)(fold, block, first, rows, i, LANES);
  for (; i < block->columns; i++) TYPED(fold_strip)(fold, block, first, rows, i, 1);
}

/* The block is a copy, which no store to a total can change. */
VEC_INLINE void TYPED(fold_block)(wk_fold fold, wk_fold_block block) {
  if (!block.by_columns) {
    TYPED(fold_rows)(fold, &block);
    return;
  }
  int64_t row = 0;
  for (; row + DEPTH <= block.rows; row += DEPTH) TYPED(fold_columns)(fold, &block, row, DEPTH);
  for (; row < block.rows; row++) TYPED(fold_columns)(fold, &block, row, 1);
}

/* Each case gets a copy of the loops in which the fold is a constant. */
static void TYPED(fold)(wk_fold fold, const wk_fold_block *block) {
  switch (fold) {
  case WK_FOLD_SUM: TYPED(fold_block)(WK_FOLD_SUM, *block); break;
  case WK_FOLD_PRODUCT: TYPED(fold_block)(WK_FOLD_PRODUCT, *block); break;
  case WK_FOLD_MAX: TYPED(fold_block)(WK_FOLD_MAX, *block); break;
  case WK_FOLD_MIN: TYPED(fold_block)(WK_FOLD_MIN, *block); break;
  case WK_FOLD_NONZERO: TYPED(fold_block)(WK_FOLD_NONZERO, *block); break;
  case WK_FOLD_FIND: TYPED(fold_block)(WK_FOLD_FIND, *block); break;
  case WK_FOLD_SQUARES: TYPED(fold_block)(WK_FOLD_SQUARES, *block); break;
  }
}

#undef T
#undef TOTAL
#undef TOTALS
#undef WRAPPING
#undef TYPED
