/* Attention for a few queries, as in decoding, with a key in each lane. Keys and values are read
 * once, and fetched ahead, since memory sets the pace. */
#include <math.h>

#include "cpu/isa/tiles.h"
#include "cpu/isa/vec_math.h"
#include "cpu/tiled_attention.h"

enum { VALUES_AT_ONCE = 8, KEYS_AHEAD = 16, RUN = 32 * VEC_LANES };

/* Adds the products of `count` elements of a query with those of each key. */
VEC_INLINE void add_products(vec *sums, const float *query, const float *key, int64_t step,
                             int keys, int count) {
  vec features = load_some(query, count);
  UNROLLED for (int i = 0; i < VEC_LANES; i++) {
    if (i < keys) sums[i] = vec_fma(features, load_some(key + i * step, count), sums[i]);
  }
}

/* One query's scores for up to VEC_LANES keys. The queries take turns to fetch later keys. */
VEC_INLINE vec score_keys(const wk_head *head, const float *query, int64_t turn, int64_t first,
                          int keys) {
  wk_head_matrix m = head->matrices[WK_ATTENTION_KEY];
  const float *key = m.data + first * m.row;
  vec sums[VEC_LANES];
  UNROLLED for (int i = 0; i < VEC_LANES; i++) sums[i] = vec_zero();
  for (int64_t i = turn; i < keys && first + i + KEYS_AHEAD < head->keys; i += head->queries)
    for (int64_t at = 0; at < head->size; at += WK_ALIGNMENT / sizeof(float))
      __builtin_prefetch(key + (i + KEYS_AHEAD) * m.row + at);
  int64_t at = 0;
  for (; at + VEC_LANES <= head->size; at += VEC_LANES)
    add_products(sums, query + at, key + at, m.row, keys, VEC_LANES);
  if (at < head->size)
    add_products(sums, query + at, key + at, m.row, keys, (int)(head->size % VEC_LANES));
  return vec_sum_each(sums);
}

static void find_scores(const wk_head *head, float *scores, int64_t length, float *scaled) {
  wk_head_matrix query = head->matrices[WK_ATTENTION_QUERY];
  for (int64_t q = 0; q < head->queries; q++)
    for (int64_t i = 0; i < head->size; i++)
      scaled[q * head->size + i] = query.data[q * query.row + i] * head->options.scale;
  for (int64_t first = 0; first < head->keys; first += VEC_LANES) {
    int keys = (int)wk_min(VEC_LANES, head->keys - first);
    for (int64_t q = 0; q < head->queries; q++) {
      const float *features = scaled + q * head->size;
      vec_store(scores + q * length + first, keys == VEC_LANES
                                                 ? score_keys(head, features, q, first, VEC_LANES)
                                                 : score_keys(head, features, q, first, keys));
    }
  }
}

/* Turns a query's scores into weights but for a factor, which it gives. */
static float exponentiate(const wk_head *head, int64_t query, float *scores, int64_t length) {
  wk_head_matrix mask = head->matrices[WK_ATTENTION_MASK];
  int64_t seen = head->options.is_causal ? wk_min(head->keys, query + 1) : head->keys;
  for (int64_t i = 0; mask.data && i < seen; i++)
    scores[i] += mask.data[query * mask.row + i * mask.column];
  for (int64_t i = seen; i < length; i++) scores[i] = -INFINITY;
  vec peaks = vec_splat(-INFINITY);
  for (int64_t i = 0; i < length; i += VEC_LANES) peaks = vec_max(vec_load(scores + i), peaks);
  float peak = vec_max_lane(peaks), total = 0;
  if (peak == -INFINITY) peak = 0;
  for (int64_t i = 0; i < length;) {
    vec sum = vec_zero();
    for (int64_t end = wk_min(length, i + RUN); i < end; i += VEC_LANES) {
      vec weights = vec_lifted_exp(vec_load(scores + i) - peak, 0);
      vec_store(scores + i, weights);
      sum += weights;
    }
    total += vec_sum_lanes(sum);
  }
  if (head->options.clears_nan && isnan(total)) {
    memset(scores, 0, length * sizeof *scores);
    return 0;
  }
  return total != 0 ? 1 / total : head->options.is_plain ? NAN : 0;
}

/* Adds `count` elements of some values to each query's sums, which are `padded` apart. */
VEC_INLINE void add_values(const wk_head *head, float *sums, int64_t padded, const float *weights,
                           int64_t length, const float *value, int keys, int count) {
  int64_t step = head->matrices[WK_ATTENTION_VALUE].row;
  vec values[VALUES_AT_ONCE];
  UNROLLED for (int i = 0; i < keys; i++) {
    __builtin_prefetch(value + (i + KEYS_AHEAD) * step);
    values[i] = load_some(value + i * step, count);
  }
  for (int64_t q = head->queries; q > 0; q--, sums += padded, weights += length) {
    vec sum = values[0] * weights[0];
    UNROLLED for (int i = 1; i < keys; i++) sum = vec_fma(values[i], vec_splat(weights[i]), sum);
    vec_store(sums, vec_load(sums) + sum);
  }
}

VEC_INLINE void mix_values(const wk_head *head, float *sums, const float *weights, int64_t length,
                           int64_t first, int keys) {
  wk_head_matrix m = head->matrices[WK_ATTENTION_VALUE];
  const float *value = m.data + first * m.row;
  int64_t size = head->value_size, padded = wk_round_up(size, VEC_LANES), at = 0;
  for (; at + VEC_LANES <= size; at += VEC_LANES)
    add_values(head, sums + at, padded, weights + first, length, value + at, keys, VEC_LANES);
  if (at < size)
    add_values(head, sums + at, padded, weights + first, length, value + at, keys,
               (int)(size % VEC_LANES));
}

void WK_ISA_SYMBOL(wk_attend_few)(const wk_head *head, const wk_head_scratch *scratch) {
  int64_t length = wk_round_up(head->keys, VEC_LANES);
  int64_t padded = wk_round_up(head->value_size, VEC_LANES), key = 0;
  float factors[VEC_LANES], *sums = scratch->features;
  find_scores(head, scratch->scores, length, scratch->features);
  for (int64_t q = 0; q < head->queries; q++)
    factors[q] = exponentiate(head, q, scratch->scores + q * length, length);
  memset(sums, 0, head->queries * padded * sizeof *sums);
  for (; key + VALUES_AT_ONCE <= head->keys; key += VALUES_AT_ONCE)
    mix_values(head, sums, scratch->scores, length, key, VALUES_AT_ONCE);
  for (; key < head->keys; key++) mix_values(head, sums, scratch->scores, length, key, 1);
  wk_head_matrix output = head->matrices[WK_ATTENTION_OUTPUT];
  for (int64_t q = 0; q < head->queries; q++)
    for (int64_t i = 0; i < head->value_size; i++)
      output.data[q * output.row + i] = sums[q * padded + i] * factors[q];
}
