/* Adding and removing hooks are ops, so that a program repeats them on each run. */
#include "autograd/hooks.h"

#include "generated/ops.h"

static wk_status register_hook_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(register_hook, args);
  if (s->ctx->stage == WK_STAGE_PLAN) return wk_cannot_plan_callback();
  /* Whether a traced value requires gradients can depend on the run. */
  if (s->ctx->stage == WK_STAGE_SHAPES) return WK_OK;
  return wk_add_hook(s->ctx, a->input.tensor, a->hook.callback);
}

WK_OP(register_hook, "(Tensor input, Callback hook) -> ()",
      "Has `hook` called with each gradient of `input`.", .dtypes = WK_FLOATS,
      .flags = WK_OP_AUTOGRAD | WK_OP_EFFECT | WK_OP_INTERNAL, .expand = register_hook_expand);

static wk_status remove_hook_expand(wk_scope *s, const wk_value *args) {
  if (s->ctx->stage == WK_STAGE_PLAN) return wk_cannot_plan_callback();
  if (s->ctx->stage == WK_STAGE_RUN) wk_remove_hooks(args[0].callback);
  return WK_OK;
}

WK_OP(remove_hook, "(Callback hook) -> ()", "Ends each registration of `hook` so far.",
      .flags = WK_OP_AUTOGRAD | WK_OP_EFFECT | WK_OP_INTERNAL, .expand = remove_hook_expand);
