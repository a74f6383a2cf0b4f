/* Programs as Lua values. wick/static/ wraps these handles for users. */
#ifndef WK_BIND_PROGRAM_H
#define WK_BIND_PROGRAM_H

#include "graph/program.h"
#include "lua/bind/tensor.h"

/* Pushes an empty handle, which releases the program that is put into it. */
wk_program **wk_lua_push_program_box(lua_State *L);
wk_program *wk_lua_check_program(lua_State *L, int index);

/* Reads a table that wick.static.options has checked. */
wk_program_options wk_lua_read_options(lua_State *L, const char *function, int index);

void wk_open_program(lua_State *L, wk_lua_state *state);
void wk_open_trace(lua_State *L, wk_lua_state *state);

#endif
