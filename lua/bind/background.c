#include "lua/bind/background.h"

#include <stdio.h>

#include "graph/background.h"
#include "lua/bind/program.h"

static const char RUN_TYPE[] = "wick.run";

static int do_nothing(lua_State *L) {
  (void)L;
  return 0;
}

/* An interpreter answers Ctrl-C with a hook on the main thread that fires at the first chance. */
wk_status wk_lua_keep_waiting(wk_context *ctx) {
  enum { EVERY_CHANCE = LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT };
  lua_State *L = ctx->host;
  if (!L || !lua_checkstack(L, 1)) return WK_OK;
  lua_State *main_thread = wk_lua_main_thread(L);
  bool is_urgent = (lua_gethookmask(main_thread) & EVERY_CHANCE) == EVERY_CHANCE &&
                   lua_gethookcount(main_thread) == 1;
  if (!is_urgent) return WK_OK;
  if (lua_gethook(L)) {
    /* The hook gets its chance here, or it would raise a second error after ours. */
    lua_pushcfunction(L, do_nothing);
    if (lua_pcall(L, 0, 0, 0) == LUA_OK) return WK_OK;
    lua_pop(L, 1);
  }
  return wk_fail(WK_ERR_INTERRUPTED, "interrupted!");
}

static wk_background *background_of(lua_State *L, wk_lua_state *state) {
  wk_context *ctx = wk_lua_context(L, state);
  if (!state->background)
    wk_lua_try(L, "start", wk_background_new(ctx, wk_lua_keep_waiting, &state->background));
  return state->background;
}

void wk_lua_close_background(wk_lua_state *state) {
  if (state->background && wk_background_free(state->background) != WK_OK && !state->is_sandboxed)
    fprintf(stderr, "warning: start: nothing waited for this error: %s\n", wk_last_error());
  state->background = NULL;
}

bool wk_lua_await_call(lua_State *L, wk_lua_state *state, wk_program *program,
                       wk_tensor *const *inputs) {
  wk_context *ctx = wk_lua_context(L, state);
  if (!ctx->pending) return true;
  const wk_effects *effects;
  wk_lua_try(L, NULL, wk_await_program(ctx, program, inputs));
  wk_lua_try(L, NULL, wk_program_effects(program, &effects));
  return effects->draws;
}

void wk_lua_set_generator(lua_State *L, wk_lua_state *state, wk_random place) {
  wk_lua_context(L, state)->generator = place;
  if (state->background) wk_background_note_seeding(state->background);
}

static int drop_run(lua_State *L) {
  wk_started **box = luaL_checkudata(L, 1, RUN_TYPE);
  wk_started_drop(*box);
  *box = NULL;
  return 0;
}

static wk_started *check_run(lua_State *L, const char *function) {
  wk_started **box = luaL_checkudata(L, 1, RUN_TYPE);
  if (!*box) wk_lua_fail(L, function, "the run has been collected");
  wk_lua_context(L, wk_lua_state_of(L));
  return *box;
}

/* core.start_program(handle, tensors) gives a run's handle. */
static int start_program(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_program *program = wk_lua_check_program(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  /* It could come between a call's waiting for a tensor and its use of it. */
  if (wk_lua_interrupts_a_call(L))
    wk_lua_fail(L, "start", "cannot be called in a finaliser, a backward pass or a custom op");
  wk_tensor **inputs = lua_newuserdatauv(L, program->inputs.count * sizeof(wk_tensor *), 0);
  wk_started **box = wk_lua_push_owner(L, RUN_TYPE, drop_run);
  for (int i = 0; i < program->inputs.count; i++) {
    lua_rawgeti(L, 2, i + 1);
    inputs[i] = wk_lua_check_tensor(L, state, "start", -1);
    lua_pop(L, 1);
  }
  wk_status status = wk_start(background_of(L, state), program, inputs, box);
  if (status == WK_ERR_MEMORY && wk_lua_reclaim(L, state))
    status = wk_start(background_of(L, state), program, inputs, box);
  wk_lua_try(L, "start", status);
  return 1;
}

static int run_is_ready(lua_State *L) {
  lua_pushboolean(L, wk_started_is_ready(check_run(L, "ready")));
  return 1;
}

/* core.wait_for_run(run) gives what core.run_program would. */
static int wait_for_run(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const wk_tensors *results;
  wk_lua_try(L, "wait", wk_started_wait(check_run(L, "wait"), &results));
  luaL_checkstack(L, results->count + LUA_MINSTACK, "too many results");
  for (int i = 0; i < results->count; i++) {
    if (!results->items[i]) {
      lua_pushnil(L);
      continue;
    }
    wk_tensor **box = wk_lua_push_box(L, state);
    *box = wk_tensor_retain(results->items[i]);
    wk_lua_unwrap_number(L, state);
  }
  return results->count;
}

static int synchronize(lua_State *L) {
  wk_lua_state *state = wk_lua_state_of(L);
  if (state->background)
    wk_lua_try(L, "synchronize", wk_background_synchronize(background_of(L, state)));
  return 0;
}

/* For tests: after core.hold_runs(true), a run begins only when something waits for it. */
static int hold_runs(lua_State *L) {
  wk_background_hold(background_of(L, wk_lua_state_of(L)), lua_toboolean(L, 1));
  return 0;
}

void wk_open_background(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{"start_program", start_program},
                                       {"run_is_ready", run_is_ready},
                                       {"wait_for_run", wait_for_run},
                                       {"drop_run", drop_run},
                                       {"synchronize", synchronize},
                                       {"hold_runs", hold_runs},
                                       {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
