#include "lua/bind/printer.h"

#include "lua/bind/callbacks.h"

static int call_print(lua_State *L) {
  if (lua_getglobal(L, "print") == LUA_TNIL) return 0;
  lua_pushstring(L, lua_touserdata(L, 1));
  lua_call(L, 1, 0);
  return 0;
}

static wk_status print_line(void *data, const char *line) {
  wk_lua_state *state = data;
  wk_context *ctx = state->ctx;
  lua_State *L = ctx->host;
  if (!lua_checkstack(L, LUA_MINSTACK)) return wk_fail(WK_ERR_MEMORY, "out of memory");
  wk_modes modes = ctx->modes; /* which any op that `print` calls would set */
  lua_pushcfunction(L, call_print);
  lua_pushlightuserdata(L, (void *)line);
  state->callback_depth++;
  int status = lua_pcall(L, 1, 0, 0);
  state->callback_depth--;
  wk_lua_secure_callbacks(L, state);
  ctx->host = L;
  ctx->modes = modes;
  if (status == LUA_OK) return WK_OK;
  wk_set_error("%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "print failed");
  lua_pop(L, 1);
  return WK_ERR_STATE;
}

void wk_open_printer(wk_lua_state *state) { wk_context_set_printer(state->ctx, print_line, state); }
