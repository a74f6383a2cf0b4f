#include <stdio.h>
#include <stdlib.h>

#include "io/messages.h"
#include "lua/bind/structure.h"

enum { PATH_SIZE = 1024, SLOTS_PER_LEVEL = 8 };

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

typedef struct key {
  int type;
  int slot; /* in the table that keeps the keys alive */
  lua_Integer number;
  const char *text;
  size_t size;
} key;

typedef struct encoder {
  lua_State *L;
  wk_lua_state *state;
  wk_archive *archive;
  int names; /* the index of a table from tensors' addresses to their names */
  int depth;
  int64_t values, text_bytes;
  const key *path[WK_MOST_NESTING];
  const void *tables[WK_MOST_NESTING];
} encoder;

/* Adds a key to a path: as Lua would index with it, or else as a part of a dotted name. */
static void append_key(char path[PATH_SIZE], const key *k, bool as_lua) {
  size_t used = strlen(path);
  const char *dot = used > 0 ? "." : "";
  bool bare = !as_lua;
  wk_excerpt shown;
  if (k->type == LUA_TSTRING) {
    shown = wk_excerpt_of(k->text, k->size);
    bare |= k->size > 0 && k->text[0] > '9' && strspn(k->text, NAME_CHARACTERS) == k->size;
  } else if (k->type == LUA_TNUMBER) {
    snprintf(shown.text, sizeof shown.text, "%lld", (long long)k->number);
  } else {
    snprintf(shown.text, sizeof shown.text, "%s", k->number ? "true" : "false");
  }
  const char *quote = k->type == LUA_TSTRING && !bare ? "\"" : "";
  snprintf(path + used, PATH_SIZE - used, "%s%s%s%s%s", bare ? dot : "[", quote, shown.text, quote,
           bare ? "" : "]");
}

/* Puts the place in the value before the message. */
static wk_status refuse_here(const encoder *e) {
  char path[PATH_SIZE] = "value";
  for (int i = 0; i < e->depth; i++) append_key(path, e->path[i], true);
  return wk_fail(WK_ERR_ARGUMENT, "%s %s", WK_SHOWN(path), wk_last_error());
}

#define REFUSE(e, ...) (wk_set_error(__VA_ARGS__), refuse_here(e))

wk_status wk_lua_to_stored(lua_State *L, wk_lua_state *state, int index, wk_tensor **tensor) {
  wk_tensor **box = wk_lua_to_box(L, state, index);
  WK_REQUIRE(box, "is a %s, not a tensor", luaL_typename(L, index));
  *tensor = *box;
  WK_REQUIRE(*tensor, "is a tensor that was freed");
  WK_REQUIRE(!(*tensor)->trace, "is a traced tensor, which has no data; save what the program "
                                "returns, or the program");
  WK_REQUIRE(!state->ctx->tracer, "cannot be saved while tracing, since its elements will differ "
                                  "from run to run");
  return WK_OK;
}

static wk_status encode_tensor(encoder *e, json_t *into) {
  wk_tensor *tensor;
  if (wk_lua_to_stored(e->L, e->state, -1, &tensor) != WK_OK) return refuse_here(e);
  lua_rawgetp(e->L, e->names, tensor);
  const char *name = lua_touserdata(e->L, -1);
  lua_pop(e->L, 1);
  if (!name) {
    char path[PATH_SIZE] = "";
    for (int i = 0; i < e->depth; i++) append_key(path, e->path[i], false);
    WK_TRY(
        wk_archive_add(e->state->ctx->heap, e->archive, path[0] ? path : "tensor", tensor, &name));
    lua_pushlightuserdata(e->L, (void *)name);
    lua_rawsetp(e->L, e->names, tensor);
  }
  return wk_json_append(into, wk_json_tag("tensor", json_string(name)));
}

static int by_type_and_value(const void *first, const void *second) {
  const key *a = first, *b = second;
  if (a->type != b->type) return a->type - b->type;
  if (a->type != LUA_TSTRING) return (a->number > b->number) - (a->number < b->number);
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order ? order : (a->size > b->size) - (a->size < b->size);
}

static wk_status read_key(const encoder *e, key *k) {
  lua_State *L = e->L;
  k->type = lua_type(L, -1);
  if (k->type == LUA_TSTRING)
    k->text = lua_tolstring(L, -1, &k->size);
  else if (k->type == LUA_TBOOLEAN)
    k->number = lua_toboolean(L, -1);
  else if (lua_isinteger(L, -1))
    k->number = lua_tointeger(L, -1);
  else
    return REFUSE(e, "has a %s as a key; keys must be strings, integers or booleans",
                  k->type == LUA_TNUMBER ? "float" : luaL_typename(L, -1));
  return WK_OK;
}

/* Pushes an array of the keys of the table on top, and then the memory of `*keys`, in order. */
static wk_status push_keys(const encoder *e, key **keys, int *count) {
  lua_State *L = e->L;
  lua_newtable(L);
  lua_pushnil(L);
  for (*count = 0; *count <= WK_JSON_MOST_VALUES && lua_next(L, -3);) {
    lua_copy(L, -2, -1);
    lua_rawseti(L, -3, ++*count);
  }
  if (*count > WK_JSON_MOST_VALUES)
    return REFUSE(e, "has more than %d items; put them in a tensor", WK_JSON_MOST_VALUES);
  *keys = lua_newuserdatauv(L, *count * sizeof(key), 0);
  for (int i = 0; i < *count; i++) {
    (*keys)[i] = (key){.slot = i + 1};
    lua_rawgeti(L, -2, i + 1);
    WK_TRY(read_key(e, &(*keys)[i]));
    lua_pop(L, 1);
  }
  qsort(*keys, *count, sizeof(key), by_type_and_value);
  return WK_OK;
}

static bool is_static_object(lua_State *L) {
  if (luaL_getmetafield(L, -1, "__name") == LUA_TNIL) return false;
  const char *name = lua_isstring(L, -1) ? lua_tostring(L, -1) : "";
  bool is_static = strcmp(name, "wick.compile") == 0 || strcmp(name, "wick.static.Program") == 0;
  lua_pop(L, 1);
  return is_static;
}

static wk_status check_table(const encoder *e) {
  lua_State *L = e->L;
  if (!lua_checkstack(L, SLOTS_PER_LEVEL)) return wk_fail(WK_ERR_MEMORY, "out of memory");
  if (is_static_object(L))
    return REFUSE(e, "is a compiled function or a program inside a table; save the result of "
                     "wick.static.trace on its own");
  if (lua_getmetatable(L, -1))
    return REFUSE(e,
                  "is an object (a table with a metatable), which cannot be saved; for a module, "
                  "an optimizer or the like, save its state_dict()");
  for (int i = 0; i < e->depth; i++)
    if (e->tables[i] == lua_topointer(L, -1))
      return REFUSE(e, "is a table that contains itself, and a cycle cannot be saved");
  if (e->depth == WK_MOST_NESTING)
    return REFUSE(e, "is nested deeper than the limit of %d tables", WK_MOST_NESTING);
  return WK_OK;
}

static wk_status encode_top(encoder *e, json_t *into);

static wk_status encode_table(encoder *e, json_t *into) {
  lua_State *L = e->L;
  int table = lua_gettop(L), count;
  key *keys = NULL;
  WK_TRY(check_table(e));
  WK_TRY(push_keys(e, &keys, &count));
  bool is_list = true;
  for (int i = 0; i < count; i++) is_list &= keys[i].type == LUA_TNUMBER && keys[i].number == i + 1;
  json_t *items = json_array();
  WK_TRY(wk_json_append(into, is_list ? items : wk_json_tag("table", items)));
  e->tables[e->depth++] = lua_topointer(L, table);
  for (int i = 0; i < count; i++) {
    e->path[e->depth - 1] = &keys[i];
    lua_rawgeti(L, table + 1, keys[i].slot);
    if (!is_list) WK_TRY(encode_top(e, items));
    lua_rawget(L, table);
    WK_TRY(encode_top(e, items));
    lua_pop(L, 1);
  }
  e->depth--;
  lua_settop(L, table);
  return WK_OK;
}

/* The counts stop a value that repeats a table or a string before it fills the memory. */
static wk_status encode_top(encoder *e, json_t *into) {
  lua_State *L = e->L;
  WK_REQUIRE(++e->values <= WK_JSON_MOST_VALUES,
             "the value has more than %d parts; put numbers in tensors", WK_JSON_MOST_VALUES);
  switch (lua_type(L, -1)) {
  case LUA_TTABLE: return encode_table(e, into);
  case LUA_TBOOLEAN: return wk_json_append(into, json_boolean(lua_toboolean(L, -1)));
  case LUA_TNUMBER:
    if (lua_isinteger(L, -1)) return wk_json_append(into, json_integer(lua_tointeger(L, -1)));
    return wk_json_append(into, wk_json_of_float(lua_tonumber(L, -1)));
  case LUA_TSTRING:
    e->text_bytes += (int64_t)lua_rawlen(L, -1);
    WK_REQUIRE(e->text_bytes <= WK_JSON_MOST_BYTES,
               "the value has more than %d bytes of strings; put them in uint8 tensors",
               WK_JSON_MOST_BYTES);
    return wk_json_append(into, wk_json_of_bytes(lua_tostring(L, -1), lua_rawlen(L, -1)));
  case LUA_TNIL: return REFUSE(e, "is nil, so there is nothing to save");
  default:
    if (wk_lua_to_box(L, e->state, -1)) return encode_tensor(e, into);
    return REFUSE(e, "is a %s, which cannot be saved", luaL_typename(L, -1));
  }
}

wk_status wk_lua_encode(lua_State *L, wk_lua_state *state, int index, wk_archive *archive,
                        json_t *into) {
  index = lua_absindex(L, index);
  lua_newtable(L);
  encoder e = {.L = L, .state = state, .archive = archive, .names = lua_gettop(L)};
  lua_pushvalue(L, index);
  wk_status status = encode_top(&e, into);
  lua_settop(L, e.names - 1);
  return status;
}
