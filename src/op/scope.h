/* Writing ops in other ops, without a check and a release on every line.
 *
 * A scope owns what its calls return. After a failure it skips further calls, which give a harmless
 * 0-d tensor, and keeps the first status. */
#ifndef WK_OP_SCOPE_H
#define WK_OP_SCOPE_H

#include "op/value.h"

typedef struct wk_op wk_op;

typedef struct wk_scope {
  wk_context *ctx;
  wk_status status;
  wk_tensors held;
  void *blocks;
  wk_tensors *results; /* where wk_emit puts them */
} wk_scope;

static inline void wk_scope_open(wk_scope *s, wk_context *ctx, wk_tensors *results) {
  s->ctx = ctx;
  s->status = WK_OK;
  s->blocks = NULL;
  s->results = results;
  wk_tensors_init(&s->held);
}

/* Releases what the scope holds and returns its status. */
wk_status wk_scope_close(wk_scope *s);

/* Keeps the first failure, and says whether all is still well. */
static inline bool wk_scope_note(wk_scope *s, wk_status status) {
  if (s->status == WK_OK) s->status = status;
  return s->status == WK_OK;
}

/* Takes over a reference. NULL stands for a failure that is already noted. */
wk_tensor *wk_hold(wk_scope *s, wk_tensor *tensor);

/* Zeroed memory that lasts as long as the scope; NULL after a failure. */
void *wk_scope_alloc(wk_scope *s, size_t count, size_t item_size);

/* A number as an operand. */
wk_tensor *wk_number(wk_scope *s, wk_value number);
static inline wk_tensor *wk_constant(wk_scope *s, double x) { return wk_number(s, wk_real(x)); }

/* Adds a result of an expansion, and returns the scope's status. */
wk_status wk_emit(wk_scope *s, wk_tensor *result);

/* What the generated op_NAME wrappers call. Arguments past `count` take their defaults, and `dest`
 * may be NULL. wk_apply returns the first result; wk_apply_many fills `results`. */
wk_tensor *wk_apply(wk_scope *s, const wk_op *op, int count, const wk_value *args, wk_tensor *dest);
void wk_apply_many(wk_scope *s, const wk_op *op, int count, const wk_value *args, wk_tensor *dest,
                   int result_count, wk_tensor **results);

#endif
