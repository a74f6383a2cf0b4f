/* Arithmetic of a few steps. */
#include <float.h>

#include "generated/ops.h"
#include "ops/terms.h"

/* 16-bit floats are rounded once, at the end. */
static wk_tensor *widened(wk_scope *s, wk_tensor *x, wk_dtype common) {
  return op_to_dtype(s, x, wk_is_half(common) ? WK_FLOAT32 : common);
}

/* The dtype in which an op's first few operands meet. */
static wk_dtype common_type(int count, const wk_value *args) {
  const wk_tensor *operands[WK_MAX_ARGS];
  for (int i = 0; i < count; i++) operands[i] = args[i].tensor;
  return wk_result_type(count, operands);
}

static wk_status scale_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scale, args);
  wk_dtype dtype = common_type(3, args);
  wk_tensor *x = widened(s, a->input.tensor, dtype), *bias = a->bias.tensor;
  x = a->bias_after_scale.flag ? wk_sum_of(s, op_mul(s, x, a->scale.tensor), bias)
                               : op_mul(s, wk_sum_of(s, x, bias), a->scale.tensor);
  return wk_emit(s, op_to_dtype(s, x, dtype));
}

WK_OP(scale,
      "(Tensor input, Tensor scale = 1, Tensor bias = 0, bool bias_after_scale = true) -> Tensor",
      "`input * scale + bias`, or without `bias_after_scale`, `(input + bias) * scale`.",
      .flags = WK_OP_IN_PLACE | WK_OP_TAKES_NUMBERS, .expand = scale_expand);

static wk_status quadratic_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(quadratic, args);
  wk_dtype dtype = common_type(4, args);
  wk_tensor *x = widened(s, a->input.tensor, dtype);
  wk_tensor *slope = wk_sum_of(s, op_mul(s, x, a->a.tensor), a->b.tensor);
  return wk_emit(s, op_to_dtype(s, wk_sum_of(s, op_mul(s, x, slope), a->c.tensor), dtype));
}

WK_OP(quadratic, "(Tensor input, Tensor a = 0, Tensor b = 0, Tensor c = 0) -> Tensor",
      "`a * input^2 + b * input + c`.", .flags = WK_OP_TAKES_NUMBERS, .expand = quadratic_expand);

static wk_status add_combined(wk_scope *s, const wk_value *args, bool divides) {
  WK_ARGS(addcmul, args);
  wk_dtype dtype = common_type(3, args);
  WK_REQUIRE(wk_is_float(dtype) || !divides, "the operands must be floating-point, got %s",
             wk_dtype_name(dtype));
  WK_REQUIRE(wk_is_float(dtype) || a->value.kind == WK_INT,
             "value must be an integer for tensors of %s", wk_dtype_name(dtype));
  wk_tensor *x = widened(s, a->tensor1.tensor, dtype), *y = a->tensor2.tensor;
  wk_tensor *term = divides ? op_div(s, x, y, NULL) : op_mul(s, x, y);
  wk_tensor *sum = op_add(s, widened(s, a->input.tensor, dtype), term, a->value);
  return wk_emit(s, op_to_dtype(s, sum, dtype));
}

static wk_status addcmul_expand(wk_scope *s, const wk_value *args) {
  return add_combined(s, args, false);
}

WK_OP(addcmul, "(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value = 1) -> Tensor",
      "`input + value * tensor1 * tensor2`.", .flags = WK_OP_IN_PLACE | WK_OP_TAKES_NUMBERS,
      .expand = addcmul_expand);

static wk_status addcdiv_expand(wk_scope *s, const wk_value *args) {
  return add_combined(s, args, true);
}

WK_OP(addcdiv, "(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value = 1) -> Tensor",
      "`input + value * tensor1 / tensor2`.", .flags = WK_OP_IN_PLACE | WK_OP_TAKES_NUMBERS,
      .expand = addcdiv_expand);

static wk_status add_n_expand(wk_scope *s, const wk_value *args) {
  int count = args[0].count;
  wk_tensor *const *terms = args[0].tensors;
  WK_REQUIRE(count > 0, "tensors must not be empty");
  for (int i = 1; i < count; i++)
    WK_REQUIRE(wk_shapes_agree(&terms[i]->layout, &terms[0]->layout),
               "item %d of tensors has shape %s, but the first has %s", i + 1,
               WK_SHAPE_OF(terms[i]), WK_SHAPE_OF(terms[0]));
  wk_dtype dtype = wk_result_type(count, (const wk_tensor *const *)terms);
  /* Adding in place keeps one partial sum alive, however many terms there are. */
  wk_tensor *sum = op_cast(s, terms[0], wk_is_half(dtype) ? WK_FLOAT32 : dtype, "preserve");
  for (int i = 1; i < count; i++) sum = op_add_(s, sum, terms[i], wk_int(1));
  return wk_emit(s, op_to_dtype(s, sum, dtype));
}

WK_OP(add_n, "(Tensor[] tensors) -> Tensor", "The sum of tensors of one shape.",
      .expand = add_n_expand);

static double largest_float(wk_dtype dtype) {
  if (wk_is_half(dtype)) return dtype == WK_FLOAT16 ? 65504 : 0x1.FEp127;
  return dtype == WK_FLOAT32 ? FLT_MAX : DBL_MAX;
}

static wk_status nan_to_num_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(nan_to_num, args);
  wk_tensor *x = a->input.tensor;
  if (!wk_is_float(x->dtype)) return wk_emit(s, op_cast(s, x, x->dtype, "preserve"));
  double largest = largest_float(x->dtype);
  wk_tensor *high = wk_given(a->posinf) ? wk_number(s, a->posinf) : wk_constant(s, largest);
  wk_tensor *low = wk_given(a->neginf) ? wk_number(s, a->neginf) : wk_constant(s, -largest);
  return wk_emit(s, op_replace_nan(s, op_replace_infinities(s, x, high, low), a->nan.tensor));
}

WK_OP(nan_to_num, "(Tensor input, Tensor nan = 0, float? posinf, float? neginf) -> Tensor",
      "Replaces NaN and the infinities, those by default with the dtype's largest and smallest "
      "numbers.",
      .flags = WK_OP_IN_PLACE | WK_OP_TAKES_NUMBERS, .expand = nan_to_num_expand);

static wk_status polygamma_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(polygamma, args);
  int64_t order = a->n.integer;
  WK_REQUIRE(!wk_known(order) || (order >= 0 && order <= 100),
             "n must be from 0 to 100, got %" PRId64, order);
  return wk_emit(s, op_digamma_derivative(s, a->input.tensor, wk_number(s, a->n)));
}

WK_OP(polygamma, "(int n, Tensor input) -> Tensor", "The `n`th derivative of `digamma`.",
      .expand = polygamma_expand);
