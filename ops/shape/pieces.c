#include "ops/shape/pieces.h"

#include "autograd/tape.h"
#include "generated/ops.h"

typedef struct pieces_node {
  wk_tape_node node;
  wk_layout whole;
  int axis;
  int64_t lengths[];
} pieces_node;

static wk_tensor *zeros_for(wk_scope *s, const pieces_node *self, int64_t length) {
  wk_layout part = self->whole;
  part.shape[self->axis] = length;
  return op_zeros(s, wk_ints(part.ndim, part.shape), part.dtype, NULL);
}

static wk_status join_gradients(wk_scope *s, wk_tape_node *node, wk_tensor *const *grads,
                                const bool *wanted, wk_tensor **given) {
  (void)wanted;
  const pieces_node *self = (const pieces_node *)node;
  wk_tensor **parts = wk_scope_alloc(s, node->output_count, sizeof(wk_tensor *));
  if (!parts) return s->status;
  int count = 0, dim = self->axis + 1;
  for (int i = 0; i < node->output_count; i++) {
    wk_tensor *part = grads[i];
    int64_t gap = self->lengths[i];
    while (!part && i + 1 < node->output_count && !grads[i + 1]) gap += self->lengths[++i];
    if (!part) part = zeros_for(s, self, gap);
    parts[count++] = part->ndim < self->whole.ndim ? op_unsqueeze(s, part, dim) : part;
  }
  given[0] = op_cat(s, wk_operands(count, parts), dim);
  return s->status;
}

wk_status wk_share_history(wk_context *ctx, const char *name, wk_tensor *whole, int axis, int count,
                           wk_tensor *const *pieces) {
  static const wk_tape_class PIECES = {.backward = join_gradients};
  if (count < 2 || !ctx->modes.grad || !pieces[0]->requires_grad) return WK_OK;
  wk_tape_node *node;
  size_t size = sizeof(pieces_node) + count * sizeof(int64_t);
  WK_TRY(wk_tape_node_new(ctx, &PIECES, name, size, 1, &whole, count, &node));
  pieces_node *self = (pieces_node *)node;
  self->whole = whole->layout;
  self->axis = axis;
  for (int i = 0; i < count; i++) {
    self->lengths[i] = pieces[i]->ndim < whole->ndim ? 1 : pieces[i]->shape[axis];
    wk_tape_attach(pieces[i], (wk_edge){node, i});
  }
  wk_tape_node_release(node);
  return WK_OK;
}
