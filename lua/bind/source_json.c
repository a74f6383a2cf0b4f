/* A source's JSON text as Lua values. */
#include "io/json.h"
#include "io/signatures.h"
#include "lua/bind/fields.h"
#include "lua/bind/source.h"

static int release_json(lua_State *L) {
  json_t **json = lua_touserdata(L, 1);
  json_decref(*json);
  *json = NULL;
  return 0;
}

/* The parser has bounded the depth. */
static void push_json(lua_State *L, json_t *json) {
  luaL_checkstack(L, 3, NULL);
  const char *key;
  size_t position;
  json_t *item;
  switch (json_typeof(json)) {
  case JSON_OBJECT:
    lua_createtable(L, 0, (int)json_object_size(json));
    json_object_foreach(json, key, item) {
      if (json_is_null(item)) continue;
      push_json(L, item);
      lua_setfield(L, -2, key);
    }
    break;
  case JSON_ARRAY:
    lua_createtable(L, (int)json_array_size(json), 0);
    json_array_foreach(json, position, item) {
      push_json(L, item);
      lua_rawseti(L, -2, (lua_Integer)position + 1);
    }
    break;
  case JSON_STRING: lua_pushlstring(L, json_string_value(json), json_string_length(json)); break;
  case JSON_INTEGER: lua_pushinteger(L, json_integer_value(json)); break;
  case JSON_REAL: lua_pushnumber(L, json_real_value(json)); break;
  default: lua_pushboolean(L, json_is_true(json));
  }
}

/* Pushes the set of an object's keys that are null. */
static void push_nulls(lua_State *L, json_t *json) {
  const char *key;
  json_t *item;
  lua_newtable(L);
  json_object_foreach(json, key, item) {
    if (json_is_null(item)) wk_lua_set_flag(L, key, true);
  }
}

static int read_json(lua_State *L) {
  static const char BOM[] = "\xef\xbb\xbf";
  const wk_lua_source *s = wk_lua_check_source(L, 1);
  int64_t size = s->source.size;
  if (size == 0) wk_lua_source_fail(L, s, "it is empty");
  if (size > WK_JSON_MOST_BYTES)
    wk_lua_source_fail(L, s, "it takes %" PRId64 " bytes; the limit is %d", size,
                       WK_JSON_MOST_BYTES);
  char *text = lua_newuserdatauv(L, size, 0);
  wk_lua_source_try(L, s, wk_source_read(&s->source, 0, text, size));
  if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
    wk_lua_source_fail(L, s, "it is UTF-16; save it as UTF-8");
  int skipped = size >= 3 && memcmp(text, BOM, 3) == 0 ? 3 : 0;
  json_t **json = wk_lua_push_owner(L, "wick.json", release_json);
  wk_status status = wk_json_parse(text + skipped, size - skipped, "its JSON", json);
  const char *guess = status == WK_OK ? NULL : wk_guess_non_json((unsigned char *)text, size);
  if (guess) wk_lua_source_fail(L, s, "it is not JSON; it looks like %s", guess);
  wk_lua_source_try(L, s, status);
  push_json(L, *json);
  push_nulls(L, *json);
  json_decref(*json);
  *json = NULL;
  return 2;
}

void wk_add_json_methods(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg METHODS[] = {{"json", read_json}, {NULL, NULL}};
  wk_lua_set_functions(L, state, METHODS);
}
