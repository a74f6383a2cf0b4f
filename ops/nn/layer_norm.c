/* Normalisation over the last dims. */
#include <float.h>

#include "ops/nn/norm.h"

/* All four ops start with the input, normalized_shape and the weight. */
static wk_status check_arguments(const wk_value *args, wk_value eps) {
  WK_ARGS(rms_norm, args);
  const wk_tensor *x = a->input.tensor;
  wk_value shape = a->normalized_shape;
  WK_REQUIRE(shape.count > 0, "normalized_shape must not be empty");
  bool agrees = shape.count <= x->ndim;
  for (int i = 0; agrees && i < shape.count; i++)
    agrees = wk_sizes_agree(shape.ints[i], x->shape[x->ndim - shape.count + i]);
  WK_REQUIRE(agrees, "the shape of input, %s, must end in normalized_shape, %s", WK_SHAPE_OF(x),
             wk_format_shape(shape.count, shape.ints).text);
  WK_TRY(wk_check_per_channel("weight", a->weight, shape.count, shape.ints));
  return wk_given(eps) ? wk_check_eps(eps) : WK_OK;
}

static wk_norm norm_of(const wk_call *call, wk_norm_kind kind, double eps) {
  WK_ARGS(rms_norm, call->args);
  const wk_tensor *x = a->input.tensor;
  wk_value shape = a->normalized_shape;
  return (wk_norm){.kind = kind,
                   .dtype = x->dtype,
                   .outer = wk_size_product(x->ndim - shape.count, x->shape),
                   .channels = wk_size_product(shape.count, shape.ints),
                   .inner = 1,
                   .groups = 1,
                   .eps = eps,
                   .input = x->data,
                   .weight = wk_data_of(a->weight),
                   .output = call->out[0]->data};
}

static wk_value last_dims(wk_value normalized_shape) {
  static const int64_t LAST[WK_MAX_DIMS] = {-1, -2, -3, -4, -5, -6, -7, -8};
  return wk_ints(normalized_shape.count, LAST);
}

/* ---- About the mean ---- */

static wk_status layer_norm_infer(wk_inference *inf) {
  WK_ARGS(layer_norm, inf->args);
  const wk_tensor *x = a->input.tensor;
  if (wk_given(a->dim)) return wk_decline(inf);
  WK_TRY(check_arguments(inf->args, a->eps));
  WK_TRY(
      wk_check_per_channel("bias", a->bias, a->normalized_shape.count, a->normalized_shape.ints));
  wk_need_alike(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status layer_norm_kernel(const wk_call *call) {
  WK_ARGS(layer_norm, call->args);
  wk_norm norm = norm_of(call, WK_NORM_LAYER, a->eps.real);
  norm.bias = wk_data_of(a->bias);
  wk_norm_run(&norm, call->threads, NULL);
  return WK_OK;
}

static wk_status layer_norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(layer_norm, args);
  wk_tensor *x = a->input.tensor;
  wk_value shape = a->normalized_shape;
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  WK_REQUIRE(x->ndim > 0 && shape.count == 1 && wk_sizes_agree(shape.ints[0], x->shape[axis]),
             "normalized_shape must be the size of dim %d of input, %s, got %s", axis + 1,
             WK_SHAPE_OF(x), wk_format_shape(shape.count, shape.ints).text);
  wk_tensor *y =
      op_layer_norm(s, wk_move_dim(s, x, axis + 1, x->ndim), shape, wk_optional_tensor(a->weight),
                    wk_optional_tensor(a->bias), a->eps.real, wk_none());
  return wk_emit(s, wk_move_dim(s, y, x->ndim, axis + 1));
}

static void layer_norm_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(layer_norm, b->args);
  wk_layer_norm_backward_results grads =
      op_layer_norm_backward(s, a->input.tensor, a->normalized_shape, wk_optional_tensor(a->weight),
                             b->grad[0], a->eps.real);
  wk_give(b, &a->input, grads.grad_input);
  if (wk_wants(b, &a->weight)) wk_give(b, &a->weight, grads.grad_weight);
  if (wk_wants(b, &a->bias)) wk_give(b, &a->bias, grads.grad_bias);
}

WK_OP(layer_norm,
      "(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps = 1e-5, *, "
      "Dim? dim) -> "
      "Tensor",
      "Gives the last dims, whose sizes are `normalized_shape`, mean 0 and variance 1, and then "
      "applies `weight` and `bias`. With `dim`, it does so for that one dim instead.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = layer_norm_infer,
      .kernel = layer_norm_kernel, .expand = layer_norm_expand, .grad = layer_norm_grad,
      .reads = "input weight bias: input weight");

static wk_status backward_infer(wk_inference *inf) {
  WK_ARGS(layer_norm_backward, inf->args);
  WK_TRY(check_arguments(inf->args, a->eps));
  return wk_infer_norm_backward(inf, a->grad, a->normalized_shape.count, a->normalized_shape.ints);
}

static wk_status backward_prepare(wk_call *call) {
  return wk_prepare_rows_backward(call, norm_of(call, WK_NORM_LAYER, 0));
}

static wk_status backward_kernel(const wk_call *call) {
  WK_ARGS(layer_norm_backward, call->args);
  return wk_run_rows_backward(call, norm_of(call, WK_NORM_LAYER, a->eps.real), a->grad);
}

static wk_status backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(layer_norm_backward, args);
  wk_value dims = last_dims(a->normalized_shape);
  wk_standardised z = wk_standardise_over(s, a->input.tensor, dims, a->eps);
  wk_tensor *grad = a->grad.tensor;
  wk_tensor *scaled = wk_given(a->weight) ? op_mul(s, grad, a->weight.tensor) : grad;
  wk_emit(s, wk_standardise_backward(s, z, scaled, dims));
  wk_emit(s, op_sum_to_size(s, op_mul(s, grad, z.values), a->normalized_shape));
  return wk_emit(s, op_sum_to_size(s, grad, a->normalized_shape));
}

WK_OP(layer_norm_backward,
      "(Tensor input, int[] normalized_shape, Tensor? weight, Tensor grad, float eps) -> "
      "(Tensor grad_input, Tensor grad_weight, Tensor grad_bias)",
      "The gradients of layer_norm.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS,
      .infer = backward_infer, .prepare = backward_prepare, .kernel = backward_kernel,
      .expand = backward_expand);

/* ---- About zero ---- */

static double rms_eps(const wk_rms_norm_args *a) {
  if (wk_given(a->eps)) return a->eps.real;
  return a->input.tensor->dtype == WK_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

static wk_status rms_infer(wk_inference *inf) {
  WK_ARGS(rms_norm, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_TRY(check_arguments(inf->args, a->eps));
  wk_need_alike(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status rms_kernel(const wk_call *call) {
  WK_ARGS(rms_norm, call->args);
  wk_norm norm = norm_of(call, WK_NORM_RMS, rms_eps(a));
  wk_norm_run(&norm, call->threads, NULL);
  return WK_OK;
}

static void rms_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(rms_norm, b->args);
  wk_rms_norm_backward_results grads =
      op_rms_norm_backward(s, a->input.tensor, a->normalized_shape, wk_optional_tensor(a->weight),
                           b->grad[0], rms_eps(a));
  wk_give(b, &a->input, grads.grad_input);
  if (wk_wants(b, &a->weight)) wk_give(b, &a->weight, grads.grad_weight);
}

WK_OP(rms_norm, "(Tensor input, int[] normalized_shape, Tensor? weight, float? eps) -> Tensor",
      "Divides the last dims, whose sizes are `normalized_shape`, by their root mean square, and "
      "then applies `weight`. `eps` is the machine epsilon of float32 or float64 unless given.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = rms_infer,
      .kernel = rms_kernel, .grad = rms_grad, .reads = "input weight: input weight");

static wk_status rms_backward_kernel(const wk_call *call) {
  WK_ARGS(rms_norm_backward, call->args);
  return wk_run_rows_backward(call, norm_of(call, WK_NORM_RMS, a->eps.real), a->grad);
}

static wk_status rms_backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(rms_norm_backward, args);
  wk_value dims = last_dims(a->normalized_shape);
  wk_tensor *x = a->input.tensor, *grad = a->grad.tensor;
  wk_tensor *power = op_mean(s, op_square(s, x), dims, true, wk_none());
  wk_standardised z = wk_standardise(s, x, wk_constant(s, 0), power, a->eps);
  wk_tensor *scaled = wk_given(a->weight) ? op_mul(s, grad, a->weight.tensor) : grad;
  wk_tensor *slope = op_mean(s, op_mul(s, scaled, z.values), dims, true, wk_none());
  wk_emit(s, op_mul(s, op_sub(s, scaled, op_mul(s, z.values, slope), wk_int(1)), z.scale));
  return wk_emit(s, op_sum_to_size(s, op_mul(s, grad, z.values), a->normalized_shape));
}

WK_OP(rms_norm_backward,
      "(Tensor input, int[] normalized_shape, Tensor? weight, Tensor grad, float eps) -> "
      "(Tensor grad_input, Tensor grad_weight)",
      "The gradients of rms_norm.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS,
      .infer = backward_infer, .prepare = backward_prepare, .kernel = rms_backward_kernel,
      .expand = rms_backward_expand);
