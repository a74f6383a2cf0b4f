/* Products that layers are made of. */
#include "generated/ops.h"

/* With two dims in the place of its last. */
static wk_tensor *reshape_last(wk_scope *s, wk_tensor *x, int64_t first, int64_t second) {
  if (s->status != WK_OK) return x;
  int64_t shape[WK_MAX_DIMS + 1];
  memcpy(shape, x->shape, x->ndim * sizeof *shape);
  shape[x->ndim - 1] = first;
  shape[x->ndim] = second;
  return op_reshape(s, x, wk_ints(x->ndim + 1, shape));
}

static wk_status check_bilinear(const wk_bilinear_args *a) {
  const wk_tensor *x = a->input1.tensor, *y = a->input2.tensor, *weight = a->weight.tensor;
  const wk_tensor *bias = wk_optional_tensor(a->bias);
  WK_REQUIRE(weight->ndim == 3, "weight must be [out_features, in1_features, in2_features], got %s",
             WK_SHAPE_OF(weight));
  int last = x->ndim - 1;
  bool agrees = last >= 0 && x->ndim == y->ndim;
  for (int i = 0; agrees && i < last; i++) agrees = wk_sizes_agree(x->shape[i], y->shape[i]);
  WK_REQUIRE(agrees, "input1 %s and input2 %s must differ only in their last dim", WK_SHAPE_OF(x),
             WK_SHAPE_OF(y));
  WK_REQUIRE(wk_sizes_agree(x->shape[last], weight->shape[1]) &&
                 wk_sizes_agree(y->shape[last], weight->shape[2]),
             "the last dims of input1 %s and input2 %s do not fit weight %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(y), WK_SHAPE_OF(weight));
  WK_REQUIRE(!bias || (bias->ndim == 1 && wk_sizes_agree(bias->shape[0], weight->shape[0])),
             "bias %s does not fit weight %s", WK_SHAPE_OF(bias), WK_SHAPE_OF(weight));
  WK_REQUIRE(y->dtype == x->dtype && weight->dtype == x->dtype &&
                 (!bias || bias->dtype == x->dtype),
             "input2, weight and bias must be %s like input1", wk_dtype_name(x->dtype));
  return WK_OK;
}

static wk_status bilinear_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(bilinear, args);
  WK_TRY(check_bilinear(a));
  wk_tensor *weight = a->weight.tensor;
  wk_tensor *rows = op_linear(s, a->input2.tensor, op_flatten(s, weight, 1, 2), NULL);
  rows = reshape_last(s, rows, weight->shape[0], weight->shape[1]);
  wk_tensor *y = op_select(s, op_matmul(s, rows, op_unsqueeze(s, a->input1.tensor, -1)), -1, 1);
  return wk_emit(s, wk_given(a->bias) ? op_add(s, y, a->bias.tensor, wk_int(1)) : y);
}

WK_OP(bilinear, "(Tensor input1, Tensor input2, Tensor weight, Tensor? bias) -> Tensor",
      "`input1 * weight[i] * input2 + bias[i]` for each output `i`, over the last dims.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_NUMBERS, .expand = bilinear_expand);

/* [..., rows, heads * size] as [..., heads, rows, size]. */
static wk_tensor *split_heads(wk_scope *s, wk_tensor *x, int64_t heads) {
  if (s->status != WK_OK) return x;
  int64_t width = x->shape[x->ndim - 1];
  return op_transpose(s, reshape_last(s, x, heads, wk_known(width) ? width / heads : WK_UNKNOWN),
                      -3, -2);
}

static wk_status multihead_matmul_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(multihead_matmul, args);
  wk_tensor *x = a->input.tensor, *y = a->other.tensor;
  int64_t heads = a->num_heads.integer;
  WK_REQUIRE(x->ndim >= 2 && y->ndim >= 2, "expected matrices or batches of them, got %s and %s",
             WK_SHAPE_OF(x), WK_SHAPE_OF(y));
  int64_t width = x->shape[x->ndim - 1], rows = y->shape[y->ndim - 2],
          columns = y->shape[y->ndim - 1];
  WK_REQUIRE(wk_known(heads) && wk_known(width) && wk_known(rows),
             "num_heads and the dims that are summed over cannot be free dimensions");
  WK_REQUIRE(heads > 0, "num_heads must be positive, got %" PRId64, heads);
  bool cuts_columns = rows == width / heads && (!wk_known(columns) || columns % heads == 0);
  WK_REQUIRE(width % heads == 0 && (rows == width || cuts_columns),
             "cannot multiply %s by %s in %" PRId64 " heads", WK_SHAPE_OF(x), WK_SHAPE_OF(y),
             heads);
  wk_tensor *right = split_heads(s, rows == width ? op_transpose(s, y, -2, -1) : y, heads);
  wk_tensor *products =
      op_matmul_transposed(s, split_heads(s, x, heads), right, false, rows == width);
  return wk_emit(s, op_flatten(s, op_transpose(s, products, -3, -2), -2, -1));
}

WK_OP(multihead_matmul, "(Tensor input, Tensor other, int num_heads) -> Tensor",
      "Cuts the columns of `input` into `num_heads`, multiplies each part by its part of `other`, "
      "and puts the products side by side. `other` is cut by rows if it has as many as `input` has "
      "columns, and otherwise by columns.",
      .flags = WK_OP_NN, .dtypes = WK_NUMBERS, .expand = multihead_matmul_expand);
