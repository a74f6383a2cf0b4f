/* Square systems, inverses and determinants. Their kernels take a matrix beside its LU factors, so
 * that gradients go straight to the matrix and use the factors again. */
#include <math.h>

#include "ops/linalg/batch.h"
#include "ops/linalg/matrices.h"

/* The first three arguments. */
static wk_status check_factors(wk_inference *inf) {
  WK_ARGS(solve_factored, inf->args);
  const wk_tensor *x = a->A.tensor, *factors = a->LU.tensor, *pivots = a->pivots.tensor;
  WK_TRY(wk_check_square(x, "A"));
  wk_layout row = x->layout;
  row.ndim--;
  WK_REQUIRE(factors->dtype == x->dtype && wk_shapes_agree(&factors->layout, &x->layout) &&
                 pivots->dtype == WK_INT32 && wk_shapes_agree(&pivots->layout, &row),
             "LU and pivots are not the factors of A");
  wk_need(inf, &a->pivots, WK_INT32, WK_CONTIGUOUS);
  return WK_OK;
}

static wk_status solve_infer(wk_inference *inf) {
  WK_ARGS(solve_factored, inf->args);
  WK_TRY(check_factors(inf));
  WK_TRY(wk_check_system(a->A.tensor, a->B.tensor, true));
  inf->out[0] = wk_solution_layout(a->A.tensor, a->B.tensor);
  return WK_OK;
}

static wk_status solve_item(wk_item *item) {
  WK_ARGS(solve_factored, item->call->args);
  wk_matrix out = wk_item_of(item, item->call->out[0], 2);
  int n = out.rows, info;
  const int32_t *pivots = wk_item_of(item, a->pivots.tensor, 1).data;
  for (int i = 0; i < n; i++)
    WK_REQUIRE(pivots[i] >= 1 && pivots[i] <= n, "pivot %d is out of range", pivots[i]);
  wk_matrix factors = wk_item_matrix(item, n, n), x = wk_item_matrix(item, n, out.columns);
  wk_matrix_copy(factors, wk_item_of(item, a->LU.tensor, 2), WK_WHOLE);
  wk_matrix_copy(x, wk_item_of(item, a->B.tensor, 2), WK_WHOLE);
  item->batch->lapack->getrs(a->transpose.flag ? "T" : "N", &n, &x.columns, factors.data, &n,
                             pivots, x.data, &n, &info, 1);
  wk_matrix_copy(out, x, WK_WHOLE);
  return WK_OK;
}

static wk_status solve_prepare(wk_call *call) {
  int64_t n = wk_rows(call->out[0]), k = wk_columns(call->out[0]);
  WK_TRY(wk_check_lapack_size(n, wk_max(n, k)));
  return wk_batch_prepare(call,
                          (wk_batch){solve_item, call->out[0]->ndim - 2, .floats = n * (n + k)});
}

static void solve_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(solve_factored, b->args);
  wk_tensor *of_b = op_solve_factored(s, a->A.tensor, a->LU.tensor, a->pivots.tensor, b->grad[0],
                                      !a->transpose.flag);
  wk_give(b, &a->B, of_b);
  if (!wk_wants(b, &a->A)) return;
  wk_tensor *of_a = wk_matmul_nt(s, op_neg(s, of_b), b->out[0]);
  wk_give(b, &a->A, wk_transposed_if(s, a->transpose.flag, of_a));
}

WK_OP(solve_factored, "(Tensor A, Tensor LU, Index pivots, Tensor B, bool transpose) -> Tensor",
      "Solves `A X = B`, or the same with the transpose of `A`.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = solve_infer,
      .prepare = solve_prepare, WK_BATCHED, .grad = solve_grad,
      .reads = "A: A LU pivots result, B: A LU pivots");

static wk_tensor *solve(wk_scope *s, wk_tensor *a, wk_tensor *b, bool transpose) {
  wk_linalg_lu_factor_ex_results lu = op_linalg_lu_factor_ex(s, op_detach(s, a), true, true);
  return op_solve_factored(s, a, lu.LU, lu.pivots, b, transpose);
}

static wk_status solve_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_solve, args);
  wk_tensor *matrix = a->A.tensor, *b = a->B.tensor;
  WK_TRY(wk_check_square(matrix, "A"));
  bool right = !a->left.flag, vectors = wk_holds_vectors(matrix, b);
  if (vectors) b = op_unsqueeze(s, b, right ? -2 : -1);
  WK_TRY(s->status);
  WK_TRY(wk_check_system(matrix, b, !right));
  wk_tensor *x = solve(s, matrix, wk_transposed_if(s, right, b), right);
  return wk_emit(s, vectors ? op_select(s, x, -1, 1) : wk_transposed_if(s, right, x));
}

WK_OP(linalg_solve, "(Tensor A, Tensor B, *, bool left = true) -> Tensor",
      "Solves `A X = B`, or `X A = B` unless `left`. `B` holds vectors if it has one dim, or the "
      "shape of `A` without its last. A singular matrix is an error.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = solve_expand);

static wk_status inv_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *a = args[0].tensor;
  WK_TRY(wk_check_square(a, "A"));
  return wk_emit(s, solve(s, a, wk_identity(s, wk_rows(a), a->dtype), false));
}

WK_OP(linalg_inv, "(Tensor A) -> Tensor",
      "The inverse. A matrix in which elimination meets a zero pivot is singular, and an error.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = inv_expand);

WK_OP(inverse, "(Tensor input) -> Tensor", "The same as `linalg.inv`.", .flags = WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .expand = inv_expand);

/* ---- Determinants ---- */

static wk_status det_infer(wk_inference *inf) {
  WK_TRY(check_factors(inf));
  for (int i = 0; i < 2; i++) wk_set_batched_output(inf, i, inf->args[0].tensor->dtype, 0, 0, 0);
  return WK_OK;
}

/* The exponent is kept apart, so that nothing overflows on the way. */
static wk_status det_item(wk_item *item) {
  WK_ARGS(det_factored, item->call->args);
  wk_matrix factors = wk_item_of(item, a->LU.tensor, 2);
  const int32_t *pivots = wk_item_of(item, a->pivots.tensor, 1).data;
  double fraction = 1;
  int exponent = 0;
  for (int i = 0; i < factors.rows; i++) {
    int own = 0, carried = 0;
    fraction = frexp(fraction * frexp(wk_matrix_get(factors, i, i), &own), &carried);
    exponent += own + carried;
    if (pivots[i] != i + 1) fraction = -fraction;
  }
  if (fraction == 0) fraction = 0; /* without a sign */
  double det = ldexp(fraction, exponent);
  double logarithm = isnormal(det) ? log(fabs(det)) : log(fabs(fraction)) + exponent * M_LN2;
  double sign = fraction > 0 ? 1 : fraction < 0 ? -1 : fraction;
  wk_matrix_set(wk_item_of(item, item->call->out[0], 0), 0, 0, a->log.flag ? logarithm : det);
  wk_matrix_set(wk_item_of(item, item->call->out[1], 0), 0, 0, sign);
  return WK_OK;
}

static wk_status det_prepare(wk_call *call) {
  int64_t n = wk_rows(call->args[0].tensor);
  WK_TRY(wk_check_lapack_size(n, n));
  return wk_batch_prepare(call, (wk_batch){.run = det_item, .ndim = call->out[0]->ndim});
}

/* The factors of a matrix within rounding of the given one that is not singular. Its determinant
 * times its inverse is then the adjugate of both. */
static wk_tensor *without_zero_pivots(wk_scope *s, wk_tensor *factors) {
  wk_tensor *zero = wk_constant(s, 0);
  wk_tensor *size = op_amax(s, op_abs(s, op_triu(s, factors, 0)), WK_INTS_OF(-2), false);
  size = op_masked_fill(s, size, op_eq(s, size, zero), wk_constant(s, 1));
  wk_tensor *nudge = op_where(s, op_eq(s, wk_diagonal_of(s, factors), zero),
                              wk_scaled(s, size, wk_real(wk_epsilon_of(factors))), zero);
  return wk_sum_of(s, factors, op_diag_embed(s, nudge, 0, -2, -1));
}

static void det_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(det_factored, b->args);
  wk_tensor *x = a->A.tensor, *factors = a->LU.tensor, *grad = b->grad[0];
  if (!grad || x->numel == 0) return wk_give(b, &a->A, op_zeros(s, wk_shape_of(x), x->dtype, NULL));
  if (!a->log.flag) {
    factors = without_zero_pivots(s, factors);
    grad = op_mul(s, grad, op_det_factored(s, x, factors, a->pivots.tensor, false).value);
  }
  wk_tensor *identity = wk_identity(s, wk_rows(x), x->dtype);
  wk_tensor *inverse = op_solve_factored(s, x, factors, a->pivots.tensor, identity, true);
  wk_give(b, &a->A, op_mul(s, inverse, op_unsqueeze(s, op_unsqueeze(s, grad, -1), -1)));
}

WK_OP(det_factored, "(Tensor A, Tensor LU, Index pivots, bool log) -> (Tensor value, Tensor sign)",
      "The determinant or the logarithm of its size, and its sign.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = det_infer,
      .prepare = det_prepare, WK_BATCHED, .grad = det_grad, .reads = "A: A LU pivots");

static wk_det_factored_results determinant(wk_scope *s, wk_tensor *a, bool logarithm) {
  wk_scope_note(s, wk_check_square(a, "A"));
  wk_linalg_lu_factor_ex_results lu = op_linalg_lu_factor_ex(s, op_detach(s, a), true, false);
  return op_det_factored(s, a, lu.LU, lu.pivots, logarithm);
}

static wk_status det_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, determinant(s, args[0].tensor, false).value);
}

WK_OP(linalg_det, "(Tensor A) -> Tensor",
      "The determinant. Its first derivative also holds for a singular matrix.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = det_expand);

WK_OP(det, "(Tensor input) -> Tensor", "The same as `linalg.det`.", .flags = WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .expand = det_expand);

static wk_status slogdet_expand(wk_scope *s, const wk_value *args) {
  wk_det_factored_results det = determinant(s, args[0].tensor, true);
  wk_emit(s, op_detach(s, det.sign));
  return wk_emit(s, det.value);
}

WK_OP(
    linalg_slogdet, "(Tensor A) -> (Tensor sign, Tensor logabsdet)",
    "The sign of the determinant and the logarithm of its size: 0 and `-math.huge` for a singular "
    "matrix.",
    .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = slogdet_expand);

static wk_status logdet_expand(wk_scope *s, const wk_value *args) {
  wk_det_factored_results det = determinant(s, args[0].tensor, true);
  wk_tensor *is_negative = op_lt(s, det.sign, wk_constant(s, 0));
  return wk_emit(s, op_masked_fill(s, det.value, is_negative, wk_constant(s, NAN)));
}

WK_OP(logdet, "(Tensor input) -> Tensor",
      "The logarithm of each matrix's determinant, or NaN where that is negative.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = logdet_expand);
