/* Runs a script as `lua` does, with wick linked in and a tensor of its own in a global. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <wick_lua.h>

static int run(lua_State *L) {
  static float numbers[] = {1, 2, 3};
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);

  wk_tensor *tensor = NULL;
  const int64_t shape[] = {3};
  if (wk_tensor_borrow(wk_lua_get_context(L), WK_FLOAT32, 1, shape, numbers, NULL, NULL, &tensor))
    return luaL_error(L, "%s", wk_last_error());
  wk_lua_push(L, tensor);
  wk_tensor_release(tensor);
  lua_setglobal(L, "from_host");

  lua_newtable(L);
  for (int i = 1; argv[i]; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i - 1);
  }
  lua_setglobal(L, "arg");
  if (luaL_loadfile(L, argv[1]) != LUA_OK) return lua_error(L);
  lua_call(L, 0, 0);
  return 0;
}

int main(int argc, char **argv) {
  lua_State *L = argc > 1 ? luaL_newstate() : NULL;
  if (!L) return 2;
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, (void *)argv);
  int status = lua_pcall(L, 1, 0, 0);
  if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return status != LUA_OK;
}
