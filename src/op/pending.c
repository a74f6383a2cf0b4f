#include "op/pending.h"

wk_status wk_await_op(wk_context *ctx, const wk_op *op, int count, const wk_value *args,
                      const wk_tensor *dest) {
  for (int i = 0; i < count && i < op->schema->param_count; i++) {
    for (int j = 0; j < wk_tensor_count(&args[i]); j++) {
      const wk_tensor *t = wk_tensor_at(&args[i], j);
      if (!t) continue;
      WK_TRY(wk_await(ctx, op->schema->params[i].written ? WK_WRITES : WK_READS, t->storage));
      if (op->flags & WK_OP_AUTOGRAD) WK_TRY(wk_await(ctx, WK_USES_GRAD, t));
    }
  }
  if (dest) WK_TRY(wk_await(ctx, WK_WRITES, dest->storage));
  return op->flags & WK_OP_RANDOM ? wk_await(ctx, WK_DRAWS, NULL) : WK_OK;
}
