/* The LU factorisation, with partial pivoting. */
#include <math.h>

#include "ops/index/picking.h"
#include "ops/linalg/batch.h"
#include "ops/linalg/matrices.h"

static wk_status pivot_order_infer(wk_inference *inf) {
  WK_ARGS(pivot_order, inf->args);
  wk_layout out = a->pivots.tensor->layout;
  int64_t rows = a->rows.integer;
  WK_TRY(wk_check_positions(a->pivots.tensor, "pivots"));
  WK_REQUIRE(out.ndim > 0 && (!wk_known(rows) || out.shape[out.ndim - 1] <= rows),
             "pivots %s do not fit %" PRId64 " rows", WK_SHAPE_OF(&out), rows);
  out.shape[out.ndim - 1] = rows;
  wk_set_output(inf, 0, WK_INT64, out.ndim, out.shape);
  wk_need(inf, &a->pivots, WK_INT64, WK_CONTIGUOUS);
  return WK_OK;
}

static wk_status pivot_order_kernel(const wk_call *call) {
  WK_ARGS(pivot_order, call->args);
  int64_t rows = a->rows.integer, count = wk_columns(a->pivots.tensor);
  const int64_t *pivots = a->pivots.tensor->data;
  for (int64_t item = 0; item < call->out[0]->numel / rows; item++) {
    int64_t *order = (int64_t *)call->out[0]->data + item * rows;
    for (int64_t i = 0; i < rows; i++) order[i] = i + 1;
    for (int64_t step = 0; step < count; step++) {
      int64_t i = a->undo.flag ? count - 1 - step : step, other, held = order[i];
      WK_TRY(wk_position(pivots[item * count + i], rows, "pivot", &other));
      order[i] = order[other];
      order[other] = held;
    }
  }
  return WK_OK;
}

WK_OP(pivot_order, "(Index pivots, int rows, bool undo) -> Tensor",
      "Where each row comes from after the swaps, or after undoing them.", .flags = WK_OP_INTERNAL,
      .infer = pivot_order_infer, .kernel = pivot_order_kernel);

/* The batch of `x` must be that of the pivots, or one that it broadcasts to. */
static wk_tensor *swap_rows(wk_scope *s, wk_tensor *x, wk_tensor *pivots, bool undo) {
  if (s->status != WK_OK) return x;
  wk_tensor *order = op_unsqueeze(s, op_pivot_order(s, pivots, wk_rows(x), undo), -1);
  return op_gather(s, x, -2, op_expand(s, order, wk_shape_of(x)), "raise");
}

static wk_status lu_infer(wk_inference *inf) {
  WK_ARGS(linalg_lu_factor_ex, inf->args);
  const wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_matrices(x, "A"));
  WK_REQUIRE(a->pivot.flag, "pivot must be true; LAPACK has no LU without pivoting");
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  wk_set_batched_output(inf, 1, WK_INT32, 1, wk_shorter_side(x), 0);
  wk_set_batched_output(inf, 2, WK_INT32, 0, 0, 0);
  return WK_OK;
}

static wk_status lu_item(wk_item *item) {
  WK_ARGS(linalg_lu_factor_ex, item->call->args);
  wk_matrix out = wk_item_of(item, item->call->out[0], 2);
  wk_matrix pivots = wk_item_of(item, item->call->out[1], 1);
  int m = out.rows, n = out.columns, info = 0;
  wk_matrix factors = wk_item_matrix(item, m, n);
  for (int i = 0; i < pivots.rows; i++) ((int32_t *)pivots.data)[i] = i + 1;
  if (!wk_matrix_copy(factors, wk_item_of(item, a->A.tensor, 2), WK_WHOLE))
    wk_matrix_fill(factors, NAN, NAN);
  else if (pivots.rows > 0)
    item->batch->lapack->getrf(&m, &n, factors.data, &m, pivots.data, &info);
  WK_REQUIRE(info == 0 || !a->check_errors.flag, "the matrix is singular: pivot %d is zero", info);
  wk_matrix_copy(out, factors, WK_WHOLE);
  *(int32_t *)wk_item_of(item, item->call->out[2], 0).data = info;
  return WK_OK;
}

static wk_status lu_prepare(wk_call *call) {
  int64_t m = wk_rows(call->out[0]), n = wk_columns(call->out[0]);
  WK_TRY(wk_check_lapack_size(m, n));
  return wk_batch_prepare(call, (wk_batch){lu_item, call->out[2]->ndim, .floats = m * n});
}

static wk_tensor *unit_lower(wk_scope *s, wk_tensor *factors) {
  wk_tensor *ones =
      op_eye(s, wk_rows(factors), wk_int(wk_shorter_side(factors)), factors->dtype, NULL);
  return wk_sum_of(s, op_tril(s, wk_head(s, factors, -1, wk_shorter_side(factors)), -1), ones);
}

/* What lies beside or below the leading square is the solution of a triangular system with it. */
static void lu_grad(wk_scope *s, wk_backward *b) {
  wk_tensor *factors = b->out[0], *grad = b->grad[0], *rest = NULL;
  int64_t m = wk_rows(factors), n = wk_columns(factors), k = wk_min(m, n);
  if (k == 0) return wk_give(b, &b->args[0], grad);
  wk_tensor *square = wk_head(s, wk_head(s, factors, -1, k), -2, k);
  wk_tensor *flipped = wk_transposed(s, square);
  wk_tensor *of_lower = wk_head(s, wk_head(s, grad, -1, k), -2, k), *of_upper = of_lower;
  if (m < n) {
    rest = op_solve_triangle(s, flipped, wk_tail(s, grad, -1, k), true, true, false);
    of_lower = wk_difference(s, of_lower, wk_matmul_nt(s, rest, wk_tail(s, factors, -1, k)));
  } else if (m > n) {
    rest = wk_over_transposed(s, wk_tail(s, grad, -2, k), square);
    of_upper = wk_difference(s, of_upper, wk_matmul_tn(s, wk_tail(s, factors, -2, k), rest));
  }
  if (s->status != WK_OK) return;
  wk_tensor *x = op_tril(s, wk_matmul_tn(s, unit_lower(s, square), of_lower), -1);
  x = wk_sum_of(s, x, op_triu(s, wk_matmul_nt(s, of_upper, op_triu(s, square, 0)), 0));
  x = op_solve_triangle(s, flipped, wk_over_transposed(s, x, square), true, true, false);
  if (rest) x = op_cat(s, wk_operands(2, (wk_tensor *[]){x, rest}), m < n ? -1 : -2);
  wk_give(b, &b->args[0], swap_rows(s, x, b->out[1], true));
}

WK_OP(linalg_lu_factor_ex,
      "(Tensor A, *, bool pivot = true, bool check_errors = false) -> "
      "(Tensor LU, Tensor pivots, Tensor info)",
      "`lu_factor`, with an int32 status for each matrix in place of an error: 0, or the position "
      "of the first zero on the diagonal of `U`.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = lu_infer, .prepare = lu_prepare,
      WK_BATCHED, .grad = lu_grad, .reads = "A: LU pivots");

static wk_status lu_factor_expand(wk_scope *s, const wk_value *args) {
  wk_linalg_lu_factor_ex_results lu = op_linalg_lu_factor_ex(s, args[0].tensor, args[1].flag, true);
  wk_emit(s, lu.LU);
  return wk_emit(s, lu.pivots);
}

WK_OP(linalg_lu_factor, "(Tensor A, *, bool pivot = true) -> (Tensor LU, Tensor pivots)",
      "The factors of `lu` in one matrix, without the ones of `L`, and int32 pivots: step `i` "
      "swapped rows `i` and `pivots[i]`. A singular matrix is an error.",
      .dtypes = WK_FLOATS, .expand = lu_factor_expand);

static wk_status lu_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  wk_linalg_lu_factor_ex_results lu = op_linalg_lu_factor_ex(s, x, args[1].flag, false);
  WK_TRY(s->status);
  wk_tensor *order = op_unsqueeze(s, op_pivot_order(s, lu.pivots, wk_rows(x), true), -1);
  wk_emit(s, op_to_dtype(s, op_eq(s, order, wk_count_from_one(s, wk_rows(x))), x->dtype));
  wk_emit(s, unit_lower(s, lu.LU));
  return wk_emit(s, op_triu(s, wk_head(s, lu.LU, -2, wk_shorter_side(x)), 0));
}

WK_OP(linalg_lu, "(Tensor A, *, bool pivot = true) -> (Tensor P, Tensor L, Tensor U)",
      "`A = P L U`: a permutation, a lower triangle with ones on its diagonal, and an upper one. "
      "`A` may be rectangular or singular.",
      .dtypes = WK_FLOATS, .expand = lu_expand);

static wk_status lu_solve_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_lu_solve, args);
  wk_tensor *factors = a->LU.tensor, *pivots = a->pivots.tensor;
  bool right = !a->left.flag;
  WK_TRY(wk_check_square(factors, "LU"));
  WK_TRY(wk_check_system(factors, a->B.tensor, !right));
  wk_layout expected = factors->layout;
  expected.ndim--;
  WK_REQUIRE(wk_shapes_agree(&pivots->layout, &expected), "pivots %s do not fit LU %s",
             WK_SHAPE_OF(pivots), WK_SHAPE_OF(factors));
  wk_tensor *x = wk_transposed_if(s, right, a->B.tensor);
  WK_TRY(s->status);
  if (a->adjoint.flag == right) {
    wk_layout whole = wk_solution_layout(factors, x);
    x = swap_rows(s, op_expand(s, x, wk_ints(whole.ndim, whole.shape)), pivots, false);
    x = op_solve_triangle(s, factors, x, false, true, false);
    x = op_solve_triangle(s, factors, x, true, false, true);
  } else {
    factors = wk_transposed(s, factors);
    x = op_solve_triangle(s, factors, x, false, false, true);
    x = swap_rows(s, op_solve_triangle(s, factors, x, true, true, false), pivots, true);
  }
  return wk_emit(s, wk_transposed_if(s, right, x));
}

WK_OP(linalg_lu_solve,
      "(Tensor LU, Index pivots, Tensor B, *, bool left = true, bool adjoint = false) -> Tensor",
      "Solves `A X = B`, or `X A = B` unless `left`, given `lu_factor(A)`. `adjoint` solves with "
      "the transpose of `A`.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = lu_solve_expand);
