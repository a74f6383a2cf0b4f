/* Sums. */
#include "generated/ops.h"
#include "tensor/convert.h"

static wk_status reduced_axes(const wk_value *args, unsigned *axes) {
  WK_ARGS(sum, args);
  *axes = ~0U;
  if (!wk_given(a->dim) || a->dim.count == 0) return WK_OK;
  return wk_axes(a->dim.count, a->dim.ints, a->input.tensor->ndim, axes);
}

static void kept_layout(const wk_tensor *x, unsigned axes, wk_dtype dtype, wk_layout *kept) {
  int64_t shape[WK_MAX_DIMS];
  for (int i = 0; i < x->ndim; i++) shape[i] = axes >> i & 1 ? 1 : x->shape[i];
  wk_layout_contiguous(kept, dtype, x->ndim, shape);
}

static wk_status sum_infer(wk_inference *inf) {
  WK_ARGS(sum, inf->args);
  const wk_tensor *x = a->input.tensor;
  unsigned axes;
  WK_TRY(reduced_axes(inf->args, &axes));
  wk_dtype dtype = wk_dtype_or(a->dtype, wk_is_float(x->dtype) ? x->dtype : WK_INT64);
  wk_need(inf, &a->input, dtype, WK_ANY_STRIDES);
  kept_layout(x, axes, dtype, &inf->out[0]);
  for (int i = x->ndim - 1; !a->keepdim.flag && i >= 0; i--)
    if (axes >> i & 1) wk_layout_remove_axis(&inf->out[0], i);
  return WK_OK;
}

static wk_status sum_prepare(wk_call *call) {
  call->scratch_bytes = call->out[0]->numel * 8;
  return WK_OK;
}

static wk_status sum_kernel(const wk_call *call) {
  const wk_tensor *x = call->args[0].tensor, *out = call->out[0];
  wk_dtype wide = wk_is_float(x->dtype) ? WK_FLOAT64 : WK_INT64;
  unsigned axes;
  WK_TRY(reduced_axes(call->args, &axes));
  wk_layout totals;
  kept_layout(x, axes, wide, &totals);
  memset(call->scratch, 0, call->scratch_bytes);
  wk_loop loop;
  wk_loop_init(&loop, 2, (const wk_layout *[]){&x->layout, &totals});
  wk_cursor at;
  wk_cursor_start(&at, &loop, (void *[]){x->data, call->scratch}, 0, loop.total);
  while (wk_cursor_next(&at)) {
    for (int64_t i = 0; i < at.count; i++) {
      void *element = at.data[0] + i * loop.stride[0][0],
           *total = at.data[1] + i * loop.stride[0][1];
      if (wide == WK_FLOAT64)
        *(double *)total += wk_read_real(element, x->dtype);
      else
        *(uint64_t *)total += wk_read_integer(element, x->dtype);
    }
  }
  wk_convert(out->data, out->dtype, wk_dtype_size(out->dtype), call->scratch, wide, 8, out->numel);
  return WK_OK;
}

static void sum_grad(wk_scope *s, wk_backward *b) {
  const wk_tensor *x = b->args[0].tensor;
  unsigned axes;
  if (!wk_scope_note(s, reduced_axes(b->args, &axes))) return;
  wk_layout kept;
  kept_layout(x, axes, x->dtype, &kept);
  wk_tensor *column = op_reshape(s, b->grad[0], wk_ints(kept.ndim, kept.shape));
  wk_give(b, &b->args[0], op_expand(s, column, wk_shape_of(x)));
}

WK_OP(sum, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The sum over all or the given dims; int64 for integers and bools.", .infer = sum_infer,
      .prepare = sum_prepare, .kernel = sum_kernel, .grad = sum_grad);
