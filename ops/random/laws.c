/* Draws from laws that have parameters for each element, or that are cut off. */
#include <math.h>

#include "generated/ops.h"
#include "ops/random/draw.h"

static wk_status require_infer(wk_inference *inf) {
  wk_need(inf, &inf->args[0], WK_BOOL, WK_CONTIGUOUS);
  return WK_OK;
}

static wk_status require_kernel(const wk_call *call) {
  WK_ARGS(require_all, call->args);
  const wk_tensor *holds = a->holds.tensor;
  WK_REQUIRE(holds->numel == 0 || !memchr(holds->data, 0, holds->numel), "%s", a->message.string);
  return WK_OK;
}

WK_OP(require_all, "(Tensor holds, str message) -> ()",
      "Fails with `message` if an element is false. Unlike `assert`, it can be planned.",
      .flags = WK_OP_INTERNAL | WK_OP_EFFECT | WK_OP_NO_GRADIENT, .infer = require_infer,
      .kernel = require_kernel);

static wk_status normal_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(normal, args);
  wk_tensor *mean = a->mean.tensor, *std = a->std.tensor;
  wk_layout shape = wk_given(a->size) ? (wk_layout){.ndim = a->size.count} : mean->layout;
  WK_TRY(wk_check_rank(shape.ndim));
  for (int i = 0; wk_given(a->size) && i < shape.ndim; i++) shape.shape[i] = a->size.ints[i];
  if (wk_given(a->size))
    WK_REQUIRE(wk_broadcasts_to(mean->ndim, mean->shape, shape.ndim, shape.shape) &&
                   wk_broadcasts_to(std->ndim, std->shape, shape.ndim, shape.shape),
               "cannot broadcast mean %s and std %s to %s", WK_SHAPE_OF(mean), WK_SHAPE_OF(std),
               WK_SHAPE_OF(&shape));
  else
    WK_REQUIRE(wk_broadcast(&shape.ndim, shape.shape, std->ndim, std->shape),
               "cannot broadcast mean %s with std %s", WK_SHAPE_OF(mean), WK_SHAPE_OF(std));
  bool are_numbers = mean->is_number && std->is_number;
  wk_dtype natural = wk_result_type(2, (const wk_tensor *[]){mean, std});
  wk_dtype dtype =
      wk_dtype_or(a->dtype, are_numbers || !wk_is_float(natural) ? WK_FLOAT32 : natural);
  wk_value size = wk_ints(shape.ndim, shape.shape);
  if (are_numbers)
    return wk_emit(s, WK_DRAW(s, a->generator, normal, size, a->mean, a->std, wk_type(dtype)));

  op_require_all(s, op_ge(s, std, wk_number(s, wk_int(0))), "std must not be negative or NaN");
  wk_dtype working = wk_is_half(dtype) ? WK_FLOAT32 : dtype;
  wk_tensor *noise =
      WK_DRAW(s, a->generator, normal, size, wk_real(0), wk_real(1), wk_type(working));
  wk_tensor *spread = op_mul(s, noise, std->is_number ? std : op_detach(s, std));
  wk_tensor *drawn = op_add(s, spread, mean->is_number ? mean : op_detach(s, mean), wk_int(1));
  return wk_emit(s, op_to_dtype(s, drawn, dtype));
}

WK_OP(normal,
      "(Tensor mean = 0, Tensor std = 1, int[]? size, *, Dtype? dtype, Device? device, **, "
      "Generator? generator) -> Tensor",
      "Normally distributed values, in the shape that `mean` and `std` broadcast to unless `size` "
      "is given. They have no gradient.",
      .flags = WK_OP_TAKES_NUMBERS | WK_OP_NO_GRADIENT | WK_OP_UPDATES, .expand = normal_expand);

static wk_status truncated_infer(wk_inference *inf) {
  WK_ARGS(random_truncated, inf->args);
  WK_REQUIRE(!isinf(a->mean.real), "mean must be finite");
  WK_REQUIRE(!(a->std.real <= 0) && !isinf(a->std.real), "std must be positive and finite, got %g",
             a->std.real);
  WK_REQUIRE(!(a->a.real >= a->b.real), "a must be below b, got %g and %g", a->a.real, a->b.real);
  return wk_set_drawn_floats(inf, a->size, a->dtype.dtype);
}

static wk_status truncated_kernel(const wk_call *call) {
  WK_ARGS(random_truncated, call->args);
  wk_draw_truncated(wk_draw_of(call), a->mean.real, a->std.real, a->a.real, a->b.real);
  return WK_OK;
}

WK_OP(random_truncated,
      "(int[] size, float mean, float std, float a, float b, Dtype dtype) -> Tensor",
      "Those values of a normal distribution that lie from `a` to `b`.",
      .flags = WK_OP_INTERNAL | WK_OP_RANDOM, .infer = truncated_infer, .kernel = truncated_kernel);

static wk_status trunc_normal_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(trunc_normal_, args);
  wk_tensor *x = a->input.tensor;
  wk_tensor *drawn = WK_DRAW(s, a->generator, truncated, wk_shape_of(x), a->mean, a->std, a->a,
                             a->b, wk_type(x->dtype));
  return wk_emit(s, op_copy_(s, x, drawn));
}

WK_OP(trunc_normal_,
      "(Tensor! input, float mean, float std, float a, float b, **, Generator? generator) -> self",
      "Fills `input` from a normal distribution that is cut off at `a` and `b`.",
      .flags = WK_OP_INTERNAL | WK_OP_UPDATES, .expand = trunc_normal_expand);

static wk_status exponential_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(exponential_, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(!(a->lambd.real <= 0), "lambd must be positive, got %g", a->lambd.real);
  /* A float64 below 1 that is never 0, since users take logarithms of the result. */
  wk_tensor *uniform = WK_DRAW(s, a->generator, uniform, wk_shape_of(x), wk_real(0x1p-54),
                               wk_real(1), wk_type(WK_FLOAT64));
  wk_tensor *drawn = op_mul(s, op_log(s, uniform), wk_constant(s, -1 / a->lambd.real));
  return wk_emit(s, op_copy_(s, x, drawn));
}

WK_OP(exponential_, "(Tensor! input, float lambd = 1, **, Generator? generator) -> self",
      "Fills `input` from the exponential distribution with rate `lambd`.", .flags = WK_OP_UPDATES,
      .dtypes = WK_FLOATS, .expand = exponential_expand);

static wk_status poisson_infer(wk_inference *inf) {
  const wk_tensor *rates = inf->args[0].tensor;
  wk_need(inf, &inf->args[0], WK_FLOAT64, WK_CONTIGUOUS);
  return wk_set_drawn_floats(inf, wk_shape_of(rates), rates->dtype);
}

static wk_status poisson_kernel(const wk_call *call) {
  const double *rates = call->args[0].tensor->data;
  for (int64_t i = 0; i < call->out[0]->numel; i++)
    WK_REQUIRE(rates[i] >= 0 && isfinite(rates[i]), "rates must be finite and not negative, got %g",
               rates[i]);
  wk_draw_poisson(wk_draw_of(call), rates);
  return WK_OK;
}

WK_OP(random_poisson, "(Tensor input) -> Tensor", "Poisson counts at each element's rate.",
      .flags = WK_OP_INTERNAL | WK_OP_RANDOM | WK_OP_NO_GRADIENT, .infer = poisson_infer,
      .kernel = poisson_kernel);

static wk_status poisson_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(poisson, args);
  return wk_emit(s, WK_DRAW(s, a->generator, poisson, a->input));
}

WK_OP(poisson, "(Tensor input, **, Generator? generator) -> Tensor",
      "Counts from Poisson distributions, whose rates are the elements of `input`.",
      .flags = WK_OP_NO_GRADIENT | WK_OP_UPDATES, .dtypes = WK_FLOATS, .expand = poisson_expand);
