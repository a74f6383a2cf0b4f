/* A channel shuffle of joined parts takes one channel from each part in turn, which one `cat` does.
 */
#include "ops/rewrite/conv.h"

wk_status wk_fuse_channel_shuffle(wk_rewriter *r, const wk_step *step) {
  if (step->op != &wk_op_cast || !wk_is_pure(r, step)) return WK_OK;
  const wk_step_operand *x = wk_arg_of(r, step, 0);
  const wk_step *cat = wk_sole_source(r, step, x);
  if (!cat || cat->op != &wk_op_cat) return WK_OK;
  const wk_layout *joined = &wk_result_of(r, cat, 0)->layout,
                  *result = &wk_result_of(r, step, 0)->layout;
  const wk_step_operand *parts = wk_operands_of(r->plan, cat);
  int axis, groups = cat->args[0].count;
  WK_TRY(wk_axis(cat->args[1].integer, joined->ndim, &axis));
  for (int i = 1; i < groups; i++)
    if (!wk_same_shape(&parts[i].layout, &parts[0].layout)) return WK_OK;
  if (joined->ndim == WK_MAX_DIMS || x->layout.offset != joined->offset ||
      x->layout.dtype != joined->dtype || result->dtype != joined->dtype ||
      !wk_layout_is_contiguous(result))
    return WK_OK;
  wk_layout shuffled = *joined;
  shuffled.shape[axis] /= groups;
  wk_layout_insert_axis(&shuffled, axis + 1, groups, shuffled.shape[axis] * joined->stride[axis]);
  if (!wk_same_order(&x->layout, &shuffled)) return WK_OK;
  const wk_value *args = wk_args_of(r, cat);
  if (!args) return r->scope.status;
  wk_tensor *stacked = op_stack(&r->scope, args[0], axis + 2);
  return wk_replace(r, &stacked);
}
