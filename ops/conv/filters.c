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
