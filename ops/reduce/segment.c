/* Reductions over runs of slices. Every way to state the runs becomes offsets: where each starts,
 * and then the position past the last. */
#include <math.h>

#include "base/threads.h"
#include "cpu/reduce.h"
#include "generated/ops.h"
#include "ops/index/picking.h"
#include "ops/reduce/counting.h"
#include "tensor/convert.h"

enum { GRAIN = 1 << 16 };

static int64_t last_size(const wk_tensor *x) { return x->shape[x->ndim - 1]; }

/* ---- Offsets ---- */

static wk_status offsets_infer(wk_inference *inf) {
  WK_ARGS(segment_offsets, inf->args);
  wk_layout out = a->input.tensor->layout;
  WK_TRY(wk_check_positions(a->input.tensor, a->kind.string));
  WK_REQUIRE(out.ndim > 0, "%s must have a dim, got a 0-d tensor", a->kind.string);
  int64_t count = wk_is(a->kind, "indices") ? a->count.integer : out.shape[out.ndim - 1];
  WK_REQUIRE(!wk_known(count) || count >= 0, "num_segments must not be negative, got %" PRId64,
             count);
  out.shape[out.ndim - 1] = wk_size_add(count, 1);
  wk_need(inf, &a->input, WK_INT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_INT64, out.ndim, out.shape);
  return WK_OK;
}

static wk_status from_lengths(const int64_t *lengths, int64_t count, int64_t size,
                              int64_t *offsets) {
  int64_t done = 0, left = size;
  for (offsets[0] = 1; done < count && lengths[done] >= 0 && lengths[done] <= left; done++) {
    left -= lengths[done];
    offsets[done + 1] = size - left + 1;
  }
  WK_REQUIRE(done == count && left == 0,
             "lengths must not be negative, and must sum to %" PRId64 ", the size of axis", size);
  return WK_OK;
}

static wk_status from_ids(const int64_t *ids, int64_t size, int64_t count, int64_t *offsets) {
  int64_t begun = 0;
  for (int64_t i = 0; i < size; i++) {
    WK_TRY(wk_check_id(ids[i], count, "segment"));
    WK_REQUIRE(ids[i] >= begun, "indices must be sorted, got %" PRId64 " after %" PRId64, ids[i],
               begun);
    while (begun < ids[i]) offsets[begun++] = i + 1;
  }
  while (begun <= count) offsets[begun++] = size + 1;
  return WK_OK;
}

static wk_status offsets_kernel(const wk_call *call) {
  WK_ARGS(segment_offsets, call->args);
  const int64_t *given = a->input.tensor->data;
  int64_t length = last_size(a->input.tensor), width = last_size(call->out[0]);
  for (int64_t row = 0; row < call->out[0]->numel / width; row++) {
    const int64_t *line = length > 0 ? given + row * length : NULL;
    int64_t *offsets = (int64_t *)call->out[0]->data + row * width;
    WK_TRY(wk_is(a->kind, "indices") ? from_ids(line, length, width - 1, offsets)
                                     : from_lengths(line, length, a->count.integer, offsets));
  }
  return WK_OK;
}

WK_OP(segment_offsets, "(Index input, {lengths|indices} kind, int count) -> Tensor",
      "Offsets from lengths that sum to `count`, or from the sorted ids of `count` segments.",
      .flags = WK_OP_INTERNAL, .infer = offsets_infer, .kernel = offsets_kernel);

/* ---- Totals ---- */

static wk_status totals_infer(wk_inference *inf) {
  WK_ARGS(segment_totals, inf->args);
  const wk_tensor *x = a->data.tensor, *offsets = a->offsets.tensor;
  int axis;
  WK_REQUIRE(x->ndim > 0, "data must have a dim, got a 0-d tensor");
  WK_TRY(wk_axis(a->axis.integer, x->ndim, &axis));
  WK_TRY(wk_check_positions(offsets, "offsets"));
  bool fits = offsets->ndim == 1 || offsets->ndim == axis + 1;
  for (int i = 0; fits && i < offsets->ndim - 1; i++)
    fits = wk_sizes_agree(offsets->shape[i], x->shape[i]);
  WK_REQUIRE(fits, "the segments must be given as a vector, or with the dims of %s before axis",
             WK_SHAPE_OF(x));
  WK_REQUIRE(last_size(offsets) != 0, "offsets must not be empty");
  wk_layout out = x->layout;
  out.shape[axis] = wk_size_add(last_size(offsets), -1);
  wk_need(inf, &a->data, wk_compute_type(x->dtype), WK_CONTIGUOUS);
  wk_need(inf, &a->offsets, WK_INT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, wk_is_float(x->dtype) ? WK_FLOAT64 : WK_INT64, out.ndim, out.shape);
  return WK_OK;
}

typedef struct segment_job {
  const wk_tensor *data, *offsets, *out;
  wk_fold fold;
  int64_t size, count, inner;
} segment_job;

static void total_part(void *argument, int part, int parts) {
  const segment_job *job = argument;
  int64_t row_bytes = job->inner * wk_dtype_size(job->data->dtype);
  wk_range share = wk_share(job->out->numel / job->inner, part, parts);
  for (int64_t i = share.begin; i < share.end; i++) {
    int64_t outer = i / job->count;
    const int64_t *ends =
        (int64_t *)job->offsets->data + (job->offsets->ndim > 1 ? i + outer : i % job->count);
    const char *first = (char *)job->data->data + (outer * job->size + ends[0] - 1) * row_bytes;
    wk_fold_columns(job->fold, job->data->dtype, first, ends[1] - ends[0], job->inner,
                    (int64_t *)job->out->data + i * job->inner);
  }
}

static wk_status totals_kernel(const wk_call *call) {
  WK_ARGS(segment_totals, call->args);
  const wk_tensor *x = a->data.tensor;
  int axis;
  WK_TRY(wk_axis(a->axis.integer, x->ndim, &axis));
  segment_job job = {x,
                     a->offsets.tensor,
                     call->out[0],
                     wk_is(a->reduce, "sum")    ? WK_FOLD_SUM
                     : wk_is(a->reduce, "prod") ? WK_FOLD_PRODUCT
                     : wk_is(a->reduce, "max")  ? WK_FOLD_MAX
                                                : WK_FOLD_MIN,
                     x->shape[axis],
                     call->out[0]->shape[axis],
                     wk_size_product(x->ndim - axis - 1, x->shape + axis + 1)};
  const int64_t *offsets = job.offsets->data;
  for (int64_t i = 0; i < job.offsets->numel; i++) {
    int64_t least = i % (job.count + 1) == 0 ? 1 : offsets[i - 1];
    WK_REQUIRE(offsets[i] >= least && offsets[i] <= job.size + 1,
               "offsets must ascend from 1 to at most %" PRId64 ", got %" PRId64, job.size + 1,
               offsets[i]);
  }
  wk_parallel(wk_parts(call->threads, x->numel, GRAIN), total_part, &job);
  return WK_OK;
}

/* Gives a tensor with a last dim for `axis` the further dims that broadcasting needs. */
static wk_tensor *with_inner_dims(wk_scope *s, wk_tensor *t, int ndim, int axis) {
  for (int i = axis + 1; i < ndim; i++) t = op_unsqueeze(s, t, -1);
  return t;
}

/* For each slice of the data, its segment plus 1; slices before the first segment get 1. */
typedef struct membership {
  const wk_tensor *data;
  wk_tensor *offsets, *positions;
  int axis;
} membership;

static wk_tensor *members(wk_scope *s, const membership *m, int64_t shift) {
  wk_tensor *positions = op_add(s, m->positions, wk_number(s, wk_int(shift)), wk_int(1));
  return op_searchsorted(s, m->offsets, positions, false, true, NULL, NULL);
}

/* Each slice of the data gets its segment's slice of `totals`, or zeros if it is in none. */
static wk_tensor *spread(wk_scope *s, const membership *m, wk_tensor *totals) {
  int64_t pad[2 * WK_MAX_DIMS] = {0};
  int count = 2 * (m->data->ndim - m->axis);
  pad[count - 2] = pad[count - 1] = 1;
  totals = op_pad(s, totals, wk_ints(count, pad), NULL, NULL);
  wk_tensor *ids = members(s, m, 0);
  if (m->offsets->ndim == 1) return op_index_select(s, totals, m->axis + 1, ids, NULL);
  ids = with_inner_dims(s, ids, m->data->ndim, m->axis);
  return op_gather(s, totals, m->axis + 1, op_expand(s, ids, wk_shape_of(m->data)), NULL);
}

/* The product of the elements before each in its segment, or after it. */
static wk_tensor *partial_products(wk_scope *s, const membership *m, wk_tensor *x, bool reverse) {
  wk_tensor *starts = op_ne(s, members(s, m, 0), members(s, m, reverse ? 1 : -1));
  starts = with_inner_dims(s, starts, x->ndim, m->axis);
  wk_tensor *zero = wk_constant(s, 0);
  wk_tensor *products = op_linear_scan(s, op_where(s, starts, x, zero), m->axis + 1,
                                       op_where(s, starts, zero, x), reverse);
  return op_where(s, starts, wk_constant(s, 1), products);
}

static void totals_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(segment_totals, b->args);
  wk_tensor *x = a->data.tensor, *grad = b->grad[0];
  membership m = {x, .offsets = a->offsets.tensor};
  if (!wk_scope_note(s, wk_axis(a->axis.integer, x->ndim, &m.axis))) return;
  m.positions = wk_count_from_one(s, x->shape[m.axis]);
  if (m.offsets->ndim > 1) m.positions = op_expand(s, m.positions, wk_ints(m.axis + 1, x->shape));
  if (wk_is(a->reduce, "sum")) {
    grad = spread(s, &m, op_to_dtype(s, grad, x->dtype));
  } else if (wk_is(a->reduce, "prod")) {
    x = op_to_dtype(s, x, WK_FLOAT64);
    wk_tensor *others =
        op_mul(s, partial_products(s, &m, x, false), partial_products(s, &m, x, true));
    grad = op_mul(s, spread(s, &m, grad), others);
  } else {
    wk_tensor *hits = op_logical_or(s, op_eq(s, x, spread(s, &m, b->out[0])), op_isnan(s, x));
    wk_tensor *ties = op_segment_totals(s, hits, m.offsets, a->axis.integer, "sum");
    grad = op_div(s, grad, op_clamp_min(s, ties, wk_number(s, wk_int(1))), NULL);
    grad = op_where(s, hits, spread(s, &m, grad), wk_constant(s, 0));
  }
  wk_give(b, &a->data, grad);
}

WK_OP(segment_totals, "(Tensor data, Index offsets, Dim axis, {sum|prod|max|min} reduce) -> Tensor",
      "The total of each segment, in float64 or int64.", .flags = WK_OP_INTERNAL,
      .infer = totals_infer, .kernel = totals_kernel, .grad = totals_grad,
      .reads = "data: data offsets result");

/* ---- The public op ---- */

static wk_status find_offsets(wk_scope *s, const wk_segment_reduce_args *a, int64_t size,
                              wk_tensor **offsets) {
  WK_REQUIRE(wk_given(a->lengths) + wk_given(a->indices) + wk_given(a->offsets) == 1,
             "exactly one of lengths, indices and offsets must be given");
  WK_REQUIRE(wk_given(a->indices) || !wk_given(a->num_segments), "num_segments goes with indices");
  *offsets = wk_optional_tensor(a->offsets);
  if (wk_given(a->lengths)) *offsets = op_segment_offsets(s, a->lengths.tensor, "lengths", size);
  if (!wk_given(a->indices)) return s->status;
  wk_tensor *ids = a->indices.tensor;
  WK_REQUIRE(ids->ndim == 1 && wk_sizes_agree(ids->shape[0], size),
             "indices must have one id for each slice of %s along axis, got shape %s",
             WK_SHAPE_OF(a->data.tensor), WK_SHAPE_OF(ids));
  wk_value given[] = {a->indices, wk_text("indices"),
                      wk_given(a->num_segments) ? a->num_segments : wk_group_count(s, ids, 0)};
  *offsets = wk_apply(s, &wk_op_segment_offsets, WK_LENGTH(given), given, NULL);
  return s->status;
}

static wk_tensor *with_initial(wk_scope *s, wk_tensor *totals, wk_value reduce,
                               wk_tensor *initial) {
  if (wk_is(reduce, "prod")) return op_mul(s, totals, initial);
  if (wk_is(reduce, "max")) return op_clamp_min(s, totals, initial);
  if (wk_is(reduce, "min")) return op_clamp_max(s, totals, initial);
  return op_add(s, totals, initial, wk_int(1));
}

static wk_status segment_reduce_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(segment_reduce, args);
  wk_tensor *x = a->data.tensor, *offsets, *zero = wk_number(s, wk_int(0));
  bool is_mean = wk_is(a->reduce, "mean"), is_float = wk_is_float(x->dtype);
  int axis;
  WK_REQUIRE(x->ndim > 0, "data must have a dim, got a 0-d tensor");
  WK_TRY(wk_axis(a->axis.integer, x->ndim, &axis));
  WK_REQUIRE(is_float || !is_mean, "a mean needs floating-point data, got %s",
             wk_dtype_name(x->dtype));
  WK_REQUIRE(is_float || a->initial.kind != WK_FLOAT, "initial must be an integer for %s data",
             wk_dtype_name(x->dtype));
  if (!is_float && wk_given(a->initial) && wk_known(a->initial.integer))
    WK_TRY(wk_check_fits(a->initial, x->dtype));
  WK_TRY(find_offsets(s, a, x->shape[axis], &offsets));
  wk_tensor *totals =
      op_segment_totals(s, x, offsets, axis + 1, is_mean ? "sum" : a->reduce.string);
  wk_tensor *lengths = op_sub(s, op_slice(s, offsets, -1, 2, WK_LARGEST_SIZE, 1),
                              op_narrow(s, offsets, -1, 1, totals->shape[axis]), wk_int(1));
  lengths = with_inner_dims(s, lengths, x->ndim, axis);
  if (wk_given(a->initial)) totals = with_initial(s, totals, a->reduce, wk_number(s, a->initial));
  if (is_mean) totals = op_div(s, totals, op_clamp_min(s, lengths, wk_number(s, wk_int(1))), NULL);
  bool is_extreme = wk_is(a->reduce, "max") || wk_is(a->reduce, "min");
  bool wants_zero = wk_given(a->indices) || !is_float;
  if (!wk_given(a->initial) && (wants_zero ? is_extreme : is_mean))
    totals = op_where(s, op_eq(s, lengths, zero), wants_zero ? zero : wk_constant(s, NAN), totals);
  return wk_emit(s, op_to_dtype(s, totals, x->dtype));
}

WK_OP(segment_reduce,
      "(Tensor data, {sum|mean|max|min|prod} reduce, *, Index? lengths, Index? indices, "
      "Index? offsets, Dim axis = 1, bool unsafe = false, Scalar? initial, int? num_segments) -> "
      "Tensor",
      "Reduces runs of slices along `axis`. They are given by `lengths`; by `offsets`, their "
      "starts and then the position past the last; or by `indices`, each slice's segment, sorted. "
      "Each total starts from `initial`. Without that, an empty segment's mean, max and min are "
      "NaN, -inf and inf, but 0 with `indices` or integer data. Ties share the gradient. The "
      "segments are checked even if `unsafe`.",
      .dtypes = WK_NUMBERS, .expand = segment_reduce_expand);
