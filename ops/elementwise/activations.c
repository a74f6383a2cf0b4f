/* Activations that check or arrange their operands, and leave the rest to rows of the table. */
#include "generated/ops.h"

static wk_status hardtanh_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(hardtanh, args);
  wk_tensor *x = a->input.tensor, *low = wk_number(s, a->min_val), *high = wk_number(s, a->max_val);
  WK_REQUIRE(!(wk_as_real(a->min_val) > wk_as_real(a->max_val)) || s->ctx->stage == WK_STAGE_SHAPES,
             "min_val must not be above max_val, got %g and %g", wk_as_real(a->min_val),
             wk_as_real(a->max_val));
  return wk_emit(s, op_open_clamp(s, x, low, high));
}

WK_OP(hardtanh, "(Tensor input, Scalar min_val = -1, Scalar max_val = 1) -> Tensor",
      "Limits to `min_val` and `max_val`.", .flags = WK_OP_IN_PLACE, .dtypes = WK_NUMBERS,
      .expand = hardtanh_expand);

static wk_status tanhshrink_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(tanhshrink, args);
  wk_tensor *x = a->input.tensor;
  return wk_emit(s, op_sub(s, x, op_tanh(s, x), wk_int(1)));
}

WK_OP(tanhshrink, "(Tensor input) -> Tensor", "`input - tanh(input)`.", .flags = WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .expand = tanhshrink_expand);

static wk_status prelu_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(prelu, args);
  wk_tensor *x = a->input.tensor, *slope = a->weight.tensor;
  if (slope->ndim == 1 && x->ndim < 2 && wk_sizes_agree(slope->shape[0], 1))
    slope = op_reshape(s, slope, wk_ints(0, NULL));
  /* The slopes line up with the dims that follow the batch. */
  for (int i = slope->ndim; i < x->ndim - 1; i++) slope = op_unsqueeze(s, slope, -1);
  WK_TRY(s->status);
  WK_REQUIRE(slope->ndim < wk_max(x->ndim, 1) + (x->ndim > 1) &&
                 wk_broadcasts_to(slope->ndim, slope->shape, x->ndim, x->shape),
             "weight must have one value, one for each channel or one for each element of a "
             "sample, got shape %s for an input of shape %s",
             WK_SHAPE_OF(a->weight.tensor), WK_SHAPE_OF(x));
  return wk_emit(s, op_leaky_relu(s, x, slope));
}

WK_OP(prelu, "(Tensor input, Tensor weight) -> Tensor",
      "`leaky_relu` with slopes to learn: one in all, a vector with one for each channel of dim 2, "
      "or one for each element of a sample.",
      .flags = WK_OP_TAKES_NUMBERS, .dtypes = WK_FLOATS, .expand = prelu_expand);

static wk_status glu_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(glu, args);
  wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  int64_t size = x->ndim > 0 ? x->shape[axis] : 1;
  WK_REQUIRE(!wk_known(size) || size % 2 == 0,
             "input must have an even size along dim, got shape %s", WK_SHAPE_OF(x));
  int64_t half = wk_known(size) ? size / 2 : WK_UNKNOWN;
  wk_tensor *gates = op_narrow(s, x, axis + 1, wk_size_add(half, 1), half);
  return wk_emit(s, op_mul(s, op_narrow(s, x, axis + 1, 1, half), op_sigmoid(s, gates)));
}

WK_OP(glu, "(Tensor input, Dim dim = -1) -> Tensor",
      "The first half of `dim` times the sigmoid of the second half.", .flags = WK_OP_NN,
      .dtypes = WK_FLOATS, .expand = glu_expand);
