/* Keeping a context's calls in order with the runs that it has started in the background.
 *
 * Dispatch and programs do this for their arguments. Whatever else reaches a tensor's elements, its
 * version or its .grad, or the generator, first says so here. Waiting can be interrupted. */
#ifndef WK_OP_PENDING_H
#define WK_OP_PENDING_H

#include "op/journal.h"

typedef enum wk_access {
  WK_READS,     /* a storage */
  WK_WRITES,    /* a storage */
  WK_USES_GRAD, /* reads or replaces the .grad of a tensor */
  WK_DRAWS,
} wk_access;

/* A context has one only while some run is pending. */
typedef struct wk_pending {
  wk_status (*await)(wk_context *ctx, wk_access access, const void *object);
} wk_pending;

/* Returns once no pending run stands in the way, and tells the open journals. */
static inline wk_status wk_await(wk_context *ctx, wk_access access, const void *object) {
  if (ctx->pending) WK_TRY(ctx->pending->await(ctx, access, object));
  bool is_noted = ctx->journal && (access == WK_READS || access == WK_WRITES);
  return is_noted ? wk_journal_note(ctx, object, access == WK_WRITES) : WK_OK;
}

/* The same for all that one call of an op touches; the ops that it calls ask for themselves. */
wk_status wk_await_op(wk_context *ctx, const wk_op *op, int count, const wk_value *args,
                      const wk_tensor *dest);

#endif
