/* Reading and writing whole slices of one dim. Each op that writes has a twin of its own for doing
 * so in place, which touches only the indexed elements. */
#include "ops/index/along.h"
#include "ops/index/picking.h"

static wk_status index_select_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(index_select, args);
  wk_tensor *x = a->input.tensor, *table = wk_vector_if_0d(s, x), *room[WK_MAX_DIMS];
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  WK_TRY(wk_check_positions(a->index.tensor, "index"));
  wk_tensor *index = wk_vector_if_0d(s, a->index.tensor);
  index = wk_positions_by_mode(s, index, table->shape[axis], a->mode);
  wk_tensor *picked = op_index(s, table, wk_along(axis, index, room));
  return wk_emit(s, x->ndim > 0 ? picked : op_reshape_as(s, picked, x));
}

WK_OP(
    index_select,
    "(Tensor input, Dim dim, Index index, *, {raise|clip|wrap} mode = raise) -> Tensor",
    "The slices of `dim` at the positions in `index`, whose dims replace it; one number counts as "
    "a vector. Mode `clip` takes the first slice for all below 1 and the last for all past the "
    "end, and `wrap` goes round again in either direction.",
    .expand = index_select_expand);

/* What the first three arguments of the ops that write come to. */
typedef struct target {
  wk_tensor *input, *table, *index;
  int axis;
} target;

static wk_status read_target(wk_scope *s, const wk_value *args, target *t) {
  WK_ARGS(index_copy, args);
  t->input = a->input.tensor;
  WK_TRY(wk_axis(a->dim.integer, t->input->ndim, &t->axis));
  WK_TRY(wk_check_positions(a->index.tensor, "index"));
  t->table = wk_vector_if_0d(s, t->input);
  t->index = wk_vector_if_0d(s, a->index.tensor);
  WK_TRY(s->status);
  WK_REQUIRE(t->index->ndim == 1, "index must be a vector, got shape %s", WK_SHAPE_OF(t->index));
  return WK_OK;
}

/* The fourth argument has a slice for each position. */
static wk_status read_slices(wk_scope *s, const wk_value *args, target *t, wk_tensor **source) {
  WK_TRY(read_target(s, args, t));
  WK_TRY(wk_check_source_dtype(t->input, args[3].tensor, "source"));
  *source = wk_vector_if_0d(s, args[3].tensor);
  WK_TRY(s->status);
  wk_layout expected = t->table->layout;
  expected.shape[t->axis] = t->index->shape[0];
  WK_REQUIRE(wk_shapes_agree(&expected, &(*source)->layout), "source must have shape %s, got %s",
             WK_SHAPE_OF(&expected), WK_SHAPE_OF(*source));
  return WK_OK;
}

typedef enum writing { COPIES = 0, IN_PLACE = 1, ADDS = 2 } writing;

static wk_status emit_put(wk_scope *s, const target *t, wk_tensor *values, unsigned how) {
  wk_tensor *room[WK_MAX_DIMS];
  wk_value indices = wk_along(t->axis, t->index, room);
  if (how & IN_PLACE) {
    op_index_put_(s, t->table, indices, values, how & ADDS);
    return wk_emit(s, t->input);
  }
  wk_tensor *result = op_index_put(s, t->table, indices, values, how & ADDS);
  return wk_emit(s, t->input->ndim > 0 ? result : op_reshape_as(s, result, t->input));
}

static wk_status put_slices(wk_scope *s, const wk_value *args, unsigned how) {
  WK_ARGS(index_add, args);
  target t;
  wk_tensor *source;
  WK_TRY(read_slices(s, args, &t, &source));
  if (how & ADDS && wk_as_real(a->alpha) != 1) source = op_mul(s, source, wk_number(s, a->alpha));
  return emit_put(s, &t, source, how);
}

static wk_status index_add_expand(wk_scope *s, const wk_value *args) {
  return put_slices(s, args, ADDS);
}

WK_OP(index_add,
      "(Tensor input, Dim dim, Index index, Tensor source, *, Scalar alpha = 1) -> Tensor",
      "Adds `alpha` times each slice of `source` to the slice of `dim` that `index` names.",
      .expand = index_add_expand);

static wk_status index_add_in_place_expand(wk_scope *s, const wk_value *args) {
  return put_slices(s, args, ADDS | IN_PLACE);
}

WK_OP(index_add_,
      "(Tensor! input, Dim dim, Index index, Tensor source, *, Scalar alpha = 1) -> self",
      "`index_add` in place.", .expand = index_add_in_place_expand);

static wk_status index_copy_expand(wk_scope *s, const wk_value *args) {
  return put_slices(s, args, COPIES);
}

WK_OP(index_copy, "(Tensor input, Dim dim, Index index, Tensor source) -> Tensor",
      "Writes each slice of `source` over the slice of `dim` that `index` names. Of repeated "
      "writes, the last stays.",
      .expand = index_copy_expand);

static wk_status index_copy_in_place_expand(wk_scope *s, const wk_value *args) {
  return put_slices(s, args, IN_PLACE);
}

WK_OP(index_copy_, "(Tensor! input, Dim dim, Index index, Tensor source) -> self",
      "`index_copy` in place.", .expand = index_copy_in_place_expand);

static wk_status fill_slices(wk_scope *s, const wk_value *args, unsigned how) {
  WK_ARGS(index_fill, args);
  target t;
  WK_TRY(read_target(s, args, &t));
  WK_REQUIRE(a->value.tensor->ndim == 0, "value must be one number, got a tensor of shape %s",
             WK_SHAPE_OF(a->value.tensor));
  return emit_put(s, &t, a->value.tensor, how);
}

static wk_status index_fill_expand(wk_scope *s, const wk_value *args) {
  return fill_slices(s, args, COPIES);
}

WK_OP(index_fill, "(Tensor input, Dim dim, Index index, Tensor value) -> Tensor",
      "Fills the slices of `dim` that `index` names with one number.", .flags = WK_OP_TAKES_NUMBERS,
      .expand = index_fill_expand);

static wk_status index_fill_in_place_expand(wk_scope *s, const wk_value *args) {
  return fill_slices(s, args, IN_PLACE);
}

WK_OP(index_fill_, "(Tensor! input, Dim dim, Index index, Tensor value) -> self",
      "`index_fill` in place.", .flags = WK_OP_TAKES_NUMBERS, .expand = index_fill_in_place_expand);

static wk_status index_reduce_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(index_reduce, args);
  target t;
  wk_tensor *source;
  WK_TRY(read_slices(s, args, &t, &source));
  for (int i = t.axis + 1; i < source->ndim; i++) t.index = op_unsqueeze(s, t.index, -1);
  return wk_emit(s, op_scatter_reduce(s, t.input, t.axis + 1, op_expand_as(s, t.index, source),
                                      source, a->reduce.string, a->include_self.flag));
}

WK_OP(index_reduce,
      "(Tensor input, Dim dim, Index index, Tensor source, {sum|prod|mean|amax|amin} reduce, *, "
      "bool include_self = true) -> Tensor",
      "`scatter_reduce` for whole slices, which the vector `index` names.", .flags = WK_OP_IN_PLACE,
      .expand = index_reduce_expand);
