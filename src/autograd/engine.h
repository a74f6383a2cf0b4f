/* The backward pass. */
#ifndef WK_AUTOGRAD_ENGINE_H
#define WK_AUTOGRAD_ENGINE_H

#include "autograd/tape.h"

typedef struct wk_backward_request {
  int root_count;
  wk_tensor *const *roots;
  wk_tensor *const *seeds; /* the list or an item may be NULL, for a root of one element */

  int target_count; /* with none, every leaf is a target */
  wk_tensor *const *targets;

  int excluded_count; /* no gradient reaches these, or passes through them */
  wk_tensor *const *excluded;

  uint64_t
      since; /* the pass ends at nodes before this sequence number, and runs no hook of theirs */

  bool accumulate; /* into .grad; otherwise each target's gradient, or NULL, is a result */
  bool retain_graph, create_graph;
  bool expects_all;     /* while tracing, take it that every target gets a gradient */
  bool stops_at_inputs; /* a plan's own backward, whose targets may have been computed outside */
} wk_backward_request;

/* In the shapes stage this only finds out which targets get a gradient. In the plan stage it gives
 * WK_ERR_UNSUPPORTED if the pass leads out of the program. */
wk_status wk_run_backward(wk_context *ctx, const wk_backward_request *request, wk_tensors *results);

/* A leaf's node is made at its first use, but the leaf was there before. */
static inline bool wk_is_before(const wk_tape_node *node, uint64_t since) {
  return since > 0 && (node->sequence < since || node->class == &wk_leaf_class);
}

typedef WK_ARRAY(wk_edge) wk_edges;

/* Adds each edge by which the histories of some tensors, which may be NULL, go back before `since`.
 */
wk_status wk_find_exits(wk_context *ctx, int count, wk_tensor *const *tensors, uint64_t since,
                        wk_edges *exits);

/* Whether a backward pass from this tensor would meet saved values that are gone. */
wk_status wk_history_is_spent(wk_context *ctx, wk_tensor *tensor, bool *spent);

/* Whether the holder of this one reference may do anything to the elements. */
bool wk_is_unshared(const wk_context *ctx, const wk_tensor *tensor);

/* For each root, whether another was computed from it. */
wk_status wk_find_inner_roots(wk_context *ctx, int count, wk_tensor *const *roots, bool *is_inner);

#endif
