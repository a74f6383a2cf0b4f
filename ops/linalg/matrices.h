/* Checks and short names for formulas over batches of matrices. */
#ifndef WK_OPS_LINALG_MATRICES_H
#define WK_OPS_LINALG_MATRICES_H

#include <float.h>

#include "generated/ops.h"
#include "ops/terms.h"

static inline int64_t wk_rows(const wk_tensor *a) { return a->shape[a->ndim - 2]; }
static inline int64_t wk_columns(const wk_tensor *a) { return a->shape[a->ndim - 1]; }

static inline int64_t wk_shorter_side(const wk_tensor *a) {
  int64_t m = wk_rows(a), n = wk_columns(a);
  return m == n || (wk_known(m) && wk_known(n)) ? wk_min(m, n) : WK_UNKNOWN;
}

static inline double wk_epsilon_of(const wk_tensor *a) {
  return a->dtype == WK_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

wk_status wk_check_matrices(const wk_tensor *a, const char *name);
wk_status wk_check_square(const wk_tensor *a, const char *name);

/* Checks that `a x = b`, or `x a = b` unless `left`, is a system of equations. */
wk_status wk_check_system(const wk_tensor *a, const wk_tensor *b, bool left);

/* Whether the right side of `a x = b` is vectors rather than matrices. */
bool wk_holds_vectors(const wk_tensor *a, const wk_tensor *b);

/* The layout of `x` in `a x = b` for a square `a`, once that is checked. */
wk_layout wk_solution_layout(const wk_tensor *a, const wk_tensor *b);

/* A result with the batch dims of the first argument, and then `count` more. */
void wk_set_batched_output(wk_inference *inf, int index, wk_dtype dtype, int count, int64_t rows,
                           int64_t columns);

/* Whether a gradient of `a` may be asked for, so that what it needs must be computed. */
static inline bool wk_is_tracked(const wk_scope *s, const wk_tensor *a) {
  return s->ctx->modes.grad && wk_requires_grad(a);
}

static inline wk_tensor *wk_transposed(wk_scope *s, wk_tensor *a) {
  return op_transpose(s, a, -2, -1);
}

static inline wk_tensor *wk_transposed_if(wk_scope *s, bool flag, wk_tensor *a) {
  return flag ? wk_transposed(s, a) : a;
}

/* a' b and a b' */
static inline wk_tensor *wk_matmul_tn(wk_scope *s, wk_tensor *a, wk_tensor *b) {
  return op_matmul_transposed(s, a, b, true, false);
}

static inline wk_tensor *wk_matmul_nt(wk_scope *s, wk_tensor *a, wk_tensor *b) {
  return op_matmul_transposed(s, a, b, false, true);
}

static inline wk_tensor *wk_difference(wk_scope *s, wk_tensor *a, wk_tensor *b) {
  return op_sub(s, a, b, wk_int(1));
}

static inline wk_tensor *wk_scaled(wk_scope *s, wk_tensor *a, wk_value factor) {
  return wk_as_real(factor) == 1 ? a : op_mul(s, a, wk_number(s, factor));
}

/* As in BLAS, a factor of 0 drops even NaN. */
static inline wk_tensor *wk_scaled_addend(wk_scope *s, wk_tensor *a, wk_value factor) {
  if (wk_as_real(factor) != 0) return wk_scaled(s, a, factor);
  return op_where(s, wk_number(s, wk_flag(false)), a, wk_number(s, wk_int(0)));
}

static inline wk_tensor *wk_identity(wk_scope *s, int64_t n, wk_dtype dtype) {
  return op_eye(s, n, wk_none(), dtype, NULL);
}

static inline wk_tensor *wk_diagonal_of(wk_scope *s, wk_tensor *a) {
  return op_diagonal(s, a, 0, -2, -1);
}

static inline wk_tensor *wk_triangle_of(wk_scope *s, wk_tensor *a, bool upper, bool strict) {
  return upper ? op_triu(s, a, strict) : op_tril(s, a, -(int)strict);
}

/* The symmetric matrices that have the lower triangles of `a`. */
static inline wk_tensor *wk_mirror_lower(wk_scope *s, wk_tensor *a) {
  return wk_sum_of(s, op_tril(s, a, 0), wk_transposed(s, op_tril(s, a, -1)));
}

/* The first `count` positions of a dim, and those after them. */
static inline wk_tensor *wk_head(wk_scope *s, wk_tensor *a, int dim, int64_t count) {
  return op_narrow(s, a, dim, 1, count);
}

static inline wk_tensor *wk_tail(wk_scope *s, wk_tensor *a, int dim, int64_t count) {
  return op_slice(s, a, dim, count + 1, -1, 1);
}

/* b times the inverse of the transpose of an upper triangle. */
static inline wk_tensor *wk_over_transposed(wk_scope *s, wk_tensor *b, wk_tensor *upper) {
  return wk_transposed(s, op_solve_triangle(s, upper, wk_transposed(s, b), true, false, false));
}

/* The tensor that stands for a result which was not computed. */
static inline wk_tensor *wk_no_result(wk_scope *s, wk_dtype dtype) {
  return op_zeros(s, WK_INTS_OF(0), dtype, NULL);
}

#endif
