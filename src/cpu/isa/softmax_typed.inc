/* Softmax over one float type. The includer defines T, EXP, TYPED and `forward_rows`. */
#include "cpu/isa/rows_typed.inc"

static void TYPED(backward_row)(T *restrict out, const T *restrict y, const T *restrict grad,
                                int64_t size, bool is_log) {
  if (is_log) {
    T sum = (T)TYPED(sum_row)(TERM_DEVIATION, grad, NULL, 0, size);
    for (int64_t i = 0; i < size; i++) out[i] = grad[i] - EXP(y[i]) * sum;
  } else {
    T sum = (T)TYPED(sum_row)(TERM_PRODUCT, grad, y, 0, size);
    for (int64_t i = 0; i < size; i++) out[i] = y[i] * (grad[i] - sum);
  }
}

static void TYPED(forward_columns)(const wk_softmax *softmax, int64_t start, int64_t width) {
  const T *restrict x = (const T *)softmax->input + start;
  T *restrict out = (T *)softmax->output + start;
  int64_t step = softmax->inner, end = softmax->size * step;
  bool is_log = softmax->is_log;
  T peaks[COLUMNS], factors[COLUMNS];
  double sums[COLUMNS];
  for (int64_t i = 0; i < width; i++) peaks[i] = x[i], sums[i] = 0;
  for (int64_t row = step; row < end; row += step)
    for (int64_t i = 0; i < width; i++) peaks[i] = x[row + i] > peaks[i] ? x[row + i] : peaks[i];
  for (int64_t row = 0; row < end; row += step)
    for (int64_t i = 0; i < width; i++) sums[i] += out[row + i] = EXP(x[row + i] - peaks[i]);
  for (int64_t i = 0; i < width; i++) factors[i] = (T)(is_log ? log(sums[i]) : 1 / sums[i]);
  for (int64_t row = 0; row < end; row += step)
    for (int64_t i = 0; i < width; i++)
      out[row + i] = is_log ? x[row + i] - peaks[i] - factors[i] : out[row + i] * factors[i];
}

VEC_INLINE void TYPED(backward_columns)(const wk_softmax *softmax, int64_t start, int64_t width,
                                        bool is_log) {
  const T *restrict y = (const T *)softmax->input + start;
  const T *restrict grad = (const T *)softmax->grad + start;
  T *restrict out = (T *)softmax->output + start;
  int64_t step = softmax->inner, end = softmax->size * step;
  double sums[COLUMNS];
  for (int64_t i = 0; i < width; i++) sums[i] = 0;
  for (int64_t row = 0; row < end; row += step)
    for (int64_t i = 0; i < width; i++) sums[i] += grad[row + i] * (is_log ? 1 : y[row + i]);
  for (int64_t row = 0; row < end; row += step)
    for (int64_t i = 0; i < width; i++)
      out[row + i] = is_log ? grad[row + i] - EXP(y[row + i]) * (T)sums[i]
                            : y[row + i] * (grad[row + i] - (T)sums[i]);
}

static void TYPED(softmax_rows)(const wk_softmax *softmax, wk_range rows) {
  const T *input = softmax->input, *grad = softmax->grad;
  T *out = softmax->output;
  int64_t size = softmax->size;
  int64_t first = rows.begin * size;
  if (!grad)
    TYPED(forward_rows)(out + first, input + first, rows.end - rows.begin, size, softmax->is_log);
  for (int64_t at = first; grad && at < rows.end * size; at += size)
    TYPED(backward_row)(out + at, input + at, grad + at, size, softmax->is_log);
}

static void TYPED(softmax)(const wk_softmax *softmax, wk_range lines) {
  int64_t inner = softmax->inner;
  if (inner == 1) {
    TYPED(softmax_rows)(softmax, lines);
    return;
  }
  for (int64_t line = lines.begin, width; line < lines.end; line += width) {
    int64_t column = line % inner, start = (line - column) * softmax->size + column;
    width = wk_min(COLUMNS, wk_min(inner - column, lines.end - line));
    if (!softmax->grad)
      TYPED(forward_columns)(softmax, start, width);
    else if (softmax->is_log)
      TYPED(backward_columns)(softmax, start, width, true);
    else
      TYPED(backward_columns)(softmax, start, width, false);
  }
}

#undef T
#undef EXP
#undef TYPED
