/* Windows into a tensor, as views, and copies with one replaced. */
#include "generated/ops.h"
#include "ops/index/picking.h"

static wk_status unfold_dim_infer(wk_inference *inf) {
  WK_ARGS(unfold_dim, inf->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(wk_axis(a->dimension.integer, x->ndim, &axis));
  WK_TRY(wk_check_rank(x->ndim + 1));
  int64_t size = a->size.integer, step = a->step.integer, length = x->ndim ? x->shape[axis] : 1;
  WK_REQUIRE(step > 0 || !wk_known(step), "step must be positive, got %" PRId64, step);
  WK_REQUIRE(!wk_known(size) || (size >= 0 && (size <= length || !wk_known(length))),
             "a window of size %" PRId64 " does not fit in dim %d of %s", size, axis + 1,
             WK_SHAPE_OF(x));
  wk_layout *out = &inf->out[0];
  *out = x->layout;
  wk_layout_insert_axis(out, x->ndim, size, x->ndim ? x->stride[axis] : 1);
  if (x->ndim == 0) return WK_OK;
  bool is_known = wk_known(size) && wk_known(step) && wk_known(length);
  out->shape[axis] = is_known ? (length - size) / step + 1 : WK_UNKNOWN;
  if (out->shape[axis] > 1 && x->numel > 0) out->stride[axis] *= step;
  return WK_OK;
}

static void unfold_dim_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(unfold_dim, b->args);
  wk_tensor *x = a->input.tensor, *g = b->grad[0], *room[WK_MAX_DIMS];
  int axis;
  if (!wk_scope_note(s, wk_axis(a->dimension.integer, x->ndim, &axis))) return;
  if (x->ndim == 0) {
    wk_give(b, &a->input, g);
    return;
  }
  wk_tensor *places =
      op_unfold_dim(s, wk_count_from_one(s, x->shape[axis]), 1, a->size.integer, a->step.integer);
  wk_tensor *sums = op_zeros(s, wk_shape_of(x), g->dtype, NULL);
  g = op_movedim(s, g, WK_INTS_OF(-1), WK_INTS_OF(axis + 2));
  wk_give(b, &a->input, op_index_put_(s, sums, wk_along(axis, places, room), g, true));
}

WK_OP(unfold_dim, "(Tensor input, Dim dimension, int size, int step) -> Tensor",
      "A view of the sliding windows of one dim, with their elements in a new last dim.",
      .flags = WK_OP_VIEW | WK_OP_INTERNAL, .infer = unfold_dim_infer, .grad = unfold_dim_grad);

static wk_status check_one_for_each(wk_value list, const char *name, int count) {
  WK_REQUIRE(!wk_given(list) || list.count == count, "%s must have %d numbers, got %d", name, count,
             list.count);
  return WK_OK;
}

/* The axes that `dims` names, or else all. */
static wk_status list_axes(const wk_tensor *x, wk_value dims, int *count, int *axes) {
  unsigned seen;
  *count = wk_given(dims) ? dims.count : x->ndim;
  WK_REQUIRE(*count <= x->ndim, "got %d dims for shape %s", *count, WK_SHAPE_OF(x));
  if (wk_given(dims)) WK_TRY(wk_axes(dims.count, dims.ints, x->ndim, &seen));
  for (int i = 0; i < *count; i++)
    WK_TRY(wk_axis(wk_given(dims) ? dims.ints[i] : i + 1, x->ndim, &axes[i]));
  return WK_OK;
}

static wk_status crop_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(crop, args);
  wk_tensor *x = op_alias(s, a->input.tensor);
  int count, axes[WK_MAX_DIMS];
  WK_TRY(list_axes(a->input.tensor, a->dims, &count, axes));
  WK_TRY(check_one_for_each(a->shape, "shape", count));
  WK_TRY(check_one_for_each(a->offsets, "offsets", count));
  for (int i = 0; i < count; i++) {
    int64_t offset = wk_given(a->offsets) ? a->offsets.ints[i] : 0;
    int64_t length = wk_given(a->shape) ? a->shape.ints[i] : -1;
    int64_t size = a->input.tensor->shape[axes[i]];
    WK_REQUIRE(!wk_known(offset) || (offset >= 0 && (offset <= size || !wk_known(size))),
               "an offset of %" PRId64 " does not fit in dim %d of %s", offset, axes[i] + 1,
               WK_SHAPE_OF(a->input.tensor));
    if (length == -1) length = wk_known(offset) ? wk_size_add(size, -offset) : WK_UNKNOWN;
    x = op_narrow(s, x, axes[i] + 1, wk_size_add(offset, 1), length);
  }
  return wk_emit(s, x);
}

WK_OP(crop, "(Tensor input, int[]? shape, int[]? offsets, Dim[]? dims) -> Tensor",
      "A view of a window of `shape` in `dims`, or in all. Offsets count the positions that are "
      "skipped, and a size of -1 reaches to the end.",
      .expand = crop_expand);

static wk_status crop_as_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(crop_as, args);
  wk_tensor *x = a->input.tensor, *other = a->other.tensor;
  WK_REQUIRE(x->ndim == other->ndim, "other must have as many dims as input, got %s and %s",
             WK_SHAPE_OF(other), WK_SHAPE_OF(x));
  int count, axes[WK_MAX_DIMS];
  int64_t shape[WK_MAX_DIMS];
  WK_TRY(list_axes(x, a->dims, &count, axes));
  for (int i = 0; i < count; i++) shape[i] = other->shape[axes[i]];
  return wk_emit(s, op_crop(s, x, wk_ints(count, shape), a->offsets, a->dims));
}

WK_OP(crop_as, "(Tensor input, Tensor other, int[]? offsets, Dim[]? dims) -> Tensor",
      "Crops to the sizes of `other`.", .expand = crop_as_expand);

/* Fills `place`, a view of `whole`. */
static wk_status emit_replaced(wk_scope *s, wk_tensor *whole, wk_tensor *place, wk_tensor *source) {
  WK_TRY(s->status);
  WK_REQUIRE(wk_shapes_agree(&place->layout, &source->layout), "src must have shape %s, got %s",
             WK_SHAPE_OF(place), WK_SHAPE_OF(source));
  op_copy_(s, place, source);
  return wk_emit(s, whole);
}

static wk_status select_scatter_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(select_scatter, args);
  wk_tensor *whole = op_clone(s, a->input.tensor, "preserve");
  return emit_replaced(s, whole, op_select(s, whole, a->dim.integer, a->index.integer),
                       a->src.tensor);
}

WK_OP(select_scatter, "(Tensor input, Tensor src, Dim dim, int index) -> Tensor",
      "A copy of `input` with `src` where `select` would read.", .expand = select_scatter_expand);

static wk_status slice_scatter_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(slice_scatter, args);
  wk_tensor *whole = op_clone(s, a->input.tensor, "preserve");
  wk_tensor *place =
      op_slice(s, whole, a->dim.integer, a->start.integer, a->stop.integer, a->step.integer);
  return emit_replaced(s, whole, place, a->src.tensor);
}

WK_OP(
    slice_scatter,
    "(Tensor input, Tensor src, Dim dim = 1, int start = 1, int stop = -1, int step = 1) -> Tensor",
    "A copy of `input` with `src` where `slice` would read.", .expand = slice_scatter_expand);
