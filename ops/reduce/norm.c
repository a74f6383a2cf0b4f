/* Vector norms. No power of an element is taken where it could overflow or vanish. */
#include <math.h>

#include "generated/ops.h"
#include "ops/reduce/reduction.h"

static wk_status euclidean_infer(wk_inference *inf) {
  WK_ARGS(euclidean_norm, inf->args);
  return wk_reduction_infer(inf, a->keepdim, a->input.tensor->dtype);
}

/* At the origin the gradient is taken to be zero. */
static void euclidean_grad(wk_scope *s, wk_backward *b) {
  wk_tensor *is_origin = op_eq(s, b->out[0], wk_constant(s, 0));
  wk_tensor *length = op_where(s, is_origin, wk_constant(s, INFINITY), b->out[0]);
  wk_tensor *direction = op_div(s, b->args[0].tensor, wk_unreduce(s, b, length), NULL);
  wk_give(b, &b->args[0], op_mul(s, direction, wk_unreduce(s, b, b->grad[0])));
}

WK_OP(euclidean_norm, "(Tensor input, Dim[]? dim, bool keepdim = false) -> Tensor",
      "The root of the sum of squares, which is taken in float64.", .flags = WK_OP_INTERNAL,
      .dtypes = WK_FLOATS, .infer = euclidean_infer, .prepare = wk_reduction_prepare,
      .grad = euclidean_grad, .reads = "input: input result", WK_REDUCES(WK_REDUCE_NORM));

/* These all keep the reduced dims. */

static wk_tensor *total(wk_scope *s, wk_tensor *x, wk_value dim) {
  return op_sum(s, x, dim, true, wk_none());
}

/* The size of the element that counts most in the norm. */
static wk_tensor *dominant(wk_scope *s, wk_tensor *x, double p, wk_value dim) {
  return p < 0 ? op_amin(s, op_abs(s, x), dim, true) : op_amax(s, op_abs(s, x), dim, true);
}

/* A constant to divide by, after which the dominant element is 1. */
static wk_tensor *scale_of(wk_scope *s, wk_tensor *x, double p, wk_value dim) {
  wk_tensor *one = wk_constant(s, 1);
  if (x->numel == 0 && !(p < 0)) return one;
  wk_tensor *size = dominant(s, op_detach(s, x), p, dim);
  wk_tensor *serves = op_logical_and(s, op_isfinite(s, size), size);
  return op_where(s, serves, size, one);
}

/* Zeros bypass `pow`, whose slope there may be infinite, and so get no gradient. */
static wk_tensor *power(wk_scope *s, wk_tensor *sizes, double p) {
  wk_tensor *is_zero = op_eq(s, sizes, wk_constant(s, 0));
  wk_tensor *powers = op_pow(s, op_where(s, is_zero, wk_constant(s, 1), sizes), wk_constant(s, p));
  return op_where(s, is_zero, wk_constant(s, p < 0 ? INFINITY : 0), powers);
}

static wk_tensor *scaled_norm(wk_scope *s, wk_tensor *x, double p, wk_value dim) {
  x = op_to_dtype(s, x, WK_FLOAT64);
  wk_tensor *scale = scale_of(s, x, p, dim);
  x = op_div(s, x, scale, NULL);
  wk_tensor *norm = p == 2 ? op_euclidean_norm(s, x, dim, true)
                           : power(s, total(s, power(s, op_abs(s, x), p), dim), 1 / p);
  return op_mul(s, norm, scale);
}

static wk_tensor *any_norm(wk_scope *s, wk_tensor *x, double p, wk_value dim) {
  if (isinf(p)) return dominant(s, x, p, dim);
  if (p == 0)
    return total(s, op_where(s, op_isnan(s, x), wk_constant(s, 1), op_abs(s, op_sign(s, x))), dim);
  if (p == 1) return total(s, op_abs(s, x), dim);
  if (p == 2 && x->dtype != WK_FLOAT64) return op_euclidean_norm(s, x, dim, true);
  return scaled_norm(s, x, p, dim);
}

static wk_status norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(norm, args);
  double p = wk_is(a->p, "fro") ? 2 : a->p.real;
  wk_dtype dtype = wk_dtype_or(a->dtype, a->input.tensor->dtype);
  WK_REQUIRE(wk_is_float(dtype), "%s must be floating-point, got %s",
             wk_given(a->dtype) ? "dtype" : "input or dtype", wk_dtype_name(dtype));
  WK_REQUIRE(!a->squared.flag || p == 2 || isnan(p), "squared goes only with p = 2, got %g", p);
  wk_tensor *x = op_to_dtype(s, op_to_dtype(s, a->input.tensor, dtype), wk_compute_type(dtype));
  wk_tensor *norm = a->squared.flag ? total(s, op_square(s, x), a->dim) : any_norm(s, x, p, a->dim);
  if (!a->keepdim.flag) norm = op_squeeze(s, norm, a->dim.count > 0 ? a->dim : wk_none());
  return wk_emit(s, op_to_dtype(s, norm, dtype));
}

WK_OP(
    norm,
    "(Tensor input, float|{fro} p = 2, Dim[]? dim, bool keepdim = false, *, Dtype? dtype, "
    "bool squared = false) -> Tensor",
    "`sum(|input|^p)^(1/p)` over all or the given dims, without overflow on the way. A `p` of 0 "
    "counts what is not zero, `math.huge` and its negative give the largest and smallest size, and "
    "\"fro\" is 2. `squared` gives the sum of squares.",
    .expand = norm_expand);
