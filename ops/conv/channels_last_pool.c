/* Pooling of channels-last images, which plans use between packed convolutions. */
#include "ops/conv/channels_last.h"
#include "ops/conv/pooling.h"

static wk_status measure(const wk_value *args, wk_pool_shape *shape) {
  WK_ARGS(channels_last_pool, args);
  const wk_layout *input = &a->input.tensor->layout;
  WK_REQUIRE(input->dtype == WK_FLOAT32 && input->ndim == 4,
             "input must be a float32 batch of images");
  WK_REQUIRE(a->kind.integer >= WK_POOL_MAX && a->kind.integer <= WK_POOL_ADAPTIVE_MAX,
             "there is no such kind of pooling");
  WK_TRY(wk_pool_start(shape, a->kind.integer, input));
  for (int axis = 0; axis < 2; axis++) {
    wk_window *w = axis == 0 ? &shape->y : &shape->x;
    w->kernel = a->kernel_size.ints[axis];
    w->stride = a->stride.ints[axis];
    w->padding = a->padding.ints[axis];
    w->dilation = a->dilation.ints[axis];
  }
  shape->count_include_pad = a->count_include_pad.flag;
  shape->divisor_override = a->divisor.integer;
  return wk_pool_adapt(shape, a->output_size);
}

static wk_status infer(wk_inference *inf) {
  wk_pool_shape shape;
  wk_layout output;
  WK_TRY(measure(inf->args, &shape));
  wk_pool_output(&shape, &inf->args[0].tensor->layout, &output);
  wk_layout_channels_last(&inf->out[0], WK_FLOAT32, 4, output.shape);
  return WK_OK;
}

static wk_status prepare(wk_call *call) {
  wk_pool_shape shape;
  WK_TRY(measure(call->args, &shape));
  WK_REQUIRE(wk_pixel_pitch(&call->args[0].tensor->layout), "input must have its channels last");
  return wk_pool_prepare(call->state, &shape, wk_cpu_kernels(), call->threads);
}

static wk_status kernel(const wk_call *call) {
  const wk_tensor *input = call->args[0].tensor;
  wk_pool_channels_last(call->state, wk_cpu_kernels(),
                        (wk_pool_pixels){input->data, call->out[0]->data, input->shape[1],
                                         wk_pixel_pitch(&input->layout)});
  return WK_OK;
}

WK_OP(channels_last_pool,
      "(Tensor input, int kind, int[2] output_size, int[2] kernel_size, int[2] stride, "
      "int[2] padding, int[2] dilation, bool count_include_pad, int divisor) -> Tensor",
      "Any pooling of images, with the channels last in the input and the result.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = infer, .prepare = prepare,
      .state_size = WK_STATE_OF(wk_pool_plan), .kernel = kernel);

wk_tensor *wk_pool_pixels_like(wk_scope *s, wk_tensor *input, const wk_pool_shape *shape) {
  const wk_window *y = &shape->y, *x = &shape->x;
  return op_channels_last_pool(
      s, input, shape->kind, WK_INTS_OF(y->output, x->output), WK_INTS_OF(y->kernel, x->kernel),
      WK_INTS_OF(y->stride, x->stride), WK_INTS_OF(y->padding, x->padding),
      WK_INTS_OF(y->dilation, x->dilation), shape->count_include_pad, shape->divisor_override);
}
