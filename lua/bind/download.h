#ifndef WK_BIND_DOWNLOAD_H
#define WK_BIND_DOWNLOAD_H

#include "lua/bind/state.h"

void wk_open_download(lua_State *L, wk_lua_state *state);

#endif
