/* The largest and smallest elements, and where they are. NaN counts as both. */
#include "generated/ops.h"
#include "ops/reduce/reduction.h"
#include "tensor/convert.h"

static wk_status infer_extreme(wk_inference *inf, wk_dtype dtype) {
  WK_ARGS(amax, inf->args);
  WK_TRY(wk_reduction_infer(inf, a->keepdim, dtype));
  WK_REQUIRE(wk_reduced_count(inf->op, inf->args) != 0,
             "there is nothing to pick from: input has shape %s", WK_SHAPE_OF(a->input.tensor));
  return WK_OK;
}

static wk_status amax_infer(wk_inference *inf) {
  return infer_extreme(inf, inf->args[0].tensor->dtype);
}

static void amax_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(amax, b->args);
  wk_tensor *x = a->input.tensor;
  wk_tensor *hits = op_logical_or(s, op_eq(s, x, wk_unreduce(s, b, b->out[0])), op_isnan(s, x));
  wk_tensor *ties = op_sum(s, hits, a->dim, true, wk_type(wk_compute_type(x->dtype)));
  wk_tensor *share = op_div(s, wk_unreduce(s, b, b->grad[0]), ties, NULL);
  wk_give(b, &a->input, op_where(s, hits, share, wk_constant(s, 0)));
}

WK_OP(amax, "(Tensor input, Dim[]? dim, bool keepdim = false) -> Tensor",
      "The largest value over all or the given dims. Ties share the gradient.", .infer = amax_infer,
      .prepare = wk_reduction_prepare, .grad = amax_grad, .reads = "input: input result",
      WK_REDUCES(WK_REDUCE_MAX));

WK_OP(amin, "(Tensor input, Dim[]? dim, bool keepdim = false) -> Tensor",
      "The smallest value over all or the given dims. Ties share the gradient.",
      .infer = amax_infer, .prepare = wk_reduction_prepare, .grad = amax_grad,
      .reads = "input: input result", WK_REDUCES(WK_REDUCE_MIN));

static wk_status aminmax_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(aminmax, args);
  wk_emit(s, op_amin(s, a->input.tensor, a->dim, a->keepdim.flag));
  return wk_emit(s, op_amax(s, a->input.tensor, a->dim, a->keepdim.flag));
}

WK_OP(aminmax, "(Tensor input, *, Dim[]? dim, bool keepdim = false) -> (Tensor min, Tensor max)",
      "`amin` and `amax`.", .expand = aminmax_expand);

static wk_status argmax_infer(wk_inference *inf) {
  WK_ARGS(argmax, inf->args);
  wk_dtype dtype = wk_dtype_or(a->dtype, WK_INT64);
  WK_REQUIRE(wk_is_integer(dtype), "dtype must be an integer type, got %s", wk_dtype_name(dtype));
  if (!wk_given(a->dim)) wk_need(inf, &a->input, a->input.tensor->dtype, WK_CONTIGUOUS);
  WK_TRY(infer_extreme(inf, dtype));
  int64_t count = wk_reduced_count(inf->op, inf->args);
  WK_REQUIRE(!wk_known(count) || wk_check_fits(wk_int(count), dtype) == WK_OK,
             "%s cannot hold positions up to %" PRId64, wk_dtype_name(dtype), count);
  return WK_OK;
}

WK_OP(argmax, "(Tensor input, Dim? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The position of the first largest value along `dim`, or in the flattened tensor; int64 "
      "unless `dtype` is given.",
      .infer = argmax_infer, .prepare = wk_reduction_prepare,
      WK_REDUCES(WK_REDUCE_MAX, .gives_positions = true));

WK_OP(argmin, "(Tensor input, Dim? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The position of the first smallest value along `dim`, or in the flattened tensor; int64 "
      "unless `dtype` is given.",
      .infer = argmax_infer, .prepare = wk_reduction_prepare,
      WK_REDUCES(WK_REDUCE_MIN, .gives_positions = true));

static wk_status max_infer(wk_inference *inf) {
  WK_TRY(amax_infer(inf));
  wk_set_output(inf, 1, WK_INT64, inf->out[0].ndim, inf->out[0].shape);
  return WK_OK;
}

static void max_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(max, b->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  if (!wk_scope_note(s, wk_axis(a->dim.integer, x->ndim, &axis))) return;
  wk_tensor *grad = wk_unreduce(s, b, b->grad[0]);
  if (x->ndim > 0) {
    int64_t size = x->shape[axis], shape[WK_MAX_DIMS];
    for (int i = 0; i < x->ndim; i++) shape[i] = i == axis ? size : 1;
    wk_tensor *positions = op_arange(s, wk_int(1), wk_int(size + 1), wk_int(1), wk_none(), NULL);
    positions = op_view(s, positions, wk_ints(x->ndim, shape));
    grad = op_where(s, op_eq(s, positions, wk_unreduce(s, b, b->out[1])), grad, wk_constant(s, 0));
  }
  wk_give(b, &a->input, grad);
}

WK_OP(max, "(Tensor input, Dim dim, bool keepdim = false) -> (Tensor values, Tensor indices)",
      "The first largest value along `dim`, and its position.", .flags = WK_OP_INTERNAL,
      .infer = max_infer, .prepare = wk_reduction_prepare, .grad = max_grad,
      .reads = "input: indices", WK_REDUCES(WK_REDUCE_MAX, .gives_positions = true));

WK_OP(min, "(Tensor input, Dim dim, bool keepdim = false) -> (Tensor values, Tensor indices)",
      "The first smallest value along `dim`, and its position.", .flags = WK_OP_INTERNAL,
      .infer = max_infer, .prepare = wk_reduction_prepare, .grad = max_grad,
      .reads = "input: indices", WK_REDUCES(WK_REDUCE_MIN, .gives_positions = true));
