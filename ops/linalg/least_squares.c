/* Ranks, pseudo-inverses and least squares. */
#include "ops/linalg/matrices.h"

static wk_status link_infer(wk_inference *inf) {
  WK_ARGS(link_pseudoinverse, inf->args);
  const wk_tensor *inverse = a->inverse.tensor;
  WK_REQUIRE(inverse->dtype == a->A.tensor->dtype, "inverse must have the dtype of A");
  const wk_tensor *x = a->A.tensor;
  WK_TRY(wk_check_matrices(x, "A"));
  bool fits = inverse->ndim == x->ndim && wk_sizes_agree(wk_rows(inverse), wk_columns(x)) &&
              wk_sizes_agree(wk_columns(inverse), wk_rows(x));
  for (int i = 0; fits && i < x->ndim - 2; i++)
    fits = wk_sizes_agree(inverse->shape[i], x->shape[i]);
  WK_REQUIRE(fits, "inverse must have the shape of A transposed, got %s for %s",
             WK_SHAPE_OF(inverse), WK_SHAPE_OF(x));
  wk_set_output(inf, 0, inverse->dtype, inverse->ndim, inverse->shape);
  wk_need(inf, &a->inverse, inverse->dtype, WK_CONTIGUOUS);
  return WK_OK;
}

static wk_status link_kernel(const wk_call *call) {
  const wk_tensor *out = call->out[0];
  memcpy(out->data, call->args[1].tensor->data, out->numel * wk_dtype_size(out->dtype));
  return WK_OK;
}

/* With P the inverse and G its gradient: -P' G P' + (1 - A P) G' P P' + P' P G' (1 - P A). It is
 * worked on the tall one of A and A', where every square product is small. */
static void link_grad(wk_scope *s, wk_backward *b) {
  wk_tensor *a = b->args[0].tensor;
  bool wide = wk_rows(a) < wk_columns(a);
  a = wk_transposed_if(s, wide, a);
  wk_tensor *p = wk_transposed_if(s, wide, b->out[0]), *g = wk_transposed_if(s, wide, b->grad[0]);
  wk_tensor *pg = wk_matmul_nt(s, p, g), *beside = wk_matmul_tn(s, g, wk_matmul_nt(s, p, p));
  beside = wk_difference(s, beside, op_matmul(s, a, op_matmul(s, p, beside)));
  wk_tensor *inner = wk_difference(s, pg, op_matmul(s, pg, op_matmul(s, p, a)));
  inner = wk_difference(s, inner, wk_transposed(s, pg));
  wk_give(b, &b->args[0],
          wk_transposed_if(s, wide, wk_sum_of(s, beside, wk_matmul_tn(s, p, inner))));
}

WK_OP(link_pseudoinverse, "(Tensor A, Tensor inverse) -> Tensor",
      "A copy of `inverse` that has the gradient of the pseudo-inverse of `A`. Unlike that of the "
      "singular vectors, it holds where singular values repeat.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = link_infer, .kernel = link_kernel,
      .grad = link_grad, .reads = "A: A result");

/* Which of the singular values of `a` count as not zero. */
static wk_tensor *significant(wk_scope *s, const wk_tensor *a, wk_tensor *values, wk_value atol,
                              wk_value rtol) {
  double absolute = wk_given(atol) ? atol.real : 0;
  double usual = wk_epsilon_of(a) * (double)wk_max(wk_max(wk_rows(a), wk_columns(a)), 0);
  double relative = wk_given(rtol) ? rtol.real : absolute > 0 ? 0 : usual;
  wk_tensor *largest = values->numel == 0 ? values : wk_head(s, values, -1, 1);
  wk_tensor *bound = op_mul(s, largest, wk_constant(s, relative));
  return op_gt(s, values, op_clamp_min(s, bound, wk_constant(s, absolute < 0 ? 0 : absolute)));
}

static wk_tensor *count_last(wk_scope *s, wk_tensor *mask) {
  return op_sum(s, mask, WK_INTS_OF(-1), false, wk_none());
}

static wk_tensor *values_to_factor(wk_scope *s, wk_tensor *a, bool hermitian) {
  wk_scope_note(s, hermitian ? wk_check_square(a, "A") : wk_check_matrices(a, "A"));
  return hermitian ? wk_mirror_lower(s, op_detach(s, a)) : op_detach(s, a);
}

static wk_status matrix_rank_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_matrix_rank, args);
  wk_tensor *values = op_linalg_svdvals(s, values_to_factor(s, a->A.tensor, a->hermitian.flag));
  WK_TRY(s->status);
  return wk_emit(s, count_last(s, significant(s, a->A.tensor, values, a->atol, a->rtol)));
}

WK_OP(linalg_matrix_rank,
      "(Tensor A, *, float? atol, float? rtol, bool hermitian = false) -> Tensor",
      "How many singular values exceed both `atol` and `rtol` times the largest. Without either, "
      "`rtol` is the dtype's epsilon times the longer side. `hermitian` reads only the lower "
      "triangle.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = matrix_rank_expand);

typedef struct pseudoinverse {
  wk_tensor *inverse, *values, *kept;
} pseudoinverse;

static wk_status invert(wk_scope *s, wk_tensor *a, bool hermitian, wk_value atol, wk_value rtol,
                        pseudoinverse *p) {
  wk_linalg_svd_results svd = op_linalg_svd(s, values_to_factor(s, a, hermitian), false);
  WK_TRY(s->status);
  p->values = svd.S;
  p->kept = significant(s, a, svd.S, atol, rtol);
  wk_tensor *inverted = op_where(s, p->kept, op_reciprocal(s, svd.S), wk_constant(s, 0));
  wk_tensor *scaled = op_mul(s, svd.Vh, op_unsqueeze(s, inverted, -1));
  p->inverse = op_matmul_transposed(s, scaled, svd.U, true, true);
  if (wk_is_tracked(s, a)) p->inverse = op_link_pseudoinverse(s, a, p->inverse);
  return s->status;
}

static wk_status pinv_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_pinv, args);
  WK_REQUIRE(!wk_given(a->rcond) || !wk_given(a->rtol), "rcond is another name for rtol; give one");
  pseudoinverse p;
  WK_TRY(invert(s, a->A.tensor, a->hermitian.flag, a->atol, wk_given(a->rcond) ? a->rcond : a->rtol,
                &p));
  return wk_emit(s, p.inverse);
}

WK_OP(linalg_pinv,
      "(Tensor A, float? rcond, bool hermitian = false, *, float? atol, float? rtol) -> Tensor",
      "The Moore-Penrose inverse, from the singular values that `matrix_rank` counts. `rcond` is "
      "another name for `rtol`.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = pinv_expand);

static wk_tensor *solve_by_qr(wk_scope *s, wk_tensor *a, wk_tensor *b) {
  bool wide = wk_rows(a) < wk_columns(a);
  wk_householder_qr_results qr = op_householder_qr(s, wk_transposed_if(s, wide, a), "reduced");
  if (!wide) return op_solve_triangle(s, qr.R, wk_matmul_tn(s, qr.Q, b), true, false, true);
  return op_matmul(s, qr.Q, op_solve_triangle(s, wk_transposed(s, qr.R), b, false, false, true));
}

static wk_status lstsq_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_lstsq, args);
  wk_tensor *matrix = a->A.tensor, *b = a->B.tensor, *x;
  bool vectors = wk_holds_vectors(matrix, b), plain = wk_is(a->driver, "gelsy");
  if (vectors) b = op_unsqueeze(s, b, -1);
  WK_TRY(s->status);
  WK_TRY(wk_check_system(matrix, b, true));
  WK_REQUIRE(plain || (wk_known(wk_rows(matrix)) && wk_known(wk_columns(matrix))),
             "only the driver \"gelsy\" takes a free dimension in the matrices of A");
  pseudoinverse p = {0};
  if (wk_is(a->driver, "gels")) {
    x = solve_by_qr(s, matrix, b);
  } else {
    wk_value rtol = wk_given(a->rcond) && a->rcond.real < 0 ? wk_none() : a->rcond;
    WK_TRY(invert(s, matrix, false, wk_none(), rtol, &p));
    x = op_matmul(s, p.inverse, b);
    /* A product with an inverse leaves a larger residual than need be; one more step removes it. */
    x = wk_sum_of(s, x, op_matmul(s, p.inverse, wk_difference(s, b, op_matmul(s, matrix, x))));
  }
  wk_emit(s, vectors ? op_select(s, x, -1, 1) : x);
  if (plain || wk_rows(matrix) <= wk_columns(matrix)) {
    wk_emit(s, wk_no_result(s, matrix->dtype));
  } else {
    wk_tensor *squares = op_square(s, wk_difference(s, b, op_matmul(s, matrix, x)));
    wk_emit(s, op_sum(s, squares, WK_INTS_OF(-2), false, wk_none()));
  }
  wk_emit(s, p.kept ? count_last(s, p.kept) : wk_no_result(s, WK_INT64));
  return wk_emit(s, p.values && !plain ? p.values : wk_no_result(s, matrix->dtype));
}

WK_OP(linalg_lstsq,
      "(Tensor A, Tensor B, float? rcond, *, {gelsy|gelsd|gelss|gels} driver = gelsy) -> "
      "(Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
      "The smallest `X` that minimises the norm of `A X - B`, with `rcond` as in `pinv`. \"gels\" "
      "is faster, needs full rank and gives no `rank`. The squared `residuals` come for a tall `A` "
      "unless the driver is \"gelsy\", and `singular_values`, which have no gradient, from "
      "\"gelsd\" and \"gelss\"; what is "
      "not given is empty.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = lstsq_expand);
