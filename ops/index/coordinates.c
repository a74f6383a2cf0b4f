/* Positions in several dims at once. */
#include "ops/index/along.h"
#include "ops/index/picking.h"

static wk_status fit_positions_infer(wk_inference *inf) {
  WK_ARGS(fit_positions, inf->args);
  const wk_tensor *index = a->index.tensor;
  WK_TRY(wk_check_positions(index, "index"));
  wk_need(inf, &a->index, WK_INT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_INT64, index->ndim, index->shape);
  return WK_OK;
}

static wk_status fit_positions_kernel(const wk_call *call) {
  WK_ARGS(fit_positions, call->args);
  const int64_t *given = a->index.tensor->data;
  int64_t *fitted = call->out[0]->data, size = wk_max(a->size.integer, 0), place;
  bool clips = size > 0 && wk_is(a->mode, "clip"), wraps = size > 0 && wk_is(a->mode, "wrap");
  for (int64_t i = 0; i < call->out[0]->numel; i++) {
    int64_t position = given[i];
    if (clips) position = wk_max(1, wk_min(position, size));
    if (wraps && position > size) position = (position - 1) % size + 1;
    if (wraps && position < -size) position = (position + 1) % size - 1;
    WK_TRY(wk_position(position, size, "index", &place));
    fitted[i] = place + 1;
  }
  return WK_OK;
}

WK_OP(fit_positions, "(Index index, int size, {raise|clip|wrap} mode) -> Tensor",
      "The positions from 1 to `size` that `index` stands for.", .flags = WK_OP_INTERNAL,
      .infer = fit_positions_infer, .kernel = fit_positions_kernel);

/* ---- Coordinates in the last dim of an index ---- */

typedef struct places {
  wk_tensor *table, *room[WK_MAX_DIMS];
  wk_value indices;
} places;

static wk_status read_places(wk_scope *s, wk_tensor *x, wk_tensor *index, places *p) {
  WK_TRY(wk_check_positions(index, "index"));
  WK_REQUIRE(index->ndim > 0, "index must have its coordinates in a last dim, got a 0-d tensor");
  int64_t count = index->shape[index->ndim - 1];
  WK_REQUIRE(wk_known(count), "the number of coordinates cannot be a free size");
  WK_REQUIRE(count <= x->ndim, "index has %" PRId64 " coordinates, but input has shape %s", count,
             WK_SHAPE_OF(x));
  p->table = x;
  for (int i = 0; i < count; i++) p->room[i] = op_select(s, index, -1, i + 1);
  if (count == 0) { /* each names the whole */
    p->table = op_unsqueeze(s, x, 1);
    p->room[count++] = op_ones(s, wk_ints(index->ndim - 1, index->shape), WK_INT64, NULL);
  }
  p->indices = wk_operands((int)count, p->room);
  return s->status;
}

static wk_status gather_nd_expand(wk_scope *s, const wk_value *args) {
  places p;
  WK_TRY(read_places(s, args[0].tensor, args[1].tensor, &p));
  return wk_emit(s, op_index(s, p.table, p.indices));
}

WK_OP(gather_nd, "(Tensor input, Index index) -> Tensor",
      "The element or slice at each set of coordinates in the last dim of `index`, which are "
      "positions in the first dims of `input`.",
      .expand = gather_nd_expand);

static wk_status scatter_nd_add_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scatter_nd_add, args);
  wk_tensor *x = a->input.tensor, *updates = a->updates.tensor;
  places p;
  wk_picking picking;
  WK_TRY(wk_check_source_dtype(x, updates, "updates"));
  WK_TRY(read_places(s, x, a->index.tensor, &p));
  WK_TRY(wk_picking_init(&picking, p.table, p.indices));
  WK_REQUIRE(wk_shapes_agree(&picking.picked, &updates->layout),
             "updates must have shape %s, got %s", WK_SHAPE_OF(&picking.picked),
             WK_SHAPE_OF(updates));
  wk_tensor *result = op_index_put(s, p.table, p.indices, updates, true);
  return wk_emit(s, p.table == x ? result : op_select(s, result, 1, 1));
}

WK_OP(scatter_nd_add, "(Tensor input, Index index, Tensor updates) -> Tensor",
      "Adds `updates` where `gather_nd` would read.", .expand = scatter_nd_add_expand);

static wk_status scatter_nd_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scatter_nd, args);
  wk_tensor *zero = op_zeros(s, wk_ints(0, NULL), a->updates.tensor->dtype, NULL);
  return wk_emit(
      s, op_scatter_nd_add(s, op_expand(s, zero, a->shape), a->index.tensor, a->updates.tensor));
}

WK_OP(scatter_nd, "(Index index, Tensor updates, int[] shape) -> Tensor",
      "Zeros of `shape`, with `updates` added where `gather_nd` would read.",
      .expand = scatter_nd_expand);

static wk_status multiplex_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(multiplex, args);
  wk_tensor *all = op_stack(s, a->inputs, 1), *index = a->index.tensor;
  WK_TRY(s->status);
  WK_REQUIRE(all->ndim > 1, "inputs must have rows, got 0-d tensors");
  bool is_column = index->ndim == 2 && wk_sizes_agree(index->shape[1], 1);
  WK_REQUIRE((index->ndim == 1 || is_column) && wk_sizes_agree(index->shape[0], all->shape[1]),
             "index must have one position for each row of %s, got shape %s",
             WK_SHAPE_OF(a->inputs.tensors[0]), WK_SHAPE_OF(index));
  wk_tensor *indices[] = {op_reshape(s, index, wk_ints(1, index->shape)),
                          wk_count_from_one(s, all->shape[1])};
  return wk_emit(s, op_index(s, all, wk_operands(2, indices)));
}

WK_OP(multiplex, "(Tensor[] inputs, Index index) -> Tensor",
      "Takes each row from the one of `inputs` that `index` names for it.",
      .expand = multiplex_expand);

/* ---- Coordinates and flat positions ---- */

static wk_status check_extent(wk_value shape, const char *name) {
  WK_REQUIRE(shape.count > 0, "%s must not be empty", name);
  for (int i = 0; i < shape.count; i++)
    WK_REQUIRE(shape.ints[i] >= 0 || !wk_known(shape.ints[i]),
               "%s must not be negative, got %" PRId64, name, shape.ints[i]);
  WK_REQUIRE(wk_size_product(shape.count, shape.ints) <= WK_LARGEST_SIZE,
             "%s has too many elements: %s", name, wk_format_shape(shape.count, shape.ints).text);
  return WK_OK;
}

static wk_tensor *stride_in(wk_scope *s, wk_value shape, int axis, wk_value order) {
  int64_t stride = wk_is(order, "F")
                       ? wk_size_product(axis, shape.ints)
                       : wk_size_product(shape.count - axis - 1, shape.ints + axis + 1);
  return wk_number(s, wk_int(stride));
}

static wk_status ravel_multi_index_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(ravel_multi_index, args);
  WK_TRY(check_extent(a->dims, "dims"));
  WK_REQUIRE(a->multi_index.count == a->dims.count,
             "multi_index must have a tensor for each of the %d dims, got %d", a->dims.count,
             a->multi_index.count);
  wk_tensor *one = wk_number(s, wk_int(1)), *flat = one;
  for (int i = 0; i < a->dims.count; i++) {
    wk_tensor *position =
        op_fit_positions(s, a->multi_index.tensors[i], a->dims.ints[i], a->mode.string);
    wk_tensor *skipped = op_sub(s, position, one, wk_int(1));
    flat = op_add(s, op_mul(s, skipped, stride_in(s, a->dims, i, a->order)), flat, wk_int(1));
  }
  return wk_emit(s, flat);
}

WK_OP(
    ravel_multi_index,
    "(Index[] multi_index, int[] dims, {raise|clip|wrap} mode = raise, {C|F} order = C) -> Tensor",
    "The flat positions, in a tensor of shape `dims`, of coordinates that come as a tensor for "
    "each dim. Order `F` has the first dim change fastest, and `mode` is as in `index_select`.",
    .expand = ravel_multi_index_expand);

static wk_status unravel_index_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(unravel_index, args);
  WK_TRY(check_extent(a->shape, "shape"));
  int64_t numel = wk_size_product(a->shape.count, a->shape.ints);
  wk_tensor *one = wk_number(s, wk_int(1));
  wk_tensor *flat =
      op_sub(s, op_fit_positions(s, a->indices.tensor, numel, "raise"), one, wk_int(1));
  for (int i = 0; i < a->shape.count; i++) {
    wk_tensor *steps = op_floor_divide(s, flat, stride_in(s, a->shape, i, a->order));
    steps = op_remainder(s, steps, wk_number(s, wk_int(a->shape.ints[i])));
    WK_TRY(wk_emit(s, op_add(s, steps, one, wk_int(1))));
  }
  return WK_OK;
}

WK_OP(unravel_index, "(Index indices, int[] shape, {C|F} order = C) -> Tensor[]",
      "The coordinates of flat positions in `shape`, as a tensor for each dim.",
      .expand = unravel_index_expand);
