/* The command's allocator for Lua. */
#ifndef WK_CLI_ALLOCATOR_H
#define WK_CLI_ALLOCATOR_H

#include <lua.h>

/* Has a state from luaL_newstate keep small blocks for reuse. For one state in a process. */
void wk_keep_small_blocks(lua_State *L);

#endif
