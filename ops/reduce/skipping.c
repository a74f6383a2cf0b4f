/* Reductions that pass over NaN or zeros. */
#include "generated/ops.h"

static wk_tensor *nan_to(wk_scope *s, wk_tensor *x, double value) {
  return wk_is_float(x->dtype) ? op_where(s, op_isnan(s, x), wk_constant(s, value), x) : x;
}

static wk_status nansum_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(nansum, args);
  return wk_emit(s, op_sum(s, nan_to(s, a->input.tensor, 0), a->dim, a->keepdim.flag, a->dtype));
}

WK_OP(nansum, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "`sum` of the elements that are not NaN.", .expand = nansum_expand);

static wk_status nanprod_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(nanprod, args);
  return wk_emit(s, op_prod(s, nan_to(s, a->input.tensor, 1), a->dim, a->keepdim.flag, a->dtype));
}

WK_OP(nanprod, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "`prod` of the elements that are not NaN.", .expand = nanprod_expand);

static wk_status nanmean_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(nanmean, args);
  wk_tensor *x = a->input.tensor;
  wk_dtype dtype = wk_dtype_or(a->dtype, x->dtype);
  WK_REQUIRE(wk_is_float(dtype), "%s must be floating-point, got %s",
             wk_given(a->dtype) ? "dtype" : "input or dtype", wk_dtype_name(dtype));
  wk_tensor *count = op_sum(s, op_eq(s, x, x), a->dim, a->keepdim.flag, wk_none());
  wk_tensor *sum = op_nansum(s, x, a->dim, a->keepdim.flag, wk_type(WK_FLOAT64));
  return wk_emit(s, op_to_dtype(s, op_div(s, sum, count, NULL), dtype));
}

WK_OP(nanmean, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "`mean` of the elements that are not NaN.", .expand = nanmean_expand);

static wk_status count_nonzero_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(count_nonzero, args);
  return wk_emit(s, op_sum(s, op_to_dtype(s, a->input.tensor, WK_BOOL), a->dim, false, wk_none()));
}

WK_OP(count_nonzero, "(Tensor input, Dim[]? dim) -> Tensor",
      "How many elements are not zero, over all or the given dims.",
      .expand = count_nonzero_expand);
