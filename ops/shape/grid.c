/* Bringing several tensors to shapes that go together. */
#include "generated/ops.h"

static wk_status broadcast_tensors_expand(wk_scope *s, const wk_value *args) {
  wk_value list = args[0];
  wk_layout all = {0};
  for (int i = 0; i < list.count; i++)
    WK_REQUIRE(wk_broadcast(&all.ndim, all.shape, list.tensors[i]->ndim, list.tensors[i]->shape),
               "cannot broadcast tensor %d, of shape %s, with those before it", i + 1,
               WK_SHAPE_OF(list.tensors[i]));
  for (int i = 0; i < list.count; i++)
    WK_TRY(wk_emit(s, op_expand(s, list.tensors[i], wk_ints(all.ndim, all.shape))));
  return WK_OK;
}

WK_OP(broadcast_tensors, "(Tensor[] tensors) -> Tensor[]", "Views of them all in one shape.",
      .flags = WK_OP_INTERNAL, .expand = broadcast_tensors_expand);

static wk_status meshgrid_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(meshgrid, args);
  int count = a->tensors.count, swapped = count > 1 && wk_is(a->indexing, "xy") ? 2 : 0;
  int64_t shape[WK_MAX_DIMS];
  WK_REQUIRE(count > 0, "tensors must not be empty");
  WK_TRY(wk_check_rank(count));
  for (int i = 0; i < count; i++) {
    const wk_tensor *t = a->tensors.tensors[i];
    WK_REQUIRE(t->ndim <= 1, "tensor %d must be a vector, got shape %s", i + 1, WK_SHAPE_OF(t));
    shape[i < swapped ? 1 - i : i] = t->numel;
  }
  for (int i = 0; i < count; i++) {
    wk_tensor *line = a->tensors.tensors[i];
    for (int axis = i < swapped ? 1 - i : i; axis < count - 1; axis++)
      line = op_unsqueeze(s, line, -1);
    WK_TRY(wk_emit(s, op_expand(s, line, wk_ints(count, shape))));
  }
  return WK_OK;
}

WK_OP(meshgrid, "(Tensor[] tensors, *, {ij|xy} indexing = ij) -> Tensor[]",
      "Views of vectors, each along a dim of its own.", .flags = WK_OP_INTERNAL,
      .expand = meshgrid_expand);

typedef enum stacking { BESIDE, BELOW, IN_COLUMNS, IN_DEPTH } stacking;

static wk_tensor *with_enough_dims(wk_scope *s, wk_tensor *x, stacking how) {
  if (x->ndim == 0) x = op_unsqueeze(s, x, 1);
  if (x->ndim == 1 && how != BESIDE) x = op_unsqueeze(s, x, how == IN_COLUMNS ? 2 : 1);
  return x->ndim == 2 && how == IN_DEPTH ? op_unsqueeze(s, x, 3) : x;
}

static wk_status stack_as(wk_scope *s, wk_value list, stacking how) {
  WK_REQUIRE(list.count > 0, "tensors must not be empty");
  wk_tensor **parts = wk_scope_alloc(s, list.count, sizeof(wk_tensor *));
  if (!parts) return s->status;
  for (int i = 0; i < list.count; i++) parts[i] = with_enough_dims(s, list.tensors[i], how);
  int dim = how == IN_DEPTH ? 3 : how == BELOW || parts[0]->ndim == 1 ? 1 : 2;
  return wk_emit(s, op_cat(s, wk_operands(list.count, parts), dim));
}

static wk_status hstack_expand(wk_scope *s, const wk_value *args) {
  return stack_as(s, args[0], BESIDE);
}

WK_OP(hstack, "(Tensor[] tensors) -> Tensor", "Joins along dim 2, or vectors end to end.",
      .expand = hstack_expand);

static wk_status vstack_expand(wk_scope *s, const wk_value *args) {
  return stack_as(s, args[0], BELOW);
}

WK_OP(vstack, "(Tensor[] tensors) -> Tensor", "Joins along dim 1, with vectors as rows.",
      .expand = vstack_expand);

static wk_status column_stack_expand(wk_scope *s, const wk_value *args) {
  return stack_as(s, args[0], IN_COLUMNS);
}

WK_OP(column_stack, "(Tensor[] tensors) -> Tensor", "Joins along dim 2, with vectors as columns.",
      .expand = column_stack_expand);

static wk_status dstack_expand(wk_scope *s, const wk_value *args) {
  return stack_as(s, args[0], IN_DEPTH);
}

WK_OP(dstack, "(Tensor[] tensors) -> Tensor",
      "Joins along dim 3, with vectors as rows and matrices as layers.", .expand = dstack_expand);
