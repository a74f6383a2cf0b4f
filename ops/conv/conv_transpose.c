/* Transposed convolution, which is the gradient of a convolution's input. */
#include "generated/ops.h"
#include "ops/conv/filters.h"

/* One axis of that convolution, whose input is our output. */
typedef struct axis_plan {
  int64_t size, before, after;
  int64_t spare; /* outputs that it has beyond our input */
} axis_plan;

static wk_status plan_axis(const wk_conv_transpose2d_args *a, int axis, axis_plan *plan) {
  const wk_tensor *input = a->input.tensor;
  int dims = a->stride.count;
  wk_window w = {.kernel = a->weight.tensor->shape[2 + axis],
                 .stride = a->stride.ints[axis],
                 .dilation = a->dilation.ints[axis]};
  WK_TRY(wk_check_taps(&w));
  *plan = (axis_plan){.size = WK_UNKNOWN};
  WK_TRY(wk_read_padding(a->padding, dims, axis, &plan->before, &plan->after));
  int64_t extra = a->output_padding.ints[axis], span = wk_window_span(&w);
  WK_TRY(wk_check_at_least(extra, 0, "output_padding"));
  if (wk_given(a->output_size)) {
    const int64_t *sizes;
    WK_TRY(wk_spatial_sizes(a->output_size, dims, &sizes));
    plan->size = sizes[axis];
    WK_TRY(wk_check_at_least(plan->size, 1, "output_size"));
  }
  int64_t strides = wk_size_mul(input->shape[input->ndim - dims + axis], w.stride);
  int64_t needed[] = {strides, span, plan->before, plan->after,
                      wk_given(a->output_size) ? plan->size : extra};
  for (int i = 0; i < WK_LENGTH(needed); i++)
    if (!wk_known(needed[i])) return WK_OK;
  WK_REQUIRE(strides <= WK_LARGEST_SIZE, "stride is too large");

  if (wk_is(a->padding, "same")) {
    plan->before = wk_max(span - w.stride, 0) / 2;
    plan->after = wk_max(span - w.stride, 0) - plan->before;
  }
  int64_t reached = strides - w.stride + span - plan->before - plan->after;
  int64_t least = wk_is(a->padding, "same") ? strides : reached;
  int64_t choices = wk_max(w.stride, w.dilation);
  if (wk_given(a->output_size)) {
    WK_REQUIRE(plan->size >= least && plan->size < least + choices,
               "output_size must be from %" PRId64 " to %" PRId64 " in dim %d, got %" PRId64, least,
               least + choices - 1, input->ndim - dims + axis + 1, plan->size);
  } else {
    WK_REQUIRE(extra < choices,
               "output_padding must be less than the stride or the dilation, got %" PRId64, extra);
    plan->size = least + extra;
    WK_REQUIRE(plan->size > 0, "padding leaves no output in dim %d", input->ndim - dims + axis + 1);
  }
  plan->spare = (plan->size - reached) / w.stride;
  return WK_OK;
}

/* The product without the bias. A sequence goes as an image of one row. */
static wk_tensor *spread(wk_scope *s, const wk_conv_transpose2d_args *a, int64_t channels,
                         const axis_plan *plans) {
  int dims = a->stride.count, lifted = dims == 1, rank = dims + lifted;
  wk_tensor *input = a->input.tensor, *weight = a->weight.tensor;
  int first = input->ndim - dims;
  int64_t sizes[5] = {input->shape[0], 1, 1}, margins[6] = {0}, zeros[6] = {0}, pairs[2][2];
  bool has_spare = false;
  sizes[first - 1] = channels;
  for (int axis = 0; axis < dims; axis++) {
    ptrdiff_t place = axis + lifted, from_last = dims - 1 - axis;
    sizes[first + place] = plans[axis].size;
    margins[2 * place] = plans[axis].before;
    margins[2 * place + 1] = plans[axis].after;
    zeros[2 * from_last + 1] = plans[axis].spare;
    has_spare |= plans[axis].spare > 0;
  }
  if (has_spare) input = op_pad(s, input, wk_ints(2 * dims, zeros), "constant", NULL);
  wk_value size = wk_ints(first + rank, sizes), padding = wk_ints(2 * rank, margins);
  if (!lifted)
    return (dims == 3 ? op_conv3d_input_grad : op_conv2d_input_grad)(
        s, input, weight, size, a->stride, padding, a->dilation, a->groups.integer);
  input = op_unsqueeze(s, input, -2);
  wk_tensor *rows = op_conv2d_input_grad(
      s, input, op_unsqueeze(s, weight, -2), size, wk_option_for_row(a->stride, 1, pairs[0]),
      padding, wk_option_for_row(a->dilation, 1, pairs[1]), a->groups.integer);
  return op_squeeze(s, rows, WK_INTS_OF(-2));
}

static wk_status expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(conv_transpose2d, args);
  const wk_tensor *input = a->input.tensor, *weight = a->weight.tensor;
  int dims = a->stride.count;
  WK_TRY(wk_check_filters(&input->layout, &weight->layout, a->groups.integer, dims, true));
  WK_REQUIRE(wk_sizes_agree(input->shape[input->ndim - dims - 1], weight->shape[0]),
             "weight %s needs an input of %" PRId64 " channels, got %s", WK_SHAPE_OF(weight),
             weight->shape[0], WK_SHAPE_OF(input));
  int64_t channels = wk_size_mul(weight->shape[1], a->groups.integer);
  wk_layout bias;
  wk_layout_contiguous(&bias, input->dtype, 1, &channels);
  if (wk_given(a->bias)) WK_TRY(wk_check_like(a->bias.tensor, &bias, "bias"));
  axis_plan plans[3];
  for (int axis = 0; axis < dims; axis++) WK_TRY(plan_axis(a, axis, &plans[axis]));
  wk_tensor *result = spread(s, a, channels, plans);
  if (!wk_given(a->bias)) return wk_emit(s, result);
  wk_tensor *column =
      op_reshape(s, a->bias.tensor, wk_ints(dims + 1, (int64_t[]){channels, 1, 1, 1}));
  return wk_emit(s, op_add(s, result, column, wk_int(1)));
}

WK_OP(conv_transpose1d,
      "(Tensor input, Tensor weight, Tensor? bias, int[1] stride = 1, "
      "int[]|{valid|same} padding = 0, int[1] output_padding = 0, int groups = 1, "
      "int[1] dilation = 1, *, int[]? output_size) -> Tensor",
      "`conv_transpose2d` for sequences.", .flags = WK_OP_NN, .dtypes = WK_FLOATS,
      .expand = expand);

WK_OP(conv_transpose2d,
      "(Tensor input, Tensor weight, Tensor? bias, int[2] stride = 1, "
      "int[]|{valid|same} padding = 0, int[2] output_padding = 0, int groups = 1, "
      "int[2] dilation = 1, *, int[]? output_size) -> Tensor",
      "Spreads each pixel through filters `[in_channels, out_channels / groups, height, width]`: "
      "the transpose of `conv2d`. `padding` crops the result and may be `{top, bottom, left, "
      "right}`; "
      "with \"same\" the result is `stride` times as large as the input. `output_size` takes the "
      "place of `output_padding`.",
      .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);

WK_OP(conv_transpose3d,
      "(Tensor input, Tensor weight, Tensor? bias, int[3] stride = 1, "
      "int[]|{valid|same} padding = 0, int[3] output_padding = 0, int groups = 1, "
      "int[3] dilation = 1, *, int[]? output_size) -> Tensor",
      "`conv_transpose2d` for volumes.", .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);
