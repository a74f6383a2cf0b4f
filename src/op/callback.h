/* Calling back into the interpreter that hosts the context. */
#ifndef WK_OP_CALLBACK_H
#define WK_OP_CALLBACK_H

#include "op/scope.h"

/* Stands for a function of the host. The host keeps the function and one reference, and drops both
 * once it finds no other, so any thread may release a callback at any time. */
typedef struct wk_callback {
  atomic_int refs;
  atomic_uint removals; /* a hook lasts until this changes */
} wk_callback;

wk_status wk_callback_new(wk_heap *heap, wk_callback **callback);
wk_callback *wk_callback_retain(wk_callback *callback);
void wk_callback_release(wk_callback *callback);

static inline wk_value wk_function(wk_callback *callback) {
  return (wk_value){.kind = WK_CALLBACK, .callback = callback};
}

typedef struct wk_host_call {
  wk_value function; /* a callback, or the name of a custom op */
  int count;
  const wk_value *args;
  wk_tensors *results; /* items may be NULL */
} wk_host_call;

/* Adds what the function returns to `results`. In the shapes stage, only dtypes and shapes go in
 * and come out. The plan stage gives WK_ERR_UNSUPPORTED, which has the segment run eagerly. */
wk_status wk_call_host(wk_context *ctx, wk_value function, int count, const wk_value *args,
                       wk_tensors *results);

static inline wk_status wk_cannot_plan_callback(void) {
  return wk_fail(WK_ERR_UNSUPPORTED, "a plan cannot call Lua");
}

#endif
