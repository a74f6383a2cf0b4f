/* What the ops share that pick elements of each line by their rank. */
#ifndef WK_OPS_SORT_RANKING_H
#define WK_OPS_SORT_RANKING_H

#include "op/op.h"

typedef enum wk_rank_rule {
  WK_RANK_FIRST, /* the first `k`, in order; the others pick one element */
  WK_RANK_KTH,
  WK_RANK_MEDIAN, /* the lower one, or the first NaN */
  WK_RANK_MEDIAN_OF_NUMBERS,
  WK_RANK_MODE,
} wk_rank_rule;

typedef struct wk_ranking {
  wk_rank_rule rule;
  int64_t dim, k;
  bool descending, keepdim;
} wk_ranking;

/* The `detail` of such an op. Its input comes first, and its results are the values, if there are
 * two, and the positions. */
typedef struct wk_ranking_op {
  wk_ranking (*read)(const wk_value *args);
} wk_ranking_op;

/* The size of `dim`, or 1 if there is no such dim. */
int64_t wk_line_length(const wk_tensor *x, int64_t dim);

wk_status wk_ranking_infer(wk_inference *inf);
wk_status wk_ranking_prepare(wk_call *call);
wk_status wk_ranking_kernel(const wk_call *call);
void wk_ranking_grad(wk_scope *s, wk_backward *b);

/* The descriptor's fields for running one, but for `infer`. */
#define WK_RANKS(reader)                                                                           \
  .prepare = wk_ranking_prepare, .kernel = wk_ranking_kernel,                                      \
  .detail = (&(const wk_ranking_op){reader})

#endif
