/* What the losses share: their operands, their weights and their reduction. */
#ifndef WK_OPS_LOSS_LOSS_H
#define WK_OPS_LOSS_LOSS_H

#include "generated/ops.h"

enum { WK_LOSS_OPERANDS = 3 };

typedef struct wk_loss {
  const wk_schema *schema;
  wk_value reduction, sample_weight, loss_weight;
  wk_dtype dtype;                        /* of the result */
  wk_layout all;                         /* the operands' common shape and compute type */
  wk_tensor *operands[WK_LOSS_OPERANDS]; /* in that type */
} wk_loss;

/* Declares `a`, as WK_ARGS does, and `loss`. */
#define WK_LOSS_ARGS(op_name, args)                                                                \
  WK_ARGS(op_name, args);                                                                          \
  wk_loss loss = {.schema = &wk_schema_##op_name,                                                  \
                  .reduction = a->reduction,                                                       \
                  .sample_weight = a->sample_weight,                                               \
                  .loss_weight = a->loss_weight,                                                   \
                  .dtype = (args)[0].tensor->dtype}

/* Checks the first `count` arguments, which must all broadcast to one of them, and fills in the
 * rest of `loss`. */
wk_status wk_take_operands(wk_scope *s, wk_loss *loss, int count, const wk_value *args);

/* Multiplies by an optional argument, which must broadcast to the operands. */
wk_tensor *wk_times_weight(wk_scope *s, const wk_loss *loss, wk_tensor *x, wk_value weight,
                           const char *name);

/* Checks that `sample_weight` is absent or lines up with the first dims of the losses. */
wk_status wk_check_sample_weight(wk_value sample_weight, const wk_layout *losses);

/* The same values, with no gradient for samples of no weight: not even NaN. */
wk_tensor *wk_cut_weightless(wk_scope *s, wk_tensor *x, wk_value sample_weight);

/* Weighs and reduces. The mean divides by `total`, or without it by the count. */
wk_status wk_emit_loss(wk_scope *s, const wk_loss *loss, wk_tensor *losses, wk_tensor *total);

/* `share * logarithm`, where no share of an infinite logarithm is 0. */
wk_tensor *wk_share_of(wk_scope *s, wk_tensor *share, wk_tensor *logarithm);

/* Adds dims of size 1 at the end. */
wk_tensor *wk_extend_rank(wk_scope *s, wk_tensor *x, int ndim);

static inline wk_tensor *wk_sum_all(wk_scope *s, wk_tensor *x) {
  return op_sum(s, x, wk_none(), false, wk_none());
}

static inline wk_tensor *wk_sum_along(wk_scope *s, wk_tensor *x, int64_t dim) {
  return op_sum(s, x, wk_int(dim), false, wk_none());
}

static inline wk_tensor *wk_plus(wk_scope *s, wk_tensor *x, wk_tensor *y) {
  return op_add(s, x, y, wk_int(1));
}

static inline wk_tensor *wk_minus(wk_scope *s, wk_tensor *x, wk_tensor *y) {
  return op_sub(s, x, y, wk_int(1));
}

static inline wk_tensor *wk_scaled(wk_scope *s, wk_tensor *x, double factor) {
  return factor == 1 ? x : op_mul(s, x, wk_constant(s, factor));
}

/* Scores are [classes], [batch, classes] or [batch, classes, ...]. */
static inline int wk_class_axis(int ndim) { return ndim > 1; }

/* Checks the shape of scores, and that of the optional weight for each class. */
wk_status wk_check_scores(int ndim, const int64_t *shape, wk_value weight);

/* The same, and that `target` has a label for each sample. */
wk_status wk_check_labels(wk_value scores, const wk_tensor *target, wk_value weight);

/* wk_take_operands for scores with a label for each sample. */
wk_status wk_take_scores(wk_scope *s, wk_loss *loss, const wk_value *args, wk_value weight);

/* wk_cut_weightless for scores, whose samples lie along every dim but that of the classes. */
wk_tensor *wk_cut_weightless_scores(wk_scope *s, wk_tensor *scores, wk_value sample_weight);

/* `nll_loss` in other ops, with all its options. */
wk_status wk_expand_nll_loss(wk_scope *s, const wk_value *args);

#endif
