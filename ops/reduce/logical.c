/* Whether all or any elements hold. */
#include "generated/ops.h"
#include "ops/reduce/reduction.h"

static wk_status logical_infer(wk_inference *inf) {
  WK_ARGS(all, inf->args);
  bool is_bytes = a->input.tensor->dtype == WK_UINT8;
  return wk_reduction_infer(inf, a->keepdim, is_bytes ? WK_UINT8 : WK_BOOL);
}

WK_OP(all, "(Tensor input, Dim[]? dim, bool keepdim = false) -> Tensor",
      "Whether no element is zero, over all or the given dims; bool, but uint8 for uint8.",
      .infer = logical_infer, .prepare = wk_reduction_prepare, WK_REDUCES(WK_REDUCE_ALL));

WK_OP(any, "(Tensor input, Dim[]? dim, bool keepdim = false) -> Tensor",
      "Whether some element is not zero, over all or the given dims; bool, but uint8 for uint8.",
      .infer = logical_infer, .prepare = wk_reduction_prepare, WK_REDUCES(WK_REDUCE_ANY));
