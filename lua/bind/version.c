#include "lua/bind/version.h"

/* Even lua_version differs between them, so each Lua is known by the functions that it has. */
#define MARK(name, symbol) extern void name(void) __asm__(symbol) __attribute__((weak))
MARK(SINCE_5_5, "lua_pushexternalstring");
MARK(SINCE_5_4, "lua_newuserdatauv");
MARK(SINCE_5_3, "lua_isinteger");
MARK(SINCE_5_2, "lua_absindex");
MARK(ONLY_JIT, "luaJIT_setmode");

enum { NAME, OPTION };
static const char *const LUAS[][2] = {
    {"LuaJIT", "jit"},  {"Lua 5.1"},        {"Lua 5.2"},
    {"Lua 5.3", "5.3"}, {"Lua 5.4", "5.4"}, {"Lua 5.5"},
};

static int host_lua(void) {
  if (SINCE_5_3) return SINCE_5_5 ? 5 : SINCE_5_4 ? 4 : 3;
  return SINCE_5_2 ? 2 : ONLY_JIT ? 0 : 1;
}

void wk_lua_check_version(lua_State *L) {
  const char *const *ours = LUAS[LUA_VERSION_NUM == 501 ? 0 : LUA_VERSION_NUM % 100];
  const char *const *host = LUAS[host_lua()];
  if (host != ours && host[OPTION])
    luaL_error(L, "wick: this module was built for %s, but this is %s; build one with -Dlua=%s",
               ours[NAME], host[NAME], host[OPTION]);
  if (host != ours)
    luaL_error(L, "wick: this module was built for %s, but this is %s, which wick does not support",
               ours[NAME], host[NAME]);
#if LUA_VERSION_NUM >= 503
  luaL_checkversion_(L, LUA_VERSION_NUM, LUAL_NUMSIZES);
#endif
}
