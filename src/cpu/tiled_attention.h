/* float32 attention that holds the weights of only a few queries at a time. */
#ifndef WK_CPU_TILED_ATTENTION_H
#define WK_CPU_TILED_ATTENTION_H

#include "tensor/tensor.h"

typedef enum wk_attention_role {
  WK_ATTENTION_QUERY,
  WK_ATTENTION_KEY,
  WK_ATTENTION_VALUE,
  WK_ATTENTION_MASK,   /* is added to the scores; it may be absent */
  WK_ATTENTION_OUTPUT, /* or its gradient, in the backward pass */
  WK_ATTENTION_GRAD_QUERY,
  WK_ATTENTION_GRAD_KEY,
  WK_ATTENTION_GRAD_VALUE,
  WK_ATTENTION_ROLES,
} wk_attention_role;

typedef struct wk_attention_options {
  float scale;
  bool is_causal;
  bool is_plain;   /* a query that sees no key gives NaN, as softmax does, and not zeros */
  bool clears_nan; /* weights that are NaN become zeros; forward only */
} wk_attention_options;

/* No tensor is empty, and those that are written have contiguous rows and the query's batch. Each
 * batch dim of the others divides the query's, whose neighbouring heads then share one of theirs.
 * The gradients ask for the backward pass. */
typedef struct wk_tiled_attention {
  const wk_tensor *tensors[WK_ATTENTION_ROLES];
  wk_attention_options options;
} wk_tiled_attention;

int64_t wk_tiled_attention_scratch(const wk_tiled_attention *attention, int threads);
void wk_tiled_attention_run(const wk_tiled_attention *attention, int threads, void *scratch);

/* ---- For isa/ ---- */

typedef struct wk_head_matrix {
  float *data;
  int64_t row, column; /* strides */
} wk_head_matrix;

typedef struct wk_head {
  int64_t queries, keys, size, value_size;
  wk_attention_options options;
  wk_head_matrix matrices[WK_ATTENTION_ROLES];
} wk_head;

/* Scratch, in which a strip is `width` floats, one for each query of a block, and the rows of
 * `query_rows` and all after it are padded to whole vectors. */
typedef struct wk_head_scratch {
  float *scores;     /* a strip for each key */
  float *features;   /* a strip for each element of a query or of a value, whichever are more */
  float *slopes;     /* a strip for each key; this and the rest are for the backward pass */
  float *query_rows; /* a block of queries, or of the output's gradient */
  float *key_sums, *value_sums;
} wk_head_scratch;

typedef struct wk_attention_kernels {
  int width, lanes;
  void (*forward)(const wk_head *head, int64_t first_query, const wk_head_scratch *scratch);
  void (*backward)(const wk_head *head, const wk_head_scratch *scratch);

  /* The forward pass for fewer queries than lanes, if all rows are contiguous. Its `scores` and
   * `features` have a row of whole vectors for each query. */
  void (*forward_few)(const wk_head *head, const wk_head_scratch *scratch);
} wk_attention_kernels;

#endif
