/* Views of a part. */
#include "generated/ops.h"

static wk_status axis_to_cut(const wk_tensor *x, wk_value dim, int *axis) {
  WK_REQUIRE(x->ndim > 0, "a 0-d tensor has no dim to index; use item to read it");
  return wk_axis(dim.integer, x->ndim, axis);
}

/* Puts the gradient where the view lay, in zeros. */
static void part_grad(wk_scope *s, wk_backward *b) {
  const wk_tensor *x = b->args[0].tensor;
  wk_value args[WK_MAX_ARGS];
  int count = b->op->schema->param_count;
  memcpy(args, b->args, count * sizeof *args);
  args[0] = wk_operand(op_zeros(s, wk_shape_of(x), x->dtype, NULL));
  op_copy_(s, wk_apply(s, b->op, count, args, NULL), b->grad[0]);
  wk_give(b, &b->args[0], args[0].tensor);
}

static wk_status select_infer(wk_inference *inf) {
  WK_ARGS(select, inf->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  int64_t index = 0;
  WK_TRY(axis_to_cut(x, a->dim, &axis));
  int64_t size = wk_known(x->shape[axis]) ? x->shape[axis] : WK_LARGEST_SIZE;
  if (wk_known(a->index.integer)) WK_TRY(wk_position(a->index.integer, size, "index", &index));
  inf->out[0] = x->layout;
  inf->out[0].offset += index * x->stride[axis];
  wk_layout_remove_axis(&inf->out[0], axis);
  return WK_OK;
}

WK_OP(select, "(Tensor input, Dim dim, int index) -> Tensor",
      "The slice at one position of `dim`, as a view without that dim.", .flags = WK_OP_VIEW,
      .infer = select_infer, .grad = part_grad);

static void keep_range(wk_layout *out, int axis, int64_t first, int64_t length, int64_t step) {
  out->offset += first * out->stride[axis];
  out->shape[axis] = length;
  if (length > 1) out->stride[axis] *= step;
}

/* A range may be empty, so it may also start just past the end. */
static wk_status range_start(int64_t position, int64_t size, int64_t *index) {
  *index = size;
  return position == size + 1 ? WK_OK : wk_position(position, size, "start", index);
}

/* The positions from `start` down to `stop`, laid out from the lowest. */
static wk_status keep_descent(wk_layout *out, int axis, int64_t start, int64_t stop, int64_t gap) {
  int64_t size = out->shape[axis], highest = -1;
  if (start == 1 && stop == -1) start = -1, stop = 1; /* the defaults cover the dim either way */
  if (start != -size - 1) WK_TRY(wk_position(start, size, "start", &highest));
  if (stop == 0) return wk_bad_position(0, size, "stop");
  int64_t lowest = stop < 0 ? wk_max(stop + size, 0) : stop - 1;
  WK_REQUIRE(lowest <= highest + 1,
             "the range from %" PRId64 " to %" PRId64 " rises in a dim of size %" PRId64
             ", but its step is negative",
             start, stop, size);
  int64_t length = wk_ceil_div(highest + 1 - lowest, gap);
  keep_range(out, axis, length > 0 ? highest - (length - 1) * gap : 0, length, gap);
  return WK_OK;
}

static wk_status span_infer(wk_inference *inf) {
  WK_ARGS(slice, inf->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(axis_to_cut(x, a->dim, &axis));
  int64_t size = x->shape[axis], start = a->start.integer, stop = a->stop.integer;
  int64_t step = a->step.integer, first;
  WK_REQUIRE(step != 0, "step must not be 0");
  inf->out[0] = x->layout;
  if (start == 1 && stop == -1 && (step == 1 || step == -1)) return WK_OK;
  if (!wk_known(size) || !wk_known(start) || !wk_known(stop) || !wk_known(step)) {
    inf->out[0].shape[axis] = WK_UNKNOWN;
    return start == 0 ? wk_bad_position(0, 0, "start") : WK_OK;
  }
  if (step < 0) return keep_descent(&inf->out[0], axis, start, stop, -step);
  WK_TRY(range_start(start, size, &first));
  if (stop == 0 && first > 0) return wk_bad_position(0, size, "stop");
  int64_t end = stop < 0 ? stop + size + 1 : wk_min(stop, size);
  WK_REQUIRE(end >= first,
             "the range from %" PRId64 " to %" PRId64 " is reversed in a dim of size %" PRId64,
             start, stop, size);
  keep_range(&inf->out[0], axis, first, wk_ceil_div(end - first, step), step);
  return WK_OK;
}

WK_OP(slice_span,
      "(Tensor input, Dim dim = 1, int start = 1, int stop = -1, int step = 1) -> Tensor",
      "A view of the positions of `slice`, in rising order whatever the step.",
      .flags = WK_OP_INTERNAL | WK_OP_VIEW, .infer = span_infer, .grad = part_grad);

static bool descends(wk_value step) { return wk_known(step.integer) && step.integer < 0; }

static wk_status oriented_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(oriented, args);
  wk_tensor *x = a->input.tensor;
  return wk_emit(s, descends(a->step) ? op_flip(s, x, WK_INTS_OF(a->dim.integer))
                                      : op_clone(s, x, "preserve"));
}

WK_OP(oriented, "(Tensor input, Dim dim, int step) -> Tensor",
      "A copy, with `dim` reversed if `step` is negative.", .flags = WK_OP_INTERNAL,
      .expand = oriented_expand);

/* Strides are never negative, so a descent is a copy. */
static wk_status slice_infer(wk_inference *inf) {
  WK_ARGS(slice, inf->args);
  return descends(a->step) ? wk_decline(inf) : span_infer(inf);
}

static wk_status slice_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(slice, args);
  wk_tensor *span = wk_apply(s, &wk_op_slice_span, wk_schema_slice.param_count, args, NULL);
  return wk_emit(s, op_oriented(s, span, a->dim.integer, a->step.integer));
}

WK_OP(slice, "(Tensor input, Dim dim = 1, int start = 1, int stop = -1, int step = 1) -> Tensor",
      "A view of positions `start` to `stop` of `dim`, both included. A `stop` past the end is "
      "clamped, and one just before `start` gives an empty view. A negative `step` goes down from "
      "`start` to `stop`, or over the whole dim if both are left out, and gives a copy.",
      .flags = WK_OP_VIEW, .infer = slice_infer, .grad = part_grad, .expand = slice_expand);

static wk_status narrow_infer(wk_inference *inf) {
  WK_ARGS(narrow, inf->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(axis_to_cut(x, a->dim, &axis));
  int64_t size = x->shape[axis], length = a->length.integer, first = 0;
  if (wk_known(size) && wk_known(a->start.integer))
    WK_TRY(range_start(a->start.integer, size, &first));
  WK_REQUIRE(!wk_known(length) || (length >= 0 && (!wk_known(size) || first + length <= size)),
             "%" PRId64 " positions from %" PRId64 " do not fit in dim %d of %s", length, first + 1,
             axis + 1, WK_SHAPE_OF(x));
  inf->out[0] = x->layout;
  keep_range(&inf->out[0], axis, first, length, 1);
  return WK_OK;
}

WK_OP(narrow, "(Tensor input, Dim dim, int start, int length) -> Tensor",
      "A view of `length` positions of `dim`, from `start`.", .flags = WK_OP_VIEW,
      .infer = narrow_infer, .grad = part_grad);
