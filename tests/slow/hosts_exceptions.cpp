// A C++ host whose Lua is built as C++, so that errors are exceptions which unwind through wick.
#include <wick_lua.h>

#include <cstdio>
#include <lua.hpp>
#include <stdexcept>

namespace {

int unwound = 0;

struct Witness {
  ~Witness() { unwound++; }
};

// A longjmp would skip the destructor.
int check_tensor(lua_State *L) {
  Witness witness;
  lua_pushinteger(L, wk_tensor_ndim(wk_lua_check(L, 1)));
  return 1;
}

int call(lua_State *L) {
  Witness witness;
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

int throw_own(lua_State *) { throw std::runtime_error("the host's own"); }

} // namespace

int main(int, char **argv) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  lua_register(L, "check_tensor", check_tensor);
  lua_register(L, "call", call);
  lua_register(L, "throw_own", throw_own);
  if (luaL_dofile(L, argv[1])) std::printf("%s\n", lua_tostring(L, -1));
  lua_close(L);
  std::printf("%d unwound\n", unwound);
}
