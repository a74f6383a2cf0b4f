/* Triangular systems, and the Cholesky factorisation. */
#include <math.h>

#include "ops/linalg/batch.h"
#include "ops/linalg/matrices.h"

static wk_status solve_triangle_infer(wk_inference *inf) {
  WK_ARGS(solve_triangle, inf->args);
  WK_TRY(wk_check_square(a->A.tensor, "A"));
  WK_TRY(wk_check_system(a->A.tensor, a->B.tensor, true));
  inf->out[0] = wk_solution_layout(a->A.tensor, a->B.tensor);
  return WK_OK;
}

static wk_status solve_triangle_item(wk_item *item) {
  WK_ARGS(solve_triangle, item->call->args);
  wk_matrix out = wk_item_of(item, item->call->out[0], 2);
  int n = out.rows;
  wk_matrix triangle = wk_item_matrix(item, n, n), x = wk_item_matrix(item, n, out.columns);
  wk_matrix_copy(triangle, wk_item_of(item, a->A.tensor, 2), a->upper.flag ? WK_UPPER : WK_LOWER);
  for (int i = 0; a->check.flag && !a->unitriangular.flag && i < n; i++)
    WK_REQUIRE(wk_matrix_get(triangle, i, i) != 0,
               "the matrix is singular: element %d of the triangle's diagonal is zero", i + 1);
  wk_matrix_copy(x, wk_item_of(item, a->B.tensor, 2), WK_WHOLE);
  wk_matrix one = wk_item_matrix(item, 1, 1);
  wk_matrix_set(one, 0, 0, 1);
  item->batch->lapack->trsm("L", a->upper.flag ? "U" : "L", "N", a->unitriangular.flag ? "U" : "N",
                            &n, &x.columns, one.data, triangle.data, &n, x.data, &n, 1, 1, 1, 1);
  wk_matrix_copy(out, x, WK_WHOLE);
  return WK_OK;
}

static wk_status solve_triangle_prepare(wk_call *call) {
  int64_t n = wk_rows(call->out[0]), k = wk_columns(call->out[0]);
  WK_TRY(wk_check_lapack_size(n, wk_max(n, k)));
  return wk_batch_prepare(
      call, (wk_batch){solve_triangle_item, call->out[0]->ndim - 2, .floats = n * (n + k) + 1});
}

static void solve_triangle_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(solve_triangle, b->args);
  bool upper = a->upper.flag, unit = a->unitriangular.flag;
  wk_tensor *of_b =
      op_solve_triangle(s, wk_transposed(s, a->A.tensor), b->grad[0], !upper, unit, false);
  wk_give(b, &a->B, of_b);
  if (wk_wants(b, &a->A))
    wk_give(b, &a->A, wk_triangle_of(s, wk_matmul_nt(s, op_neg(s, of_b), b->out[0]), upper, unit));
}

WK_OP(solve_triangle, "(Tensor A, Tensor B, bool upper, bool unitriangular, bool check) -> Tensor",
      "Solves `A X = B` for a triangle of `A`. With `check`, a singular one is an error.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = solve_triangle_infer,
      .prepare = solve_triangle_prepare, WK_BATCHED, .grad = solve_triangle_grad,
      .reads = "A: A result, B: A");

static wk_status solve_triangular_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_solve_triangular, args);
  bool right = !a->left.flag, flipped = a->transpose.flag != right;
  WK_TRY(wk_check_square(a->A.tensor, "A"));
  WK_TRY(wk_check_system(a->A.tensor, a->B.tensor, !right));
  wk_tensor *x = op_solve_triangle(s, wk_transposed_if(s, flipped, a->A.tensor),
                                   wk_transposed_if(s, right, a->B.tensor),
                                   a->upper.flag != flipped, a->unitriangular.flag, true);
  return wk_emit(s, wk_transposed_if(s, right, x));
}

WK_OP(linalg_solve_triangular,
      "(Tensor A, Tensor B, *, bool upper, bool left = true, bool unitriangular = false, "
      "bool transpose = false) -> Tensor",
      "Solves `A X = B`, or `X A = B` unless `left`, reading only one triangle of `A`. "
      "`unitriangular` takes its diagonal to be ones, and `transpose` solves with its transpose. A "
      "zero on the diagonal is an error.",
      .dtypes = WK_FLOATS, .expand = solve_triangular_expand);

/* ---- Cholesky ---- */

static wk_status cholesky_infer(wk_inference *inf) {
  const wk_tensor *a = inf->args[0].tensor;
  WK_TRY(wk_check_square(a, "A"));
  wk_set_output(inf, 0, a->dtype, a->ndim, a->shape);
  wk_set_batched_output(inf, 1, WK_INT32, 0, 0, 0);
  return WK_OK;
}

/* The order of the first leading minor that has an element which is not finite. */
static int first_spoilt_minor(wk_matrix lower) {
  for (int i = 0; i < lower.rows; i++)
    for (int j = 0; j <= i; j++)
      if (!isfinite(wk_matrix_get(lower, i, j))) return i + 1;
  return 0;
}

static wk_status cholesky_item(wk_item *item) {
  WK_ARGS(linalg_cholesky_ex, item->call->args);
  wk_matrix in = wk_item_of(item, a->A.tensor, 2), out = wk_item_of(item, item->call->out[0], 2);
  if (a->upper.flag) in = wk_matrix_transposed(in), out = wk_matrix_transposed(out);
  int n = in.rows, info = 0;
  wk_matrix factor = wk_item_matrix(item, n, n);
  bool finite = wk_matrix_copy(factor, in, WK_LOWER);
  WK_REQUIRE(finite || !a->check_errors.flag, "the matrix has a NaN or an infinity");
  if (finite && n > 0) item->batch->lapack->potrf("L", &n, factor.data, &n, &info, 1);
  /* OpenBLAS takes a NaN that overflow made for a positive pivot. */
  if (!wk_matrix_copy(out, factor, WK_LOWER) && info == 0) info = first_spoilt_minor(factor);
  if (!finite) wk_matrix_fill(out, NAN, NAN);
  WK_REQUIRE(info == 0 || !a->check_errors.flag,
             "the matrix is not positive-definite: its leading minor of order %d is not", info);
  *(int32_t *)wk_item_of(item, item->call->out[1], 0).data = info;
  return WK_OK;
}

static wk_status cholesky_prepare(wk_call *call) {
  int64_t n = wk_rows(call->out[0]);
  WK_TRY(wk_check_lapack_size(n, n));
  return wk_batch_prepare(call, (wk_batch){cholesky_item, call->out[1]->ndim, .floats = n * n});
}

/* The input stands for a symmetric matrix, so its gradient is symmetric too. */
static void cholesky_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(linalg_cholesky_ex, b->args);
  wk_tensor *upper = wk_transposed_if(s, !a->upper.flag, b->out[0]);
  wk_tensor *inner = op_matmul_transposed(s, upper, b->grad[0], false, a->upper.flag);
  inner = wk_scaled(s, wk_mirror_lower(s, inner), wk_real(0.5));
  inner = op_solve_triangle(s, upper, inner, true, false, false);
  wk_give(b, &a->A, wk_over_transposed(s, inner, upper));
}

WK_OP(linalg_cholesky_ex,
      "(Tensor A, *, bool upper = false, bool check_errors = false) -> (Tensor L, Tensor info)",
      "`cholesky`, with an int32 status for each matrix in place of an error: 0, or the order of "
      "the leading minor that is not positive-definite.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = cholesky_infer,
      .prepare = cholesky_prepare, WK_BATCHED, .grad = cholesky_grad, .reads = "A: L");

static wk_status cholesky_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_linalg_cholesky_ex(s, args[0].tensor, args[1].flag, true).L);
}

WK_OP(
    linalg_cholesky, "(Tensor A, *, bool upper = false) -> Tensor",
    "The lower triangle `L` with `A = L L'`, or with `upper` its transpose. Only that triangle of "
    "`A` is read, and a matrix that is not positive-definite is an error.",
    .dtypes = WK_FLOATS, .expand = cholesky_expand);

static wk_tensor *solve_by_cholesky(wk_scope *s, wk_tensor *factor, bool upper, wk_tensor *b) {
  wk_tensor *lower = wk_transposed_if(s, upper, factor);
  b = op_solve_triangle(s, lower, b, false, false, true);
  return op_solve_triangle(s, wk_transposed(s, lower), b, true, false, false);
}

static wk_status cholesky_solve_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_cholesky_solve, args);
  WK_TRY(wk_check_square(a->L.tensor, "L"));
  return wk_emit(s, solve_by_cholesky(s, a->L.tensor, a->upper.flag, a->B.tensor));
}

WK_OP(linalg_cholesky_solve, "(Tensor B, Tensor L, bool upper = false) -> Tensor",
      "Solves `A X = B`, given the Cholesky factor of `A`.", .flags = WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .expand = cholesky_solve_expand);

static wk_status cholesky_inverse_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_cholesky_inverse, args);
  wk_tensor *factor = a->L.tensor;
  WK_TRY(wk_check_square(factor, "L"));
  wk_tensor *identity = wk_identity(s, wk_rows(factor), factor->dtype);
  return wk_emit(s, solve_by_cholesky(s, factor, a->upper.flag, identity));
}

WK_OP(linalg_cholesky_inverse, "(Tensor L, bool upper = false) -> Tensor",
      "The inverse of a matrix, given its Cholesky factor.", .flags = WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .expand = cholesky_inverse_expand);
