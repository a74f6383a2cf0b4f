/* The command is the coroutine in main.lua. It yields each piece of the user's code, which then
 * runs on the main thread with nothing under it, as it would in the stock interpreter. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#include "lua/cli/allocator.h"
#include "lua/cli/cli.h"
#include "lua/cli/interrupt.h"
#include "wick_lua.h"

/* Replaces a message handler, a function and its arguments with what xpcall would return. */
static void call_interruptibly(lua_State *L) {
  int status = wk_call_interruptibly(L, lua_gettop(L) - 2, 1);
  luaL_checkstack(L, 1, "too many results");
  lua_pushboolean(L, status == LUA_OK);
  lua_replace(L, 1);
}

static void move_values(lua_State *L, lua_State *from, lua_State *to, int count) {
  if (!lua_checkstack(to, count)) luaL_error(L, "too many values");
  lua_xmove(from, to, count);
}

static void open_modules(lua_State *L) {
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  luaL_requiref(L, "wick.cli.system", wk_open_system, 0);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, wk_open_editor);
  lua_setfield(L, -2, "wick.cli.editor");
  lua_pushcfunction(L, wk_open_history_file);
  lua_setfield(L, -2, "wick.cli.history_file");
  wk_preload(L, wk_command_modules);
}

/* Takes argv and returns the exit status. */
static int run_command(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  open_modules(L);
  wk_prepare_interrupts(L);
  lua_gc(L, LUA_GCGEN, 0, 0);

  lua_State *command = lua_newthread(L);
  luaL_ref(L, LUA_REGISTRYINDEX);
  lua_settop(L, 0);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "wick.cli.main");
  lua_call(L, 1, 1);
  lua_newtable(L);
  for (int i = 0; argv[i]; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
  move_values(L, L, command, 2);

  int count = 1, status;
  while ((status = lua_resume(command, L, count, &count)) == LUA_YIELD) {
    move_values(L, command, L, count);
    call_interruptibly(L);
    count = lua_gettop(L);
    move_values(L, L, command, count);
  }
  move_values(L, command, L, 1);
  return status == LUA_OK ? 1 : lua_error(L);
}

int main(int argc, char **argv) {
  (void)argc;
  lua_State *L = luaL_newstate();
  if (!L) {
    fputs("wick: not enough memory\n", stderr);
    return EXIT_FAILURE;
  }
  wk_keep_small_blocks(L);
  lua_pushcfunction(L, run_command);
  lua_pushlightuserdata(L, (void *)argv);
  int status = EXIT_FAILURE;
  if (lua_pcall(L, 1, 1, 0) == LUA_OK)
    status = (int)lua_tointeger(L, -1);
  else
    fprintf(stderr, "wick: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "unknown error");
  lua_close(L);
  return status;
}
