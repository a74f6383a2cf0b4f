/* Between Lua values and the JSON that describes them in a file. No metamethod is run. */
#ifndef WK_BIND_STRUCTURE_H
#define WK_BIND_STRUCTURE_H

#include "io/archive.h"
#include "lua/bind/tensor.h"

enum { WK_MOST_NESTING = 100 };

/* Appends the form of the value at an index to the array `into`, and adds its tensors to the
 * archive. Lua may raise meanwhile, so the collector must own both. */
wk_status wk_lua_encode(lua_State *L, wk_lua_state *state, int index, wk_archive *archive,
                        json_t *into);

/* Fails unless the value at an index is a tensor whose elements can be read now. */
wk_status wk_lua_to_stored(lua_State *L, wk_lua_state *state, int index, wk_tensor **tensor);

/* Pushes the value, taking tensors by name from the table at the index `tensors`. */
wk_status wk_lua_decode(lua_State *L, const json_t *json, int tensors);

#endif
