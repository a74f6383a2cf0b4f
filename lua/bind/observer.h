#ifndef WK_BIND_OBSERVER_H
#define WK_BIND_OBSERVER_H

#include "lua/bind/state.h"

/* Each adds to the wick.core table, which is on top of the stack. */
void wk_open_observer(lua_State *L, wk_lua_state *state);
void wk_open_counters(lua_State *L, wk_lua_state *state);

void wk_lua_close_observer(wk_lua_state *state);

#endif
