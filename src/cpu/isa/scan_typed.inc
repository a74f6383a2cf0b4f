/* Running totals over one compute type. The includer defines T, TOTAL and TYPED. Each function
 * takes `width` neighbouring lines, of which the first starts at element `at`. */

VEC_INLINE TOTAL TYPED(advance)(wk_scanner scanner, TOTAL total, TOTAL x, TOTAL factor) {
  switch (scanner) {
  case WK_SCAN_PRODUCT: return total * x;
  case WK_SCAN_LOG_SUM: return (TOTAL)log_add_exp((double)total, (double)x);
  case WK_SCAN_LINEAR: return factor == 0 ? x : factor * total + x;
  default: return total + x;
  }
}

VEC_INLINE void TYPED(total_lines)(wk_scanner scanner, const wk_scan *scan, int64_t at, int width) {
  const T *restrict x = scan->input, *restrict factors = scan->factors;
  T *restrict y = scan->output;
  int64_t size = scan->size, step = scan->reverse ? -scan->inner : scan->inner;
  bool exclusive = scan->exclusive;
  double nothing = scanner == WK_SCAN_LOG_SUM ? -INFINITY : scanner == WK_SCAN_PRODUCT;
  TOTAL totals[TILE];
  if (scan->reverse) at += (size - 1) * scan->inner;
  for (int i = 0; i < width; i++) {
    totals[i] = (TOTAL)x[at + i];
    y[at + i] = exclusive ? (T)nothing : x[at + i];
  }
  for (int64_t row = 1; row < size; row++) {
    if (scanner == WK_SCAN_LOG_SUM && row % 1024 == 0 && wk_should_stop()) return;
    at += step;
    for (int i = 0; i < width; i++) {
      TOTAL before = totals[i], factor = scanner == WK_SCAN_LINEAR ? (TOTAL)factors[at + i] : 1;
      totals[i] = TYPED(advance)(scanner, before, (TOTAL)x[at + i], factor);
      y[at + i] = (T)(exclusive ? before : totals[i]);
    }
  }
}

/* The latest extreme wins a tie, and NaN beats every number. */
VEC_INLINE void TYPED(search_lines)(wk_scanner scanner, const wk_scan *scan, int64_t at,
                                    int width) {
  const T *restrict x = scan->input;
  int64_t *restrict y = scan->output;
  int64_t size = scan->size, step = scan->inner, places[TILE];
  T best[TILE];
  for (int i = 0; i < width; i++) best[i] = x[at + i], places[i] = 1;
  for (int64_t row = 1; row <= size; row++, at += step) {
    for (int i = 0; i < width; i++) {
      T next = x[at + i];
      bool wins = scanner == WK_SCAN_ARGMAX ? next >= best[i] : next <= best[i];
      if (wins || isnan((double)next)) best[i] = next, places[i] = row;
      y[at + i] = places[i];
    }
  }
}

VEC_INLINE void TYPED(scan_lines)(wk_scanner scanner, const wk_scan *scan, wk_range lines) {
  int64_t inner = scan->inner;
  bool searches = scanner >= WK_SCAN_ARGMAX;
  /* With a constant width, the total stays in a register. */
  for (; inner == 1 && lines.begin < lines.end; lines.begin++) {
    if (searches)
      TYPED(search_lines)(scanner, scan, lines.begin * scan->size, 1);
    else
      TYPED(total_lines)(scanner, scan, lines.begin * scan->size, 1);
  }
  while (lines.begin < lines.end) {
    int64_t column = lines.begin % inner, at = (lines.begin - column) * scan->size + column;
    int width = (int)wk_min(TILE, wk_min(inner - column, lines.end - lines.begin));
    if (searches)
      TYPED(search_lines)(scanner, scan, at, width);
    else
      TYPED(total_lines)(scanner, scan, at, width);
    lines.begin += width;
  }
}

/* Each case gets a copy of the loops in which the scanner is a constant. */
static void TYPED(scan)(const wk_scan *scan, wk_range lines) {
  switch (scan->scanner) {
  case WK_SCAN_SUM: TYPED(scan_lines)(WK_SCAN_SUM, scan, lines); break;
  case WK_SCAN_PRODUCT: TYPED(scan_lines)(WK_SCAN_PRODUCT, scan, lines); break;
  case WK_SCAN_LOG_SUM: TYPED(scan_lines)(WK_SCAN_LOG_SUM, scan, lines); break;
  case WK_SCAN_LINEAR: TYPED(scan_lines)(WK_SCAN_LINEAR, scan, lines); break;
  case WK_SCAN_ARGMAX: TYPED(scan_lines)(WK_SCAN_ARGMAX, scan, lines); break;
  case WK_SCAN_ARGMIN: TYPED(scan_lines)(WK_SCAN_ARGMIN, scan, lines); break;
  }
}

#undef T
#undef TOTAL
#undef TYPED
