#ifndef WK_OPS_CONTROL_EMPTY_STACK_H
#define WK_OPS_CONTROL_EMPTY_STACK_H

#include "graph/program.h"

/* For a loop that took no turn: emits an empty stack for each result of the body from `first` on.
 * A size that only data could give is 0. The operands get zeros as their gradients. */
wk_status wk_emit_empty_stacks(wk_scope *s, wk_program *body, int first, wk_value operands);

/* The layout of `count` tensors like this one, stacked. */
wk_status wk_stack_layout(const wk_layout *item, int64_t count, wk_layout *stack);

#endif
