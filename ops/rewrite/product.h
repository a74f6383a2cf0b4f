/* A matrix product's step, whichever op it calls, and what can be fused into it. */
#ifndef WK_OPS_REWRITE_PRODUCT_H
#define WK_OPS_REWRITE_PRODUCT_H

#include "ops/rewrite/group.h"

/* result = alpha * left * right + bias, and then the epilogue, whose first input that is. */
typedef struct wk_product_step {
  wk_step_operand left, right; /* [..., m, k] and [..., k, n] */
  const wk_step_operand *bias; /* n contiguous values, or NULL */
  double alpha;
  wk_layout matrices; /* [..., m, n], as they lie in `result` */
  const wk_step_operand *result;
  bool is_packed; /* `right` is what pack_columns gives */

  wk_group epilogue; /* has no calls if there is none; its last output may be `result` */
} wk_product_step;

/* False for any step but a product of floats. */
bool wk_read_product(const wk_rewriter *r, const wk_step *step, wk_product_step *product);

/* Adds it as one step. The caller drops those that wrote its results before. */
wk_status wk_add_product(wk_rewriter *r, const wk_product_step *product);

#endif
