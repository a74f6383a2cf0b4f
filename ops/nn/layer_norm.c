/* Normalisation over the last dims. */
#include "ops/nn/norm.h"

/* The backward pass has the same arguments, but for `grad` in the place of `bias`. */
static wk_status check_arguments(const wk_value *args) {
  WK_ARGS(layer_norm, args);
  const wk_tensor *x = a->input.tensor;
  wk_value shape = a->normalized_shape;
  WK_REQUIRE(shape.count > 0, "normalized_shape must not be empty");
  bool agrees = shape.count <= x->ndim;
  for (int i = 0; agrees && i < shape.count; i++)
    agrees = wk_sizes_agree(shape.ints[i], x->shape[x->ndim - shape.count + i]);
  WK_REQUIRE(agrees, "the shape of input, %s, must end in normalized_shape, %s", WK_SHAPE_OF(x),
             wk_format_shape(shape.count, shape.ints).text);
  WK_TRY(wk_check_per_channel("weight", a->weight, shape.count, shape.ints));
  return wk_check_eps(a->eps);
}

static wk_norm norm_of(const wk_call *call) {
  WK_ARGS(layer_norm, call->args);
  const wk_tensor *x = a->input.tensor;
  wk_value shape = a->normalized_shape;
  return (wk_norm){.kind = WK_NORM_LAYER,
                   .dtype = x->dtype,
                   .outer = wk_size_product(x->ndim - shape.count, x->shape),
                   .channels = wk_size_product(shape.count, shape.ints),
                   .inner = 1,
                   .eps = a->eps.real,
                   .input = x->data,
                   .weight = wk_data_of(a->weight),
                   .output = call->out[0]->data};
}

static wk_status layer_norm_infer(wk_inference *inf) {
  WK_ARGS(layer_norm, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_TRY(check_arguments(inf->args));
  WK_TRY(
      wk_check_per_channel("bias", a->bias, a->normalized_shape.count, a->normalized_shape.ints));
  wk_need_alike(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status layer_norm_kernel(const wk_call *call) {
  WK_ARGS(layer_norm, call->args);
  wk_norm norm = norm_of(call);
  norm.bias = wk_data_of(a->bias);
  wk_norm_run(&norm, call->threads, NULL);
  return WK_OK;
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
      "(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps = 1e-5) -> "
      "Tensor",
      "Gives the last dims, whose sizes are `normalized_shape`, mean 0 and variance 1, and then "
      "applies `weight` and `bias`.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = layer_norm_infer,
      .kernel = layer_norm_kernel, .grad = layer_norm_grad,
      .reads = "input weight bias: input weight");

static wk_status backward_infer(wk_inference *inf) {
  WK_ARGS(layer_norm_backward, inf->args);
  WK_TRY(check_arguments(inf->args));
  return wk_infer_norm_backward(inf, a->grad, a->normalized_shape.count, a->normalized_shape.ints);
}

static wk_status backward_prepare(wk_call *call) {
  wk_norm norm = norm_of(call);
  call->scratch_bytes = wk_norm_scratch(&norm, call->threads);
  return WK_OK;
}

static wk_status backward_kernel(const wk_call *call) {
  WK_ARGS(layer_norm_backward, call->args);
  wk_norm norm = norm_of(call);
  norm.grad = a->grad.tensor->data;
  norm.grad_weight = call->out[1]->data;
  norm.grad_bias = call->out[2]->data;
  wk_norm_run(&norm, call->threads, call->scratch);
  return WK_OK;
}

static wk_status backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(layer_norm_backward, args);
  int64_t last[WK_MAX_DIMS];
  for (int i = 0; i < a->normalized_shape.count; i++) last[i] = -1 - i;
  wk_value dims = wk_ints(a->normalized_shape.count, last);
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
