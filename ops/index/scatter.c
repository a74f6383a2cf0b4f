/* Writing single elements where `gather` would read. The ops start with the same four arguments,
 * and those that work in place touch only the indexed elements. */
#include <math.h>

#include "cpu/indexed.h"
#include "ops/index/along.h"
#include "ops/index/picking.h"
#include "tensor/convert.h"

static wk_indexed_action action_of(const wk_op *op, const wk_value *args) {
  if (op == &wk_op_scatter_add || op == &wk_op_scatter_add_) return WK_INDEXED_ADD;
  wk_value reduce = args[4];
  if (!wk_given(reduce)) return WK_INDEXED_WRITE;
  if (wk_is(reduce, "prod") || wk_is(reduce, "multiply")) return WK_INDEXED_MULTIPLY;
  if (wk_is(reduce, "amax")) return WK_INDEXED_MAX;
  return wk_is(reduce, "amin") ? WK_INDEXED_MIN : WK_INDEXED_ADD;
}

static bool has_surplus(const wk_tensor *source, const wk_tensor *index) {
  for (int i = 0; i < source->ndim && i < index->ndim; i++)
    if (!wk_sizes_agree(source->shape[i], index->shape[i])) return true;
  return false;
}

/* Whether the op's expansion must first turn the call into a plainer one. */
static bool is_for_expansion(const wk_inference *inf) {
  WK_ARGS(scatter_reduce, inf->args);
  const wk_tensor *x = a->input.tensor, *index = a->index.tensor, *source = a->src.tensor;
  wk_indexed_action action = action_of(inf->op, inf->args);
  if (x->ndim == 0 || index->ndim == 0 || has_surplus(source, index)) return true;
  if (action != WK_INDEXED_WRITE && wk_is_half(x->dtype)) return true;
  if (inf->op == &wk_op_scatter_reduce) return action == WK_INDEXED_ADD || !a->include_self.flag;
  if (inf->op == &wk_op_scatter) return action != WK_INDEXED_WRITE;
  /* Dispatch copies an argument that overlaps the destination, unless it is the very same. */
  return inf->op->schema->writes && inf->stage != WK_STAGE_SHAPES &&
         (wk_same_elements(source, x) || wk_same_elements(index, x));
}

static wk_status check_source(wk_stage stage, const wk_tensor *x, const wk_tensor *source,
                              wk_indexed_action action) {
  if (!source->is_number) return wk_check_source_dtype(x, source, "src");
  WK_REQUIRE(action == WK_INDEXED_WRITE || wk_category(source->dtype) <= wk_category(x->dtype),
             "cannot combine %s values with a tensor of %s", wk_dtype_name(source->dtype),
             wk_dtype_name(x->dtype));
  return wk_check_number_fits(stage, source, x->dtype);
}

static wk_status scatter_infer(wk_inference *inf) {
  WK_ARGS(scatter_add, inf->args);
  const wk_tensor *x = a->input.tensor, *index = a->index.tensor, *source = a->src.tensor;
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  WK_TRY(wk_check_positions(index, "index"));
  WK_TRY(check_source(inf->stage, x, source, action_of(inf->op, inf->args)));
  if (x->ndim > 0 && index->ndim > 0) WK_TRY(wk_check_covers(x, "input", index, axis));
  if (source->ndim > 0 && index->ndim > 0) WK_TRY(wk_check_covers(source, "src", index, -1));
  if (is_for_expansion(inf)) return wk_decline(inf);
  WK_REQUIRE(x->numel != 0 || index->numel <= 0, "there is nothing to write to in shape %s",
             WK_SHAPE_OF(x));
  wk_need(inf, &a->index, WK_INT64, WK_ANY_STRIDES);
  wk_need(inf, &a->src, x->dtype, WK_ANY_STRIDES);
  if (!inf->op->schema->writes) wk_layout_like(&inf->out[0], x->dtype, &x->layout);
  return WK_OK;
}

static wk_status scatter_kernel(const wk_call *call) {
  WK_ARGS(scatter_add, call->args);
  const wk_tensor *x = a->input.tensor, *table = call->op->schema->writes ? x : call->out[0];
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  if (table == x) {
    WK_TRY(wk_check_index(a->index.tensor, x->shape[axis]));
  } else {
    wk_copy_plan plan;
    wk_copy_prepare(&plan, &table->layout, &x->layout, call->threads);
    wk_copy_run(&plan, table->data, x->data);
  }
  return wk_visit_indexed(action_of(call->op, call->args), table, axis, a->index.tensor,
                          a->src.tensor, call->threads);
}

/* ---- Gradients ---- */

static wk_tensor *read_back(wk_scope *s, const wk_value *args, wk_tensor *table) {
  return op_gather(s, table, args[1].integer, args[2].tensor, "raise");
}

/* For each element of the result, the sum of these terms of input and of src. */
static wk_tensor *sum_terms(wk_scope *s, const wk_value *args, wk_tensor *const terms[2]) {
  return op_scatter_add(s, terms[0], args[1].integer, args[2].tensor, terms[1]);
}

/* A mask over `index` of the writes that no later one replaces. */
static wk_tensor *lasting_writes(wk_scope *s, const wk_value *args) {
  WK_ARGS(scatter_add, args);
  wk_tensor *index = a->index.tensor;
  int axis;
  if (!wk_scope_note(s, wk_axis(a->dim.integer, index->ndim, &axis))) return wk_hold(s, NULL);
  wk_tensor *turns = wk_count_from_one(s, index->shape[axis]);
  for (int i = axis + 1; i < index->ndim; i++) turns = op_unsqueeze(s, turns, -1);
  wk_tensor *latest = op_empty(s, wk_shape_of(a->input.tensor), WK_INT64, NULL);
  op_scatter_(s, latest, axis + 1, index, op_expand_as(s, turns, index), NULL);
  return op_eq(s, read_back(s, args, latest), turns);
}

static void scatter_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(scatter_add, b->args);
  wk_tensor *g = b->grad[0], *zero = wk_number(s, wk_int(0));
  bool adds = b->op == &wk_op_scatter_add;
  if (wk_wants(b, &a->input))
    wk_give(b, &a->input, adds ? g : op_scatter(s, g, a->dim.integer, a->index.tensor, zero, NULL));
  if (!wk_wants(b, &a->src)) return;
  wk_tensor *picked = read_back(s, b->args, g);
  wk_give(b, &a->src, adds ? picked : op_where(s, lasting_writes(s, b->args), picked, zero));
}

/* Those that tie for the extreme share its gradient. `terms` are input and src. */
static void share_among_winners(wk_scope *s, wk_backward *b, wk_tensor **terms) {
  wk_tensor *won[2], *counts[2];
  for (int i = 0; i < 2; i++) {
    wk_tensor *extreme = i ? read_back(s, b->args, b->out[0]) : b->out[0];
    won[i] = op_logical_or(s, op_eq(s, terms[i], extreme), op_isnan(s, terms[i]));
    counts[i] = op_to_dtype(s, won[i], WK_INT64);
  }
  wk_tensor *share = op_div(s, b->grad[0], sum_terms(s, b->args, counts), NULL);
  for (int i = 0; i < 2; i++)
    terms[i] = op_where(s, won[i], i ? read_back(s, b->args, share) : share, wk_constant(s, 0));
}

/* Each factor gets the product of the others. Zeros are kept out of the division, and a lone zero
 * among the others stays a factor, so that second derivatives hold too. */
static void multiply_the_others(wk_scope *s, wk_backward *b, wk_tensor **terms) {
  WK_ARGS(scatter_add, b->args);
  wk_tensor *zero = wk_constant(s, 0), *one = wk_constant(s, 1), *safe[2], *counts[2], *zeros[2];
  for (int i = 0; i < 2; i++) {
    wk_tensor *is_zero = op_eq(s, terms[i], zero);
    safe[i] = op_where(s, is_zero, one, terms[i]);
    zeros[i] = op_where(s, is_zero, terms[i], zero);
    counts[i] = op_to_dtype(s, is_zero, WK_INT64);
  }
  wk_tensor *product =
      op_scatter_reduce(s, safe[0], a->dim.integer, a->index.tensor, safe[1], "prod", true);
  wk_tensor *totals[] = {op_mul(s, b->grad[0], product), sum_terms(s, b->args, counts),
                         sum_terms(s, b->args, zeros)};
  for (int i = 0; i < 2; i++) {
    for (int k = 0; i == 1 && k < WK_LENGTH(totals); k++)
      totals[k] = read_back(s, b->args, totals[k]);
    wk_tensor *other_zeros = op_sub(s, totals[1], counts[i], wk_int(1));
    wk_tensor *lone = op_sub(s, totals[2], zeros[i], wk_int(1));
    wk_tensor *factor = op_where(s, op_eq(s, other_zeros, one), lone, zero);
    factor = op_where(s, op_eq(s, other_zeros, zero), one, factor);
    terms[i] = op_mul(s, op_div(s, totals[0], safe[i], NULL), factor);
  }
}

static void scatter_reduce_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(scatter_reduce, b->args);
  wk_tensor *x = a->input.tensor, *source = op_to_dtype(s, a->src.tensor, x->dtype);
  wk_tensor *terms[] = {x, op_expand_as(s, source, a->index.tensor)};
  (wk_is(a->reduce, "prod") ? multiply_the_others : share_among_winners)(s, b, terms);
  if (wk_wants(b, &a->input)) wk_give(b, &a->input, terms[0]);
  if (wk_wants(b, &a->src)) wk_give(b, &a->src, terms[1]);
}

/* ---- Expansions ---- */

typedef struct operands {
  wk_tensor *table, *index, *source;
  int64_t dim;
} operands;

/* With at least one dim, and no more of the source than is read. Sums in 16 bits would soon stop
 * growing, so all but plain writes `widen`. */
static operands plain_operands(wk_scope *s, const wk_value *args, bool widen) {
  WK_ARGS(scatter_add, args);
  operands o = {wk_vector_if_0d(s, a->input.tensor), wk_vector_if_0d(s, a->index.tensor),
                a->src.tensor, a->dim.integer};
  if (o.source->ndim > 0) wk_scope_note(s, wk_check_covers(o.source, "src", o.index, -1));
  for (int i = 0; i < o.source->ndim && s->status == WK_OK; i++)
    if (o.source->shape[i] != o.index->shape[i])
      o.source = op_narrow(s, o.source, i + 1, 1, o.index->shape[i]);
  if (widen && wk_is_half(o.table->dtype)) {
    o.table = op_to_dtype(s, o.table, WK_FLOAT32);
    o.source = op_to_dtype(s, o.source, WK_FLOAT32);
  }
  return o;
}

static wk_status emit_like_input(wk_scope *s, const wk_value *args, wk_tensor *result) {
  wk_tensor *x = args[0].tensor;
  result = op_to_dtype(s, result, x->dtype);
  return wk_emit(s, x->ndim > 0 ? result : op_reshape_as(s, result, x));
}

static wk_status scatter_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scatter, args);
  operands o = plain_operands(s, args, false);
  if (!wk_given(a->reduce))
    return emit_like_input(s, args, op_scatter(s, o.table, o.dim, o.index, o.source, NULL));
  const char *reduce = wk_is(a->reduce, "add") ? "sum" : "prod";
  return emit_like_input(s, args,
                         op_scatter_reduce(s, o.table, o.dim, o.index, o.source, reduce, true));
}

WK_OP(scatter,
      "(Tensor input, Dim dim, Index index, Tensor src, *, {add|multiply}? reduce) -> Tensor",
      "Writes the elements of `src`, or one number, where `gather` would read. Of repeated writes, "
      "the last stays, unless they `reduce`.",
      .flags = WK_OP_TAKES_NUMBERS, .infer = scatter_infer, .kernel = scatter_kernel,
      .grad = scatter_grad, .reads = "input src: index", .expand = scatter_expand);

static wk_status scatter_in_place_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, wk_apply(s, &wk_op_scatter, 5, args, args[0].tensor));
}

WK_OP(scatter_,
      "(Tensor! input, Dim dim, Index index, Tensor src, *, {add|multiply}? reduce) -> self",
      "`scatter` in place.", .flags = WK_OP_TAKES_NUMBERS, .infer = scatter_infer,
      .kernel = scatter_kernel, .expand = scatter_in_place_expand);

static wk_status scatter_add_expand(wk_scope *s, const wk_value *args) {
  operands o = plain_operands(s, args, true);
  return emit_like_input(s, args, op_scatter_add(s, o.table, o.dim, o.index, o.source));
}

WK_OP(scatter_add, "(Tensor input, Dim dim, Index index, Tensor src) -> Tensor",
      "Adds the elements of `src`, or one number, where `gather` would read.",
      .flags = WK_OP_TAKES_NUMBERS, .infer = scatter_infer, .kernel = scatter_kernel,
      .grad = scatter_grad, .reads = "input src: index", .expand = scatter_add_expand);

static wk_status scatter_add_in_place_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_copy_(s, args[0].tensor, wk_apply(s, &wk_op_scatter_add, 4, args, NULL)));
}

WK_OP(scatter_add_, "(Tensor! input, Dim dim, Index index, Tensor src) -> self",
      "`scatter_add` in place.", .flags = WK_OP_TAKES_NUMBERS, .infer = scatter_infer,
      .kernel = scatter_kernel, .expand = scatter_add_in_place_expand);

static wk_value neutral_for(wk_indexed_action action, wk_dtype dtype) {
  if (action == WK_INDEXED_ADD || action == WK_INDEXED_MULTIPLY)
    return wk_flag(action == WK_INDEXED_MULTIPLY);
  bool highest = action == WK_INDEXED_MIN;
  if (wk_is_float(dtype)) return wk_real(highest ? INFINITY : -INFINITY);
  if (dtype == WK_BOOL || dtype == WK_UINT8) return wk_int(highest ? UINT8_MAX : 0);
  int64_t most = INT64_MAX >> (64 - 8 * wk_dtype_size(dtype));
  return wk_int(highest ? most : -most - 1);
}

/* Narrow integers are summed in 64 bits, since their mean fits where their sum may not. */
static wk_tensor *mean_of(wk_scope *s, operands o, bool include_self) {
  wk_dtype dtype = wk_compute_type(o.table->dtype);
  wk_tensor *one = wk_number(s, wk_int(1));
  wk_tensor *sums = op_scatter_add(s, op_to_dtype(s, o.table, dtype), o.dim, o.index,
                                   op_to_dtype(s, o.source, dtype));
  wk_tensor *counts = (include_self ? op_ones : op_zeros)(s, wk_shape_of(o.table), WK_INT64, NULL);
  counts = op_maximum(s, op_scatter_add_(s, counts, o.dim, o.index, one), one);
  return op_div(s, sums, counts, wk_is_float(dtype) ? NULL : "floor");
}

static wk_status scatter_reduce_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scatter_reduce, args);
  WK_REQUIRE(a->input.tensor->dtype != WK_BOOL || !wk_is(a->reduce, "mean"),
             "a mean needs numeric input, got bool");
  wk_indexed_action action = action_of(&wk_op_scatter_reduce, args);
  operands o = plain_operands(s, args, true);
  if (!a->include_self.flag)
    o.table = op_scatter(s, o.table, o.dim, o.index,
                         wk_number(s, neutral_for(action, o.table->dtype)), NULL);
  if (wk_is(a->reduce, "mean"))
    return emit_like_input(s, args, mean_of(s, o, a->include_self.flag));
  if (action == WK_INDEXED_ADD)
    return emit_like_input(s, args, op_scatter_add(s, o.table, o.dim, o.index, o.source));
  return emit_like_input(
      s, args, op_scatter_reduce(s, o.table, o.dim, o.index, o.source, a->reduce.string, true));
}

WK_OP(scatter_reduce,
      "(Tensor input, Dim dim, Index index, Tensor src, {sum|prod|mean|amax|amin} reduce, *, "
      "bool include_self = true) -> Tensor",
      "Reduces the elements of `src` into those that `gather` would read, with or without what was "
      "there. A mean of integers rounds down.",
      .flags = WK_OP_TAKES_NUMBERS | WK_OP_IN_PLACE, .infer = scatter_infer,
      .kernel = scatter_kernel, .grad = scatter_reduce_grad,
      .reads = "input src: input index src result", .expand = scatter_reduce_expand);
