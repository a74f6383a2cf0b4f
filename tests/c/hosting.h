/* A Lua host that runs tests/support/workload.lua, and looks at its own process. */
#ifndef WK_TESTS_HOSTING_H
#define WK_TESTS_HOSTING_H

#include <dirent.h>
#include <lauxlib.h>
#include <lualib.h>

#include "suite.h"

/* Sets the globals `wick` and `work`. */
#define LOAD_WORK                                                                                  \
  "wick = require 'wick' "                                                                         \
  "work = assert(loadfile[[" WK_TESTS "/support/workload.lua]])[[" WK_TESTS "/fixtures]] "

/* A state in which `require "wick"` calls `open`, or loads the module if that is NULL. */
static inline lua_State *new_state(lua_CFunction open) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_getglobal(L, "package");
  lua_pushliteral(L, WK_MODULE);
  lua_setfield(L, -2, "cpath");
  lua_getfield(L, -1, "preload");
  if (open) {
    lua_pushcfunction(L, open);
    lua_setfield(L, -2, "wick");
  }
  lua_settop(L, 0);
  return L;
}

static inline void run(lua_State *L, const char *code) {
  if (luaL_dostring(L, code) != LUA_OK) ck_abort_msg("%s", lua_tostring(L, -1));
}

static inline int count_entries(const char *folder) {
  int count = 0;
  DIR *entries = opendir(folder);
  for (struct dirent *entry; (entry = readdir(entries));) count += entry->d_name[0] != '.';
  closedir(entries);
  return count;
}

static inline int count_threads(void) { return count_entries("/proc/self/task"); }
static inline int count_descriptors(void) { return count_entries("/proc/self/fd"); }

#endif
