#include "ops/elementwise/variants.h"

#include <math.h>

#include "generated/ops.h"
#include "ops/terms.h"
#include "tensor/convert.h"

bool wk_is_add_variant(const wk_value *args) {
  WK_ARGS(add, args);
  return wk_as_real(a->alpha) != 1;
}

bool wk_is_sub_variant(const wk_value *args) { return wk_is_add_variant(args); }

static wk_status add_scaled(wk_scope *s, const wk_op *op, const wk_value *args) {
  WK_ARGS(add, args);
  wk_tensor *other = a->other.tensor;
  wk_dtype common = wk_result_type(2, (const wk_tensor *[]){a->input.tensor, other});
  WK_REQUIRE(wk_is_float(common) || a->alpha.kind == WK_INT,
             "alpha must be an integer for tensors of %s", wk_dtype_name(common));
  if (!other->is_number) other = wk_widened(s, op_to_dtype(s, other, common));
  wk_value operands[] = {a->input, wk_operand(op_mul(s, other, wk_number(s, a->alpha)))};
  if (wk_is_half(common)) operands[0] = wk_operand(wk_widened(s, a->input.tensor));
  wk_tensor *result = wk_apply(s, op, 2, operands, NULL);
  return wk_emit(s, wk_is_half(common) ? op_to_dtype(s, result, common) : result);
}

wk_status wk_expand_add(wk_scope *s, const wk_value *args) {
  return add_scaled(s, &wk_op_add, args);
}

wk_status wk_expand_sub(wk_scope *s, const wk_value *args) {
  return add_scaled(s, &wk_op_sub, args);
}

bool wk_is_div_variant(const wk_value *args) {
  WK_ARGS(div, args);
  return wk_given(a->rounding_mode);
}

wk_status wk_expand_div(wk_scope *s, const wk_value *args) {
  WK_ARGS(div, args);
  const wk_op *op = wk_is(a->rounding_mode, "floor") ? &wk_op_floor_divide : &wk_op_trunc_divide;
  return wk_emit(s, wk_apply(s, op, 2, args, NULL));
}

/* A number given as the exponent of a float tensor; otherwise 0. */
static double plain_exponent(const wk_value *args) {
  WK_ARGS(pow, args);
  const wk_tensor *exponent = a->exponent.tensor;
  bool plain = exponent->is_number && wk_is_float(a->input.tensor->dtype);
  return plain ? wk_read_real(exponent->data, exponent->dtype) : 0;
}

/* Lua's `^` would give a fraction, so truncating it to 0 would surprise. */
static bool is_fraction_of_integers(const wk_value *args) {
  WK_ARGS(pow, args);
  const wk_tensor *exponent = a->exponent.tensor;
  if (!exponent->is_number || exponent->dtype != WK_INT64) return false;
  int64_t power = wk_read_integer(exponent->data, WK_INT64);
  return !wk_is_float(a->input.tensor->dtype) && power < 0 && wk_known(power);
}

bool wk_is_pow_variant(const wk_value *args) {
  if (is_fraction_of_integers(args)) return true;
  double power = plain_exponent(args);
  return power == 2 || power == 3 || power == 0.5 || power == -0.5 || power == -1;
}

wk_status wk_expand_pow(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  WK_REQUIRE(!is_fraction_of_integers(args),
             "integers have no negative whole powers; make the input or the exponent a float");
  double power = plain_exponent(args);
  return wk_emit(s, power == 2      ? op_square(s, x)
                    : power == 3    ? op_mul(s, op_square(s, x), x)
                    : power == 0.5  ? op_sqrt(s, x)
                    : power == -0.5 ? op_rsqrt(s, x)
                                    : op_reciprocal(s, x));
}

bool wk_is_clamp_variant(const wk_value *args) {
  WK_ARGS(clamp, args);
  return !wk_given(a->min) || !wk_given(a->max);
}

wk_status wk_expand_clamp(wk_scope *s, const wk_value *args) {
  WK_ARGS(clamp, args);
  WK_REQUIRE(wk_given(a->min) || wk_given(a->max), "min or max must be given");
  return wk_emit(s, wk_given(a->min) ? op_clamp_min(s, a->input.tensor, a->min.tensor)
                                     : op_clamp_max(s, a->input.tensor, a->max.tensor));
}

bool wk_is_gelu_variant(const wk_value *args) {
  WK_ARGS(gelu, args);
  return wk_is(a->approximate, "tanh");
}

wk_status wk_expand_gelu(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_gelu_tanh(s, args[0].tensor));
}

bool wk_is_silu_variant(const wk_value *args) {
  WK_ARGS(silu, args);
  return a->beta.real != 1;
}

wk_status wk_expand_silu(wk_scope *s, const wk_value *args) {
  WK_ARGS(silu, args);
  wk_tensor *x = wk_widened(s, a->input.tensor);
  wk_tensor *y = op_mul(s, x, op_sigmoid(s, op_mul(s, x, wk_number(s, a->beta))));
  return wk_emit(s, op_to_dtype(s, y, a->input.tensor->dtype));
}

bool wk_is_hardswish_variant(const wk_value *args) {
  WK_ARGS(hardswish, args);
  return a->threshold.real != 6 || a->scale.real != 6 || a->offset.real != 3;
}

wk_status wk_expand_hardswish(wk_scope *s, const wk_value *args) {
  WK_ARGS(hardswish, args);
  WK_REQUIRE(!(a->threshold.real < 0), "threshold must not be negative, got %g", a->threshold.real);
  WK_REQUIRE(a->scale.real != 0, "scale must not be 0");
  wk_tensor *x = wk_widened(s, a->input.tensor);
  wk_tensor *gate = op_add(s, x, wk_number(s, a->offset), wk_int(1));
  gate = op_open_clamp(s, gate, wk_constant(s, 0), wk_number(s, a->threshold));
  wk_tensor *y = op_mul(s, x, op_div(s, gate, wk_number(s, a->scale), NULL));
  return wk_emit(s, op_to_dtype(s, y, a->input.tensor->dtype));
}

bool wk_is_round_variant(const wk_value *args) {
  WK_ARGS(round, args);
  if (!wk_is_float(a->input.tensor->dtype))
    return a->decimals.integer < 0 && wk_known(a->decimals.integer);
  return a->decimals.integer != 0 || wk_is(a->ties, "away");
}

wk_status wk_expand_round(wk_scope *s, const wk_value *args) {
  WK_ARGS(round, args);
  WK_REQUIRE(wk_is_float(a->input.tensor->dtype),
             "input must be floating-point for negative decimals, got %s",
             wk_dtype_name(a->input.tensor->dtype));
  double decimals = (double)a->decimals.integer;
  wk_tensor *factor = wk_constant(s, copysign(pow(10, fabs(decimals)), decimals));
  wk_tensor *away = wk_constant(s, wk_is(a->ties, "away"));
  return wk_emit(s, op_round_scaled(s, a->input.tensor, factor, away));
}

bool wk_is_where_variant(const wk_value *args) {
  WK_ARGS(where, args);
  return a->per_row.flag;
}

wk_status wk_expand_where(wk_scope *s, const wk_value *args) {
  WK_ARGS(where, args);
  wk_tensor *condition = a->condition.tensor, *x = a->input.tensor, *y = a->other.tensor;
  for (int i = condition->ndim; i < wk_max(x->ndim, y->ndim); i++)
    condition = op_unsqueeze(s, condition, -1);
  return wk_emit(s, op_where(s, condition, x, y));
}
