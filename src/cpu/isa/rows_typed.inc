/* Sums over packed elements of one float type. The includer defines T and TYPED. */
#ifndef WK_CPU_ISA_ROWS
#define WK_CPU_ISA_ROWS

/* What is summed, of an element x, its partner y and a centre c. */
typedef enum row_term {
  TERM_DEVIATION, /* x - c */
  TERM_SQUARE,    /* (x - c)^2 */
  TERM_PRODUCT,   /* (x - c) y */
  TERM_DISTANCE,  /* (x - y)^2 */
} row_term;

enum { CHAINS = 4, CHAIN_LENGTH = 32 };
#endif

typedef T TYPED(lanes) __attribute__((vector_size(sizeof(vec))));
enum { TYPED(LANES) = sizeof(vec) / sizeof(T) };

VEC_INLINE TYPED(lanes) TYPED(load)(const T *from) {
  TYPED(lanes) v;
  memcpy(&v, from, sizeof v);
  return v;
}

VEC_INLINE T TYPED(term)(row_term term, const T *x, const T *y, T centre, int64_t i) {
  T d = x[i] - (term == TERM_DISTANCE ? y[i] : centre);
  return term == TERM_DEVIATION ? d : d * (term == TERM_PRODUCT ? y[i] : d);
}

VEC_INLINE TYPED(lanes) TYPED(terms)(row_term term, const T *x, const T *y, T centre, int64_t i) {
  TYPED(lanes) d = TYPED(load)(x + i);
  d = term == TERM_DISTANCE ? d - TYPED(load)(y + i) : d - centre;
  return term == TERM_DEVIATION ? d : d * (term == TERM_PRODUCT ? TYPED(load)(y + i) : d);
}

VEC_INLINE T TYPED(sum_lanes)(TYPED(lanes) v) {
  if ((int)TYPED(LANES) == VEC_LANES) return vec_sum_lanes((vec)v);
  T sum = 0;
  for (int i = 0; i < TYPED(LANES); i++) sum += v[i];
  return sum;
}

/* Short chains of additions in T go into a double, so the error does not grow with the count. */
VEC_INLINE double TYPED(sum_row)(row_term term, const T *x, const T *y, T centre, int64_t count) {
  const int64_t lanes = TYPED(LANES), step = CHAINS * lanes;
  double total = 0;
  int64_t i = 0;
  while (i + lanes <= count) {
    int64_t end = wk_min(count, i + CHAIN_LENGTH * step);
    TYPED(lanes) sums[CHAINS] = {{0}};
    for (; i + step <= end; i += step)
      for (int j = 0; j < CHAINS; j++) sums[j] += TYPED(terms)(term, x, y, centre, i + j * lanes);
    for (; i + lanes <= end; i += lanes) sums[0] += TYPED(terms)(term, x, y, centre, i);
    total += TYPED(sum_lanes)((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  T rest = 0;
  for (; i < count; i++) rest += TYPED(term)(term, x, y, centre, i);
  return total + rest;
}
