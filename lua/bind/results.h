/* Between the templates of wick/static/tree.lua, which arrange a program's outputs, and JSON. */
#ifndef WK_BIND_RESULTS_H
#define WK_BIND_RESULTS_H

#include "lua/bind/structure.h"

/* Appends the form of each template in the array at an index to `into`. */
wk_status wk_lua_encode_results(lua_State *L, wk_lua_state *state, int index, json_t *into);

/* Pushes an array of templates; for NULL, one for each output. */
wk_status wk_lua_decode_results(lua_State *L, const json_t *json, int output_count);

#endif
