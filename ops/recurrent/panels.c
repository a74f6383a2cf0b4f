/* The hidden weight of a recurrent layer, in the order in which each step reads it. */
#include "cpu/recurrence.h"
#include "generated/ops.h"

static wk_status panels_infer(wk_inference *inf) {
  WK_ARGS(recurrence_panels, inf->args);
  const wk_tensor *weight = a->weight.tensor;
  WK_REQUIRE(weight->ndim == 2 && wk_known(weight->numel), "weight must be a matrix of known size");
  wk_need(inf, &a->weight, WK_FLOAT32, WK_CONTIGUOUS);
  int64_t floats = wk_recurrence_panel_floats(weight->shape[0], weight->shape[1]);
  wk_set_output(inf, 0, WK_FLOAT32, 1, &floats);
  return WK_OK;
}

static wk_status panels_kernel(const wk_call *call) {
  WK_ARGS(recurrence_panels, call->args);
  const wk_tensor *weight = a->weight.tensor, *panels = call->out[0];
  /* Packing leaves part of a ragged last panel alone. */
  if (panels->numel != weight->numel) memset(panels->data, 0, panels->numel * sizeof(float));
  wk_recurrence_pack(panels->data, weight->data, weight->shape[0], weight->shape[1]);
  return WK_OK;
}

WK_OP(recurrence_panels, "(Tensor weight) -> Tensor",
      "A hidden weight, packed for `recurrence` on this processor.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .dtypes = WK_FLOATS, .infer = panels_infer,
      .kernel = panels_kernel);
