#include "ops/conv/filters.h"

wk_status wk_check_filters(const wk_layout *input, const wk_layout *weight, int64_t groups,
                           int dims, bool transposed) {
  WK_TRY(wk_check_image(input, dims));
  WK_REQUIRE(weight->ndim == dims + 2, "weight must be [%s / groups, %s], got %s",
             transposed ? "in_channels, out_channels" : "out_channels, in_channels",
             wk_spatial_names(dims), WK_SHAPE_OF(weight));
  WK_REQUIRE(weight->dtype == input->dtype, "weight must be %s like input, got %s",
             wk_dtype_name(input->dtype), wk_dtype_name(weight->dtype));
  WK_TRY(wk_check_at_least(groups, 1, "groups"));
  WK_REQUIRE(!wk_known(groups) || !wk_known(weight->shape[0]) || weight->shape[0] % groups == 0,
             "%" PRId64 " groups do not divide the %s channels of weight %s", groups,
             transposed ? "input" : "output", WK_SHAPE_OF(weight));
  return WK_OK;
}

wk_status wk_read_padding(wk_value padding, int dims, int axis, int64_t *before, int64_t *after) {
  *before = *after = 0;
  if (padding.kind != WK_INTS) return WK_OK;
  WK_REQUIRE(padding.count == 1 || padding.count == dims || padding.count == 2 * dims,
             "padding must be one number, or one or two for each of [%s], got %d numbers",
             wk_spatial_names(dims), padding.count);
  int each = padding.count / dims, first = axis * each;
  *before = padding.ints[first];
  *after = padding.ints[each == 2 ? first + 1 : first];
  WK_TRY(wk_check_at_least(*before, 0, "padding"));
  return wk_check_at_least(*after, 0, "padding");
}

static wk_status fit_window(wk_window *window, const wk_value *args, int axis) {
  WK_ARGS(conv2d, args);
  window->stride = a->stride.ints[axis];
  window->dilation = a->dilation.ints[axis];
  if (wk_is(a->padding, "same")) {
    WK_REQUIRE(wk_sizes_agree(window->stride, 1),
               "padding \"same\" needs a stride of 1, got %" PRId64, window->stride);
    return wk_pad_same(window);
  }
  int64_t after;
  WK_TRY(wk_read_padding(a->padding, wk_conv_dims(args), axis, &window->padding, &after));
  return wk_count_windows(window, after, false);
}

wk_status wk_check_conv_weight(const wk_layout *input, const wk_layout *weight, int64_t groups,
                               int dims) {
  WK_TRY(wk_check_filters(input, weight, groups, dims, false));
  int64_t channels = wk_size_mul(weight->shape[1], groups);
  WK_REQUIRE(wk_sizes_agree(input->shape[input->ndim - dims - 1], channels),
             "weight %s needs an input of %" PRId64 " channels, got %s", WK_SHAPE_OF(weight),
             channels, WK_SHAPE_OF(input));
  return WK_OK;
}

wk_status wk_measure_conv(const wk_layout *input, const wk_layout *weight, const wk_value *args,
                          wk_conv_geometry *g) {
  WK_ARGS(conv2d, args);
  int dims = wk_conv_dims(args), channel_axis = input->ndim - dims - 1;
  WK_TRY(wk_check_conv_weight(input, weight, a->groups.integer, dims));
  g->shape = (wk_conv_shape){.dtype = input->dtype,
                             .batch = channel_axis ? input->shape[0] : 1,
                             .in_channels = input->shape[channel_axis],
                             .out_channels = weight->shape[0],
                             .groups = a->groups.integer};
  wk_window *windows[] = {&g->shape.z, &g->shape.y, &g->shape.x};
  int64_t sizes[5] = {g->shape.batch, g->shape.out_channels};
  for (int axis = 0; axis < dims; axis++) {
    wk_window *window = windows[3 - dims + axis];
    window->input = input->shape[channel_axis + 1 + axis];
    window->kernel = weight->shape[2 + axis];
    WK_TRY(fit_window(window, args, axis));
    sizes[2 + axis] = window->output;
  }
  wk_layout_contiguous(&g->output, input->dtype, input->ndim, sizes + 1 - channel_axis);
  return WK_OK;
}
