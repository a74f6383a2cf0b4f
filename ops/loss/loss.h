/* What the losses share. */
#ifndef WK_OPS_LOSS_LOSS_H
#define WK_OPS_LOSS_LOSS_H

#include "generated/ops.h"

static inline wk_tensor *wk_sum_all(wk_scope *s, wk_tensor *x) {
  return op_sum(s, x, wk_none(), false, wk_none());
}

/* Applies a `reduction` argument. The mean divides by `total_weight`, or without it by the count.
 */
static inline wk_tensor *wk_reduce_losses(wk_scope *s, wk_tensor *losses, wk_value reduction,
                                          wk_tensor *total_weight) {
  if (wk_is(reduction, "none")) return losses;
  if (wk_is(reduction, "sum")) return wk_sum_all(s, losses);
  if (total_weight) return op_div(s, wk_sum_all(s, losses), total_weight, NULL);
  return op_mean(s, losses, wk_none(), false, wk_none());
}

/* Scores are [classes], [batch, classes] or [batch, classes, ...]. */
static inline int wk_class_axis(int ndim) { return ndim > 1; }

/* Checks the shape of scores, and that of the optional weight for each class. */
wk_status wk_check_scores(int ndim, const int64_t *shape, wk_value weight);

#endif
