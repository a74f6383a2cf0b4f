/* Normalisation over one float type. The includer defines T and TYPED.
 *
 * Elements are always measured from a centre, the mean rounded to T, before anything multiplies
 * them. So a large common offset cancels exactly. */
#include "cpu/isa/rows_typed.inc"

/* Neighbouring channels, each of which becomes (x - centre) * slope + grad * gain + shift. */
typedef struct TYPED(tile) {
  int64_t first, width;
  T centre[TILE], slope[TILE], gain[TILE], shift[TILE];
} TYPED(tile);

/* `x` and `y` are whole tensors. */
VEC_INLINE void TYPED(sum_channels)(row_term term, const wk_norm *norm, const TYPED(tile) * tile,
                                    const T *x, const T *y, const T *centres,
                                    double *restrict sums) {
  int64_t width = tile->width, inner = norm->inner, step = norm->channels * inner;
  for (int64_t c = 0; c < width; c++) sums[c] = 0;
  for (int64_t n = 0, at = tile->first * inner; n < norm->outer;) {
    if (inner != 1) {
      for (int64_t c = 0; c < width; c++)
        sums[c] += TYPED(sum_row)(term, x + at + c * inner, y + at + c * inner,
                                  centres ? centres[c] : 0, inner);
      n++, at += step;
      continue;
    }
    T chains[TILE];
    for (int64_t c = 0; c < width; c++) chains[c] = 0;
    for (int64_t end = wk_min(norm->outer, n + CHAIN_LENGTH); n < end; n++, at += step)
      for (int64_t c = 0; c < width; c++)
        chains[c] += TYPED(term)(term, x + at, y + at, centres ? centres[c] : 0, c);
    for (int64_t c = 0; c < width; c++) sums[c] += chains[c];
  }
}

VEC_INLINE T TYPED(mapped)(const TYPED(tile) * tile, int64_t c, const T *x, const T *grad,
                           bool rectifies, int64_t i) {
  T y = (x[i] - tile->centre[c]) * tile->slope[c] + tile->shift[c];
  if (grad) y += grad[i] * tile->gain[c];
  return rectifies && y < 0 ? 0 : y;
}

VEC_INLINE void TYPED(map_channels)(const wk_norm *norm, const TYPED(tile) *restrict tile,
                                    const T *restrict x, const T *restrict grad, bool rectifies) {
  T *restrict out = norm->output;
  int64_t width = tile->width, inner = norm->inner;
  for (int64_t n = 0; n < norm->outer; n++) {
    int64_t at = (n * norm->channels + tile->first) * inner;
    if (inner == 1) {
      for (int64_t c = 0; c < width; c++)
        out[at + c] = TYPED(mapped)(tile, c, x, grad, rectifies, at + c);
      continue;
    }
    for (int64_t c = 0; c < width; c++, at += inner)
      for (int64_t i = at; i < at + inner; i++)
        out[i] = TYPED(mapped)(tile, c, x, grad, rectifies, i);
  }
}

static void TYPED(find_moments)(const wk_norm *norm, const TYPED(tile) * tile) {
  const T *x = norm->input;
  T *mean = (T *)norm->mean + tile->first, *variance = (T *)norm->variance + tile->first;
  double sums[TILE], count = (double)(norm->outer * norm->inner);
  /* Summing from a sample keeps the terms small, and makes the mean of equal elements exact. */
  for (int64_t c = 0; c < tile->width; c++)
    mean[c] = count > 0 && isfinite(x[(tile->first + c) * norm->inner])
                  ? x[(tile->first + c) * norm->inner]
                  : 0;
  TYPED(sum_channels)(TERM_DEVIATION, norm, tile, x, x, mean, sums);
  for (int64_t c = 0; c < tile->width; c++) mean[c] = (T)(mean[c] + sums[c] / count);
  TYPED(sum_channels)(TERM_SQUARE, norm, tile, x, x, mean, sums);
  for (int64_t c = 0; c < tile->width; c++) variance[c] = (T)(sums[c] / count);
}

static inline double TYPED(inverse_spread)(const wk_norm *norm, int64_t channel) {
  return 1 / sqrt(((const T *)norm->variance)[channel] + norm->eps);
}

static inline T TYPED(parameter)(const void *values, int64_t channel, T otherwise) {
  return values ? ((const T *)values)[channel] : otherwise;
}

static void TYPED(forward_channels)(const wk_norm *norm, TYPED(tile) * tile) {
  if (norm->kind == WK_NORM_BATCH) TYPED(find_moments)(norm, tile);
  for (int64_t c = 0, channel = tile->first; c < tile->width; c++, channel++) {
    double weight = TYPED(parameter)(norm->weight, channel, 1);
    tile->centre[c] = ((const T *)norm->mean)[channel];
    tile->slope[c] = (T)(weight * TYPED(inverse_spread)(norm, channel));
    tile->shift[c] = TYPED(parameter)(norm->bias, channel, 0);
    tile->gain[c] = 1;
  }
  if (!norm->rectifies)
    TYPED(map_channels)(norm, tile, norm->input, NULL, false);
  else if (norm->addend)
    TYPED(map_channels)(norm, tile, norm->input, norm->addend, true);
  else
    TYPED(map_channels)(norm, tile, norm->input, NULL, true);
}

static void TYPED(backward_channels)(const wk_norm *norm, TYPED(tile) * tile) {
  const T *x = norm->input, *grad = norm->grad, *mean = (const T *)norm->mean + tile->first;
  double sums[TILE], products[TILE], count = (double)(norm->outer * norm->inner);
  bool is_fixed = norm->kind == WK_NORM_FIXED;
  TYPED(sum_channels)(TERM_DEVIATION, norm, tile, grad, grad, NULL, sums);
  TYPED(sum_channels)(TERM_PRODUCT, norm, tile, x, grad, mean, products);
  for (int64_t c = 0, channel = tile->first; c < tile->width; c++, channel++) {
    double scale = TYPED(inverse_spread)(norm, channel);
    double gain = TYPED(parameter)(norm->weight, channel, 1) * scale;
    ((T *)norm->grad_weight)[channel] = (T)(products[c] * scale);
    ((T *)norm->grad_bias)[channel] = (T)sums[c];
    tile->centre[c] = is_fixed ? 0 : mean[c];
    tile->slope[c] = (T)(is_fixed ? gain : -gain * scale * scale * products[c] / count);
    tile->gain[c] = (T)gain;
    tile->shift[c] = (T)(is_fixed ? 0 : -gain * sums[c] / count);
  }
  if (is_fixed)
    TYPED(map_channels)(norm, tile, grad, NULL, false);
  else
    TYPED(map_channels)(norm, tile, x, grad, false);
}

static void TYPED(normalise_channels)(const wk_norm *norm, wk_range channels) {
  /* A narrow tile stays in the cache between passes, but should still be read in long runs. */
  int64_t widest = wk_min(TILE, wk_max(1, CACHED / wk_max(1, norm->inner)));
  TYPED(tile) tile;
  for (tile.first = channels.begin; tile.first < channels.end; tile.first += tile.width) {
    tile.width = wk_min(widest, channels.end - tile.first);
    if (norm->grad)
      TYPED(backward_channels)(norm, &tile);
    else
      TYPED(forward_channels)(norm, &tile);
  }
}

#include "cpu/isa/norm_rows_typed.inc"

#undef T
#undef TYPED
