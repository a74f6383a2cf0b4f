/* Lua functions that the core holds and calls. */
#ifndef WK_BIND_CALLBACKS_H
#define WK_BIND_CALLBACKS_H

#include "lua/bind/tensor.h"
#include "op/callback.h"

/* The callback of the function at an index. It pushes a value that keeps the callback. */
wk_callback *wk_lua_push_callback(lua_State *L, wk_lua_state *state, const char *function,
                                  int index);

/* Pushes the function of a callback or of a custom op's name, or a false value if there is none. */
void wk_lua_push_function(lua_State *L, const wk_lua_state *state, wk_value function);

/* Lets the collector have the functions that the core no longer holds. A hook that only its
 * tensor's userdata leads to is left hanging from that, so that it may refer to the tensor. */
void wk_lua_loosen_callbacks(lua_State *L, wk_lua_state *state);

/* Holds all functions again, which must be done before the core can share a tensor further. */
void wk_lua_secure_callbacks(lua_State *L, wk_lua_state *state);

/* The context's call_host. */
wk_status wk_lua_call_host(wk_context *ctx, wk_stage stage, const wk_host_call *call);

void wk_open_callbacks(lua_State *L, wk_lua_state *state);

#endif
