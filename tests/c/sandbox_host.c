/* Runs a Lua file in a sandbox. The file gets the contents of each further one as an argument. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wick_lua.h"

/* What the host has freed must not show in a script's tensors. */
static void *allocate_dirty(void *unused, size_t bytes) {
  (void)unused;
  void *block = malloc(bytes);
  return block ? memset(block, 0x5a, bytes) : NULL;
}

static void release(void *unused, void *block, size_t bytes) {
  (void)unused, (void)bytes;
  free(block);
}

static const char START[] = "local open, script = ...\n"
                            "local chunk, contents = assert(loadfile(script)), {}\n"
                            "for i, path in ipairs {select(3, ...)} do contents[i] = "
                            "assert(io.open(path, 'rb')):read '*a' end\n"
                            "io.stdout:setvbuf 'no'\n"
                            "io, os, debug, package, require, load, loadfile, dofile = nil\n"
                            "loadstring, getfenv, setfenv = nil\n"
                            "wick = open()\n"
                            "assert(open() == wick)\n"
                            "chunk((table.unpack or unpack)(contents))";

static int run(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  wk_lua_set_allocator(L, &(wk_allocator){allocate_dirty, release, NULL});
  wk_context_limit_memory(wk_lua_get_context(L), 256 << 20);
  if (luaL_loadstring(L, START)) return lua_error(L);
  lua_pushcfunction(L, wk_lua_open_sandboxed);
  while (*++argv) lua_pushstring(L, *argv);
  lua_call(L, lua_gettop(L) - 2, 0);
  return 0;
}

int main(int argc, char **argv) {
  lua_State *L = argc > 1 && argc < LUA_MINSTACK - 2 ? luaL_newstate() : NULL;
  if (!L) return 2;
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, (void *)argv);
  int status = lua_pcall(L, 1, 0, 0);
  if (status) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return status != 0;
}
