/* Filling the table on top of the stack, and reading positions in the core's arrays. */
#ifndef WK_BIND_FIELDS_H
#define WK_BIND_FIELDS_H

#include "lua/bind/compat.h"
#include <stdbool.h>
#include <stdint.h>

static inline void wk_lua_set_integer(lua_State *L, const char *name, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, name);
}

static inline void wk_lua_set_text(lua_State *L, const char *name, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, name);
}

static inline void wk_lua_set_flag(lua_State *L, const char *name, bool flag) {
  lua_pushboolean(L, flag);
  lua_setfield(L, -2, name);
}

static inline void wk_lua_push_integers(lua_State *L, int count, const int64_t *items) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_pushinteger(L, items[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* An argument from 1 to `count`, as an index from 0. */
static inline int wk_lua_check_item(lua_State *L, int argument, int count) {
  lua_Integer position = luaL_checkinteger(L, argument);
  luaL_argcheck(L, position >= 1 && position <= count, argument, "out of range");
  return (int)position - 1;
}

#endif
