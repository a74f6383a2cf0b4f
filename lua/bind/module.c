#include <lauxlib.h>
#include <time.h>

#include "lua/bind/embedded.h"
#include "lua/bind/terminal.h"
#include "wick_lua.h"

static int clock_seconds(lua_State *L) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  lua_pushnumber(L, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
  return 1;
}

static int open_core(lua_State *L) {
  lua_newtable(L);
  lua_pushcfunction(L, clock_seconds);
  lua_setfield(L, -2, "clock");
  lua_pushstring(L, wk_version());
  lua_setfield(L, -2, "version");
  wk_open_terminal(L);
  return 1;
}

int luaopen_wick(lua_State *L) {
  luaL_checkversion(L);
  luaL_requiref(L, "wick.core", open_core, 0);
  wk_preload(L, wk_library_modules);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_getfield(L, -1, "wick");
  lua_call(L, 0, 1);
  return 1;
}
