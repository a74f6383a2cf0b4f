/* Reading and writing along one dim. Each op that writes has a twin of its own for doing so in
 * place, which touches only the indexed elements. */
#include "generated/ops.h"
#include "ops/index/picking.h"

/* These ops take a 0-d tensor for a vector of one element. */
static wk_tensor *at_least_1d(wk_scope *s, wk_tensor *x) {
  return x->ndim > 0 ? x : op_unsqueeze(s, x, 1);
}

/* What the first three arguments of each op here come to. */
typedef struct target {
  wk_tensor *input, *table, *index;
  int axis;
  wk_value indices;
  wk_tensor *room[WK_MAX_DIMS];
} target;

static wk_status read_target(wk_scope *s, const wk_value *args, target *t) {
  WK_ARGS(gather, args);
  t->input = a->input.tensor;
  WK_TRY(wk_axis(a->dim.integer, t->input->ndim, &t->axis));
  WK_TRY(wk_check_positions(a->index.tensor, "index"));
  t->table = at_least_1d(s, t->input);
  t->index = at_least_1d(s, a->index.tensor);
  return s->status;
}

/* The index names whole slices. */
static wk_status target_slices(wk_scope *s, const wk_value *args, target *t) {
  WK_TRY(read_target(s, args, t));
  WK_REQUIRE(t->index->ndim == 1, "index must be a vector, got shape %s", WK_SHAPE_OF(t->index));
  t->indices = wk_along(t->axis, t->index, t->room);
  return WK_OK;
}

static wk_status check_covers(const wk_tensor *x, const char *name, const wk_tensor *index,
                              int free_axis) {
  WK_REQUIRE(index->ndim == x->ndim, "index must have as many dims as %s, got %s and %s", name,
             WK_SHAPE_OF(index), WK_SHAPE_OF(x));
  for (int i = 0; i < x->ndim; i++)
    WK_REQUIRE(i == free_axis || !wk_known(x->shape[i]) || index->shape[i] <= x->shape[i],
               "index is larger than %s in dim %d: %s against %s", name, i + 1, WK_SHAPE_OF(index),
               WK_SHAPE_OF(x));
  return WK_OK;
}

/* The index names an element's position in one dim, and its own place gives the others. */
static wk_status target_elements(wk_scope *s, const wk_value *args, target *t) {
  WK_TRY(read_target(s, args, t));
  WK_TRY(check_covers(t->table, "input", t->index, t->axis));
  static const int64_t COLUMN[WK_MAX_DIMS] = {-1, 1, 1, 1, 1, 1, 1, 1};
  int ndim = t->index->ndim;
  for (int i = 0; i < ndim; i++)
    t->room[i] = i == t->axis ? t->index
                              : op_view(s, wk_count_from_one(s, t->index->shape[i]),
                                        wk_ints(ndim - i, COLUMN));
  t->indices = wk_operands(ndim, t->room);
  return s->status;
}

static wk_status index_select_expand(wk_scope *s, const wk_value *args) {
  target t;
  WK_TRY(target_slices(s, args, &t));
  wk_tensor *picked = op_index(s, t.table, t.indices);
  return wk_emit(s, t.input->ndim > 0 ? picked : op_reshape_as(s, picked, t.input));
}

WK_OP(index_select, "(Tensor input, Dim dim, Index index) -> Tensor",
      "The slices of `dim` at the positions in the vector `index`.", .expand = index_select_expand);

static wk_status gather_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(gather, args);
  target t;
  WK_TRY(target_elements(s, args, &t));
  wk_tensor *picked = op_index(s, t.table, t.indices);
  return wk_emit(s, a->index.tensor->ndim > 0 ? picked : op_reshape_as(s, picked, a->index.tensor));
}

WK_OP(gather, "(Tensor input, Dim dim, Index index) -> Tensor",
      "For each element of `index`, the element of `input` at the same place, but at that position "
      "of `dim`.",
      .expand = gather_expand);

typedef enum writing { COPIES = 0, IN_PLACE = 1, ADDS = 2 } writing;

static wk_status emit_put(wk_scope *s, const target *t, wk_tensor *values, unsigned how) {
  if (how & IN_PLACE) {
    op_index_put_(s, t->table, t->indices, values, how & ADDS);
    return wk_emit(s, t->input);
  }
  wk_tensor *result = op_index_put(s, t->table, t->indices, values, how & ADDS);
  return wk_emit(s, t->input->ndim > 0 ? result : op_reshape_as(s, result, t->input));
}

static wk_status check_same_dtype(const wk_tensor *x, const wk_tensor *source, const char *name) {
  WK_REQUIRE(source->dtype == x->dtype, "%s must be %s like input, got %s", name,
             wk_dtype_name(x->dtype), wk_dtype_name(source->dtype));
  return WK_OK;
}

static wk_status add_slices(wk_scope *s, const wk_value *args, unsigned how) {
  WK_ARGS(index_add, args);
  target t;
  WK_TRY(target_slices(s, args, &t));
  WK_TRY(check_same_dtype(t.input, a->source.tensor, "source"));
  wk_tensor *source = at_least_1d(s, a->source.tensor);
  WK_TRY(s->status);
  wk_layout expected = t.table->layout;
  expected.shape[t.axis] = t.index->shape[0];
  WK_REQUIRE(wk_shapes_agree(&expected, &source->layout), "source must have shape %s, got %s",
             WK_SHAPE_OF(&expected), WK_SHAPE_OF(source));
  if (wk_as_real(a->alpha) != 1) source = op_mul(s, source, wk_number(s, a->alpha));
  return emit_put(s, &t, source, how | ADDS);
}

static wk_status index_add_expand(wk_scope *s, const wk_value *args) {
  return add_slices(s, args, COPIES);
}

WK_OP(index_add,
      "(Tensor input, Dim dim, Index index, Tensor source, *, Scalar alpha = 1) -> Tensor",
      "Adds `alpha` times each slice of `source` to the slice of `dim` that `index` names.",
      .expand = index_add_expand);

static wk_status index_add_in_place_expand(wk_scope *s, const wk_value *args) {
  return add_slices(s, args, IN_PLACE);
}

WK_OP(index_add_,
      "(Tensor! input, Dim dim, Index index, Tensor source, *, Scalar alpha = 1) -> self",
      "`index_add` in place.", .expand = index_add_in_place_expand);

static wk_status put_elements(wk_scope *s, const wk_value *args, unsigned how) {
  WK_ARGS(scatter, args);
  target t;
  WK_TRY(target_elements(s, args, &t));
  wk_tensor *source = a->src.tensor;
  if (!source->is_number) WK_TRY(check_same_dtype(t.input, source, "src"));
  if (source->ndim > 0) WK_TRY(check_covers(source, "src", t.index, -1));
  for (int i = 0; i < source->ndim; i++)
    if (source->shape[i] != t.index->shape[i])
      source = op_narrow(s, source, i + 1, 1, t.index->shape[i]);
  return emit_put(s, &t, source, how);
}

static wk_status scatter_expand(wk_scope *s, const wk_value *args) {
  return put_elements(s, args, COPIES);
}

WK_OP(scatter, "(Tensor input, Dim dim, Index index, Tensor src) -> Tensor",
      "Writes the elements of `src`, or one number, where `gather` would read. Of repeated writes, "
      "the last stays.",
      .flags = WK_OP_TAKES_NUMBERS, .expand = scatter_expand);

static wk_status scatter_in_place_expand(wk_scope *s, const wk_value *args) {
  return put_elements(s, args, IN_PLACE);
}

WK_OP(scatter_, "(Tensor! input, Dim dim, Index index, Tensor src) -> self", "`scatter` in place.",
      .flags = WK_OP_TAKES_NUMBERS, .expand = scatter_in_place_expand);

static wk_status scatter_add_expand(wk_scope *s, const wk_value *args) {
  return put_elements(s, args, ADDS);
}

WK_OP(scatter_add, "(Tensor input, Dim dim, Index index, Tensor src) -> Tensor",
      "Adds the elements of `src`, or one number, where `gather` would read.",
      .flags = WK_OP_TAKES_NUMBERS, .expand = scatter_add_expand);

static wk_status scatter_add_in_place_expand(wk_scope *s, const wk_value *args) {
  return put_elements(s, args, ADDS | IN_PLACE);
}

WK_OP(scatter_add_, "(Tensor! input, Dim dim, Index index, Tensor src) -> self",
      "`scatter_add` in place.", .flags = WK_OP_TAKES_NUMBERS,
      .expand = scatter_add_in_place_expand);
