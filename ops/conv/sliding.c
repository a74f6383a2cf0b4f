#include "ops/conv/sliding.h"

#include "generated/ops.h"

const char *wk_spatial_names(int dims) {
  return dims == 1 ? "length" : dims == 2 ? "height, width" : "depth, height, width";
}

wk_status wk_check_image(const wk_layout *input, int dims) {
  const char *names = wk_spatial_names(dims);
  WK_REQUIRE(input->ndim == dims + 1 || input->ndim == dims + 2,
             "input must be [batch, channels, %s] or [channels, %s], got %s", names, names,
             WK_SHAPE_OF(input));
  for (int i = input->ndim - dims; i < input->ndim; i++)
    WK_REQUIRE(input->shape[i] != 0,
               "only the batch and the channels of input may be empty, got %s", WK_SHAPE_OF(input));
  return WK_OK;
}

wk_status wk_check_at_least(int64_t value, int least, const char *what) {
  WK_REQUIRE(value >= least || !wk_known(value), "%s must be at least %d, got %" PRId64, what,
             least, value);
  return WK_OK;
}

int64_t wk_window_span(const wk_window *window) {
  if (!wk_known(window->kernel)) return WK_UNKNOWN;
  return wk_size_add(wk_size_mul(window->kernel - 1, window->dilation), 1);
}

wk_status wk_check_taps(const wk_window *window) {
  WK_TRY(wk_check_at_least(window->kernel, 1, "the kernel size"));
  WK_TRY(wk_check_at_least(window->stride, 1, "stride"));
  WK_TRY(wk_check_at_least(window->dilation, 1, "dilation"));
  WK_REQUIRE(wk_window_span(window) <= WK_LARGEST_SIZE,
             "the kernel size, padding or dilation is too large");
  return WK_OK;
}

wk_status wk_count_windows(wk_window *window, int64_t after, bool ceil_mode) {
  WK_TRY(wk_check_taps(window));
  WK_TRY(wk_check_at_least(window->padding, 0, "padding"));
  WK_TRY(wk_check_at_least(after, 0, "padding"));
  int64_t span = wk_window_span(window), stride = window->stride;
  int64_t padded = wk_size_add(window->input, wk_size_add(window->padding, after));
  WK_REQUIRE(padded <= WK_LARGEST_SIZE, "the kernel size, padding or dilation is too large");
  window->output = WK_UNKNOWN;
  if (!wk_known(span) || !wk_known(padded) || !wk_known(stride)) return WK_OK;
  int64_t room = padded - span + (ceil_mode ? stride - 1 : 0);
  WK_REQUIRE(room >= 0,
             "the kernel spans %" PRId64 " elements, but the padded input has only %" PRId64, span,
             padded);
  window->output = room / stride + 1;
  if (ceil_mode && (window->output - 1) * stride >= window->input + window->padding)
    window->output--;
  return WK_OK;
}

wk_status wk_pad_same(wk_window *window) {
  WK_TRY(wk_check_taps(window));
  int64_t span = wk_window_span(window), stride = window->stride, input = window->input;
  window->padding = WK_UNKNOWN;
  window->output = stride == 1 ? input : WK_UNKNOWN;
  if (!wk_known(span) || !wk_known(stride) || !wk_known(input)) return WK_OK;
  window->output = wk_ceil_div(input, stride);
  window->padding = wk_max((window->output - 1) * stride + span - input, 0) / 2;
  return WK_OK;
}

wk_status wk_spatial_sizes(wk_value output_size, int dims, const int64_t **sizes) {
  WK_REQUIRE(output_size.count >= dims && output_size.count <= dims + 2,
             "output_size must be [%s] or a whole shape, got %d numbers", wk_spatial_names(dims),
             output_size.count);
  *sizes = output_size.ints + output_size.count - dims;
  return WK_OK;
}

wk_status wk_layout_of_sizes(wk_layout *layout, wk_dtype dtype, wk_value sizes) {
  WK_TRY(wk_check_rank(sizes.count));
  for (int i = 0; i < sizes.count; i++) WK_TRY(wk_check_at_least(sizes.ints[i], 0, "a size"));
  wk_layout_contiguous(layout, dtype, sizes.count, sizes.ints);
  return WK_OK;
}

wk_status wk_check_like(const wk_tensor *t, const wk_layout *expected, const char *what) {
  WK_REQUIRE(t->dtype == expected->dtype && wk_shapes_agree(&t->layout, expected),
             "%s must be %s %s, got %s %s", what, wk_dtype_name(expected->dtype),
             WK_SHAPE_OF(expected), wk_dtype_name(t->dtype), WK_SHAPE_OF(t));
  return WK_OK;
}
