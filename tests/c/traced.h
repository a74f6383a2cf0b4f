/* Programs that a test writes in Lua and then runs, and looks into, from C. */
#ifndef WK_TESTS_TRACED_H
#define WK_TESTS_TRACED_H

#include <lauxlib.h>
#include <lualib.h>

#include "graph/plan.h"
#include "lua/bind/program.h"
#include "suite.h"
#include "wick_lua.h"

enum { LENGTH = 4096 };

static wk_context *ctx;

static inline void open_context(void) { ASSERT_OK(wk_context_new(&ctx)); }
static inline void close_context(void) { wk_context_free(ctx); }

/* `body` is that of a function of `x`, a vector of LENGTH, in which `on(stream, fn, ...)` calls
 * `fn` on a stream. Nothing fuses unless `options` say otherwise. The Lua state is closed again by
 * the time that this returns. */
static inline wk_program *trace(const char *body, const char *options) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  const char *code =
      lua_pushfstring(L,
                      "local function on(name, ...) return wick.Stream(name):run(...) end\n"
                      "return wick.static.trace(function(x) %s end, {wick.spec('x', {%d})}, "
                      "{passes = {'dead_code'}, %s})"
                      "._handle",
                      body, LENGTH, options);
  ck_assert_msg(luaL_dostring(L, code) == LUA_OK, "%s", lua_tostring(L, -1));
  wk_program *program = wk_program_retain(wk_lua_check_program(L, -1));
  lua_close(L);
  return program;
}

/* Gives the last element of the result, for an input that is `value` throughout. */
static inline wk_status run_on(wk_context *context, wk_program *program, float value,
                               float *result) {
  wk_tensor *x, *y = NULL;
  WK_TRY(wk_tensor_new(context, WK_FLOAT32, 1, (int64_t[]){LENGTH}, &x));
  for (int i = 0; i < LENGTH; i++) ((float *)x->data)[i] = value;
  wk_status status = wk_program_run(context, program, &x, 1, &y, 1);
  if (status == WK_OK) *result = ((float *)y->data)[y->numel - 1];
  wk_tensor_release(y);
  wk_tensor_release(x);
  return status;
}

static inline bool gives(wk_context *context, wk_program *program, float value, float expected) {
  float result;
  return run_on(context, program, value, &result) == WK_OK && result == expected;
}

static inline wk_plan *plan_of(wk_program *program) {
  float result;
  ASSERT_OK(run_on(ctx, program, 1, &result));
  return program->schedule->segments.items[0].plans[0];
}

#endif
