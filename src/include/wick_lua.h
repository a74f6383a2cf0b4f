/* wick inside a program that hosts Lua. */
#ifndef WICK_LUA_H
#define WICK_LUA_H

#include "wick.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

/* Opens the module, as in luaL_requiref(L, "wick", luaopen_wick, 0). */
WK_API int luaopen_wick(struct lua_State *L);

/* Opens it in place of luaopen_wick, for scripts that must reach no file, process or network. */
WK_API int wk_lua_open_sandboxed(struct lua_State *L);

/* Has this state's tensors and programs take their memory from the allocator. It must come before
 * all else of wick's in the state, and raises a Lua error otherwise. */
WK_API void wk_lua_set_allocator(struct lua_State *L, const wk_allocator *allocator);

/* The state's context, for setting limits, interrupting and making tensors. It lasts until
 * lua_close, and is not to be freed. */
WK_API wk_context *wk_lua_get_context(struct lua_State *L);

/* Pushes a tensor, which Lua then shares with the caller. The module must be open. */
WK_API void wk_lua_push(struct lua_State *L, wk_tensor *tensor);

/* The tensor at a stack index, valid while that value is; raises a Lua error for anything else.
 * It waits for the runs in the background that use the tensor, so ask again after starting one. */
WK_API wk_tensor *wk_lua_check(struct lua_State *L, int index);

/* The metatable, for luaL_checkudata and luaL_setmetatable, of the capsules of `wick.to_dlpack` and
 * `wick.from_dlpack`. A capsule is a userdata that holds one `DLManagedTensor *`. Whoever takes the
 * pointer over leaves NULL there; otherwise the collector calls its deleter. */
#define WK_LUA_DLPACK "dltensor"

#ifdef __cplusplus
}
#endif

#endif
