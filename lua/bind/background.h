/* Runs in the background as Lua values, and the waiting that keeps Lua in order with them. */
#ifndef WK_BIND_BACKGROUND_H
#define WK_BIND_BACKGROUND_H

#include "graph/effects.h"
#include "lua/bind/state.h"
#include "op/pending.h"

/* Fails once Ctrl-C has been pressed. For a wait, in any coroutine. */
wk_status wk_lua_keep_waiting(wk_context *ctx);

/* For what goes around dispatch. Raises if the wait is interrupted. */
static inline void wk_lua_await(lua_State *L, wk_lua_state *state, const char *function,
                                wk_access access, const void *object) {
  if (state->ctx && (state->ctx->pending || state->ctx->journal))
    wk_lua_try(L, function, wk_await(wk_lua_context(L, state), access, object));
}

/* Waits as a call of the program would, and says whether the generator is then up to date. If it
 * is not, the program draws nothing, and a pending run may move the generator at any time. */
bool wk_lua_await_call(lua_State *L, wk_lua_state *state, wk_program *program,
                       wk_tensor *const *inputs);

/* Moves the generator, for all that comes after the runs started so far. */
void wk_lua_set_generator(lua_State *L, wk_lua_state *state, wk_random place);

void wk_lua_close_background(wk_lua_state *state);
void wk_open_background(lua_State *L, wk_lua_state *state);

#endif
