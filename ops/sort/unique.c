/* Distinct elements and slices: equal ones become neighbours, and each run is one result. */
#include "cpu/sort.h"
#include "generated/ops.h"
#include "ops/index/picking.h"

static wk_status rows_infer(wk_inference *inf) {
  const wk_tensor *x = inf->args[0].tensor;
  WK_REQUIRE(x->ndim == 2, "input must be a matrix, got shape %s", WK_SHAPE_OF(x));
  wk_set_output(inf, 0, WK_INT64, 1, x->shape);
  /* So memory bounds the work, which an expanded input would not. */
  wk_need(inf, &inf->args[0], x->dtype, WK_CONTIGUOUS);
  return WK_OK;
}

static wk_status rows_prepare(wk_call *call) {
  call->scratch_bytes = wk_size_mul(call->out[0]->numel, 2 * sizeof(wk_item));
  return WK_OK;
}

/* A stable sort by each column in turn, from the last. */
static wk_status rows_kernel(const wk_call *call) {
  const wk_tensor *x = call->args[0].tensor;
  int64_t count = x->shape[0], size = wk_dtype_size(x->dtype), *order = call->out[0]->data;
  wk_item *items = call->scratch, *spare = items + count;
  for (wk_range s = {0}; wk_next_slice(&s, count);)
    for (int64_t i = s.begin; i < s.end; i++) items[i].index = i;
  for (int64_t column = x->shape[1] - 1; column >= 0 && !wk_should_stop(); column--) {
    const char *top = (const char *)x->data + column * x->stride[1] * size;
    if (!wk_load_items(&(wk_line){top, x->dtype, count, .step = x->stride[0] * size}, spare)) break;
    for (wk_range s = {0}; wk_next_slice(&s, count);)
      for (int64_t i = s.begin; i < s.end; i++) items[i].key = spare[items[i].index].key;
    wk_order_items(items, spare, count, (wk_range){0, count});
  }
  for (wk_range s = {0}; wk_next_slice(&s, count);)
    for (int64_t i = s.begin; i < s.end; i++) order[i] = items[i].index + 1;
  return WK_OK;
}

WK_OP(argsort_rows, "(Tensor input) -> Tensor",
      "The positions that put the rows of a matrix in dictionary order.", .flags = WK_OP_INTERNAL,
      .infer = rows_infer, .prepare = rows_prepare, .kernel = rows_kernel);

/* Whether each row, taken in `order`, differs from the one before. */
static wk_tensor *run_starts(wk_scope *s, wk_tensor *rows, wk_tensor *order, bool equal_nan) {
  wk_tensor *one = wk_number(s, wk_int(1)), *places = wk_count_from_one(s, rows->shape[0]);
  wk_tensor *sorted = op_index_select(s, rows, 1, order, NULL);
  wk_tensor *earlier = op_clamp_min(s, op_sub(s, places, one, wk_int(1)), one);
  wk_tensor *before = op_index_select(s, sorted, 1, earlier, NULL),
            *differs = op_ne(s, sorted, before);
  if (equal_nan) {
    wk_tensor *both_nan = op_logical_and(s, op_isnan(s, sorted), op_isnan(s, before));
    differs = op_logical_and(s, differs, op_logical_not(s, both_nan));
  }
  return op_logical_or(s, op_any(s, differs, wk_int(2), false), op_eq(s, places, one));
}

/* `values[i]` goes to place `order[i]`. */
static wk_tensor *unshuffle(wk_scope *s, wk_tensor *values, wk_tensor *order) {
  return op_scatter(s, values, 1, order, values, NULL);
}

static wk_status unique_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(unique, args);
  wk_tensor *x = wk_given(a->dim) ? a->input.tensor : op_flatten(s, a->input.tensor, 1, -1);
  int64_t dim = wk_given(a->dim) ? a->dim.integer : 1;
  WK_TRY(wk_axis(dim, x->ndim, &(int){0}));
  if (x->ndim == 0) x = op_unsqueeze(s, x, 1);
  wk_tensor *rows = op_movedim(s, op_detach(s, x), wk_int(dim), wk_int(1));
  rows = x->ndim == 1 ? op_unsqueeze(s, rows, 2) : op_flatten(s, rows, 2, -1);
  WK_TRY(s->status);
  wk_tensor *order =
      wk_is(a->order, "runs") ? wk_count_from_one(s, rows->shape[0]) : op_argsort_rows(s, rows);
  wk_tensor *starts = run_starts(s, rows, order, a->equal_nan.flag);
  wk_tensor *first = op_masked_select(s, order, starts);
  wk_tensor *inverse =
      unshuffle(s, op_cumsum(s, starts, wk_int(1), wk_none(), false, false), order);
  if (wk_is(a->order, "seen")) {
    wk_sort_results seen = op_sort(s, first, 1, false, false);
    first = seen.values;
    inverse = op_index_select(s, op_argsort(s, seen.indices, 1, false, false), 1, inverse, NULL);
  }
  wk_emit(s, op_index_select(s, x, dim, first, NULL));
  wk_emit(s, wk_given(a->dim) ? inverse : op_reshape_as(s, inverse, a->input.tensor));
  wk_emit(s, op_bincount(s, inverse, NULL, 0, wk_int(first->shape[0])));
  return wk_emit(s, first);
}

WK_OP(unique,
      "(Tensor input, Dim? dim, {sorted|seen|runs} order = sorted, bool equal_nan = false) -> "
      "(Tensor values, Tensor inverse, Tensor counts, Tensor first)",
      "The distinct elements or slices, which of them each is, how often each occurs, and where "
      "it first does.",
      .flags = WK_OP_INTERNAL, .expand = unique_expand);

WK_OP(unique_consecutive,
      "(Tensor input, Dim? dim, {runs} order = runs, bool equal_nan = false) -> "
      "(Tensor values, Tensor inverse, Tensor counts, Tensor first)",
      "`unique` of neighbours only.", .flags = WK_OP_INTERNAL, .expand = unique_expand);
