/* What branches and loops share. Their blocks are programs, each of which takes the first so many
 * operands. A block's run is differentiable like any program's, so they need no gradient rules. */
#ifndef WK_OPS_CONTROL_BLOCK_H
#define WK_OPS_CONTROL_BLOCK_H

#include "graph/program.h"

static inline bool wk_only_shapes(const wk_scope *s) { return s->ctx->stage == WK_STAGE_SHAPES; }

/* Gives the op in hand a segment of its own, in which it runs on real tensors. */
static inline void wk_run_unplanned(wk_scope *s) { s->ctx->needed_data = true; }

/* The results belong to the scope, and an absent gradient among them is NULL. NULL on failure. */
wk_tensor **wk_call_block(wk_scope *s, wk_program *block, int count, wk_tensor *const *operands);

/* The same, where each result must be a tensor. */
wk_tensor **wk_run_block(wk_scope *s, wk_program *block, int count, wk_tensor *const *operands);

wk_status wk_read_test(const wk_tensor *test, bool *holds);

/* While tracing: a result that, if `differentiable`, may depend on any of the operands. */
wk_status wk_emit_foreseen(wk_scope *s, const wk_layout *like, bool differentiable,
                           wk_value operands);

/* Whether its ops can join the plan in hand, which can neither wait for values nor change a .grad.
 */
bool wk_can_plan_inline(const wk_program *block);

#endif
