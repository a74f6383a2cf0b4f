/* Comparisons within a tolerance or of whole tensors, and the bitwise complement. */
#include "generated/ops.h"

/* Integers are compared as float64, so that their difference cannot wrap. */
static wk_tensor *widened(wk_scope *s, wk_tensor *x, wk_dtype common) {
  return op_to_dtype(s, x, wk_is_float(common) ? wk_compute_type(common) : WK_FLOAT64);
}

static wk_status isclose_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(isclose, args);
  WK_REQUIRE(!(a->rtol.real < 0 || a->atol.real < 0),
             "rtol and atol must not be negative, got %g and %g", a->rtol.real, a->atol.real);
  wk_tensor *x = a->input.tensor, *y = a->other.tensor;
  wk_dtype common = wk_result_type(2, (const wk_tensor *[]){x, y});
  wk_tensor *close = op_eq(s, x, y);
  if (a->equal_nan.flag)
    close = op_logical_or(s, close, op_logical_and(s, op_isnan(s, x), op_isnan(s, y)));
  if (a->rtol.real == 0 && a->atol.real == 0) return wk_emit(s, close);
  y = widened(s, y, common);
  wk_tensor *error = op_abs(s, op_sub(s, widened(s, x, common), y, wk_int(1)));
  wk_tensor *allowed = op_mul(s, op_abs(s, y), wk_number(s, a->rtol));
  allowed = op_add(s, allowed, wk_number(s, a->atol), wk_int(1));
  wk_tensor *within = op_logical_and(s, op_isfinite(s, error), op_le(s, error, allowed));
  return wk_emit(s, op_logical_or(s, close, within));
}

WK_OP(isclose,
      "(Tensor input, Tensor other, float rtol = 1e-5, float atol = 1e-8, bool equal_nan = false) "
      "-> Tensor",
      "Where the two differ by at most `atol + rtol * abs(other)`.", .flags = WK_OP_TAKES_NUMBERS,
      .expand = isclose_expand);

static wk_status emit_all(wk_scope *s, wk_tensor *mask) {
  return wk_emit(s, wk_apply(s, &wk_op_all, 1, (wk_value[]){wk_operand(mask)}, NULL));
}

static wk_status allclose_expand(wk_scope *s, const wk_value *args) {
  return emit_all(s, wk_apply(s, &wk_op_isclose, wk_schema_isclose.param_count, args, NULL));
}

WK_OP(allclose,
      "(Tensor input, Tensor other, float rtol = 1e-5, float atol = 1e-8, bool equal_nan = false) "
      "-> Tensor",
      "Whether `isclose` holds everywhere, as a 0-d tensor.",
      .flags = WK_OP_INTERNAL | WK_OP_TAKES_NUMBERS, .expand = allclose_expand);

static wk_status equal_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(equal, args);
  if (!wk_shapes_agree(&a->input.tensor->layout, &a->other.tensor->layout))
    return wk_emit(s, op_zeros(s, wk_ints(0, NULL), WK_BOOL, NULL));
  return emit_all(s, op_eq(s, a->input.tensor, a->other.tensor));
}

WK_OP(equal, "(Tensor input, Tensor other) -> Tensor",
      "Whether the shapes and all elements are equal, as a 0-d tensor.",
      .flags = WK_OP_INTERNAL | WK_OP_TAKES_NUMBERS, .expand = equal_expand);

static wk_status bitwise_not_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  wk_value all_bits = x->dtype == WK_BOOL ? wk_flag(true) : wk_int(x->dtype == WK_UINT8 ? 255 : -1);
  return wk_emit(s, op_bitwise_xor(s, x, wk_number(s, all_bits)));
}

WK_OP(bitwise_not, "(Tensor input) -> Tensor", "Flips every bit; for bools, `logical_not`.",
      .flags = WK_OP_IN_PLACE, .dtypes = WK_EXACT, .expand = bitwise_not_expand);
