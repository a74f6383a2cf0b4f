/* Attributes as Lua tables. */
#ifndef WK_BIND_ATTRIBUTES_H
#define WK_BIND_ATTRIBUTES_H

#include "graph/attributes.h"
#include "lua/bind/tensor.h"

/* Converts the table at an index, or nil, and pushes a box that owns the result. */
wk_attributes *wk_lua_read_attributes(lua_State *L, wk_lua_state *state, const char *function,
                                      int index);

void wk_lua_push_attributes(lua_State *L, const wk_attributes *set);

#endif
