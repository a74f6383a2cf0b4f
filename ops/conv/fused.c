/* Convolutions that plans make of `conv2d`, its backward ops and a neighbour. */
#include "generated/ops.h"
#include "ops/conv/filters.h"

/* ---- A relu before a depthwise convolution. The `detail` is the op without it. ---- */

static wk_status rectified_infer(wk_inference *inf) {
  return ((const wk_op *)inf->op->detail)->infer(inf);
}

static wk_status rectified_prepare(wk_call *call) {
  WK_TRY(((const wk_op *)call->op->detail)->prepare(call));
  wk_conv_plan *plan = call->state;
  plan->rectifies = true;
  WK_REQUIRE(plan->shape.groups == plan->shape.in_channels, "each channel must be a group");
  return WK_OK;
}

static wk_status rectified_kernel(const wk_call *call) {
  return ((const wk_op *)call->op->detail)->kernel(call);
}

WK_OP(relu_conv2d,
      "(Tensor input, Tensor weight, Tensor? bias, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups) -> Tensor",
      "A depthwise `conv2d` of `relu(input)`.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .infer = rectified_infer, .prepare = rectified_prepare,
      .state_size = WK_STATE_OF(wk_conv_plan), .kernel = rectified_kernel, .detail = &wk_op_conv2d);

WK_OP(relu_conv2d_weight_grad,
      "(Tensor input, Tensor grad, int[] weight_size, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups, bool with_bias) -> (Tensor weight, Tensor bias)",
      "The gradients of the weight and the bias of `relu_conv2d`.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = rectified_infer,
      .prepare = rectified_prepare, .state_size = WK_STATE_OF(wk_conv_plan),
      .kernel = rectified_kernel, .detail = &wk_op_conv2d_weight_grad);

/* ---- A bias after a transposed convolution ---- */

static wk_status biased_infer(wk_inference *inf) {
  WK_ARGS(biased_conv2d_input_grad, inf->args);
  WK_TRY(wk_op_conv2d_input_grad.infer(inf));
  wk_layout bias;
  wk_layout_contiguous(&bias, inf->out[0].dtype, 1, &inf->out[0].shape[inf->out[0].ndim - 3]);
  wk_need(inf, &a->bias, bias.dtype, WK_CONTIGUOUS);
  return wk_check_like(a->bias.tensor, &bias, "bias");
}

static wk_status biased_prepare(wk_call *call) { return wk_op_conv2d_input_grad.prepare(call); }

static wk_status biased_kernel(const wk_call *call) {
  WK_ARGS(biased_conv2d_input_grad, call->args);
  wk_conv_input_grad(call->state, a->grad.tensor->data, a->weight.tensor->data,
                     a->bias.tensor->data, call->out[0]->data, call->scratch);
  return WK_OK;
}

WK_OP(biased_conv2d_input_grad,
      "(Tensor grad, Tensor weight, int[] input_size, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups, Tensor bias) -> Tensor",
      "`conv2d_input_grad` plus a value for each channel.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .infer = biased_infer, .prepare = biased_prepare,
      .state_size = WK_STATE_OF(wk_conv_plan), .kernel = biased_kernel);
