/* Eigenvalues of symmetric matrices, and singular values. */
#include <math.h>

#include "ops/linalg/batch.h"
#include "ops/linalg/matrices.h"

/* Their work arrays hold several squares of the shorter side. */
static wk_status check_side(int64_t side) {
  enum { LONGEST = 1 << 14 };
  WK_REQUIRE(side <= LONGEST, "LAPACK finds at most %d values of a matrix, got %" PRId64, LONGEST,
             side);
  return WK_OK;
}

static void negate_column(wk_matrix m, int j) {
  for (int i = 0; i < m.rows; i++) wk_matrix_set(m, i, j, -wk_matrix_get(m, i, j));
}

/* Makes the largest element of each column positive. The columns of `partners` follow. */
static void fix_signs(wk_matrix vectors, wk_matrix partners) {
  for (int j = 0; j < vectors.columns; j++) {
    double largest = 0;
    for (int i = 0; i < vectors.rows; i++)
      if (fabs(wk_matrix_get(vectors, i, j)) > fabs(largest))
        largest = wk_matrix_get(vectors, i, j);
    if (largest < 0) negate_column(vectors, j);
    if (largest < 0 && j < partners.columns) negate_column(partners, j);
  }
}

/* x / (values[j] + sign * values[i]), for an `x` whose diagonal is zero. */
static wk_tensor *over_gaps(wk_scope *s, wk_tensor *x, wk_tensor *values, int sign) {
  wk_tensor *gaps =
      op_add(s, op_unsqueeze(s, values, -2), op_unsqueeze(s, values, -1), wk_int(sign));
  wk_tensor *diagonal = wk_identity(s, wk_columns(values), WK_BOOL);
  return op_div(s, x, op_masked_fill(s, gaps, diagonal, wk_constant(s, 1)), NULL);
}

static wk_tensor *skew_part(wk_scope *s, wk_tensor *x) {
  return wk_scaled(s, wk_difference(s, x, wk_transposed(s, x)), wk_real(0.5));
}

static wk_tensor *scale_columns(wk_scope *s, wk_tensor *x, wk_tensor *factors) {
  return factors ? op_mul(s, x, op_unsqueeze(s, factors, -2)) : NULL;
}

/* ---- Symmetric eigenvalues ---- */

static wk_status eigen_infer(wk_inference *inf) {
  WK_ARGS(symmetric_eigen, inf->args);
  const wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_square(x, "A"));
  wk_set_batched_output(inf, 0, x->dtype, 1, wk_rows(x), 0);
  wk_set_batched_output(inf, 1, x->dtype, 2, wk_rows(x), a->with_vectors.flag ? wk_rows(x) : 0);
  return WK_OK;
}

static wk_status eigen_item(wk_item *item) {
  WK_ARGS(symmetric_eigen, item->call->args);
  const wk_batch *batch = item->batch;
  wk_matrix in = wk_item_of(item, a->A.tensor, 2), out = wk_item_of(item, item->call->out[1], 2);
  int n = in.rows, info;
  wk_matrix vectors = wk_item_matrix(item, n, n), values = wk_item_matrix(item, n, 1);
  void *work = wk_item_matrix(item, batch->work_floats, 1).data;
  WK_REQUIRE(wk_matrix_copy(vectors, a->upper.flag ? wk_matrix_transposed(in) : in, WK_LOWER),
             "the matrix has a NaN or an infinity");
  batch->lapack->syevd(a->with_vectors.flag ? "V" : "N", "L", &n, vectors.data, &n, values.data,
                       work, &batch->work_floats, wk_item_ints(item, batch->work_ints),
                       &batch->work_ints, &info, 1, 1);
  WK_REQUIRE(info == 0, "the eigenvalues did not converge");
  vectors.columns = out.columns;
  fix_signs(vectors, (wk_matrix){0});
  wk_matrix_copy(wk_item_of(item, item->call->out[0], 1), values, WK_WHOLE);
  wk_matrix_copy(out, vectors, WK_WHOLE);
  return WK_OK;
}

static wk_status eigen_prepare(wk_call *call) {
  WK_ARGS(symmetric_eigen, call->args);
  const wk_tensor *x = a->A.tensor;
  WK_TRY(check_side(wk_rows(x)));
  int n = (int)wk_rows(x), ask = -1, info;
  wk_batch batch = {eigen_item, x->ndim - 2, .floats = (int64_t)n * n + n};
  wk_work_query query = {0};
  WK_TRY(wk_lapack_load(x->dtype, &batch.lapack));
  batch.lapack->syevd(a->with_vectors.flag ? "V" : "N", "L", &n, NULL, &n, NULL, &query, &ask,
                      &batch.work_ints, &ask, &info, 1, 1);
  batch.work_floats = wk_work_size(query, x->dtype);
  return wk_batch_prepare(call, batch);
}

static bool has_vectors(wk_scope *s, bool has) {
  return has ||
         wk_scope_note(
             s, wk_fail(WK_ERR_STATE, "the gradient needs the vectors, which were not asked for"));
}

static void eigen_grad(wk_scope *s, wk_backward *b) {
  if (!has_vectors(s, b->args[2].flag)) return;
  wk_tensor *vectors = b->out[1], *left = scale_columns(s, vectors, b->grad[0]);
  if (b->grad[1]) {
    wk_tensor *turn = skew_part(s, wk_matmul_tn(s, vectors, b->grad[1]));
    left = wk_sum_of(s, left, op_matmul(s, vectors, over_gaps(s, turn, b->out[0], -1)));
  }
  wk_give(b, &b->args[0], wk_matmul_nt(s, left, vectors));
}

WK_OP(symmetric_eigen,
      "(Tensor A, bool upper, bool with_vectors) -> (Tensor values, Tensor vectors)",
      "`linalg.eigh`, perhaps with no vectors.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .infer = eigen_infer, .prepare = eigen_prepare, WK_BATCHED,
      .grad = eigen_grad, .reads = "A: values vectors");

static wk_status eigh_expand(wk_scope *s, const wk_value *args) {
  wk_symmetric_eigen_results eigen =
      op_symmetric_eigen(s, args[0].tensor, wk_is(args[1], "U"), true);
  wk_emit(s, eigen.values);
  return wk_emit(s, eigen.vectors);
}

WK_OP(linalg_eigh, "(Tensor A, {L|U} UPLO = L) -> (Tensor eigenvalues, Tensor eigenvectors)",
      "The ascending eigenvalues of a symmetric matrix, of which only the lower or upper triangle "
      "is read, and its eigenvectors as columns, each with its largest element positive. The "
      "gradient of the vectors needs distinct values.",
      .dtypes = WK_FLOATS, .expand = eigh_expand);

static wk_status eigvalsh_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  return wk_emit(s, op_symmetric_eigen(s, x, wk_is(args[1], "U"), wk_is_tracked(s, x)).values);
}

WK_OP(linalg_eigvalsh, "(Tensor A, {L|U} UPLO = L) -> Tensor", "The eigenvalues of `eigh` alone.",
      .dtypes = WK_FLOATS, .expand = eigvalsh_expand);

/* ---- Singular values ---- */

static wk_status singular_infer(wk_inference *inf) {
  WK_ARGS(singular_values, inf->args);
  const wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_matrices(x, "A"));
  int64_t m = wk_rows(x), n = wk_columns(x), k = wk_shorter_side(x);
  int64_t kept = wk_is(a->vectors, "none") ? 0 : k;
  bool full = wk_is(a->vectors, "full");
  wk_set_batched_output(inf, 0, x->dtype, 2, m, full ? m : kept);
  wk_set_batched_output(inf, 1, x->dtype, 1, k, 0);
  wk_set_batched_output(inf, 2, x->dtype, 2, full ? n : kept, n);
  return WK_OK;
}

static const char *job_of(wk_value vectors) {
  return wk_is(vectors, "full") ? "A" : wk_is(vectors, "reduced") ? "S" : "N";
}

static wk_status singular_item(wk_item *item) {
  const wk_call *call = item->call;
  const wk_batch *batch = item->batch;
  wk_matrix in = wk_item_of(item, call->args[0].tensor, 2), out[3], made[3];
  for (int i = 0; i < 3; i++) {
    out[i] = wk_item_of(item, call->out[i], i == 1 ? 1 : 2);
    made[i] = wk_item_matrix(item, out[i].rows, out[i].columns);
  }
  int m = in.rows, n = in.columns, lead = (int)wk_max(made[2].rows, 1), info;
  if (m == 0 || n == 0) {
    wk_matrix_fill(out[m == 0 ? 2 : 0], 1, 0);
    return WK_OK;
  }
  wk_matrix x = wk_item_matrix(item, m, n);
  void *work = wk_item_matrix(item, batch->work_floats, 1).data;
  WK_REQUIRE(wk_matrix_copy(x, in, WK_WHOLE), "the matrix has a NaN or an infinity");
  batch->lapack->gesdd(job_of(call->args[1]), &m, &n, x.data, &m, made[1].data, made[0].data, &m,
                       made[2].data, &lead, work, &batch->work_floats,
                       wk_item_ints(item, batch->work_ints), &info, 1);
  WK_REQUIRE(info == 0, "the singular values did not converge");
  fix_signs(made[0], wk_matrix_transposed(made[2]));
  for (int i = 0; i < 3; i++) wk_matrix_copy(out[i], made[i], WK_WHOLE);
  return WK_OK;
}

static wk_status singular_prepare(wk_call *call) {
  const wk_tensor *x = call->args[0].tensor;
  wk_batch batch = {singular_item, x->ndim - 2, .floats = wk_shorter_side(x)};
  WK_TRY(check_side(wk_shorter_side(x)));
  const wk_tensor *matrices[] = {x, call->out[0], call->out[2]};
  for (int i = 0; i < 3; i++) {
    WK_TRY(wk_check_lapack_size(wk_rows(matrices[i]), wk_columns(matrices[i])));
    batch.floats += wk_rows(matrices[i]) * wk_columns(matrices[i]);
  }
  int m = (int)wk_rows(x), n = (int)wk_columns(x), ask = -1, info;
  wk_work_query query = {0};
  WK_TRY(wk_lapack_load(x->dtype, &batch.lapack));
  if (m > 0 && n > 0)
    batch.lapack->gesdd(job_of(call->args[1]), &m, &n, NULL, &m, NULL, NULL, &m, NULL, &n, &query,
                        &ask, NULL, &info, 1);
  batch.work_floats = wk_work_size(query, x->dtype);
  batch.work_ints = 8 * (int)wk_min(m, n);
  return wk_batch_prepare(call, batch);
}

/* What of `grad` lies outside the span of `vectors`, with each column divided by its value. */
static wk_tensor *outside_span(wk_scope *s, wk_tensor *grad, wk_tensor *vectors,
                               wk_tensor *values) {
  wk_tensor *inside = op_matmul(s, vectors, wk_matmul_tn(s, vectors, grad));
  return op_div(s, wk_difference(s, grad, inside), op_unsqueeze(s, values, -2), NULL);
}

/* Vectors past the shorter side are arbitrary, so their gradients are ignored. */
static void singular_grad(wk_scope *s, wk_backward *b) {
  if (!has_vectors(s, !wk_is(b->args[1], "none"))) return;
  const wk_tensor *x = b->args[0].tensor;
  int64_t k = wk_shorter_side(x);
  wk_tensor *values = b->out[1], *u = wk_head(s, b->out[0], -1, k);
  wk_tensor *v = wk_head(s, wk_transposed(s, b->out[2]), -1, k);
  wk_tensor *of_u = b->grad[0] ? wk_head(s, b->grad[0], -1, k) : NULL;
  wk_tensor *of_v = b->grad[2] ? wk_head(s, wk_transposed(s, b->grad[2]), -1, k) : NULL;
  wk_tensor *left = scale_columns(s, u, b->grad[1]);
  if (of_u || of_v) {
    wk_tensor *turn_u = of_u ? skew_part(s, wk_matmul_tn(s, u, of_u)) : NULL;
    wk_tensor *turn_v = of_v ? skew_part(s, wk_matmul_tn(s, v, of_v)) : NULL;
    wk_tensor *together = over_gaps(s, wk_sum_of(s, turn_u, turn_v), values, -1);
    wk_tensor *apart = wk_sum_of(s, turn_u, turn_v ? op_neg(s, turn_v) : NULL);
    apart = over_gaps(s, apart, values, 1);
    left = wk_sum_of(s, left, op_matmul(s, u, wk_sum_of(s, together, apart)));
  }
  if (of_u && wk_rows(x) > k) left = wk_sum_of(s, left, outside_span(s, of_u, u, values));
  wk_tensor *result = wk_matmul_nt(s, left, v);
  if (of_v && wk_columns(x) > k)
    result = wk_sum_of(s, result, wk_matmul_nt(s, u, outside_span(s, of_v, v, values)));
  wk_give(b, &b->args[0], result);
}

WK_OP(singular_values, "(Tensor A, {full|reduced|none} vectors) -> (Tensor U, Tensor S, Tensor Vh)",
      "`linalg.svd`, perhaps with no vectors.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS,
      .dtypes = WK_FLOATS, .infer = singular_infer, .prepare = singular_prepare, WK_BATCHED,
      .grad = singular_grad, .reads = "A: U S Vh");

static wk_status svd_expand(wk_scope *s, const wk_value *args) {
  wk_singular_values_results svd =
      op_singular_values(s, args[0].tensor, args[1].flag ? "full" : "reduced");
  wk_emit(s, svd.U);
  wk_emit(s, svd.S);
  return wk_emit(s, svd.Vh);
}

WK_OP(linalg_svd, "(Tensor A, bool full_matrices = true) -> (Tensor U, Tensor S, Tensor Vh)",
      "`A = U diag(S) Vh`, with descending `S` and the largest element of each column of `U` "
      "positive. `full_matrices` makes `U` and `Vh` square. Their gradient needs distinct values.",
      .dtypes = WK_FLOATS, .expand = svd_expand);

static wk_status svdvals_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  return wk_emit(s, op_singular_values(s, x, wk_is_tracked(s, x) ? "reduced" : "none").S);
}

WK_OP(linalg_svdvals, "(Tensor A) -> Tensor", "The singular values, from the largest.",
      .dtypes = WK_FLOATS, .expand = svdvals_expand);
