/* Reading and writing files. wick/io/init.lua has checked the arguments. Each function takes the
 * name that the user called, and a path, or nil for a string. */
#include "lua/bind/files.h"

#include <sys/stat.h>

#include "io/idx.h"
#include "io/messages.h"
#include "io/program_file.h"
#include "lua/bind/program.h"
#include "lua/bind/results.h"

enum { NAME_AT = 1, PATH_AT, VALUE_AT, EXTRA_AT };

static const char JOB_TYPE[] = "wick.file_job";

/* All that a call holds. Lua closes it when the call ends, however it ends. */
typedef struct job {
  wk_lua_state *state;
  const char *function, *path;
  wk_archive archive;
  json_t *structure;
  char *bytes;
} job;

static int end_job(lua_State *L) {
  job *j = lua_touserdata(L, 1);
  wk_archive_clear(&j->archive);
  json_decref(j->structure);
  wk_free(j->bytes);
  *j = (job){0};
  return 0;
}

static job *begin_job(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  lua_settop(L, EXTRA_AT);
  const char *function = luaL_checkstring(L, NAME_AT), *path = luaL_optstring(L, PATH_AT, NULL);
  job *j = lua_newuserdatauv(L, sizeof *j, 0);
  *j = (job){.state = state, .function = function, .path = path};
  lua_getfield(L, LUA_REGISTRYINDEX, JOB_TYPE);
  lua_setmetatable(L, -2);
  lua_toclose(L, -1);
  return j;
}

static void check(lua_State *L, const job *j, wk_status status) {
  wk_lua_try(L, j->function, wk_about_file(j->path ? j->path : "the string", status));
}

static wk_status open_source(lua_State *L, const job *j, wk_source *source) {
  if (j->path) return wk_source_open(j->path, source);
  size_t size;
  const char *bytes = luaL_checklstring(L, VALUE_AT, &size);
  *source = wk_source_of_bytes(bytes, size);
  return WK_OK;
}

static wk_status try_reading(lua_State *L, job *j, wk_reading how) {
  wk_context *ctx = wk_lua_context(L, j->state);
  wk_source source;
  WK_TRY(open_source(L, j, &source));
  wk_status status = wk_archive_read(ctx, &source, how, &j->archive);
  wk_source_close(&source);
  if (status != WK_OK) wk_archive_clear(&j->archive);
  return status;
}

static void read_archive(lua_State *L, job *j, wk_reading how) {
  lua_getfield(L, EXTRA_AT, "mmap");
  how.map = lua_toboolean(L, -1);
  lua_pop(L, 1);
  wk_status status = try_reading(L, j, how);
  if (status == WK_ERR_MEMORY && wk_lua_reclaim(L, j->state)) status = try_reading(L, j, how);
  check(L, j, status);
}

static void push_tensors(lua_State *L, const job *j) {
  lua_createtable(L, 0, j->archive.entries.count);
  for (int i = 0; i < j->archive.entries.count; i++) {
    const wk_entry *entry = &j->archive.entries.items[i];
    wk_tensor **box = wk_lua_push_box(L, j->state);
    *box = wk_tensor_retain(entry->tensor);
    lua_setfield(L, -2, entry->name);
  }
}

static int write_archive(lua_State *L, job *j) {
  int64_t size = 0;
  check(L, j,
        wk_archive_write(wk_lua_context(L, j->state), &j->archive, j->path, &j->bytes, &size));
  if (j->path) return 0;
  lua_pushlstring(L, j->bytes, size);
  return 1;
}

static int push_program(lua_State *L, const job *j) {
  wk_program_options options = wk_lua_read_options(L, j->function, EXTRA_AT);
  wk_program **box = wk_lua_push_program_box(L);
  check(L, j,
        wk_program_from_archive(wk_lua_context(L, j->state), &j->archive, j->structure, &options,
                                box));
  const json_t *results = json_object_get(j->structure, "results");
  check(L, j, wk_lua_decode_results(L, results, (*box)->outputs.count));
  return 2;
}

/* core.load(name, path, bytes, options) gives a value, or a program's handle and its templates. */
static int load(lua_State *L) {
  job *j = begin_job(L);
  read_archive(L, j, (wk_reading){.check_version = true, .is_last_resort = true});
  check(L, j, wk_archive_get_structure(&j->archive, WK_PROGRAM_KEY, &j->structure));
  if (j->structure) return push_program(L, j);
  push_tensors(L, j);
  check(L, j, wk_archive_get_structure(&j->archive, WK_VALUE_KEY, &j->structure));
  if (j->structure) check(L, j, wk_lua_decode(L, j->structure, -1));
  return 1;
}

/* core.read_safetensors(name, path, bytes, options) gives the tensors and the metadata. */
static int read_safetensors(lua_State *L) {
  job *j = begin_job(L);
  read_archive(L, j, (wk_reading){.check_version = false});
  push_tensors(L, j);
  lua_newtable(L);
  const char *key;
  json_t *text;
  json_object_foreach(j->archive.metadata, key, text) {
    lua_pushlstring(L, json_string_value(text), json_string_length(text));
    lua_setfield(L, -2, key);
  }
  return 2;
}

static bool is_tensor_name_at(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TSTRING &&
         wk_is_tensor_name(lua_tostring(L, index), lua_rawlen(L, index));
}

/* Whether a plain safetensors file says all there is to say of the value. */
static bool is_flat(lua_State *L, const job *j) {
  int top = lua_gettop(L);
  bool flat = lua_istable(L, VALUE_AT) && !lua_getmetatable(L, VALUE_AT);
  lua_newtable(L);
  for (lua_pushnil(L); flat && lua_next(L, VALUE_AT); lua_pop(L, 2)) {
    wk_tensor *tensor = NULL;
    flat = is_tensor_name_at(L, -2) && wk_lua_to_stored(L, j->state, -1, &tensor) == WK_OK;
    flat &= lua_rawgetp(L, -3, tensor) == LUA_TNIL;
    lua_pushboolean(L, true);
    lua_rawsetp(L, -5, tensor);
  }
  lua_settop(L, top);
  return flat;
}

static wk_excerpt show_key(lua_State *L, int index) {
  size_t size;
  const char *text = luaL_tolstring(L, index, &size);
  return wk_excerpt_of(text, size);
}

static void add_flat(lua_State *L, job *j) {
  for (lua_pushnil(L); lua_next(L, VALUE_AT); lua_pop(L, 1)) {
    if (!is_tensor_name_at(L, -2))
      wk_lua_fail(L, j->function,
                  "the key %s cannot name a tensor; it must be a UTF-8 string other than \"%s\"",
                  show_key(L, -2).text, WK_METADATA_KEY);
    const char *name = lua_tostring(L, -2);
    wk_tensor *tensor;
    if (wk_lua_to_stored(L, j->state, -1, &tensor) != WK_OK)
      wk_lua_fail(L, j->function, "tensors[\"%s\"] %s", WK_SHOWN(name), wk_last_error());
    check(L, j, wk_archive_add(j->state->ctx->heap, &j->archive, name, tensor, NULL));
  }
}

/* core.save(name, path, value) */
static int save(lua_State *L) {
  job *j = begin_job(L);
  if (is_flat(L, j)) {
    add_flat(L, j);
    return write_archive(L, j);
  }
  j->structure = json_array();
  wk_lua_try(L, j->function, wk_lua_encode(L, j->state, VALUE_AT, &j->archive, j->structure));
  check(L, j,
        wk_archive_set_structure(j->state->ctx->heap, &j->archive, WK_VALUE_KEY,
                                 json_array_get(j->structure, 0)));
  return write_archive(L, j);
}

/* core.save_program(name, path, handle, templates) */
static int save_program(lua_State *L) {
  const wk_program *program = wk_lua_check_program(L, VALUE_AT);
  luaL_checktype(L, EXTRA_AT, LUA_TTABLE);
  job *j = begin_job(L);
  j->structure = json_array();
  wk_lua_try(L, j->function, wk_lua_encode_results(L, j->state, EXTRA_AT, j->structure));
  wk_lua_try(
      L, j->function,
      wk_program_to_archive(wk_lua_context(L, j->state), program, j->structure, &j->archive));
  return write_archive(L, j);
}

static void add_metadata(lua_State *L, job *j) {
  j->archive.metadata = json_object();
  for (lua_pushnil(L); lua_next(L, EXTRA_AT); lua_pop(L, 1)) {
    bool is_text = is_tensor_name_at(L, -2) && lua_type(L, -1) == LUA_TSTRING &&
                   wk_is_utf8(lua_tostring(L, -1), lua_rawlen(L, -1));
    if (!is_text)
      wk_lua_fail(L, j->function, "metadata must map UTF-8 strings to UTF-8 strings, unlike its %s",
                  show_key(L, -2).text);
    json_t *text = json_stringn(lua_tostring(L, -1), lua_rawlen(L, -1));
    check(L, j, wk_json_set(j->archive.metadata, lua_tostring(L, -2), text));
  }
}

/* core.write_safetensors(name, path, tensors, metadata) */
static int write_safetensors(lua_State *L) {
  luaL_checktype(L, VALUE_AT, LUA_TTABLE);
  luaL_checktype(L, EXTRA_AT, LUA_TTABLE);
  job *j = begin_job(L);
  add_flat(L, j);
  add_metadata(L, j);
  return write_archive(L, j);
}

static wk_status try_idx(lua_State *L, const job *j, wk_tensor **box) {
  wk_context *ctx = wk_lua_context(L, j->state);
  wk_source source;
  WK_TRY(open_source(L, j, &source));
  wk_status status = wk_idx_read(ctx, &source, box);
  wk_source_close(&source);
  return status;
}

/* core.read_idx(name, path) */
static int read_idx(lua_State *L) {
  job *j = begin_job(L);
  wk_tensor **box = wk_lua_push_box(L, j->state);
  wk_status status = try_idx(L, j, box);
  if (status == WK_ERR_MEMORY && wk_lua_reclaim(L, j->state)) status = try_idx(L, j, box);
  check(L, j, status);
  return 1;
}

/* core.path_kind(path) gives "folder", "file" for anything else that is there, or nothing. */
static int path_kind(lua_State *L) {
  struct stat info;
  if (stat(luaL_checkstring(L, 1), &info) != 0) return 0;
  lua_pushstring(L, S_ISDIR(info.st_mode) ? "folder" : "file");
  return 1;
}

static int is_utf8(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  lua_pushboolean(L, wk_is_utf8(text, size));
  return 1;
}

void wk_open_files(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"load", load},
      {"save", save},
      {"save_program", save_program},
      {"read_safetensors", read_safetensors},
      {"write_safetensors", write_safetensors},
      {"read_idx", read_idx},
      {"is_utf8", is_utf8},
      {"path_kind", path_kind},
      {NULL, NULL},
  };
  static const luaL_Reg METAMETHODS[] = {{"__gc", end_job}, {"__close", end_job}, {NULL, NULL}};
  luaL_newmetatable(L, JOB_TYPE);
  luaL_setfuncs(L, METAMETHODS, 0);
  lua_pop(L, 1);
  wk_lua_set_functions(L, state, FUNCTIONS);
  wk_lua_allow_closing(L, FUNCTIONS);
}
