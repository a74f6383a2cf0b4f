/* Uniform and normal floats. */
#include <math.h>

#include "generated/ops.h"
#include "ops/random/draw.h"
#include "tensor/convert.h"

static wk_status check_finite(const char *name, double value, wk_dtype dtype) {
  int64_t element;
  wk_write_value(&element, dtype, wk_real(value));
  WK_REQUIRE(!isinf(wk_read_real(&element, dtype)), "%s must be finite in %s, got %g", name,
             wk_dtype_name(dtype), value);
  return WK_OK;
}

static wk_status uniform_infer(wk_inference *inf) {
  WK_ARGS(random_uniform, inf->args);
  double from = a->from.real, to = a->to.real;
  WK_TRY(wk_set_drawn_floats(inf, a->size, a->dtype.dtype));
  WK_REQUIRE(!(from > to), "from must not be above to, got %g and %g", from, to);
  WK_TRY(check_finite("from", from, a->dtype.dtype));
  WK_TRY(check_finite("to", to, a->dtype.dtype));
  return check_finite("the range's width", to - from, wk_compute_type(a->dtype.dtype));
}

static wk_status uniform_kernel(const wk_call *call) {
  WK_ARGS(random_uniform, call->args);
  wk_draw_uniform(wk_draw_of(call), a->from.real, a->to.real);
  return WK_OK;
}

WK_OP(random_uniform, "(int[] size, float from, float to, Dtype dtype) -> Tensor",
      "Uniform values from `from` up to but without `to`.", .flags = WK_OP_INTERNAL | WK_OP_RANDOM,
      .infer = uniform_infer, .kernel = uniform_kernel);

static wk_status normal_infer(wk_inference *inf) {
  WK_ARGS(random_normal, inf->args);
  WK_TRY(wk_set_drawn_floats(inf, a->size, a->dtype.dtype));
  WK_REQUIRE(!(a->std.real < 0), "std must not be negative, got %g", a->std.real);
  WK_TRY(check_finite("mean", a->mean.real, a->dtype.dtype));
  return check_finite("std", a->std.real, a->dtype.dtype);
}

static wk_status normal_kernel(const wk_call *call) {
  WK_ARGS(random_normal, call->args);
  wk_draw_normal(wk_draw_of(call), a->mean.real, a->std.real);
  return WK_OK;
}

WK_OP(random_normal, "(int[] size, float mean, float std, Dtype dtype) -> Tensor",
      "Normally distributed values.", .flags = WK_OP_INTERNAL | WK_OP_RANDOM, .infer = normal_infer,
      .kernel = normal_kernel);

static wk_status rand_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(rand, args);
  return wk_emit(s, WK_DRAW(s, a->generator, uniform, a->size, wk_real(0), wk_real(1), a->dtype));
}

WK_OP(rand,
      "(int... size, Dtype dtype = float32, Device? device, **, Generator? generator) -> Tensor",
      "Uniform random values from 0 up to but without 1.", .flags = WK_OP_UPDATES,
      .expand = rand_expand);

static wk_status randn_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(randn, args);
  return wk_emit(s, WK_DRAW(s, a->generator, normal, a->size, wk_real(0), wk_real(1), a->dtype));
}

WK_OP(randn,
      "(int... size, Dtype dtype = float32, Device? device, **, Generator? generator) -> Tensor",
      "Random values from the standard normal distribution.", .flags = WK_OP_UPDATES,
      .expand = randn_expand);

/* For the laws with two parameters. */
static wk_status emit_filled(wk_scope *s, wk_tensor *x, const wk_op *twin, double first,
                             double second, wk_value generator) {
  wk_value args[] = {wk_shape_of(x), wk_real(first), wk_real(second), wk_type(x->dtype)};
  return wk_emit(s, op_copy_(s, x, wk_draw_from(s, generator, twin, args)));
}

static wk_status uniform_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(uniform_, args);
  return emit_filled(s, a->input.tensor, &wk_op_keyed_uniform, a->from.real, a->to.real,
                     a->generator);
}

WK_OP(uniform_, "(Tensor! input, float from = 0, float to = 1, **, Generator? generator) -> self",
      "Fills `input` with uniform random values from `from` up to but without `to`.",
      .flags = WK_OP_UPDATES, .expand = uniform_expand);

static wk_status normal_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(normal_, args);
  return emit_filled(s, a->input.tensor, &wk_op_keyed_normal, a->mean.real, a->std.real,
                     a->generator);
}

WK_OP(normal_, "(Tensor! input, float mean = 0, float std = 1, **, Generator? generator) -> self",
      "Fills `input` with normally distributed random values.", .flags = WK_OP_UPDATES,
      .expand = normal_expand);

/* The two ops below start with the arguments of `empty_like`. */
static wk_tensor *empty_like(wk_scope *s, const wk_value *args) {
  return wk_apply(s, &wk_op_empty_like, wk_schema_empty_like.param_count, args, NULL);
}

static wk_status rand_like_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(rand_like, args);
  return emit_filled(s, empty_like(s, args), &wk_op_keyed_uniform, 0, 1, a->generator);
}

WK_OP(rand_like,
      "(Tensor input, *, Dtype? dtype, Device? device, "
      "{preserve|contiguous|channels_last} memory_format = preserve, **, Generator? generator) -> "
      "Tensor",
      "`rand` in the shape of `input`.", .flags = WK_OP_NO_GRADIENT | WK_OP_UPDATES,
      .expand = rand_like_expand);

static wk_status randn_like_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(randn_like, args);
  return emit_filled(s, empty_like(s, args), &wk_op_keyed_normal, 0, 1, a->generator);
}

WK_OP(randn_like,
      "(Tensor input, *, Dtype? dtype, Device? device, "
      "{preserve|contiguous|channels_last} memory_format = preserve, **, Generator? generator) -> "
      "Tensor",
      "`randn` in the shape of `input`.", .flags = WK_OP_NO_GRADIENT | WK_OP_UPDATES,
      .expand = randn_like_expand);
