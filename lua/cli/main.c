#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

#include "wick_lua.h"

int main(int argc, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  int failed = argc > 1 && luaL_dofile(L, argv[1]);
  if (failed) fprintf(stderr, "wick: %s\n", lua_tostring(L, -1));
  lua_close(L);
  return failed;
}
