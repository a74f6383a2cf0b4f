#ifndef WK_BIND_FILES_H
#define WK_BIND_FILES_H

#include "lua/bind/state.h"

void wk_open_files(lua_State *L, wk_lua_state *state);

#endif
