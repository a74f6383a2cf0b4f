/* Were wick's modules to share the script's globals, it could replace `pcall` and be handed the
 * core. */
#include "lua/bind/embedded.h"
#include "lua/bind/sandbox.h"

static const char *const FUNCTIONS[] = {
    "assert",       "collectgarbage", "error",    "getmetatable", "ipairs", "next",
    "pairs",        "pcall",          "rawequal", "rawget",       "rawset", "select",
    "setmetatable", "tonumber",       "tostring", "type",         "unpack", "_VERSION"};
static const char *const LIBRARIES[] = {"math", "string", "table"};

/* Its upvalues are the globals and the loaded modules. */
static int require_own(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  if (lua_getfield(L, lua_upvalueindex(2), name) != LUA_TNIL) return 1;
  const wk_embedded *entry = wk_library_modules;
  while (entry->module && strcmp(entry->module, name) != 0) entry++;
  if (!entry->module) return luaL_error(L, "the sandbox has no module %s", name);
  wk_load_embedded(L, entry);
  lua_pushvalue(L, lua_upvalueindex(1));
#if LUA_VERSION_NUM == 501
  lua_setfenv(L, -2);
#else
  lua_setupvalue(L, -2, 1);
#endif
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  if (lua_isnil(L, -1)) lua_pushboolean(L, true);
  lua_pushvalue(L, -1);
  lua_setfield(L, lua_upvalueindex(2), name);
  return 1;
}

/* The host or the script may set `print` at any time. */
static int call_print(lua_State *L) {
  lua_pushglobaltable(L);
  if (lua_getfield(L, -1, "print") == LUA_TNIL) return 0;
  lua_insert(L, 1);
  lua_pop(L, 1);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

static void copy_library(lua_State *L, int theirs, const char *name) {
  if (lua_getfield(L, theirs, name) != LUA_TTABLE)
    luaL_error(L, "wk_lua_open_sandboxed: open Lua's %s library first", name);
  int library = lua_gettop(L);
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, library); lua_pop(L, 1)) {
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, library + 1);
  }
  lua_replace(L, library);
}

void wk_lua_push_private_globals(lua_State *L) {
  int core = lua_gettop(L), ours = core + 1, theirs = core + 2, loaded = core + 3;
  lua_newtable(L);
  lua_pushglobaltable(L);
  for (int i = 0; i < WK_LENGTH(FUNCTIONS); i++) {
    lua_getfield(L, theirs, FUNCTIONS[i]);
    lua_setfield(L, ours, FUNCTIONS[i]);
  }
  for (int i = 0; i < WK_LENGTH(LIBRARIES); i++) {
    copy_library(L, theirs, LIBRARIES[i]);
    lua_setfield(L, ours, LIBRARIES[i]);
  }
  lua_newtable(L);
  lua_pushvalue(L, core);
  lua_setfield(L, loaded, "wick.core");
  lua_pushvalue(L, ours);
  lua_pushvalue(L, loaded);
  lua_pushcclosure(L, require_own, 2);
  lua_setfield(L, ours, "require");
  lua_pushcfunction(L, call_print);
  lua_setfield(L, ours, "print");
  lua_pushvalue(L, ours);
  lua_setfield(L, ours, "_G");
  lua_newtable(L);
  lua_insert(L, loaded);
  lua_setfield(L, -2, "loaded");
  lua_setfield(L, ours, "package");
  lua_settop(L, ours);
}
