/* A draft is a trace that stays open. An op on one of its tensors is recorded in it at any time.
 *
 * Finished programs never change, so editing one means copying its nodes into a draft, where the
 * tracer checks each again. */
#ifndef WK_GRAPH_DRAFT_H
#define WK_GRAPH_DRAFT_H

#include "graph/recording.h"

wk_status wk_draft_open(wk_context *ctx, const wk_program_options *options, wk_locator *locate,
                        wk_trace **draft);

/* Accepts NULL. It must come before the end of the context. */
void wk_draft_close(wk_trace *draft);

/* Between these every op is recorded in the draft. The first gives what the second takes. */
wk_tracer *wk_draft_enter(wk_trace *draft);
void wk_draft_leave(wk_trace *draft, wk_tracer *outer);

/* Records a node of another program in the trace under way. `args` has a value for each parameter,
 * with the tensors filled in. The node and its results keep their attributes. */
wk_status wk_draft_copy_node(wk_context *ctx, const wk_program *source, const wk_program_node *node,
                             const wk_value *args, wk_tensor *dest, wk_tensors *results);

/* Lets the tensors that users hold of `old` stand for values of `draft`. `symbols` has one of the
 * draft's, or WK_NO_SYMBOL, for each of old's. Nothing of `old` changes before the second call,
 * which cannot fail. */
wk_status wk_draft_borrow_tensors(wk_trace *draft, const wk_trace *old, const int *symbols);
void wk_draft_take_over(wk_trace *draft);

#endif
