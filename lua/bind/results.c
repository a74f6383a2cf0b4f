#include "lua/bind/results.h"

enum { SLOTS_PER_LEVEL = 8, MOST_RESULTS = 100 * 1000 };

static wk_status check_room(lua_State *L) {
  return lua_checkstack(L, SLOTS_PER_LEVEL) ? WK_OK : wk_fail(WK_ERR_MEMORY, "out of memory");
}

static bool is_key(lua_State *L) {
  return lua_isinteger(L, -1) || lua_isboolean(L, -1) || lua_type(L, -1) == LUA_TSTRING;
}

/* Takes the template off the top. Its plain values hold no tensors, so they need no archive. A
 * script can reach it, so nothing about it is taken on trust. */
static wk_status encode(lua_State *L, wk_lua_state *state, int depth, int *parts, json_t *into) {
  int template = lua_gettop(L), keys = template + 2, items = template + 3;
  WK_TRY(check_room(L));
  WK_REQUIRE(depth <= WK_MOST_NESTING, "tables are nested deeper than the limit of %d",
             WK_MOST_NESTING);
  WK_REQUIRE(++*parts <= WK_JSON_MOST_VALUES, "there are more than %d parts", WK_JSON_MOST_VALUES);
  if (lua_getfield(L, template, "tensor") != LUA_TNIL) {
    WK_TRY(wk_json_append(into, wk_json_tag("output", json_integer(lua_tointeger(L, -1)))));
  } else if (lua_getfield(L, template, "keys") != LUA_TNIL) {
    json_t *pairs = json_array();
    WK_TRY(wk_json_append(into, wk_json_tag("table", pairs)));
    lua_getfield(L, template, "items");
    WK_REQUIRE(lua_istable(L, keys) && lua_istable(L, items), "its description is damaged");
    for (int i = 1; lua_rawgeti(L, keys, i) != LUA_TNIL; i++) {
      WK_REQUIRE(is_key(L), "a key is not a string, an integer or a boolean");
      WK_TRY(wk_lua_encode(L, state, -1, NULL, pairs));
      lua_pop(L, 1);
      lua_rawgeti(L, items, i);
      WK_TRY(encode(L, state, depth + 1, parts, pairs));
    }
  } else if (lua_getfield(L, template, "value") != LUA_TNIL) {
    WK_TRY(wk_lua_encode(L, state, -1, NULL, into));
  } else {
    WK_TRY(wk_json_append(into, json_null()));
  }
  lua_settop(L, template - 1);
  return WK_OK;
}

wk_status wk_lua_encode_results(lua_State *L, wk_lua_state *state, int index, json_t *into) {
  int count = (int)lua_rawlen(L, index), parts = 0;
  WK_REQUIRE(count <= MOST_RESULTS, "the program has more than %d results", MOST_RESULTS);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, index, i);
    wk_status status = encode(L, state, 0, &parts, into);
    if (status != WK_OK)
      return wk_fail(status, "in result %d of the program, %s", i, wk_last_error());
  }
  return WK_OK;
}

static wk_status decode_plain(lua_State *L, const json_t *json) {
  lua_newtable(L);
  WK_TRY(wk_lua_decode(L, json, -1));
  lua_remove(L, -2);
  return WK_OK;
}

static void push_output(lua_State *L, lua_Integer number) {
  lua_newtable(L);
  lua_pushinteger(L, number);
  lua_setfield(L, -2, "tensor");
}

static wk_status decode(lua_State *L, const json_t *json, int output_count) {
  const json_t *output = wk_json_tagged(json, "output"), *pairs = wk_json_tagged(json, "table");
  WK_TRY(check_room(L));
  if (output) {
    json_int_t number = json_integer_value(output);
    WK_EXPECT(number >= 1 && number <= output_count, "its results name an output that it lacks");
    push_output(L, number);
    return WK_OK;
  }
  lua_newtable(L);
  if (json_is_null(json)) return WK_OK;
  if (!json_is_array(pairs)) {
    WK_TRY(decode_plain(L, json));
    lua_setfield(L, -2, "value");
    return WK_OK;
  }
  lua_newtable(L);
  lua_newtable(L);
  for (size_t i = 0; 2 * i < json_array_size(pairs); i++) {
    WK_TRY(decode_plain(L, json_array_get(pairs, 2 * i)));
    WK_EXPECT(is_key(L), "its results have a key that is not a string, an integer or a boolean");
    lua_rawseti(L, -3, (lua_Integer)i + 1);
    WK_TRY(decode(L, json_array_get(pairs, 2 * i + 1), output_count));
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  lua_setfield(L, -3, "items");
  lua_setfield(L, -2, "keys");
  return WK_OK;
}

wk_status wk_lua_decode_results(lua_State *L, const json_t *json, int output_count) {
  int count = json ? (int)json_array_size(json) : output_count;
  WK_EXPECT((!json || json_is_array(json)) && count <= MOST_RESULTS,
            "its results are not a list of at most %d values", MOST_RESULTS);
  lua_newtable(L);
  for (int i = 0; i < count; i++) {
    if (json)
      WK_TRY(decode(L, json_array_get(json, i), output_count));
    else
      push_output(L, i + 1);
    lua_rawseti(L, -2, i + 1);
  }
  return WK_OK;
}
