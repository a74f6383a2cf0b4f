/* wick for scripts that are not trusted. docs/sandbox.md has the promises.
 *
 * Such a script can run inside any C function, as a finaliser or a metamethod, and free what that
 * is using. So every function of the core goes through a gate, and nothing is released while one is
 * open. */
#ifndef WK_BIND_SANDBOX_H
#define WK_BIND_SANDBOX_H

#include "lua/bind/state.h"

/* Puts gates on the functions of the wick.core table on top of the stack, and refuses some. */
void wk_lua_gate_core(lua_State *L, wk_lua_state *state);

/* Replaces the function on top of the stack, which releases its first argument, with one that waits
 * until no gate is open. */
void wk_lua_defer_release(lua_State *L, wk_lua_state *state);

/* Pushes the globals of wick's own modules, which scripts cannot reach or change. It takes the core
 * from the top of the stack. */
void wk_lua_push_private_globals(lua_State *L);

#endif
