/* Errors that point at the caller's line. */
#include <stdio.h>

#include "lua/bind/embedded.h"
#include "lua/bind/state.h"

enum { LONGEST_NAME = 48, MOST_NAMES = 64, MOST_EDITS = 3, MOST_FRAMES = 200 };

void wk_lua_find_caller(lua_State *L, char place[WK_PLACE_SIZE]) {
  lua_Debug frame;
  place[0] = '\0';
  for (int level = 1; level < MOST_FRAMES && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    bool ours = strncmp(frame.source, WK_CHUNK_PREFIX, sizeof WK_CHUNK_PREFIX - 1) == 0;
    if (ours || frame.currentline <= 0) continue;
    snprintf(place, WK_PLACE_SIZE, "%s:%d", frame.short_src, frame.currentline);
    return;
  }
}

void wk_lua_raise(lua_State *L, const char *function) {
  /* Copied first: Lua may run a finaliser that fails in turn. */
  char place[WK_PLACE_SIZE], message[WK_MESSAGE_SIZE];
  snprintf(message, sizeof message, "%s", wk_last_error());
  wk_lua_find_caller(L, place);
  lua_pushfstring(L, "%s%s%s%s%s", place, place[0] ? ": " : "", function ? function : "",
                  function ? ": " : "", message);
  lua_error(L);
  __builtin_unreachable();
}

static int edit_distance(const char *a, const char *b) {
  int row[LONGEST_NAME + 1], length = (int)strnlen(b, LONGEST_NAME);
  for (int j = 0; j <= length; j++) row[j] = j;
  for (int i = 0; a[i] && i < LONGEST_NAME; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int replaced = diagonal + (a[i] != b[j - 1]);
      diagonal = row[j];
      row[j] = (int)wk_min(replaced, wk_min(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

void wk_lua_unknown_option(lua_State *L, const char *function, const char *name,
                           const char *const *names) {
  const char *nearest = names[0];
  if (!nearest) wk_lua_fail(L, function, "unknown option \"%s\"; there are none", name);
  char all[WK_MESSAGE_SIZE / 2] = "";
  for (const char *const *other = names; *other; other++) {
    if (edit_distance(name, *other) < edit_distance(name, nearest)) nearest = *other;
    snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", all[0] ? ", " : "", *other);
  }
  if (edit_distance(name, nearest) > wk_min(MOST_EDITS, (int64_t)strlen(name) / 2))
    wk_lua_fail(L, function, "unknown option \"%s\"; it takes %s", name, all);
  wk_lua_fail(L, function, "unknown option \"%s\"; did you mean \"%s\"? It takes %s", name, nearest,
              all);
}

/* core.unknown_option(function, name, names) */
static int unknown_option(lua_State *L) {
  const char *names[MOST_NAMES + 1] = {NULL};
  luaL_checktype(L, 3, LUA_TTABLE);
  for (int i = 0; i < MOST_NAMES && lua_rawgeti(L, 3, i + 1) == LUA_TSTRING; i++) {
    names[i] = lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  wk_lua_unknown_option(L, luaL_checkstring(L, 1), luaL_checkstring(L, 2), names);
}

/* core.caller() gives "file:line: ", or "". */
static int caller(lua_State *L) {
  char place[WK_PLACE_SIZE];
  wk_lua_find_caller(L, place);
  lua_pushfstring(L, "%s%s", place, place[0] ? ": " : "");
  return 1;
}

void wk_open_errors(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"unknown_option", unknown_option}, {"caller", caller}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
