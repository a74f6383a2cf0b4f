/* Convolution whose taps are moved by learned offsets. */
#include "ops/conv/filters.h"
#include "ops/vision/sampling.h"

typedef struct deforming {
  wk_window windows[2];
  int64_t batch, channels, taps, places;
  int64_t groups, offset_groups;
} deforming;

static wk_status check_map(const deforming *d, const wk_tensor *map, int64_t each,
                           const char *name) {
  wk_layout expected = {.ndim = 4,
                        .shape = {d->batch,
                                  wk_size_mul(wk_size_mul(d->offset_groups, d->taps), each),
                                  d->windows[0].output, d->windows[1].output}};
  WK_REQUIRE(wk_shapes_agree(&map->layout, &expected), "%s must have shape %s, got %s", name,
             WK_SHAPE_OF(&expected), WK_SHAPE_OF(map));
  return WK_OK;
}

static wk_status count_groups(const wk_vision_deform_conv2d_args *a, deforming *d) {
  const wk_tensor *x = a->input.tensor, *offset = a->offset.tensor, *weight = a->weight.tensor;
  WK_REQUIRE(x->ndim == 4 && offset->ndim == 4 && weight->ndim == 4,
             "input, offset and weight must have 4 dims, got %s, %s and %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(offset), WK_SHAPE_OF(weight));
  WK_REQUIRE(wk_known(x->shape[1]) && wk_known(offset->shape[1]) && wk_known(weight->numel),
             "the channels and the weight's sizes cannot be free dimensions");
  d->batch = x->shape[0], d->channels = x->shape[1];
  WK_REQUIRE(weight->numel > 0 && d->channels > 0 && d->channels % weight->shape[1] == 0,
             "weight %s does not fit an input of shape %s", WK_SHAPE_OF(weight), WK_SHAPE_OF(x));
  d->taps = weight->shape[2] * weight->shape[3];
  d->groups = d->channels / weight->shape[1];
  d->offset_groups = offset->shape[1] / (2 * d->taps);
  WK_REQUIRE(d->offset_groups > 0 && d->channels % d->offset_groups == 0,
             "offset must have %" PRId64 " channels for each of some equal groups of the input's "
             "%" PRId64 ", got shape %s",
             2 * d->taps, d->channels, WK_SHAPE_OF(offset));
  return wk_check_filters(&x->layout, &weight->layout, d->groups, 2, false);
}

static wk_status measure(const wk_vision_deform_conv2d_args *a, deforming *d) {
  const wk_tensor *x = a->input.tensor, *weight = a->weight.tensor;
  const wk_tensor *bias = wk_optional_tensor(a->bias);
  WK_TRY(count_groups(a, d));
  WK_TRY(wk_check_same_dtype(a->offset, x, "offset"));
  WK_TRY(wk_check_same_dtype(a->bias, x, "bias"));
  WK_TRY(wk_check_same_dtype(a->mask, x, "mask"));
  WK_REQUIRE(!bias || (bias->ndim == 1 && wk_sizes_agree(bias->shape[0], weight->shape[0])),
             "bias must have shape [%" PRId64 "], got %s", weight->shape[0], WK_SHAPE_OF(bias));
  for (int i = 0; i < 2; i++) {
    d->windows[i] = (wk_window){.input = x->shape[2 + i],
                                .kernel = weight->shape[2 + i],
                                .dilation = a->dilation.ints[i],
                                .padding = a->padding.ints[i],
                                .stride = a->stride.ints[i]};
    WK_TRY(wk_count_windows(&d->windows[i], a->padding.ints[i], false));
  }
  d->places = wk_size_mul(d->windows[0].output, d->windows[1].output);
  WK_TRY(check_map(d, a->offset.tensor, 2, "offset"));
  return wk_given(a->mask) ? check_map(d, a->mask.tensor, 1, "mask") : WK_OK;
}

/* Where the taps are along one axis, [batch * offset groups, taps * places]. */
static wk_tensor *coordinates_along(wk_scope *s, const deforming *d, wk_tensor *offset, int axis) {
  const wk_window *y = &d->windows[0], *x = &d->windows[1], *w = &d->windows[axis];
  wk_tensor *taps = wk_multiples(s, w->kernel, wk_size_as_constant(w->dilation), offset->dtype);
  wk_tensor *starts = wk_multiples(s, w->output, wk_size_as_constant(w->stride), offset->dtype);
  starts = wk_affine(s, starts, 1, -(double)w->padding);
  taps = op_view(s, taps, axis ? WK_INTS_OF(w->kernel, 1, 1) : WK_INTS_OF(w->kernel, 1, 1, 1));
  wk_tensor *regular = op_add(s, taps, axis ? starts : op_unsqueeze(s, starts, 2), wk_int(1));
  int64_t images = wk_size_mul(d->batch, d->offset_groups);
  offset = op_reshape(s, offset, WK_INTS_OF(images, y->kernel, x->kernel, 2, y->output, x->output));
  return op_flatten(s, op_add(s, op_select(s, offset, 4, axis + 1), regular, wk_int(1)), 2, -1);
}

static wk_status deform_conv_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(vision_deform_conv2d, args);
  wk_tensor *x = a->input.tensor, *weight = a->weight.tensor;
  deforming d;
  WK_TRY(measure(a, &d));
  int64_t images = wk_size_mul(d.batch, d.offset_groups), share = d.channels / d.offset_groups;
  int64_t filters = weight->shape[0], length = weight->numel / filters;
  wk_tensor *coordinates[] = {coordinates_along(s, &d, a->offset.tensor, 0),
                              coordinates_along(s, &d, a->offset.tensor, 1)};
  x = op_reshape(s, x, WK_INTS_OF(images, share, x->shape[2], x->shape[3]));
  wk_tensor *columns = wk_sample_points(s, x, coordinates, (wk_sampling){.taps = 2});
  if (wk_given(a->mask))
    columns = op_mul(s, columns, op_unsqueeze(s, op_flatten(s, a->mask.tensor, 1, -1), 2));
  columns = op_reshape(s, columns, WK_INTS_OF(images, wk_size_mul(d.taps, d.places), share));
  columns = op_reshape(s, op_transpose(s, columns, 2, 3),
                       WK_INTS_OF(d.batch, d.groups, length, d.places));
  weight = op_reshape(s, weight, WK_INTS_OF(d.groups, filters / d.groups, length));
  wk_tensor *y = op_reshape(s, op_matmul(s, weight, columns),
                            WK_INTS_OF(d.batch, filters, d.windows[0].output, d.windows[1].output));
  if (!wk_given(a->bias)) return wk_emit(s, y);
  return wk_emit(s, wk_sum_of(s, y, op_reshape(s, a->bias.tensor, WK_INTS_OF(filters, 1, 1))));
}

WK_OP(vision_deform_conv2d,
      "(Tensor input, Tensor offset, Tensor weight, Tensor? bias, int[2] stride = 1, "
      "int[2] padding = 0, int[2] dilation = 1, Tensor? mask) -> Tensor",
      "`nn.conv2d` with each tap moved by `offset`, `[N, offset groups * taps * 2, out height, out "
      "width]` in pixels with y first, and scaled by `mask`, which has half as many channels. The "
      "shapes tell the number of groups.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = deform_conv_expand);
