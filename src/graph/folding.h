/* Folded values: results that depend only on numbers and captures, such as packed weights.
 *
 * A program's plans share them through a store, which knows each by how it is computed. A run
 * computes those that are missing, or older than a change to a capture that they come from. */
#ifndef WK_GRAPH_FOLDING_H
#define WK_GRAPH_FOLDING_H

#include "graph/execute.h"

typedef struct wk_fold_store wk_fold_store;

/* NULL on failure. `slots` counts the program's inputs and captures. */
wk_fold_store *wk_fold_store_new(wk_heap *heap, int slots);

/* After the last plan that uses it. Accepts NULL. */
void wk_fold_store_free(wk_fold_store *store);

/* Finds the plan's folded values in the store, or enters them. */
wk_status wk_share_folds(wk_heap *heap, wk_fold_store *store, wk_plan *plan);
void wk_unshare_folds(wk_plan *plan);

/* Gives a run, whose bindings are set, its folded buffers. The second follows even a failure. */
wk_status wk_borrow_folds(wk_context *ctx, wk_run_state *run);
void wk_return_folds(wk_run_state *run);

#endif
