#include "lua/bind/state.h"

#include "lua/bind/background.h"
#include "lua/bind/callbacks.h"

/* The collector does not see tensor memory, so it is driven from here. A cycle costs in proportion
 * to Lua's own heap, so the garbage allowed between cycles grows with that too. */
enum { LEAST_GARBAGE_BUDGET = 8 << 20, BUDGET_PER_LUA_BYTE = 4 };

/* Objects with finalisers outrun the collector. Small tensors are counted too, so that the dead
 * ones are reused while they are still in the processor's cache. */
enum { LEAST_BOX_BUDGET = 512, LUA_BYTES_PER_BOX = 512 };

static const char STATE_KEY = 0;

static int close_state(lua_State *L) {
  wk_lua_state *state = lua_touserdata(L, 1);
  wk_lua_close_background(state);
  wk_context_free(state->ctx);
  state->ctx = NULL;
  return 0;
}

void wk_lua_push_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_newtable(L);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

wk_lua_state *wk_lua_open_state(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
  wk_lua_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (state) return state;

  state = lua_newuserdatauv(L, sizeof *state, 0);
  *state = (wk_lua_state){0};
  lua_newtable(L);
  lua_pushcfunction(L, close_state);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  wk_lua_try(L, "wick", wk_context_new(&state->ctx));
  wk_lua_push_weak_table(L, "k");
  state->modes_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_newtable(L);
  state->tensor_metatable = lua_topointer(L, -1);
  state->tensor_metatable_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
  return state;
}

void wk_lua_set_functions(lua_State *L, wk_lua_state *state, const luaL_Reg *functions) {
  lua_pushlightuserdata(L, state);
  luaL_setfuncs(L, functions, 1);
}

void *wk_lua_push_owner(lua_State *L, const char *type, lua_CFunction release) {
  void **box = lua_newuserdatauv(L, sizeof *box, 0);
  *box = NULL;
  if (luaL_newmetatable(L, type)) {
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__gc");
    lua_pushstring(L, type);
    lua_setfield(L, -2, "__metatable");
  }
  lua_setmetatable(L, -2);
  return box;
}

static void settle(lua_State *L, wk_lua_state *state) {
  wk_heap_stats stats = wk_heap_measure(state->ctx->heap);
  int64_t lua_bytes = (int64_t)lua_gc(L, LUA_GCCOUNT) * 1024;
  int64_t budget = wk_max(BUDGET_PER_LUA_BYTE * lua_bytes, stats.total_bytes / 8);
  budget = wk_max(budget, LEAST_GARBAGE_BUDGET);
  state->garbage_budget =
      stats.limit ? wk_min(budget, (stats.limit - stats.live_bytes) / 4) : budget;
  state->settled_bytes = stats.total_bytes;
  state->box_budget = wk_max(lua_bytes / LUA_BYTES_PER_BOX, LEAST_BOX_BUDGET);
  state->boxes_until_collection = state->box_budget;
}

static void collect(lua_State *L, wk_lua_state *state, int64_t growth) {
  /* The host may have stopped the collector, or this may be a finaliser. */
  if (lua_gc(L, LUA_GCISRUNNING) == 1 && state->garbage_budget > 0) {
    wk_lua_loosen_callbacks(L, state);
    lua_gc(L, LUA_GCSTEP, (int)wk_min(wk_max(growth / 1024, 1), 1 << 20));
    /* A step reaches neither aged objects nor those marked earlier in the cycle. */
    if (wk_heap_total_bytes(state->ctx->heap) - state->settled_bytes > growth / 2)
      lua_gc(L, LUA_GCCOLLECT);
  }
  settle(L, state);
}

static wk_context *open_context(lua_State *L, wk_lua_state *state) {
  if (!state->ctx) wk_lua_fail(L, "wick", "the Lua state is closing");
  return state->ctx;
}

wk_lua_state *wk_lua_enter(lua_State *L) {
  wk_lua_state *state = wk_lua_state_of(L);
  int64_t growth = wk_heap_total_bytes(open_context(L, state)->heap) - state->settled_bytes;
  if (growth >= state->garbage_budget || state->boxes_until_collection <= 0)
    collect(L, state, growth);
  else if (growth < 0)
    state->settled_bytes += growth;
  return state;
}

bool wk_lua_reclaim(lua_State *L, wk_lua_state *state) {
  int64_t before = wk_heap_total_bytes(state->ctx->heap);
  wk_lua_loosen_callbacks(L, state);
  lua_gc(L, LUA_GCCOLLECT);
  settle(L, state);
  return state->settled_bytes < before;
}

wk_context *wk_lua_context(lua_State *L, wk_lua_state *state) {
  wk_context *ctx = open_context(L, state);
  if (state->has_loose_callbacks) wk_lua_secure_callbacks(L, state);
  ctx->host = L;
  ctx->modes = (wk_modes){.grad = true};
  if (state->mode_depth == 0) return ctx;
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->modes_ref);
  lua_pushthread(L);
  if (lua_rawget(L, -2) == LUA_TUSERDATA) ctx->modes = *(wk_modes *)lua_touserdata(L, -1);
  lua_pop(L, 2);
  return ctx;
}
