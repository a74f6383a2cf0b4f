#include "ops/nn/norm.h"

wk_status wk_check_per_channel(const char *name, wk_value arg, int ndim, const int64_t *shape) {
  if (!wk_given(arg)) return WK_OK;
  const wk_tensor *t = arg.tensor;
  WK_REQUIRE(wk_is_float(t->dtype), "%s must be floating-point, got %s", name,
             wk_dtype_name(t->dtype));
  bool agrees = t->ndim == ndim;
  for (int i = 0; agrees && i < ndim; i++) agrees = wk_sizes_agree(t->shape[i], shape[i]);
  WK_REQUIRE(agrees, "%s must have shape %s, got %s", name, wk_format_shape(ndim, shape).text,
             WK_SHAPE_OF(t));
  return WK_OK;
}

wk_status wk_channel_axis(const wk_tensor *x, wk_value dim, int *axis) {
  WK_REQUIRE(x->ndim >= 2, "input must have shape [batch, channels, ...], got %s", WK_SHAPE_OF(x));
  return wk_axis(dim.integer, x->ndim, axis);
}

wk_tensor *wk_move_dim(wk_scope *s, wk_tensor *x, int64_t from, int64_t to) {
  return from == to ? x : op_movedim(s, x, WK_INTS_OF(from), WK_INTS_OF(to));
}

wk_tensor *wk_along_axis(wk_scope *s, wk_value values, int axis, int ndim) {
  wk_tensor *t = values.tensor;
  for (int i = axis + 1; i < ndim; i++) t = op_unsqueeze(s, t, -1);
  return t;
}

static wk_status check_moment(const char *name, wk_value moment, const int64_t *channels) {
  WK_TRY(wk_check_per_channel(name, moment, 1, channels));
  WK_REQUIRE(!wk_given(moment) || !wk_requires_grad(moment.tensor),
             "%s cannot have a gradient; detach it", name);
  return WK_OK;
}

wk_status wk_check_running(wk_value mean, wk_value var, const int64_t *channels,
                           const char *needed) {
  WK_REQUIRE(wk_given(mean) == wk_given(var),
             "running_mean and running_var must be given together");
  WK_REQUIRE(wk_given(mean) || !needed, "running_mean must be given %s", needed);
  WK_TRY(check_moment("running_mean", mean, channels));
  return check_moment("running_var", var, channels);
}

void wk_move_running(wk_scope *s, wk_value running_mean, wk_value running_var, wk_value momentum,
                     wk_tensor *mean, wk_tensor *var, double count) {
  bool grad = s->ctx->modes.grad;
  s->ctx->modes.grad = false;
  wk_tensor *share = wk_number(s, momentum);
  wk_tensor *unbiased = op_mul(s, var, wk_constant(s, count / (count - 1)));
  op_lerp_(s, running_mean.tensor, mean, share);
  op_lerp_(s, running_var.tensor, unbiased, share);
  s->ctx->modes.grad = grad;
}

wk_status wk_prepare_rows_backward(wk_call *call, wk_norm norm) {
  call->scratch_bytes = wk_norm_scratch(&norm, call->threads);
  return WK_OK;
}

wk_status wk_run_rows_backward(const wk_call *call, wk_norm norm, wk_value grad) {
  norm.grad = grad.tensor->data;
  norm.grad_weight = call->out[1]->data;
  norm.grad_bias = norm.kind == WK_NORM_RMS ? NULL : call->out[2]->data;
  wk_norm_run(&norm, call->threads, call->scratch);
  return WK_OK;
}

wk_status wk_check_eps(wk_value eps) {
  WK_REQUIRE(!(eps.real < 0), "eps must not be negative, got %g", eps.real);
  return WK_OK;
}

void wk_need_alike(wk_inference *inf) {
  for (int i = 0; i < inf->op->schema->param_count; i++)
    wk_need(inf, &inf->args[i], inf->args[0].tensor->dtype, WK_CONTIGUOUS);
}

wk_status wk_infer_norm_backward(wk_inference *inf, wk_value grad, int ndim, const int64_t *shape) {
  const wk_tensor *x = inf->args[0].tensor;
  WK_TRY(wk_check_per_channel("grad", grad, x->ndim, x->shape));
  wk_need_alike(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  wk_set_output(inf, 1, x->dtype, ndim, shape);
  wk_set_output(inf, 2, x->dtype, ndim, shape);
  return WK_OK;
}

wk_standardised wk_standardise(wk_scope *s, wk_tensor *x, wk_tensor *mean, wk_tensor *variance,
                               wk_value eps) {
  wk_tensor *scale = op_rsqrt(s, op_add(s, variance, wk_number(s, eps), wk_int(1)));
  return (wk_standardised){op_mul(s, op_sub(s, x, mean, wk_int(1)), scale), scale};
}

wk_standardised wk_standardise_over(wk_scope *s, wk_tensor *x, wk_value dims, wk_value eps) {
  wk_tensor *mean = op_mean(s, x, dims, true, wk_none());
  return wk_standardise(s, x, mean, op_var(s, x, dims, wk_flag(false), true, wk_none()), eps);
}

wk_tensor *wk_standardise_backward(wk_scope *s, wk_standardised z, wk_tensor *grad, wk_value dims) {
  wk_tensor *slope = op_mean(s, op_mul(s, grad, z.values), dims, true, wk_none());
  wk_tensor *centred = op_sub(s, grad, op_mean(s, grad, dims, true, wk_none()), wk_int(1));
  return op_mul(s, op_sub(s, centred, op_mul(s, z.values, slope), wk_int(1)), z.scale);
}
