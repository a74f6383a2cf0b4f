/* `conv2d` with max pooling of 2 by 2 in one kernel, and its two backward ops. Plans use them. */
#include "generated/ops.h"
#include "ops/conv/filters.h"

/* Gives the layouts of the maxima, and of the corners that they come from. */
static wk_status measure(const wk_layout *input, const wk_layout *weight, const wk_value *args,
                         wk_conv_geometry *g, wk_layout *choices) {
  WK_REQUIRE(input->dtype == WK_FLOAT32 && input->ndim == 4,
             "input must be a float32 batch of images");
  WK_TRY(wk_measure_conv(input, weight, args, g));
  int64_t n = g->shape.batch, c = g->shape.out_channels;
  int64_t h = g->shape.y.output / 2, w = g->shape.x.output / 2;
  wk_layout_contiguous(&g->output, WK_FLOAT32, 4, (int64_t[]){n, c, h, w});
  wk_layout_contiguous(choices, WK_UINT8, 4, (int64_t[]){n, h, w, c});
  return WK_OK;
}

static wk_status check_gradient(wk_inference *inf, const wk_layout *input, const wk_layout *weight,
                                const wk_value *grad, const wk_value *choices) {
  wk_conv_geometry g;
  wk_layout corners;
  WK_TRY(measure(input, weight, inf->args, &g, &corners));
  for (int i = 0; i < 2; i++) wk_need(inf, &inf->args[i], WK_FLOAT32, WK_CONTIGUOUS);
  wk_need(inf, choices, WK_UINT8, WK_CONTIGUOUS);
  WK_TRY(wk_check_like(choices->tensor, &corners, "choices"));
  return wk_check_like(grad->tensor, &g.output, "grad");
}

/* The `detail` is the op without pooling. */
static wk_status prepare(wk_call *call) {
  wk_conv_plan *plan = call->state;
  WK_TRY(((const wk_op *)call->op->detail)->prepare(call));
  WK_REQUIRE(wk_conv_add_pooling(plan), "this convolution cannot pool its result");
  call->scratch_bytes = plan->scratch_bytes;
  return WK_OK;
}

static wk_status forward_infer(wk_inference *inf) {
  WK_ARGS(pooled_conv2d, inf->args);
  wk_conv_geometry g;
  WK_TRY(wk_op_conv2d.infer(inf));
  WK_TRY(measure(&a->input.tensor->layout, &a->weight.tensor->layout, inf->args, &g, &inf->out[1]));
  inf->out[0] = g.output;
  return WK_OK;
}

static wk_status forward_kernel(const wk_call *call) {
  WK_ARGS(pooled_conv2d, call->args);
  wk_conv_run(call->state, (wk_conv_data){.source = a->input.tensor->data,
                                          .weight = a->weight.tensor->data,
                                          .bias = wk_data_of(a->bias),
                                          .result = call->out[0]->data,
                                          .scratch = call->scratch,
                                          .choices = call->out[1]->data});
  return WK_OK;
}

WK_OP(pooled_conv2d,
      "(Tensor input, Tensor weight, Tensor? bias, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups) -> (Tensor values, Tensor choices)",
      "The maxima of the 2 by 2 windows that tile `conv2d`, and the corner that each comes from.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = forward_infer, .prepare = prepare,
      .state_size = WK_STATE_OF(wk_conv_plan), .kernel = forward_kernel, .detail = &wk_op_conv2d);

static wk_status input_grad_infer(wk_inference *inf) {
  WK_ARGS(pooled_conv2d_input_grad, inf->args);
  WK_TRY(wk_layout_of_sizes(&inf->out[0], WK_FLOAT32, a->input_size));
  return check_gradient(inf, &inf->out[0], &a->weight.tensor->layout, &a->grad, &a->choices);
}

static wk_status input_grad_kernel(const wk_call *call) {
  WK_ARGS(pooled_conv2d_input_grad, call->args);
  wk_conv_run(call->state, (wk_conv_data){.source = a->grad.tensor->data,
                                          .weight = a->weight.tensor->data,
                                          .result = call->out[0]->data,
                                          .scratch = call->scratch,
                                          .choices = a->choices.tensor->data});
  return WK_OK;
}

WK_OP(pooled_conv2d_input_grad,
      "(Tensor grad, Tensor weight, int[] input_size, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups, Tensor choices) -> Tensor",
      "The gradient of the input of `pooled_conv2d`.", .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS,
      .infer = input_grad_infer, .prepare = prepare, .state_size = WK_STATE_OF(wk_conv_plan),
      .kernel = input_grad_kernel, .detail = &wk_op_conv2d_input_grad);

static wk_status weight_grad_infer(wk_inference *inf) {
  WK_ARGS(pooled_conv2d_weight_grad, inf->args);
  WK_TRY(wk_layout_of_sizes(&inf->out[0], WK_FLOAT32, a->weight_size));
  WK_TRY(check_gradient(inf, &a->input.tensor->layout, &inf->out[0], &a->grad, &a->choices));
  wk_set_output(inf, 1, WK_FLOAT32, 1, (int64_t[]){a->with_bias.flag ? inf->out[0].shape[0] : 0});
  return WK_OK;
}

static wk_status weight_grad_kernel(const wk_call *call) {
  WK_ARGS(pooled_conv2d_weight_grad, call->args);
  wk_conv_run(call->state,
              (wk_conv_data){.source = a->input.tensor->data,
                             .target_grad = a->grad.tensor->data,
                             .result = call->out[0]->data,
                             .bias_grad = a->with_bias.flag ? call->out[1]->data : NULL,
                             .scratch = call->scratch,
                             .choices = a->choices.tensor->data});
  return WK_OK;
}

WK_OP(
    pooled_conv2d_weight_grad,
    "(Tensor input, Tensor grad, int[] weight_size, int[2] stride, int[]|{valid|same} padding, "
    "int[2] dilation, int groups, bool with_bias, Tensor choices) -> (Tensor weight, Tensor bias)",
    "The gradients of the weight and the bias of `pooled_conv2d`.", .flags = WK_OP_INTERNAL,
    .dtypes = WK_FLOATS, .infer = weight_grad_infer, .prepare = prepare,
    .state_size = WK_STATE_OF(wk_conv_plan), .kernel = weight_grad_kernel,
    .detail = &wk_op_conv2d_weight_grad);
