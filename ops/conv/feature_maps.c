/* Products of two tensors of features, sample by sample. */
#include "generated/ops.h"
#include "ops/conv/sliding.h"

static wk_status fsp_matrix_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(fsp_matrix, args);
  wk_tensor *x = a->input.tensor, *y = a->other.tensor;
  WK_TRY(wk_check_image(&x->layout, 2));
  wk_layout expected = x->layout;
  if (y->ndim == x->ndim) expected.shape[x->ndim - 3] = y->shape[x->ndim - 3];
  WK_TRY(wk_check_like(y, &expected, "other"));
  int64_t area = wk_size_product(2, x->shape + x->ndim - 2);
  wk_tensor *rows = op_flatten(s, wk_widened(s, x), -2, -1);
  wk_tensor *columns = op_transpose(s, op_flatten(s, wk_widened(s, y), -2, -1), -2, -1);
  wk_tensor *sums = op_matmul(s, rows, columns);
  return wk_emit(s, op_to_dtype(s, op_div(s, sums, wk_constant(s, (double)area), NULL), x->dtype));
}

WK_OP(fsp_matrix, "(Tensor input, Tensor other) -> Tensor",
      "For two images of one size, or batches of them, the mean product of each channel of `input` "
      "with each of `other`: the flow of solution procedure that distillation compares.",
      .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = fsp_matrix_expand);

static wk_status circular_conv_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(circular_conv, args);
  wk_tensor *x = a->input.tensor, *weight = a->weight.tensor;
  WK_REQUIRE(x->ndim == 2, "input must be [batch, length], got %s", WK_SHAPE_OF(x));
  WK_REQUIRE(weight->ndim == 2, "weight must be [batch, taps], got %s", WK_SHAPE_OF(weight));
  int64_t rows = x->shape[0], taps = weight->shape[1];
  wk_layout expected = x->layout;
  expected.shape[1] = taps;
  WK_TRY(wk_check_like(weight, &expected, "weight"));
  WK_REQUIRE(!wk_known(taps) || (taps % 2 == 1 && (taps <= x->shape[1] || !wk_known(x->shape[1]))),
             "the rows of weight must be of odd length and no longer than those of input, got %s "
             "and %s",
             WK_SHAPE_OF(weight), WK_SHAPE_OF(x));
  /* There is no convolution of zero groups, and with free sizes only the shape matters yet. */
  if (rows == 0 || !wk_known(taps) || !wk_known(x->shape[1]))
    return wk_emit(s, op_mul(s, x, op_narrow(s, weight, 2, 1, 1)));
  wk_tensor *wrapped = op_pad(s, x, WK_INTS_OF(taps / 2, taps / 2), "circular", NULL);
  return wk_emit(s, op_conv1d(s, wrapped, op_unsqueeze(s, weight, 2), NULL, WK_INTS_OF(1),
                              WK_INTS_OF(0), WK_INTS_OF(1), rows));
}

WK_OP(
    circular_conv, "(Tensor input, Tensor weight) -> Tensor",
    "Slides each row of `weight`, of odd length and centred, around the same row of `input`, whose "
    "ends meet.",
    .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = circular_conv_expand);
