/* The QR and LQ factorisations, by Householder reflections. */
#include <math.h>

#include "ops/linalg/batch.h"
#include "ops/linalg/matrices.h"

static wk_status householder_infer(wk_inference *inf) {
  WK_ARGS(householder_qr, inf->args);
  const wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_matrices(x, "A"));
  int64_t inner = wk_is(a->mode, "complete") ? wk_rows(x) : wk_shorter_side(x);
  wk_set_batched_output(inf, 0, x->dtype, 2, wk_rows(x), wk_is(a->mode, "r") ? 0 : inner);
  wk_set_batched_output(inf, 1, x->dtype, 2, inner, wk_columns(x));
  return WK_OK;
}

static wk_status householder_item(wk_item *item) {
  const wk_lapack *lapack = item->batch->lapack;
  wk_matrix q = wk_item_of(item, item->call->out[0], 2),
            r = wk_item_of(item, item->call->out[1], 2);
  int m = q.rows, n = r.columns, k = (int)wk_min(m, n), length = item->batch->work_floats, info;
  wk_matrix factors = wk_item_matrix(item, m, (int)wk_max(n, q.columns));
  void *scales = wk_item_matrix(item, k, 1).data, *work = wk_item_matrix(item, length, 1).data;
  factors.columns = n;
  if (!wk_matrix_copy(factors, wk_item_of(item, item->call->args[0].tensor, 2), WK_WHOLE)) {
    wk_matrix_fill(q, NAN, NAN);
    wk_matrix_fill(r, NAN, NAN);
    return WK_OK;
  }
  lapack->geqrf(&m, &n, factors.data, &m, scales, work, &length, &info);
  wk_matrix_copy(r, factors, WK_UPPER);
  if (q.columns > 0)
    lapack->orgqr(&m, &q.columns, &k, factors.data, &m, scales, work, &length, &info);
  wk_matrix_copy(q, factors, WK_WHOLE);
  return WK_OK;
}

static wk_status householder_prepare(wk_call *call) {
  enum { BLOCK = 64 }; /* LAPACK works in blocks of as many columns as the work array allows */
  const wk_tensor *q = call->out[0];
  int64_t m = wk_rows(q), widest = wk_max(wk_columns(q), wk_columns(call->out[1]));
  WK_TRY(wk_check_lapack_size(m, widest));
  return wk_batch_prepare(call, (wk_batch){householder_item, q->ndim - 2, .floats = m * widest + m,
                                           .work_floats = (int)(widest * wk_min(m, BLOCK))});
}

static void householder_grad(wk_scope *s, wk_backward *b) {
  wk_tensor *q = b->out[0], *r = b->out[1], *of_q = b->grad[0], *of_r = b->grad[1], *rest = NULL;
  int64_t m = wk_rows(q), n = wk_columns(r);
  if (wk_columns(q) != wk_min(m, n)) {
    wk_scope_note(s, wk_fail(WK_ERR_STATE, "only the reduced QR of a tall matrix has a gradient"));
    return;
  }
  if (m == 0) return wk_give(b, &b->args[0], op_zeros(s, wk_shape_of(r), r->dtype, NULL));
  /* The columns past the leading square are Q' times those of A. */
  if (m < n && of_r) {
    wk_tensor *of_rest = wk_tail(s, of_r, -1, m);
    rest = op_matmul(s, q, of_rest);
    of_q = wk_sum_of(s, of_q, op_matmul(s, q, wk_matmul_nt(s, wk_tail(s, r, -1, m), of_rest)));
    of_r = wk_head(s, of_r, -1, m);
  } else if (m < n) {
    rest = op_zeros(s, wk_shape_of(wk_tail(s, r, -1, m)), r->dtype, NULL);
  }
  r = wk_head(s, r, -1, wk_min(m, n));
  wk_tensor *inner = wk_sum_of(s, of_r ? wk_matmul_nt(s, r, of_r) : NULL,
                               of_q ? op_neg(s, wk_matmul_tn(s, of_q, q)) : NULL);
  wk_tensor *x = wk_sum_of(s, of_q, op_matmul(s, q, wk_mirror_lower(s, inner)));
  x = wk_over_transposed(s, x, r);
  wk_give(b, &b->args[0], rest ? op_cat(s, wk_operands(2, (wk_tensor *[]){x, rest}), -1) : x);
}

WK_OP(householder_qr, "(Tensor A, {reduced|complete|r} mode) -> (Tensor Q, Tensor R)",
      "`linalg.qr`, with a `Q` of no columns in the mode \"r\".",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = householder_infer,
      .prepare = householder_prepare, WK_BATCHED, .grad = householder_grad, .reads = "A: Q R");

static wk_status qr_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_qr, args);
  wk_tensor *x = a->A.tensor;
  bool only_r = wk_is(a->mode, "r");
  wk_householder_qr_results qr =
      op_householder_qr(s, x, only_r && wk_is_tracked(s, x) ? "reduced" : a->mode.string);
  wk_emit(s, only_r ? wk_no_result(s, x->dtype) : qr.Q);
  return wk_emit(s, qr.R);
}

WK_OP(linalg_qr, "(Tensor A, {reduced|complete|r} mode = reduced) -> (Tensor Q, Tensor R)",
      "`A = Q R`: orthonormal columns and an upper triangle. \"complete\" makes `Q` square, and "
      "\"r\" leaves it empty. The gradient needs the first columns of `A` to be independent.",
      .dtypes = WK_FLOATS, .expand = qr_expand);

static wk_status lq_expand(wk_scope *s, const wk_value *args) {
  WK_TRY(wk_check_matrices(args[0].tensor, "A"));
  wk_householder_qr_results qr = op_householder_qr(s, wk_transposed(s, args[0].tensor), "reduced");
  wk_emit(s, wk_transposed(s, qr.R));
  return wk_emit(s, wk_transposed(s, qr.Q));
}

WK_OP(linalg_lq, "(Tensor A) -> (Tensor L, Tensor Q)",
      "`A = L Q`: a lower triangle and orthonormal rows.", .dtypes = WK_FLOATS,
      .expand = lq_expand);
