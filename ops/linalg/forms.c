/* Products of fixed ranks. */
#include "generated/ops.h"

static wk_status check_ranks(const wk_tensor *a, const wk_tensor *b, int ndim, const char *what) {
  WK_REQUIRE(a->ndim == ndim && b->ndim == ndim, "expected two %s, got %s and %s", what,
             WK_SHAPE_OF(a), WK_SHAPE_OF(b));
  return WK_OK;
}

static wk_status mm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(mm, args);
  WK_TRY(check_ranks(a->input.tensor, a->mat2.tensor, 2, "matrices"));
  return wk_emit(s, op_matmul(s, a->input.tensor, a->mat2.tensor));
}

WK_OP(mm, "(Tensor input, Tensor mat2) -> Tensor", "The product of two matrices.",
      .expand = mm_expand);

static wk_status bmm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(bmm, args);
  wk_tensor *left = a->input.tensor, *right = a->mat2.tensor;
  WK_TRY(check_ranks(left, right, 3, "batches of matrices"));
  WK_REQUIRE(wk_sizes_agree(left->shape[0], right->shape[0]),
             "the batches of %s and %s differ in size; matmul broadcasts", WK_SHAPE_OF(left),
             WK_SHAPE_OF(right));
  return wk_emit(s, op_matmul(s, left, right));
}

WK_OP(bmm, "(Tensor input, Tensor mat2) -> Tensor",
      "The products of two equally long batches of matrices.", .expand = bmm_expand);

static wk_status dot_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(dot, args);
  WK_TRY(check_ranks(a->input.tensor, a->tensor.tensor, 1, "vectors"));
  return wk_emit(s, op_matmul(s, a->input.tensor, a->tensor.tensor));
}

WK_OP(dot, "(Tensor input, Tensor tensor) -> Tensor", "The inner product of two vectors.",
      .expand = dot_expand);

static wk_status outer_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(outer, args);
  WK_TRY(check_ranks(a->input.tensor, a->vec2.tensor, 1, "vectors"));
  return wk_emit(s, op_mul(s, op_unsqueeze(s, a->input.tensor, 2), a->vec2.tensor));
}

WK_OP(outer, "(Tensor input, Tensor vec2) -> Tensor",
      "The matrix of each element of one vector times each of another.", .expand = outer_expand);

static wk_status check_addmm(const wk_addmm_args *a) {
  const wk_tensor *x = a->input.tensor, *left = a->mat1.tensor, *right = a->mat2.tensor;
  WK_TRY(check_ranks(left, right, 2, "matrices"));
  WK_REQUIRE(wk_sizes_agree(left->shape[1], right->shape[0]), "cannot multiply %s by %s",
             WK_SHAPE_OF(left), WK_SHAPE_OF(right));
  int64_t shape[] = {left->shape[0], right->shape[1]};
  WK_REQUIRE(wk_broadcasts_to(x->ndim, x->shape, 2, shape), "input %s does not fit the product %s",
             WK_SHAPE_OF(x), wk_format_shape(2, shape).text);
  WK_REQUIRE(x->dtype == left->dtype && x->dtype == right->dtype,
             "input, mat1 and mat2 must have one dtype, got %s, %s and %s", wk_dtype_name(x->dtype),
             wk_dtype_name(left->dtype), wk_dtype_name(right->dtype));
  WK_REQUIRE(wk_is_float(x->dtype) || (a->beta.kind == WK_INT && a->alpha.kind == WK_INT),
             "beta and alpha must be integers for %s tensors", wk_dtype_name(x->dtype));
  return WK_OK;
}

static wk_status addmm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(addmm, args);
  WK_TRY(check_addmm(a));
  wk_tensor *x = a->input.tensor;
  double beta = wk_as_real(a->beta);
  if (beta == 1 && wk_as_real(a->alpha) == 1)
    return wk_emit(s, op_linear(s, a->mat1.tensor, op_t(s, a->mat2.tensor), x));
  if (beta == 0)
    x = op_where(s, wk_number(s, wk_flag(false)), x, wk_number(s, wk_int(0)));
  else if (beta != 1)
    x = op_mul(s, x, wk_number(s, a->beta));
  return wk_emit(s, op_add(s, x, op_matmul(s, a->mat1.tensor, a->mat2.tensor), a->alpha));
}

WK_OP(addmm,
      "(Tensor input, Tensor mat1, Tensor mat2, *, Scalar beta = 1, Scalar alpha = 1) -> Tensor",
      "`beta * input + alpha * mat1:mm(mat2)`. With a `beta` of 0, even NaN in `input` is ignored.",
      .flags = WK_OP_IN_PLACE | WK_OP_WIDENS, .dtypes = WK_NUMBERS, .expand = addmm_expand);
