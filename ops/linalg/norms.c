/* Norms of vectors and of matrices. */
#include <math.h>

#include "ops/linalg/matrices.h"

static wk_status vector_norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_vector_norm, args);
  return wk_emit(s, op_norm(s, a->x.tensor, a->ord.real, a->dim, a->keepdim.flag, a->dtype, false));
}

WK_OP(linalg_vector_norm,
      "(Tensor x, float ord = 2, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "`wick.norm` with `ord` for `p`.", .expand = vector_norm_expand);

/* The largest or smallest of sizes along the last dim. The largest of none is 0. */
static wk_tensor *extreme(wk_scope *s, wk_tensor *sizes, bool largest) {
  wk_value last = WK_INTS_OF(-1);
  if (!largest) return op_amin(s, sizes, last, false);
  return sizes->numel == 0 ? op_sum(s, sizes, last, false, wk_none())
                           : op_amax(s, sizes, last, false);
}

static wk_tensor *norm_of_last_dims(wk_scope *s, wk_tensor *x, wk_value ord) {
  if (wk_is(ord, "fro")) return op_norm(s, x, 2, WK_INTS_OF(-2, -1), false, wk_none(), false);
  if (wk_is(ord, "nuc"))
    return op_sum(s, op_linalg_svdvals(s, x), WK_INTS_OF(-1), false, wk_none());
  if (fabs(ord.real) == 2) return extreme(s, op_linalg_svdvals(s, x), ord.real > 0);
  wk_tensor *sums =
      op_sum(s, op_abs(s, x), WK_INTS_OF(isinf(ord.real) ? -1 : -2), false, wk_none());
  return extreme(s, sums, ord.real > 0);
}

static wk_status matrix_norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_matrix_norm, args);
  wk_tensor *x = a->A.tensor;
  wk_value ord = wk_given(a->ord) ? a->ord : wk_text("fro"), last = WK_INTS_OF(-2, -1);
  wk_value dims = wk_given(a->dim) ? a->dim : last;
  wk_dtype dtype = wk_dtype_or(a->dtype, x->dtype);
  WK_TRY(wk_check_matrices(x, "A"));
  WK_REQUIRE(wk_is_float(dtype), "dtype must be floating-point, got %s", wk_dtype_name(dtype));
  WK_REQUIRE(dims.count == 2, "a matrix norm needs 2 dims, got %d", dims.count);
  double order = ord.kind == WK_STRING ? 1 : fabs(ord.real);
  WK_REQUIRE(order == 1 || order == 2 || !isfinite(order),
             "ord must be \"fro\", \"nuc\", or 1, 2 or math.huge with either sign, got %g",
             ord.real);
  x = op_to_dtype(s, op_to_dtype(s, x, dtype), wk_compute_type(dtype));
  wk_tensor *norm = norm_of_last_dims(s, op_movedim(s, x, dims, last), ord);
  if (a->keepdim.flag)
    norm = op_movedim(s, op_unsqueeze(s, op_unsqueeze(s, norm, -1), -1), last, dims);
  return wk_emit(s, op_to_dtype(s, norm, dtype));
}

WK_OP(
    linalg_matrix_norm,
    "(Tensor A, float|{fro|nuc}? ord, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
    "The norm of the matrices in two dims, or the last two. `ord` is \"fro\" (the default), "
    "\"nuc\" for the sum of the singular values, 2 for the largest, or 1 or `math.huge` for the "
    "largest sum of sizes in a column or a row. A negative one takes the smallest.",
    .dtypes = WK_FLOATS, .expand = matrix_norm_expand);

static wk_status norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_norm, args);
  wk_tensor *x = a->A.tensor;
  int count = wk_given(a->dim) ? a->dim.count : x->ndim;
  bool is_plain = !wk_given(a->ord);
  WK_REQUIRE(count == 1 || count == 2 || (is_plain && !wk_given(a->dim)),
             "needs 1 or 2 dims to take the norm of, got %d", count);
  if (!is_plain && (count == 2 || a->ord.kind == WK_STRING)) return matrix_norm_expand(s, args);
  return wk_emit(
      s, op_norm(s, x, is_plain ? 2 : a->ord.real, a->dim, a->keepdim.flag, a->dtype, false));
}

WK_OP(
    linalg_norm,
    "(Tensor A, float|{fro|nuc}? ord, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
    "`vector_norm` over one dim and `matrix_norm` over two. Without `ord` and `dim`, the "
    "Euclidean norm of all elements.",
    .dtypes = WK_FLOATS, .expand = norm_expand);
