#ifndef WK_BIND_IMAGE_H
#define WK_BIND_IMAGE_H

#include "lua/bind/state.h"

void wk_open_image(lua_State *L, wk_lua_state *state);

#endif
