#include "ops/linalg/matrices.h"

wk_status wk_check_matrices(const wk_tensor *a, const char *name) {
  WK_REQUIRE(a->ndim >= 2, "%s must have at least 2 dims, got %s", name, WK_SHAPE_OF(a));
  return WK_OK;
}

wk_status wk_check_square(const wk_tensor *a, const char *name) {
  WK_REQUIRE(a->ndim >= 2 && wk_sizes_agree(wk_rows(a), wk_columns(a)),
             "%s must be square in its last two dims, got %s", name, WK_SHAPE_OF(a));
  return WK_OK;
}

static bool broadcast_batches(const wk_tensor *a, const wk_tensor *b, int *ndim, int64_t *shape) {
  *ndim = a->ndim - 2;
  memcpy(shape, a->shape, sizeof a->shape);
  return wk_broadcast(ndim, shape, b->ndim - 2, b->shape);
}

wk_status wk_check_system(const wk_tensor *a, const wk_tensor *b, bool left) {
  int ndim;
  int64_t shape[WK_MAX_DIMS];
  WK_TRY(wk_check_matrices(a, "A"));
  WK_TRY(wk_check_matrices(b, "B"));
  WK_REQUIRE(left ? wk_sizes_agree(wk_rows(a), wk_rows(b))
                  : wk_sizes_agree(wk_columns(a), wk_columns(b)),
             "A %s and B %s must have equally many %s", WK_SHAPE_OF(a), WK_SHAPE_OF(b),
             left ? "rows" : "columns");
  WK_REQUIRE(broadcast_batches(a, b, &ndim, shape), "the batches of A %s and B %s do not broadcast",
             WK_SHAPE_OF(a), WK_SHAPE_OF(b));
  WK_REQUIRE(a->dtype == b->dtype, "A and B must have one dtype, got %s and %s",
             wk_dtype_name(a->dtype), wk_dtype_name(b->dtype));
  return WK_OK;
}

bool wk_holds_vectors(const wk_tensor *a, const wk_tensor *b) {
  if (b->ndim == 1) return true;
  if (b->ndim == 0 || b->ndim != a->ndim - 1) return false;
  for (int d = 0; d < b->ndim; d++)
    if (a->shape[d] != b->shape[d] && (wk_known(a->shape[d]) || wk_known(b->shape[d])))
      return false;
  return true;
}

wk_layout wk_solution_layout(const wk_tensor *a, const wk_tensor *b) {
  int ndim;
  int64_t shape[WK_MAX_DIMS];
  broadcast_batches(a, b, &ndim, shape);
  shape[ndim] = wk_rows(b);
  shape[ndim + 1] = wk_columns(b);
  wk_layout layout;
  wk_layout_contiguous(&layout, b->dtype, ndim + 2, shape);
  return layout;
}

void wk_set_batched_output(wk_inference *inf, int index, wk_dtype dtype, int count, int64_t rows,
                           int64_t columns) {
  wk_layout model = inf->args[0].tensor->layout;
  model.shape[model.ndim - 2] = rows;
  model.shape[model.ndim - 1] = columns;
  wk_set_output(inf, index, dtype, model.ndim - 2 + count, model.shape);
}
