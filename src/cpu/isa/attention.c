/* Attention for one block of queries at a time, with a query in each lane.
 *
 * So softmax needs no sum across lanes, and keys and values are read an element at a time, where
 * they lie. The backward pass finds the weights again. */
#include <math.h>

#include "base/threads.h"
#include "cpu/isa/tiles.h"
#include "cpu/isa/vec_math.h"
#include "cpu/tiled_attention.h"

enum {
  WIDTH = 2 * VEC_LANES,
  TALL = VEC_LANES == 16 ? 8 : 6,
  SHORT = 4,
  KEY_BLOCK = 128, /* their strips stay in the first cache, and sums over them stay short */
};

/* ---- Products ---- */

/* c = a * b, or c += a * b. The rows of `b` and `c` are whole vectors, and equally far apart. */
typedef struct product {
  wk_head_matrix a;
  const float *b;
  float *c;
  int64_t rows, columns, depth, stride;
  bool accumulates;
} product;

VEC_INLINE void multiply_tile(const product *p, int rows, int vectors, int64_t i, int64_t j) {
  const float *a[TALL], *b = p->b + j;
  int64_t stride = p->stride, step = p->a.column;
  float *c = p->c + i * stride + j;
  vec sums[2 * TALL];
  UNROLLED for (int s = 0; s < rows * vectors; s++) sums[s] = vec_zero();
  UNROLLED for (int r = 0; r < rows; r++) a[r] = p->a.data + (i + r) * p->a.row;
  for (int64_t left = p->depth, at = 0; left > 0; left--, at += step, b += stride) {
    UNROLLED for (int s = 0; s < rows * vectors; s++) {
      vec factor = vec_splat(a[s / vectors][at]);
      sums[s] = vec_fma(factor, vec_load(b + s % vectors * VEC_LANES), sums[s]);
    }
  }
  if (p->accumulates) {
    UNROLLED for (int s = 0; s < rows * vectors; s++) {
      sums[s] += vec_load(c + s / vectors * stride + s % vectors * VEC_LANES);
    }
  }
  UNROLLED for (int s = 0; s < rows * vectors; s++) {
    vec_store(c + s / vectors * stride + s % vectors * VEC_LANES, sums[s]);
  }
}

VEC_INLINE void multiply_columns(const product *p, int vectors, int64_t j) {
  int64_t i = 0, rows = p->rows;
  for (; rows - i >= TALL && (TALL == 2 * SHORT || rows - i != 2 * SHORT); i += TALL)
    multiply_tile(p, TALL, vectors, i, j);
  for (; rows - i >= SHORT; i += SHORT) multiply_tile(p, SHORT, vectors, i, j);
  for (; i < rows; i++) multiply_tile(p, 1, vectors, i, j);
}

static __attribute__((noinline)) void multiply(const product *p) {
  int64_t j = 0;
  for (; j + VEC_LANES < p->columns; j += WIDTH) multiply_columns(p, 2, j);
  if (j < p->columns) multiply_columns(p, 1, j);
}

/* ---- Strips, which have a float for each query of a block ---- */

typedef struct block {
  const wk_head *head;
  int64_t first, count; /* of its queries */
  int64_t keys;         /* that any of them sees */
} block;

static block block_at(const wk_head *head, int64_t first) {
  int64_t count = wk_min(WIDTH, head->queries - first);
  return (block){head, first, count,
                 head->options.is_causal ? wk_min(head->keys, first + count) : head->keys};
}

static wk_head_matrix rows_of(const block *b, wk_attention_role role) {
  wk_head_matrix m = b->head->matrices[role];
  m.data += b->first * m.row;
  return m;
}

static void load_strips(const block *b, float *strips, wk_attention_role role, int64_t count) {
  wk_head_matrix m = rows_of(b, role);
  if (b->count % VEC_LANES != 0) memset(strips, 0, count * WIDTH * sizeof *strips);
  WK_ISA_SYMBOL(wk_copy_matrix)(strips, WIDTH, m.data, m.column, m.row, count, b->count);
}

static void store_strips(const block *b, const float *strips, wk_attention_role role,
                         int64_t count) {
  wk_head_matrix m = rows_of(b, role);
  WK_ISA_SYMBOL(wk_copy_matrix)(m.data, m.row, strips, 1, WIDTH, b->count, count);
}

static void scale_strips(float *strips, int64_t count, vec factor) {
  for (float *x = strips; x < strips + count * WIDTH; x += WIDTH)
    vec_store(x, vec_load(x) * factor);
}

/* A strip for each key: the products of its row of `role` with the queries' `size` features. */
static void match_keys(const block *b, float *strips, wk_attention_role role, const float *features,
                       int64_t size) {
  multiply(&(product){b->head->matrices[role], features, strips, b->keys, b->count, size, WIDTH,
                      .accumulates = false});
}

/* A strip for each of `size` features: the sum of the keys' rows of `role`, weighted by `strips`.
 */
static void mix_keys(const block *b, float *features, wk_attention_role role, const float *strips,
                     int64_t size) {
  wk_head_matrix m = b->head->matrices[role];
  for (int64_t key = 0; key < b->keys; key += KEY_BLOCK) {
    wk_head_matrix columns = {m.data + key * m.row, m.column, m.row};
    multiply(&(product){columns, strips + key * WIDTH, features, size, b->count,
                        wk_min(KEY_BLOCK, b->keys - key), WIDTH, .accumulates = key > 0});
  }
}

/* ---- Softmax, for the vector of queries that starts at `lane` ---- */

static void add_mask(const block *b, float *scores, int64_t lane) {
  wk_head_matrix mask = rows_of(b, WK_ATTENTION_MASK);
  int64_t keys = b->keys, count = wk_min(VEC_LANES, b->count - lane);
  if (mask.row == 0) {
    for (int64_t key = 0; key < keys; key++, scores += WIDTH)
      vec_store(scores, vec_load(scores) + mask.data[key * mask.column]);
    return;
  }
  vec turned[WIDTH] = {{0}};
  for (int64_t key = 0; key < keys; key += WIDTH) {
    const float *from = mask.data + lane * mask.row + key * mask.column;
    int64_t rows = wk_min(WIDTH, keys - key);
    WK_ISA_SYMBOL(wk_copy_matrix)
    ((float *)turned, VEC_LANES, from, mask.column, mask.row, rows, count);
    for (int64_t i = 0; i < rows; i++, scores += WIDTH)
      vec_store(scores, vec_load(scores) + vec_load((const float *)(turned + i)));
  }
}

static void hide_later_keys(const block *b, float *scores, int64_t lane) {
  for (int64_t query = b->first + lane, key = query + 1; key < b->keys; key++) {
    vec_int is_later = vec_lane_numbers() < (int32_t)(key - query);
    float *x = scores + key * WIDTH;
    vec_store(x, vec_select(is_later, vec_splat(-INFINITY), vec_load(x)));
  }
}

/* May pass over a NaN, which then spoils the sum instead. It is 0 where no key is seen. */
static vec peak_of(const float *scores, int64_t keys) {
  const float *last = scores + (keys - 1) * WIDTH;
  vec front = vec_splat(-INFINITY), back = front;
  for (int64_t i = 0; 2 * i < keys; i++) {
    front = vec_max(vec_load(scores + i * WIDTH), front);
    back = vec_max(vec_load(last - i * WIDTH), back);
  }
  vec peak = vec_max(front, back);
  return vec_keep(peak != -INFINITY, peak);
}

/* Turns scores into weights but for a factor, which it gives. */
static vec exponentiate(const block *b, float *strips, int64_t lane) {
  float *scores = strips + lane;
  if (b->head->matrices[WK_ATTENTION_MASK].data) add_mask(b, scores, lane);
  if (b->head->options.is_causal) hide_later_keys(b, scores, lane);
  vec peak = peak_of(scores, b->keys), total = vec_zero();
  for (int64_t key = 0; key < b->keys; key += KEY_BLOCK) {
    vec sum = vec_zero();
    for (int64_t left = wk_min(KEY_BLOCK, b->keys - key); left > 0; left--, scores += WIDTH) {
      vec weight = vec_lifted_exp(vec_load(scores) - peak, 0);
      vec_store(scores, weight);
      sum += weight;
    }
    total += sum;
  }
  if (b->head->options.clears_nan && vec_any(vec_is_nan(total))) {
    for (float *row = strips + lane; row < scores; row += WIDTH)
      vec_store(row, vec_keep(~vec_is_nan(total), vec_load(row)));
    total = vec_keep(~vec_is_nan(total), total);
  }
  return vec_select(total == 0, vec_splat(b->head->options.is_plain ? NAN : 0), 1 / total);
}

/* ---- Forward ---- */

/* Scaling first is less work, and keeps large scores from overflowing. */
static void find_scores(const block *b, const wk_head_scratch *scratch) {
  int64_t size = b->head->size;
  load_strips(b, scratch->features, WK_ATTENTION_QUERY, size);
  for (int64_t lane = 0; lane < b->count; lane += VEC_LANES)
    scale_strips(scratch->features + lane, size, vec_splat(b->head->options.scale));
  match_keys(b, scratch->scores, WK_ATTENTION_KEY, scratch->features, size);
}

static void forward(const wk_head *head, int64_t first, const wk_head_scratch *scratch) {
  block b = block_at(head, first);
  vec factors[WIDTH / VEC_LANES] = {{0}};
  find_scores(&b, scratch);
  for (int64_t lane = 0; lane < b.count; lane += VEC_LANES)
    factors[lane / VEC_LANES] = exponentiate(&b, scratch->scores, lane);
  mix_keys(&b, scratch->features, WK_ATTENTION_VALUE, scratch->scores, head->value_size);
  for (int64_t lane = 0; lane < b.count; lane += VEC_LANES)
    scale_strips(scratch->features + lane, head->value_size, factors[lane / VEC_LANES]);
  store_strips(&b, scratch->features, WK_ATTENTION_OUTPUT, head->value_size);
}

/* ---- Backward ---- */

/* Finishes the weights, and turns their gradient into that of the unscaled scores. */
static void unwind_softmax(const block *b, const wk_head_scratch *scratch, int64_t lane) {
  vec factor = exponentiate(b, scratch->scores, lane), mean = vec_zero();
  float *weights = scratch->scores + lane, *slopes = scratch->slopes + lane;
  float scale = b->head->options.scale;
  int64_t end = b->keys * WIDTH;
  for (int64_t at = 0; at < end;) {
    vec sum = vec_zero();
    for (int64_t stop = wk_min(end, at + KEY_BLOCK * WIDTH); at < stop; at += WIDTH)
      sum += vec_load(weights + at) * vec_load(slopes + at);
    mean += sum * factor;
  }
  for (int64_t at = 0; at < end; at += WIDTH) {
    vec weight = vec_load(weights + at) * factor;
    vec_store(weights + at, weight);
    vec_store(slopes + at, weight * (vec_load(slopes + at) - mean) * scale);
  }
}

/* Adds to each key's row of `sums` the queries' rows of `role`, weighted by its strip. */
static void mix_queries(const block *b, float *sums, wk_attention_role role, float *strips,
                        int64_t size, float *rows) {
  wk_head_matrix m = rows_of(b, role);
  int64_t padded = wk_round_up(size, VEC_LANES);
  if (padded != size) memset(rows, 0, b->count * padded * sizeof *rows);
  WK_ISA_SYMBOL(wk_copy_matrix)(rows, padded, m.data, m.row, m.column, b->count, size);
  for (int64_t key = 0; key < b->keys; key += KEY_BLOCK) {
    wk_head_matrix weights = {strips + key * WIDTH, WIDTH, 1};
    multiply(&(product){weights, rows, sums + key * padded, wk_min(KEY_BLOCK, b->keys - key), size,
                        b->count, padded, .accumulates = true});
  }
}

static void backward_block(const block *b, const wk_head_scratch *scratch) {
  int64_t size = b->head->size, value_size = b->head->value_size;
  find_scores(b, scratch);
  load_strips(b, scratch->features, WK_ATTENTION_OUTPUT, value_size);
  match_keys(b, scratch->slopes, WK_ATTENTION_VALUE, scratch->features, value_size);
  for (int64_t lane = 0; lane < b->count; lane += VEC_LANES) unwind_softmax(b, scratch, lane);
  mix_queries(b, scratch->value_sums, WK_ATTENTION_OUTPUT, scratch->scores, value_size,
              scratch->query_rows);
  mix_queries(b, scratch->key_sums, WK_ATTENTION_QUERY, scratch->slopes, size, scratch->query_rows);
  mix_keys(b, scratch->features, WK_ATTENTION_KEY, scratch->slopes, size);
  store_strips(b, scratch->features, WK_ATTENTION_GRAD_QUERY, size);
}

static void store_sums(const wk_head *head, const float *sums, wk_attention_role role,
                       int64_t size) {
  wk_head_matrix m = head->matrices[role];
  WK_ISA_SYMBOL(wk_copy_matrix)
  (m.data, m.row, sums, wk_round_up(size, VEC_LANES), 1, head->keys, size);
}

static void backward(const wk_head *head, const wk_head_scratch *scratch) {
  size_t column = head->keys * sizeof(float);
  memset(scratch->key_sums, 0, column * wk_round_up(head->size, VEC_LANES));
  memset(scratch->value_sums, 0, column * wk_round_up(head->value_size, VEC_LANES));
  for (int64_t first = 0; first < head->queries; first += WIDTH) {
    if (first > 0 && wk_should_stop()) return;
    block b = block_at(head, first);
    backward_block(&b, scratch);
  }
  store_sums(head, scratch->key_sums, WK_ATTENTION_GRAD_KEY, head->size);
  store_sums(head, scratch->value_sums, WK_ATTENTION_GRAD_VALUE, head->value_size);
}

void WK_ISA_SYMBOL(wk_attend_few)(const wk_head *head, const wk_head_scratch *scratch);

const wk_attention_kernels WK_ISA_SYMBOL(wk_attention_kernels) = {
    WIDTH, VEC_LANES, forward, backward, WK_ISA_SYMBOL(wk_attend_few)};
