/* The bits of a tensor as another dtype. */
#include "generated/ops.h"

static wk_status bitcast_infer(wk_inference *inf) {
  WK_ARGS(bitcast, inf->args);
  const wk_tensor *x = a->input.tensor;
  wk_dtype dtype = a->dtype.dtype;
  WK_REQUIRE(wk_dtype_size(dtype) == wk_dtype_size(x->dtype), "%s and %s differ in width",
             wk_dtype_name(x->dtype), wk_dtype_name(dtype));
  WK_REQUIRE(dtype != WK_BOOL, "not every byte is a bool");
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status bitcast_kernel(const wk_call *call) {
  const wk_tensor *x = call->args[0].tensor;
  memcpy(call->out[0]->data, x->data, x->numel * wk_dtype_size(x->dtype));
  return WK_OK;
}

WK_OP(bitcast, "(Tensor input, Dtype dtype) -> Tensor",
      "A copy of the bits of each element, as a dtype of the same width.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = bitcast_infer,
      .kernel = bitcast_kernel);
