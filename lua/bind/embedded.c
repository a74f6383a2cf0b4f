#include "lua/bind/embedded.h"

#include <zlib.h>

#include "wick_lua.h"

void wk_load_embedded(lua_State *L, const wk_embedded *entry) {
  const char *code = entry->code;
  uLongf size = entry->full_size ? entry->full_size : entry->size;
  if (entry->full_size) {
    code = lua_newuserdatauv(L, size, 0);
    if (uncompress((Bytef *)code, &size, (const Bytef *)entry->code, entry->size) != Z_OK)
      luaL_error(L, "%s: out of memory", entry->module);
  }
  if (luaL_loadbufferx(L, code, size, entry->chunk_name, "bt")) lua_error(L);
  if (entry->full_size) lua_remove(L, -2);
}

/* A module runs once in a state, even if package.loaded forgets it, as under busted. */
static int run_embedded(lua_State *L) {
  const wk_embedded *entry = lua_touserdata(L, lua_upvalueindex(1));
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, entry) != LUA_TNIL) return 1;
  wk_load_embedded(L, entry);
  lua_pushstring(L, entry->module);
  lua_call(L, 1, 1);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, entry);
  return 1;
}

void wk_preload(lua_State *L, const wk_embedded *modules) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  for (const wk_embedded *entry = modules; entry->module; entry++) {
    lua_pushlightuserdata(L, (void *)entry);
    lua_pushcclosure(L, run_embedded, 1);
    lua_setfield(L, -2, entry->module);
  }
  lua_pop(L, 1);
}

int wk_open_submodule(lua_State *L, const char *module) {
  luaL_checkversion(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  lua_getglobal(L, "require");
  lua_pushstring(L, module);
  lua_call(L, 1, 1);
  return 1;
}
