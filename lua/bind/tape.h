/* The tape as Lua values. */
#ifndef WK_BIND_TAPE_H
#define WK_BIND_TAPE_H

#include "lua/bind/state.h"

void wk_open_tape(lua_State *L, wk_lua_state *state);

#endif
