/* Losses on the difference between an input and a target. */
#include "cpu/distance.h"
#include "ops/loss/loss.h"
#include "tensor/convert.h"

/* Stretching both, as [n, 1] against [n] would, compares every pair and is never what is meant. */
static wk_status check_operands(const wk_value *args) {
  WK_ARGS(mse_loss, args);
  const wk_tensor *x = a->input.tensor, *y = a->target.tensor;
  WK_REQUIRE(wk_is_float(x->dtype) || wk_is_float(y->dtype),
             "input or target must be floating-point, got %s and %s", wk_dtype_name(x->dtype),
             wk_dtype_name(y->dtype));
  WK_REQUIRE(wk_broadcasts_to(y->ndim, y->shape, x->ndim, x->shape) ||
                 wk_broadcasts_to(x->ndim, x->shape, y->ndim, y->shape),
             "input has shape %s and target has %s; one must broadcast to the other",
             WK_SHAPE_OF(x), WK_SHAPE_OF(y));
  WK_REQUIRE(!wk_given(a->weight) || wk_shapes_agree(&a->weight.tensor->layout, &x->layout),
             "weight must have the shape of input, %s, got %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(a->weight.tensor));
  return WK_OK;
}

static wk_status expand_errors(wk_scope *s, const wk_value *args, const wk_op *measure) {
  WK_ARGS(mse_loss, args);
  WK_TRY(check_operands(args));
  wk_tensor *x = a->input.tensor, *y = a->target.tensor, *total_weight = NULL;
  wk_dtype dtype = wk_result_type(2, (const wk_tensor *[]){x, y}), wide = wk_compute_type(dtype);
  wk_value errors =
      wk_operand(op_sub(s, op_to_dtype(s, x, wide), op_to_dtype(s, y, wide), wk_int(1)));
  wk_tensor *losses = wk_apply(s, measure, 1, &errors, NULL);
  if (wk_given(a->weight)) {
    wk_tensor *weight = op_expand_as(s, op_to_dtype(s, a->weight.tensor, wide), losses);
    losses = op_mul(s, losses, weight);
    if (wk_is(a->reduction, "mean")) total_weight = wk_sum_all(s, weight);
  }
  return wk_emit(s, op_to_dtype(s, wk_reduce_losses(s, losses, a->reduction, total_weight), dtype));
}

static wk_status l1_loss_expand(wk_scope *s, const wk_value *args) {
  return expand_errors(s, args, &wk_op_abs);
}

WK_OP(
    l1_loss,
    "(Tensor input, Tensor target, *, {none|mean|sum} reduction = mean, Tensor? weight) -> Tensor",
    "The absolute error. With a `weight` for each element, the mean divides by their sum.",
    .flags = WK_OP_NN, .expand = l1_loss_expand);

/* Whether the kernels can take this pair, once it is contiguous. */
static bool need_pair(wk_inference *inf) {
  const wk_tensor *x = inf->args[0].tensor, *y = inf->args[1].tensor;
  wk_need(inf, &inf->args[0], x->dtype, WK_CONTIGUOUS);
  wk_need(inf, &inf->args[1], x->dtype, WK_CONTIGUOUS);
  return (x->dtype == WK_FLOAT32 || x->dtype == WK_FLOAT64) && x->dtype == y->dtype &&
         wk_same_shape(&x->layout, &y->layout);
}

static wk_distance distance_of(const wk_call *call) {
  const wk_tensor *x = call->args[0].tensor, *y = call->args[1].tensor;
  return (wk_distance){.dtype = x->dtype, .count = x->numel, .x = x->data, .y = y->data};
}

static double divisor_of(wk_value reduction, const wk_tensor *x) {
  return wk_is(reduction, "mean") ? (double)x->numel : 1;
}

static wk_status mse_loss_infer(wk_inference *inf) {
  WK_ARGS(mse_loss, inf->args);
  if (!need_pair(inf) || wk_given(a->weight) || wk_is(a->reduction, "none")) return wk_decline(inf);
  wk_set_output(inf, 0, a->input.tensor->dtype, 0, a->input.tensor->shape);
  return WK_OK;
}

static wk_status mse_loss_kernel(const wk_call *call) {
  WK_ARGS(mse_loss, call->args);
  wk_distance distance = distance_of(call);
  double loss =
      wk_distance_run(&distance, call->threads) / divisor_of(a->reduction, a->input.tensor);
  wk_write_value(call->out[0]->data, distance.dtype, wk_real(loss));
  return WK_OK;
}

static wk_status mse_loss_expand(wk_scope *s, const wk_value *args) {
  return expand_errors(s, args, &wk_op_square);
}

static void mse_loss_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(mse_loss, b->args);
  wk_tensor *x = a->input.tensor, *y = a->target.tensor;
  double scale = 2 / divisor_of(a->reduction, x);
  if (wk_wants(b, &a->input))
    wk_give(b, &a->input, op_mse_loss_backward(s, x, y, b->grad[0], scale));
  if (wk_wants(b, &a->target))
    wk_give(b, &a->target, op_mse_loss_backward(s, y, x, b->grad[0], scale));
}

WK_OP(
    mse_loss,
    "(Tensor input, Tensor target, *, {none|mean|sum} reduction = mean, Tensor? weight) -> Tensor",
    "The squared error. With a `weight` for each element, the mean divides by their sum.",
    .flags = WK_OP_NN, .infer = mse_loss_infer, .kernel = mse_loss_kernel,
    .expand = mse_loss_expand, .grad = mse_loss_grad, .reads = "input target: input target");

static wk_status mse_backward_infer(wk_inference *inf) {
  WK_ARGS(mse_loss_backward, inf->args);
  const wk_tensor *x = a->input.tensor;
  if (!need_pair(inf) || a->grad.tensor->ndim != 0) return wk_decline(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status mse_backward_kernel(const wk_call *call) {
  WK_ARGS(mse_loss_backward, call->args);
  wk_distance distance = distance_of(call);
  distance.differences = call->out[0]->data;
  distance.scale = a->scale.real * wk_read_real(a->grad.tensor->data, a->grad.tensor->dtype);
  wk_distance_run(&distance, call->threads);
  return WK_OK;
}

static wk_status mse_backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(mse_loss_backward, args);
  wk_tensor *scale = op_mul(s, a->grad.tensor, wk_number(s, a->scale));
  return wk_emit(s, op_mul(s, op_sub(s, a->input.tensor, a->target.tensor, wk_int(1)), scale));
}

WK_OP(mse_loss_backward, "(Tensor input, Tensor target, Tensor grad, float scale) -> Tensor",
      "`(input - target) * grad * scale`.", .flags = WK_OP_INTERNAL, .infer = mse_backward_infer,
      .kernel = mse_backward_kernel, .expand = mse_backward_expand);
