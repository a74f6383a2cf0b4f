/* Convolution with filters that are packed ahead, which plans use for weights that stay. */
#include <math.h>

#include "cpu/conv_packed.h"
#include "op/registry.h"
#include "ops/conv/channels_last.h"
#include "ops/conv/filters.h"
#include "ops/elementwise/row.h"

int64_t wk_pixel_pitch(const wk_layout *layout) {
  if (layout->ndim < 3 || (layout->shape[1] > 1 && layout->stride[1] != 1)) return 0;
  int64_t pitch = 0, pixels = 1;
  for (int i = layout->ndim - 1; i >= 0; i--) {
    if (i == 1 || layout->shape[i] == 1) continue;
    if (pixels == 1) pitch = layout->stride[i];
    if (pitch < layout->shape[1] || layout->stride[i] != wk_size_mul(pitch, pixels)) return 0;
    pixels = wk_size_mul(pixels, layout->shape[i]);
  }
  return pixels == 1 ? layout->shape[1] : pitch;
}

bool wk_is_conv_activation(const wk_op *op) {
  const wk_row *row = op->detail;
  return op->kernel == wk_row_kernel && !row->complaint && !row->is_approximate &&
         (row->promotion == WK_PROMOTE_COMMON || row->promotion == WK_PROMOTE_FLOAT) &&
         wk_cpu_kernels()->map[row->index].f32;
}

static wk_status read_filters(const wk_layout *weight, int64_t groups, int64_t packing,
                              wk_filter_shape *filters) {
  const int64_t *sizes = weight->shape;
  WK_REQUIRE(weight->dtype == WK_FLOAT32 && weight->ndim == 4 && groups > 0 &&
                 sizes[0] % groups == 0 && packing >= 0 && packing < WK_PACKINGS,
             "only the float32 filters of conv2d can be packed");
  *filters = (wk_filter_shape){packing, groups, sizes[0] / groups, sizes[1], sizes[2], sizes[3]};
  WK_REQUIRE(wk_can_pack_filters(filters, wk_cpu_kernels()), "the packing does not suit weight %s",
             WK_SHAPE_OF(weight));
  return WK_OK;
}

static void lay_out_packed(wk_layout *layout, const wk_filter_shape *filters) {
  int64_t floats = wk_packed_filter_floats(filters, wk_cpu_kernels());
  wk_layout_contiguous(layout, WK_FLOAT32, 1, &floats);
}

/* ---- Packing ---- */

static wk_status pack_infer(wk_inference *inf) {
  WK_ARGS(pack_filters, inf->args);
  wk_filter_shape filters;
  WK_TRY(read_filters(&a->weight.tensor->layout, a->groups.integer, a->packing.integer, &filters));
  wk_need(inf, &a->weight, WK_FLOAT32, WK_CONTIGUOUS);
  lay_out_packed(&inf->out[0], &filters);
  return WK_OK;
}

static wk_status pack_kernel(const wk_call *call) {
  WK_ARGS(pack_filters, call->args);
  wk_filter_shape filters;
  WK_TRY(read_filters(&a->weight.tensor->layout, a->groups.integer, a->packing.integer, &filters));
  wk_pack_filters(&filters, wk_cpu_kernels(), a->weight.tensor->data, call->out[0]->data,
                  call->threads);
  return WK_OK;
}

WK_OP(pack_filters, "(Tensor weight, int groups, int packing) -> Tensor",
      "The weight of `conv2d` as `packed_conv2d` reads it on this processor.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = pack_infer, .kernel = pack_kernel);

/* ---- Convolving ---- */

static wk_status measure(const wk_value *args, wk_conv_geometry *g) {
  WK_ARGS(packed_conv2d, args);
  const wk_layout *input = &a->input.tensor->layout;
  wk_layout weight, packed;
  wk_filter_shape filters;
  WK_REQUIRE(input->ndim == 4, "input must be a batch of images, got %s", WK_SHAPE_OF(input));
  WK_TRY(wk_layout_of_sizes(&weight, WK_FLOAT32, a->weight_size));
  WK_TRY(read_filters(&weight, a->groups.integer, a->packing.integer, &filters));
  lay_out_packed(&packed, &filters);
  WK_TRY(wk_check_like(a->filters.tensor, &packed, "filters"));
  return wk_measure_conv(input, &weight, args, g);
}

static wk_status conv_infer(wk_inference *inf) {
  WK_ARGS(packed_conv2d, inf->args);
  wk_conv_geometry g;
  WK_TRY(measure(inf->args, &g));
  wk_layout bias;
  wk_layout_contiguous(&bias, WK_FLOAT32, 1, &g.shape.out_channels);
  if (wk_given(a->bias)) WK_TRY(wk_check_like(a->bias.tensor, &bias, "bias"));
  if (wk_given(a->residual)) WK_TRY(wk_check_like(a->residual.tensor, &g.output, "residual"));
  wk_need(inf, &a->filters, WK_FLOAT32, WK_CONTIGUOUS);
  wk_need(inf, &a->bias, WK_FLOAT32, WK_CONTIGUOUS);
  wk_layout_channels_last(&inf->out[0], WK_FLOAT32, 4, g.output.shape);
  return WK_OK;
}

/* False unless the op is a clamp to numbers, which is done in registers. */
static bool read_clamp(const wk_op *op, wk_conv_activation *activation) {
  float first = activation->numbers[0], second = activation->numbers[1];
  if (isnan(first) || isnan(second)) return false;
  if (op == &wk_op_relu || op == &wk_op_relu6) activation->low = 0;
  if (op == &wk_op_relu6) activation->high = 6;
  if (op == &wk_op_clamp || op == &wk_op_clamp_min) activation->low = first;
  if (op == &wk_op_clamp) activation->high = second;
  if (op == &wk_op_clamp_max) activation->high = first;
  return activation->low != -INFINITY || activation->high != INFINITY;
}

static wk_status read_activation(const wk_packed_conv2d_args *a, wk_conv_activation *activation) {
  *activation = (wk_conv_activation){
      .low = -INFINITY, .high = INFINITY, .numbers = {(float)a->first.real, (float)a->second.real}};
  if (!wk_given(a->activation)) return WK_OK;
  const wk_op *op = wk_find_op(a->activation.string);
  WK_REQUIRE(op && wk_is_conv_activation(op), "\"%s\" is not an activation", a->activation.string);
  if (!a->gated.flag && read_clamp(op, activation)) return WK_OK;
  const wk_map_loops *loops = wk_cpu_kernels()->map;
  activation->loop = loops[((const wk_row *)op->detail)->index].f32;
  if (a->gated.flag) activation->gate = loops[((const wk_row *)wk_op_mul.detail)->index].f32;
  return WK_OK;
}

static wk_status conv_prepare(wk_call *call) {
  WK_ARGS(packed_conv2d, call->args);
  const int64_t *strides = a->input.tensor->stride;
  wk_conv_geometry g;
  WK_TRY(measure(call->args, &g));
  wk_packed_conv *conv = call->state;
  *conv = (wk_packed_conv){
      .shape = g.shape,
      .packing = a->packing.integer,
      .source = {strides[0], strides[1], strides[2], strides[3]},
      .target_pitch = wk_pixel_pitch(&call->out[0]->layout),
      .residual_pitch = wk_given(a->residual) ? wk_pixel_pitch(&a->residual.tensor->layout) : 1,
      .cpu = wk_cpu_kernels(),
      .threads = call->threads};
  WK_REQUIRE(conv->target_pitch && conv->residual_pitch,
             "the result and the residual must have their channels last");
  WK_TRY(read_activation(a, &conv->activation));
  return wk_packed_conv_prepare(conv, &call->scratch_bytes);
}

static wk_status conv_kernel(const wk_call *call) {
  WK_ARGS(packed_conv2d, call->args);
  wk_packed_conv_run(call->state,
                     &(wk_packed_conv_data){a->input.tensor->data, a->filters.tensor->data,
                                            wk_data_of(a->bias), wk_data_of(a->residual),
                                            call->out[0]->data, call->scratch});
  return WK_OK;
}

WK_OP(packed_conv2d,
      "(Tensor input, Tensor filters, Tensor? bias, int[2] stride, int[]|{valid|same} padding, "
      "int[2] dilation, int groups, int[] weight_size, int packing, **, Tensor? residual, "
      "str? activation, float first = 0, float second = 0, bool gated = false) -> Tensor",
      "`conv2d` plus `residual`, with its channels last. Then the elementwise op named by "
      "`activation` takes that and the two numbers; with `gated`, its result is a factor.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = conv_infer, .prepare = conv_prepare,
      .state_size = WK_STATE_OF(wk_packed_conv), .kernel = conv_kernel);
