/* The triangles of matrices. */
#include "generated/ops.h"
#include "ops/index/picking.h"

static wk_status keep_triangle(wk_scope *s, const wk_value *args, bool lower) {
  WK_ARGS(tril, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(x->ndim >= 2, "input must have at least 2 dims, got %s", WK_SHAPE_OF(x));
  if (x->numel == 0) return wk_emit(s, op_clone(s, x, "preserve"));
  wk_tensor *rows = op_unsqueeze(s, wk_count_from_one(s, x->shape[x->ndim - 2]), 2);
  wk_tensor *columns = wk_count_from_one(s, x->shape[x->ndim - 1]);
  wk_tensor *edge = op_add(s, rows, wk_number(s, a->diagonal), wk_int(1));
  wk_tensor *outside = lower ? op_gt(s, columns, edge) : op_lt(s, columns, edge);
  return wk_emit(s, op_masked_fill(s, x, outside, wk_number(s, wk_flag(false))));
}

static wk_status tril_expand(wk_scope *s, const wk_value *args) {
  return keep_triangle(s, args, true);
}

WK_OP(tril, "(Tensor input, int diagonal = 0) -> Tensor",
      "Zeroes what lies above a diagonal of the last two dims; 0 is the main one, and 1 the next "
      "above.",
      .flags = WK_OP_IN_PLACE, .expand = tril_expand);

static wk_status triu_expand(wk_scope *s, const wk_value *args) {
  return keep_triangle(s, args, false);
}

WK_OP(triu, "(Tensor input, int diagonal = 0) -> Tensor",
      "Zeroes what lies below a diagonal of the last two dims; 0 is the main one, and 1 the next "
      "above.",
      .flags = WK_OP_IN_PLACE, .expand = triu_expand);
