#include "lua/bind/attributes.h"

static int release_box(lua_State *L) {
  wk_attributes **box = lua_touserdata(L, 1);
  wk_attributes_release(*box);
  *box = NULL;
  return 0;
}

static wk_value plain_value(lua_State *L, int index) {
  if (wk_lua_is_minus_zero(L, index)) return wk_int(0);
  if (lua_type(L, index) != LUA_TSTRING) return wk_lua_to_number(L, index);
  const char *text = lua_tostring(L, index);
  return wk_text(strlen(text) == lua_rawlen(L, index) ? text : NULL);
}

wk_attributes *wk_lua_read_attributes(lua_State *L, wk_lua_state *state, const char *function,
                                      int index) {
  wk_attributes **box = wk_lua_push_owner(L, "wick.attributes", release_box);
  if (!lua_istable(L, index)) return NULL;
  wk_value pairs[2 * (WK_MOST_ATTRIBUTES + 1)], *next = pairs;
  int top = lua_gettop(L), count = 0;
  for (lua_pushnil(L); count <= WK_MOST_ATTRIBUTES && lua_next(L, index); count++, next += 2) {
    next[0] = plain_value(L, -2);
    next[1] = plain_value(L, -1);
    if (next[0].kind != WK_STRING) wk_lua_fail(L, function, "attributes are given by name");
    if (!wk_given(next[1]))
      wk_lua_fail(L, function, "%s must be a number, a boolean or a string with no zero byte",
                  next[0].string);
    lua_pop(L, 1);
  }
  lua_settop(L, top);
  wk_lua_try(L, function, wk_attributes_new(wk_lua_context(L, state)->heap, count, pairs, box));
  return *box;
}

void wk_lua_push_attributes(lua_State *L, const wk_attributes *set) {
  lua_newtable(L);
  for (int i = 0; set && i < 2 * set->count; i += 2) {
    if (set->pairs[i + 1].kind == WK_STRING)
      lua_pushstring(L, set->pairs[i + 1].string);
    else
      wk_lua_push_number(L, set->pairs[i + 1]);
    lua_setfield(L, -2, set->pairs[i].string);
  }
}
