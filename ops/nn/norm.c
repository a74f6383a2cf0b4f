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
