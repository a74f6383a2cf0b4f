#include "io/messages.h"
#include "lua/bind/structure.h"

enum { SLOTS_PER_LEVEL = 8 };

static wk_status decode(lua_State *L, const json_t *json, int tensors, int depth);

static wk_status decode_key(lua_State *L, const json_t *json, int tensors, int depth) {
  WK_TRY(decode(L, json, tensors, depth));
  WK_EXPECT(lua_isinteger(L, -1) || lua_isboolean(L, -1) || lua_type(L, -1) == LUA_TSTRING,
            "its structure has a key that is not a string, an integer or a boolean");
  lua_pushvalue(L, -1);
  WK_EXPECT(lua_rawget(L, -3) == LUA_TNIL, "its structure has a table with the same key twice");
  lua_pop(L, 1);
  return WK_OK;
}

static wk_status decode_table(lua_State *L, const json_t *items, bool has_keys, int tensors,
                              int depth) {
  size_t count = json_array_size(items);
  WK_EXPECT(depth <= WK_MOST_NESTING, "its structure is nested deeper than the limit of %d tables",
            WK_MOST_NESTING);
  WK_EXPECT(!has_keys || count % 2 == 0, "its structure has a key without a value");
  if (!lua_checkstack(L, SLOTS_PER_LEVEL)) return wk_fail(WK_ERR_MEMORY, "out of memory");
  lua_newtable(L);
  for (size_t i = 0; i < count; i++) {
    if (has_keys)
      WK_TRY(decode_key(L, json_array_get(items, i++), tensors, depth));
    else
      lua_pushinteger(L, (lua_Integer)i + 1);
    WK_TRY(decode(L, json_array_get(items, i), tensors, depth));
    lua_rawset(L, -3);
  }
  return WK_OK;
}

static wk_status decode(lua_State *L, const json_t *json, int tensors, int depth) {
  const json_t *pairs = wk_json_tagged(json, "table");
  if (json_is_array(pairs)) return decode_table(L, pairs, true, tensors, depth + 1);
  if (json_is_array(json)) return decode_table(L, json, false, tensors, depth + 1);
  const char *name = wk_json_to_name(wk_json_tagged(json, "tensor"));
  int64_t size = wk_json_to_bytes(json, NULL);
  double real;
  if (name) {
    WK_EXPECT(lua_getfield(L, tensors, name) != LUA_TNIL,
              "its structure names a tensor \"%s\" that it does not hold", WK_SHOWN(name));
  } else if (size >= 0) {
    luaL_Buffer buffer;
    wk_json_to_bytes(json, luaL_buffinitsize(L, &buffer, size));
    luaL_pushresultsize(&buffer, size);
  } else if (wk_json_to_float(json, &real)) {
    lua_pushnumber(L, real);
  } else if (json_is_integer(json)) {
    lua_pushinteger(L, json_integer_value(json));
  } else {
    WK_EXPECT(json_is_boolean(json), "its structure has a value of a kind that wick %s lacks",
              wk_version());
    lua_pushboolean(L, json_is_true(json));
  }
  return WK_OK;
}

wk_status wk_lua_decode(lua_State *L, const json_t *json, int tensors) {
  return decode(L, json, lua_absindex(L, tensors), 0);
}
