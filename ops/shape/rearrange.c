/* Reversing, repeating and moving dims. */
#include "generated/ops.h"
#include "ops/index/picking.h"

static wk_status flip_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(flip, args);
  wk_tensor *x = a->input.tensor, *flipped = x;
  unsigned axes;
  WK_TRY(wk_axes(a->dims.count, a->dims.ints, x->ndim, &axes));
  for (int axis = 0; axis < x->ndim && x->numel != 0; axis++) {
    if (!(axes >> axis & 1)) continue;
    wk_tensor *from_the_end = op_neg(s, wk_count_from_one(s, x->shape[axis]));
    flipped = op_index_select(s, flipped, axis + 1, from_the_end, "raise");
  }
  return wk_emit(s, flipped == x ? op_clone(s, x, "preserve") : flipped);
}

WK_OP(flip, "(Tensor input, Dim... dims) -> Tensor", "A copy with the given dims reversed.",
      .expand = flip_expand);

static wk_status tile_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(tile, args);
  wk_tensor *x = a->input.tensor, *tiled = x;
  WK_TRY(wk_check_rank(a->dims.count));
  wk_layout grown = x->layout;
  while (grown.ndim < a->dims.count) wk_layout_insert_axis(&grown, 0, 1, 0);
  for (int axis = grown.ndim - 1, i = a->dims.count - 1; i >= 0; axis--, i--) {
    int64_t times = a->dims.ints[i];
    WK_REQUIRE(times >= 0 || !wk_known(times), "dims must not be negative, got %" PRId64, times);
    if (times == 1) continue;
    int64_t outer = wk_size_product(axis, grown.shape);
    int64_t inner = wk_size_product(grown.ndim - axis, grown.shape + axis);
    wk_tensor *once = op_reshape(s, tiled, WK_INTS_OF(outer, 1, inner));
    tiled = op_clone(s, op_expand(s, once, WK_INTS_OF(outer, times, inner)), "contiguous");
    grown.shape[axis] = wk_size_mul(grown.shape[axis], times);
  }
  if (tiled == x) tiled = op_clone(s, x, "contiguous");
  return wk_emit(s, op_view(s, tiled, wk_ints(grown.ndim, grown.shape)));
}

WK_OP(tile, "(Tensor input, int... dims) -> Tensor",
      "Repeats `input` so many times along each of its last dims, or along new leading ones. It "
      "also serves for PyTorch's `repeat`, which is a keyword in Lua.",
      .expand = tile_expand);

static wk_status movedim_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(movedim, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(a->source.count == a->destination.count, "source has %d dims but destination has %d",
             a->source.count, a->destination.count);
  unsigned moved, taken;
  WK_TRY(wk_axes(a->source.count, a->source.ints, x->ndim, &moved));
  WK_TRY(wk_axes(a->destination.count, a->destination.ints, x->ndim, &taken));
  int64_t order[WK_MAX_DIMS];
  for (int i = 0, axis; i < a->source.count; i++) {
    WK_TRY(wk_axis(a->destination.ints[i], x->ndim, &axis));
    order[axis] = a->source.ints[i];
  }
  for (int axis = 0, next = 0; axis < x->ndim; axis++) {
    if (taken >> axis & 1) continue;
    while (moved >> next & 1) next++;
    order[axis] = ++next;
  }
  return wk_emit(s, op_permute(s, x, wk_ints(x->ndim, order)));
}

WK_OP(movedim, "(Tensor input, Dim[] source, Dim[] destination) -> Tensor",
      "A view with the `source` dims at new places, and the others in their order.",
      .expand = movedim_expand);

static wk_status broadcast_to_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_expand(s, args[0].tensor, args[1]));
}

WK_OP(broadcast_to, "(Tensor input, int... size) -> Tensor", "The same view as `expand` gives.",
      .expand = broadcast_to_expand);

static wk_tensor *roll_axis(wk_scope *s, wk_tensor *x, int axis, int64_t shift) {
  int64_t size = x->shape[axis];
  if (size <= 0 || !wk_known(shift) || shift % size == 0) return x;
  int64_t wrapped = (shift % size + size) % size;
  wk_tensor *parts[] = {op_narrow(s, x, axis + 1, size - wrapped + 1, wrapped),
                        op_narrow(s, x, axis + 1, 1, size - wrapped)};
  return op_cat(s, wk_operands(2, parts), axis + 1);
}

static wk_status roll_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(roll, args);
  wk_tensor *x = a->input.tensor;
  int count = wk_given(a->dims) ? a->dims.count : 0;
  WK_REQUIRE(a->shifts.count == wk_max(count, 1),
             "shifts must have one number for each of dims, or one without them; got %d for %d",
             a->shifts.count, count);
  wk_tensor *start = count > 0 && x->ndim > 0 ? x : op_flatten(s, x, 1, -1), *rolled = start;
  for (int i = 0, axis = 0; i < a->shifts.count && s->status == WK_OK; i++) {
    if (count > 0) WK_TRY(wk_axis(a->dims.ints[i], x->ndim, &axis));
    rolled = roll_axis(s, rolled, axis, a->shifts.ints[i]);
  }
  if (rolled == start) return wk_emit(s, op_clone(s, x, "preserve"));
  return wk_emit(s, start == x ? rolled : op_view_as(s, rolled, x));
}

WK_OP(roll, "(Tensor input, int[] shifts, Dim[]? dims) -> Tensor",
      "Moves the elements so many positions on along `dims`, or in row order; those that leave at "
      "one end come in at the other.",
      .expand = roll_expand);

static wk_status rot90_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(rot90, args);
  wk_tensor *x = a->input.tensor;
  wk_value dims = wk_given(a->dims) ? a->dims : WK_INTS_OF(1, 2);
  unsigned axes;
  WK_REQUIRE(x->ndim >= 2, "input must have at least 2 dims, got %s", WK_SHAPE_OF(x));
  WK_REQUIRE(dims.count == 2, "dims must be two, got %d", dims.count);
  WK_TRY(wk_axes(2, dims.ints, x->ndim, &axes));
  WK_REQUIRE(wk_known(a->k.integer), "k cannot be a free size or a traced value");
  int turns = (int)(a->k.integer & 3);
  if (turns % 2 == 0) return wk_emit(s, op_flip(s, x, wk_ints(turns, dims.ints)));
  x = op_flip(s, x, wk_ints(1, dims.ints + (turns == 1)));
  return wk_emit(s, op_transpose(s, x, dims.ints[0], dims.ints[1]));
}

WK_OP(rot90, "(Tensor input, int k = 1, Dim[]? dims) -> Tensor",
      "Turns by `k` quarters in the plane of two `dims` (1 and 2), from the first towards the "
      "second.",
      .expand = rot90_expand);
