/* Programs as Lua values. wick/static/ wraps these handles for users. */
#ifndef WK_BIND_PROGRAM_H
#define WK_BIND_PROGRAM_H

#include "graph/trace.h"
#include "lua/bind/fields.h"
#include "lua/bind/tensor.h"

/* Pushes an empty handle, which releases the program that is put into it. */
wk_program **wk_lua_push_program_box(lua_State *L);
wk_program *wk_lua_check_program(lua_State *L, int index);

/* A program, or the one that a draft has so far, which cannot be run. */
wk_program *wk_lua_check_graph(lua_State *L, int index);

/* Adds an input from a {name, shape, dtype} that wick.spec has checked, and gives its tensor. */
wk_tensor *wk_lua_add_spec(lua_State *L, const char *function, wk_trace *trace, int spec);

/* Reads a table that wick.static.options has checked. */
wk_program_options wk_lua_read_options(lua_State *L, const char *function, int index);

void wk_open_program(lua_State *L, wk_lua_state *state);
void wk_open_program_call(lua_State *L, wk_lua_state *state);
void wk_open_graph(lua_State *L, wk_lua_state *state);
void wk_open_draft(lua_State *L, wk_lua_state *state);
void wk_open_expansion(lua_State *L, wk_lua_state *state);
void wk_open_trace(lua_State *L, wk_lua_state *state);

#endif
