/* Reading single elements by their positions in one dim. */
#include "cpu/indexed.h"
#include "ops/index/along.h"
#include "ops/index/picking.h"

static wk_status gather_infer(wk_inference *inf) {
  WK_ARGS(gather, inf->args);
  const wk_tensor *x = a->input.tensor, *index = a->index.tensor;
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  WK_TRY(wk_check_positions(index, "index"));
  if (x->ndim == 0 || index->ndim == 0 || !wk_is(a->mode, "raise")) return wk_decline(inf);
  WK_TRY(wk_check_covers(x, "input", index, axis));
  wk_need(inf, &a->index, WK_INT64, WK_ANY_STRIDES);
  wk_set_output(inf, 0, x->dtype, index->ndim, index->shape);
  return WK_OK;
}

static wk_status gather_kernel(const wk_call *call) {
  WK_ARGS(gather, call->args);
  int axis;
  WK_TRY(wk_axis(a->dim.integer, a->input.tensor->ndim, &axis));
  return wk_visit_indexed(WK_INDEXED_READ, a->input.tensor, axis, a->index.tensor, call->out[0],
                          call->threads);
}

static void gather_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(gather, b->args);
  wk_tensor *sums = op_zeros(s, wk_shape_of(a->input.tensor), b->grad[0]->dtype, NULL);
  wk_give(b, &a->input, op_scatter_add_(s, sums, a->dim.integer, a->index.tensor, b->grad[0]));
}

static wk_status gather_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(gather, args);
  wk_tensor *table = wk_vector_if_0d(s, a->input.tensor), *index = a->index.tensor;
  int axis;
  WK_TRY(wk_axis(a->dim.integer, a->input.tensor->ndim, &axis));
  wk_tensor *fitted = wk_positions_by_mode(s, index, table->shape[axis], a->mode);
  wk_tensor *picked = op_gather(s, table, axis + 1, wk_vector_if_0d(s, fitted), "raise");
  return wk_emit(s, index->ndim > 0 ? picked : op_reshape_as(s, picked, index));
}

WK_OP(gather, "(Tensor input, Dim dim, Index index, *, {raise|clip|wrap} mode = raise) -> Tensor",
      "For each element of `index`, the element of `input` at the same place, but at that position "
      "of `dim`. `mode` is as in `index_select`.",
      .infer = gather_infer, .kernel = gather_kernel, .grad = gather_grad, .reads = "input: index",
      .expand = gather_expand);

static wk_status take_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(take, args);
  wk_tensor *x = op_flatten(s, a->input.tensor, 1, -1), *index = a->index.tensor;
  wk_tensor *picked = op_gather(s, x, 1, op_flatten(s, index, 1, -1), a->mode.string);
  return wk_emit(s, op_view_as(s, picked, index));
}

WK_OP(take, "(Tensor input, Index index, *, {raise|clip|wrap} mode = raise) -> Tensor",
      "The elements at these positions in row order, in the shape of `index`. `mode` is as in "
      "`index_select`.",
      .expand = take_expand);

static wk_status take_along_dim_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(take_along_dim, args);
  wk_tensor *x = a->input.tensor, *index = a->indices.tensor;
  WK_TRY(wk_check_positions(index, "indices"));
  if (!wk_given(a->dim)) return wk_emit(s, op_take(s, x, op_flatten(s, index, 1, -1), "raise"));
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  wk_layout both = x->layout;
  both.shape[axis] = 1;
  WK_REQUIRE(
      x->ndim == index->ndim && wk_broadcast(&both.ndim, both.shape, index->ndim, index->shape),
      "input and indices must have as many dims, and broadcast outside dim %d, got %s and %s",
      axis + 1, WK_SHAPE_OF(x), WK_SHAPE_OF(index));
  index = op_expand(s, index, wk_ints(both.ndim, both.shape));
  both.shape[axis] = -1;
  x = op_expand(s, x, wk_ints(both.ndim, both.shape));
  return wk_emit(s, op_gather(s, x, axis + 1, index, "raise"));
}

WK_OP(
    take_along_dim, "(Tensor input, Index indices, Dim? dim) -> Tensor",
    "`gather` with the other dims broadcast, as for the results of `argmax` or `argsort`. Without "
    "`dim`, both are flattened.",
    .expand = take_along_dim_expand);
