/* Lets a program take a gradient for an input, whatever the caller passes. */
#include "generated/ops.h"

static wk_status track_grad_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *input = args[0].tensor;
  return wk_emit(s,
                 wk_requires_grad(input) ? input : op_requires_grad_(s, op_detach(s, input), true));
}

WK_OP(track_grad, "(Tensor input) -> Tensor",
      "`input` if it requires gradients, and otherwise a leaf over it that does.",
      .flags = WK_OP_AUTOGRAD | WK_OP_INTERNAL, .expand = track_grad_expand);
