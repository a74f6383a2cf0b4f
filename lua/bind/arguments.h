/* Reading the arguments of an op from the Lua stack. */
#ifndef WK_BIND_ARGUMENTS_H
#define WK_BIND_ARGUMENTS_H

#include "lua/bind/tensor.h"
#include "op/op.h"

typedef struct wk_lua_call {
  lua_State *L;
  wk_lua_state *state;
  const wk_op *op;
  const char *function;

  wk_value args[WK_MAX_ARGS];
  int positional; /* how many arguments come by position */
  int dest_index; /* where the `out` option lies on the stack, or 0 */
  bool requires_grad;

  int spare_used;
  int64_t spare[32]; /* room for short lists */
} wk_lua_call;

/* Fills in the call from the first `count` values. Anything made on the way stays on the stack. */
void wk_lua_read_arguments(wk_lua_call *call, int count);

#endif
