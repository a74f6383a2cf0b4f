/* Ops that turn on whether their operands require gradients, which a trace cannot know. */
#include "generated/ops.h"

static wk_status track_grad_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *input = args[0].tensor;
  return wk_emit(s,
                 wk_requires_grad(input) ? input : op_requires_grad_(s, op_detach(s, input), true));
}

WK_OP(track_grad, "(Tensor input) -> Tensor",
      "`input` if it requires gradients, and otherwise a leaf over it that does.",
      .flags = WK_OP_AUTOGRAD | WK_OP_INTERNAL, .expand = track_grad_expand);

static wk_status detach_unless_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(detach_unless, args);
  for (int i = 0; i < a->sources.count; i++)
    if (wk_requires_grad(a->sources.tensors[i])) return wk_emit(s, a->input.tensor);
  return wk_emit(s, op_detach(s, a->input.tensor));
}

WK_OP(detach_unless, "(Tensor input, Tensor[] sources) -> Tensor",
      "`input`, cut off from the gradient unless one of the sources requires gradients.",
      .flags = WK_OP_INTERNAL, .expand = detach_unless_expand);
