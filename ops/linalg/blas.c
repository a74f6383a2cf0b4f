/* Products in the forms that BLAS has, and powers. */
#include "ops/linalg/matrices.h"

static wk_tensor *product(wk_scope *s, wk_tensor *a, wk_tensor *b, bool transpose_a,
                          bool transpose_b, wk_value alpha) {
  return wk_scaled(s, op_matmul_transposed(s, a, b, transpose_a, transpose_b), alpha);
}

static wk_status gemm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_gemm, args);
  wk_tensor *left = a->A.tensor, *right = a->B.tensor, *addend = wk_optional_tensor(a->C);
  WK_TRY(wk_check_matrices(left, "A"));
  WK_TRY(wk_check_matrices(right, "B"));
  int axis;
  WK_TRY(wk_axis(a->axis.integer, left->ndim, &axis));
  int rows = axis - left->ndim;
  WK_REQUIRE(rows != -1, "axis cannot be the last dim, which holds the columns");
  wk_tensor *result = product(s, op_transpose(s, left, rows, -2), op_transpose(s, right, rows, -2),
                              a->transpose_a.flag, a->transpose_b.flag, a->alpha);
  result = op_transpose(s, result, rows, -2);
  if (!addend || s->status != WK_OK) return wk_emit(s, result);
  WK_REQUIRE(wk_broadcasts_to(addend->ndim, addend->shape, result->ndim, result->shape),
             "C %s does not fit the product %s", WK_SHAPE_OF(addend), WK_SHAPE_OF(result));
  WK_REQUIRE(addend->dtype == result->dtype, "C must be %s like A, got %s",
             wk_dtype_name(result->dtype), wk_dtype_name(addend->dtype));
  return wk_emit(s, wk_sum_of(s, result, wk_scaled_addend(s, addend, a->beta)));
}

WK_OP(linalg_gemm,
      "(Tensor A, Tensor B, Tensor? C, *, bool transpose_a = false, bool transpose_b = false, "
      "float alpha = 1, float beta = 1, Dim axis = -2) -> Tensor",
      "`alpha A B + beta C` for batches of matrices whose rows lie along `axis`.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = gemm_expand);

static wk_status trmm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_trmm, args);
  WK_TRY(wk_check_square(a->A.tensor, "A"));
  WK_TRY(wk_check_system(a->A.tensor, a->B.tensor, !a->rightside.flag));
  wk_tensor *triangle = wk_triangle_of(s, a->A.tensor, !a->lower.flag, false);
  return wk_emit(s, a->rightside.flag
                        ? product(s, a->B.tensor, triangle, false, a->transpose.flag, a->alpha)
                        : product(s, triangle, a->B.tensor, a->transpose.flag, false, a->alpha));
}

WK_OP(linalg_trmm,
      "(Tensor A, Tensor B, *, bool transpose = false, bool rightside = false, bool lower = true, "
      "float alpha = 1) -> Tensor",
      "`alpha A B`, or `alpha B A` with `rightside`, for one triangle of `A` or its transpose.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = trmm_expand);

static wk_status syrk_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_syrk, args);
  wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_matrices(x, "A"));
  return wk_emit(s, product(s, x, x, a->transpose.flag, !a->transpose.flag, a->alpha));
}

WK_OP(linalg_syrk, "(Tensor A, *, bool transpose = false, float alpha = 1) -> Tensor",
      "`alpha A A'`, or `alpha A' A` with `transpose`.", .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS,
      .expand = syrk_expand);

static wk_status sumlogdiag_expand(wk_scope *s, const wk_value *args) {
  WK_TRY(wk_check_square(args[0].tensor, "A"));
  wk_tensor *logarithms = op_log(s, wk_diagonal_of(s, args[0].tensor));
  return wk_emit(s, op_sum(s, logarithms, WK_INTS_OF(-1), false, wk_none()));
}

WK_OP(linalg_sumlogdiag, "(Tensor A) -> Tensor", "The sum of the logarithms of the diagonal.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = sumlogdiag_expand);

static wk_status matrix_power_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor, *square = x, *power = NULL;
  int64_t n = wk_known(args[1].integer) ? args[1].integer : 1;
  WK_TRY(wk_check_square(x, "A"));
  if (n == 0) {
    wk_tensor *identity = wk_identity(s, wk_rows(x), x->dtype);
    return wk_emit(s, op_where(s, wk_number(s, wk_flag(false)), x, identity));
  }
  if (n < 0) square = op_linalg_inv(s, x), n = -n;
  for (; n > 0; n /= 2) {
    if (n % 2) power = power ? op_matmul(s, power, square) : square;
    if (n > 1) square = op_matmul(s, square, square);
  }
  return wk_emit(s, power == x ? op_clone(s, x, "contiguous") : power);
}

WK_OP(linalg_matrix_power, "(Tensor A, int n) -> Tensor",
      "The product of `n` copies of a matrix, or of `-n` of its inverse.", .flags = WK_OP_WIDENS,
      .dtypes = WK_NUMBERS, .expand = matrix_power_expand);
