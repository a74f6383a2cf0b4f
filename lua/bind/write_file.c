/* Writing a file whole, for the writers that are written in Lua. */
#include "io/messages.h"
#include "lua/bind/source.h"

enum { NAME_AT = 1, PATH_AT, PIECES_AT, OTHER_PATH_AT, OTHER_PIECES_AT };

static wk_piece piece_on_top(lua_State *L, wk_lua_state *state, const char *function) {
  if (lua_type(L, -1) == LUA_TSTRING) return (wk_piece){lua_tostring(L, -1), lua_rawlen(L, -1)};
  const wk_tensor *t = wk_lua_check_tensor(L, state, function, -1);
  wk_lua_check_readable(L, state, function, t);
  if (!wk_is_contiguous(t)) wk_lua_fail(L, function, "a tensor to write must be contiguous");
  return (wk_piece){t->data, t->numel * wk_dtype_size(t->dtype)};
}

wk_pieces wk_lua_check_pieces(lua_State *L, const char *function, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  int count = (int)lua_rawlen(L, index);
  wk_piece *items = lua_newuserdatauv(L, count * sizeof *items, 0);
  int64_t size = 0;
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    items[i] = piece_on_top(L, wk_lua_state_of(L), function);
    size = wk_size_add(size, items[i].size);
    lua_pop(L, 1);
  }
  return (wk_pieces){items, count, size};
}

typedef struct file {
  const char *path;
  wk_pieces pieces;
} file;

static wk_status write_pieces(wk_context *ctx, wk_sink *sink, wk_pieces pieces) {
  for (int i = 0; i < pieces.count; i++) {
    WK_TRY(wk_check_interrupt(ctx));
    WK_TRY(wk_sink_write(sink, pieces.items[i].bytes, pieces.items[i].size));
  }
  return WK_OK;
}

/* No file takes its name until all are written, and the first does so last. */
static wk_status write_files(wk_context *ctx, const file *files, int count) {
  wk_sink sink;
  WK_TRY(
      wk_about_file(files->path, wk_sink_open(ctx->heap, files->path, files->pieces.size, &sink)));
  wk_status status = wk_about_file(files->path, write_pieces(ctx, &sink, files->pieces));
  if (status == WK_OK && count > 1) status = write_files(ctx, files + 1, count - 1);
  if (status != WK_OK) return wk_sink_close(&sink, status);
  return wk_about_file(files->path, wk_sink_close(&sink, WK_OK));
}

/* core.write_file(name, path, pieces) writes strings and contiguous tensors, end to end. Without a
 * path it gives them as a string. Another path and its pieces may follow, for a file that goes with
 * it. */
static int write_file(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const char *function = luaL_checkstring(L, NAME_AT), *path = luaL_optstring(L, PATH_AT, NULL);
  const char *other = luaL_optstring(L, OTHER_PATH_AT, NULL);
  wk_pieces pieces = wk_lua_check_pieces(L, function, PIECES_AT);
  if (path) {
    file files[] = {{path, pieces}, {.path = other}};
    if (other) files[1].pieces = wk_lua_check_pieces(L, function, OTHER_PIECES_AT);
    wk_lua_try(L, function, write_files(wk_lua_context(L, state), files, other ? 2 : 1));
    return 0;
  }
  luaL_Buffer buffer;
  luaL_buffinitsize(L, &buffer, pieces.size);
  for (int i = 0; i < pieces.count; i++)
    luaL_addlstring(&buffer, pieces.items[i].bytes, pieces.items[i].size);
  luaL_pushresult(&buffer);
  return 1;
}

void wk_open_write_file(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{"write_file", write_file}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
