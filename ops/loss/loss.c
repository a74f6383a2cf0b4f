#include "ops/loss/loss.h"

wk_tensor *wk_extend_rank(wk_scope *s, wk_tensor *x, int ndim) {
  for (int i = x->ndim; i < ndim; i++) x = op_unsqueeze(s, x, -1);
  return x;
}

wk_tensor *wk_share_of(wk_scope *s, wk_tensor *share, wk_tensor *logarithm) {
  wk_tensor *is_void = op_logical_and(s, op_logical_not(s, share), op_isinf(s, logarithm));
  return op_mul(s, share, op_where(s, is_void, wk_constant(s, 0), logarithm));
}

wk_status wk_check_sample_weight(wk_value sample_weight, const wk_layout *losses) {
  const wk_tensor *weight = wk_optional_tensor(sample_weight);
  WK_REQUIRE(!weight ||
                 (weight->ndim <= losses->ndim &&
                  wk_broadcasts_to(weight->ndim, weight->shape, weight->ndim, losses->shape)),
             "sample_weight must line up with the first dims of %s, got shape %s",
             WK_SHAPE_OF(losses), WK_SHAPE_OF(weight));
  return WK_OK;
}

wk_tensor *wk_cut_weightless(wk_scope *s, wk_tensor *x, wk_value sample_weight) {
  if (!wk_given(sample_weight)) return x;
  wk_tensor *is_weightless = op_logical_not(s, wk_extend_rank(s, sample_weight.tensor, x->ndim));
  return op_where(s, is_weightless, op_detach(s, x), x);
}

wk_tensor *wk_cut_weightless_scores(wk_scope *s, wk_tensor *scores, wk_value sample_weight) {
  if (wk_given(sample_weight) && sample_weight.tensor->ndim > 1)
    sample_weight = wk_operand(op_unsqueeze(s, sample_weight.tensor, 2));
  return wk_cut_weightless(s, scores, sample_weight);
}

static bool stretches_to(const wk_tensor *x, const wk_layout *shape) {
  return wk_broadcasts_to(x->ndim, x->shape, shape->ndim, shape->shape);
}

/* Stretching both, as [n, 1] against [n] would, compares every pair and is never what is meant. */
static wk_status find_common_shape(wk_loss *loss, int count, const wk_value *args) {
  const wk_param *params = loss->schema->params;
  int widest = 0;
  for (int i = 1; i < count; i++) {
    const wk_tensor *x = args[widest].tensor, *y = args[i].tensor;
    if (stretches_to(y, &x->layout)) continue;
    WK_REQUIRE(stretches_to(x, &y->layout),
               "%s has shape %s and %s has %s; one must broadcast to the other's shape",
               params[widest].name, WK_SHAPE_OF(x), params[i].name, WK_SHAPE_OF(y));
    widest = i;
  }
  const wk_tensor *x = args[widest].tensor;
  wk_layout_contiguous(&loss->all, wk_compute_type(loss->dtype), x->ndim, x->shape);
  return WK_OK;
}

wk_status wk_take_operands(wk_scope *s, wk_loss *loss, int count, const wk_value *args) {
  const wk_param *params = loss->schema->params;
  const wk_tensor *given[WK_LOSS_OPERANDS];
  for (int i = 0; i < count; i++) given[i] = args[i].tensor;
  loss->dtype = wk_result_type(count, given);
  WK_REQUIRE(wk_is_float(loss->dtype), "%s or %s must be floating-point, got %s and %s",
             params[0].name, params[1].name, wk_dtype_name(args[0].tensor->dtype),
             wk_dtype_name(args[1].tensor->dtype));
  WK_TRY(find_common_shape(loss, count, args));
  WK_TRY(wk_check_sample_weight(loss->sample_weight, &loss->all));
  for (int i = 0; i < count; i++) {
    wk_tensor *x = op_to_dtype(s, args[i].tensor, loss->all.dtype);
    if (wk_given(loss->sample_weight))
      x = op_expand(s, x, wk_ints(loss->all.ndim, loss->all.shape));
    loss->operands[i] = wk_cut_weightless(s, x, loss->sample_weight);
  }
  return s->status;
}

wk_status wk_take_scores(wk_scope *s, wk_loss *loss, const wk_value *args, wk_value weight) {
  wk_tensor *scores = args[0].tensor, *target = args[1].tensor;
  WK_REQUIRE(wk_is_float(scores->dtype), "input must be floating-point, got %s",
             wk_dtype_name(scores->dtype));
  WK_TRY(wk_check_labels(wk_shape_of(scores), target, weight));
  WK_TRY(wk_check_sample_weight(loss->sample_weight, &target->layout));
  scores = op_to_dtype(s, scores, wk_compute_type(scores->dtype));
  loss->operands[0] = wk_cut_weightless_scores(s, scores, loss->sample_weight);
  loss->operands[1] = op_to_dtype(s, target, WK_INT64);
  return s->status;
}

wk_tensor *wk_times_weight(wk_scope *s, const wk_loss *loss, wk_tensor *x, wk_value weight,
                           const char *name) {
  if (!wk_given(weight)) return x;
  if (s->status == WK_OK && !stretches_to(weight.tensor, &loss->all))
    wk_scope_note(s, wk_fail(WK_ERR_ARGUMENT, "%s must broadcast to %s, got shape %s", name,
                             WK_SHAPE_OF(&loss->all), WK_SHAPE_OF(weight.tensor)));
  return op_mul(s, x, op_to_dtype(s, weight.tensor, loss->all.dtype));
}

static wk_tensor *weigh_samples(wk_scope *s, wk_tensor *losses, wk_tensor *weight) {
  weight = wk_extend_rank(s, op_to_dtype(s, weight, losses->dtype), losses->ndim);
  wk_tensor *serves = op_logical_or(s, weight, op_isfinite(s, losses));
  return op_mul(s, op_where(s, serves, losses, wk_constant(s, 0)), weight);
}

wk_status wk_emit_loss(wk_scope *s, const wk_loss *loss, wk_tensor *losses, wk_tensor *total) {
  WK_TRY(s->status);
  WK_TRY(wk_check_sample_weight(loss->sample_weight, &losses->layout));
  if (wk_given(loss->sample_weight)) losses = weigh_samples(s, losses, loss->sample_weight.tensor);
  if (wk_is(loss->reduction, "sum"))
    losses = wk_sum_all(s, losses);
  else if (!wk_is(loss->reduction, "none"))
    losses = total ? op_div(s, wk_sum_all(s, losses), total, NULL)
                   : op_mean(s, losses, wk_none(), false, wk_none());
  return wk_emit(s, op_to_dtype(s, wk_scaled(s, losses, loss->loss_weight.real), loss->dtype));
}
