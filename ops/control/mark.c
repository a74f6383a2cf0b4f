/* A mark for the profiler as a node. The observer knows this op, so its kernel has nothing to do.
 */
#include "generated/ops.h"

static wk_status mark_infer(wk_inference *inf) {
  (void)inf;
  return WK_OK;
}

static wk_status mark_kernel(const wk_call *call) {
  (void)call;
  return WK_OK;
}

WK_OP(profiler_mark,
      "(str name, str domain, {mark|range|task|frame|event} kind, {instant|begin|end} phase) -> ()",
      "Notes an instant, or one end of a range, while the profiler records.",
      .flags = WK_OP_INTERNAL | WK_OP_EFFECT | WK_OP_NO_GRADIENT, .infer = mark_infer,
      .kernel = mark_kernel);
