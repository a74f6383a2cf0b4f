/* DLPack capsules, as wick_lua.h describes them. */
#include "tensor/dlpack.h"

#include "lua/bind/background.h"
#include "lua/bind/tensor.h"
#include "wick_lua.h"

static int collect(lua_State *L) {
  struct DLManagedTensor **capsule = luaL_checkudata(L, 1, WK_LUA_DLPACK);
  wk_dlpack_delete(*capsule);
  *capsule = NULL;
  return 0;
}

static int to_dlpack(lua_State *L) {
  static const char NAME[] = "to_dlpack";
  wk_lua_state *state = wk_lua_enter(L);
  lua_settop(L, 1);
  struct DLManagedTensor **capsule = wk_lua_push_owner(L, WK_LUA_DLPACK, collect);
  wk_tensor *tensor = wk_lua_check_tensor(L, state, NAME, 1);
  wk_lua_check_readable(L, state, NAME, tensor);
  wk_lua_await(L, state, NAME, WK_WRITES, tensor->storage); /* the consumer may do anything */
  wk_lua_try(L, NAME, wk_tensor_to_dlpack(wk_lua_context(L, state), tensor, capsule));
  return 1;
}

static int from_dlpack(lua_State *L) {
  static const char NAME[] = "from_dlpack";
  wk_lua_state *state = wk_lua_enter(L);
  struct DLManagedTensor **capsule = luaL_testudata(L, 1, WK_LUA_DLPACK);
  if (!capsule) wk_lua_fail(L, NAME, "expected a DLPack capsule, got %s", luaL_typename(L, 1));
  wk_tensor **box = wk_lua_push_box(L, state);
  if (!*capsule) wk_lua_fail(L, NAME, "the capsule was used before; each serves once");
  wk_lua_try(L, NAME, wk_tensor_from_dlpack(wk_lua_context(L, state), *capsule, box));
  *capsule = NULL;
  return 1;
}

void wk_open_dlpack(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"to_dlpack", to_dlpack}, {"from_dlpack", from_dlpack}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
  wk_lua_push_owner(L, WK_LUA_DLPACK, collect); /* so that producers find the metatable */
  lua_pop(L, 1);
}
