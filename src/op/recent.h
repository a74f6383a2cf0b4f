/* Kernel calls that were made lately. One that comes again, with the same layouts and options,
 * skips binding, inference and preparation, whose checks it has passed before. */
#ifndef WK_OP_RECENT_H
#define WK_OP_RECENT_H

#include "op/op.h"

/* For one context. wk_free ends it. NULL on failure. */
typedef struct wk_recent_calls wk_recent_calls;
wk_recent_calls *wk_recent_calls_new(wk_heap *heap);

enum { WK_CALL_KEY_WORDS = 40 };

/* All that inference and preparation can see of a call. */
typedef struct wk_call_key {
  int length;
  bool needs_gradient;
  uint64_t hash;
  int64_t words[WK_CALL_KEY_WORDS];
} wk_call_key;

typedef enum wk_recall {
  WK_CALL_IS_NEW,
  WK_CALL_RECURS, /* so it is worth wk_remember_call, if it succeeds */
  WK_CALL_IS_KNOWN,
} wk_recall;

/* Takes the arguments as they were given, and fills in the key unless the call is new. */
wk_recall wk_recall_call(wk_context *ctx, const wk_op *op, int count, const wk_value *given,
                         wk_call_key *key);

/* Keeps a call that went from `given` straight to its kernel; any other is passed over. */
void wk_remember_call(wk_context *ctx, const wk_call_key *key, int count, const wk_value *given,
                      const wk_inference *inf, wk_tensor *result);

/* Makes a known call, and puts it on the tape if it needs a gradient. */
wk_status wk_repeat_call(wk_context *ctx, const wk_call_key *key, const wk_value *given,
                         wk_tensors *results);

#endif
