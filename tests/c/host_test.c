#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suite.h"
#include "wick_lua.h"

static lua_State *open_lua(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  lua_pop(L, 1);
  return L;
}

static void run(lua_State *L, const char *code) {
  ck_assert_msg(luaL_dostring(L, code) == LUA_OK, "%s", lua_tostring(L, -1));
}

static void count_release(void *owner) { ++*(int *)owner; }

START_TEST(a_script_works_on_the_hosts_memory) {
  float samples[] = {1, 2, 3};
  int releases = 0;
  wk_context *ctx;
  wk_tensor *t;
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(
      wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){3}, samples, count_release, &releases, &t));
  lua_State *L = open_lua();
  wk_lua_push(L, t);
  ck_assert_ptr_eq(wk_lua_check(L, -1), t);
  lua_setglobal(L, "samples");
  wk_tensor_release(t);
  wk_context_free(ctx);

  run(L, "assert(wick == nil and samples:mul_(2):sum():item() == 12)");
  ck_assert_mem_eq(samples, ((float[]){2, 4, 6}), sizeof samples);
  ck_assert_int_eq(releases, 0);
  lua_close(L);
  ck_assert_int_eq(releases, 1);
}

START_TEST(a_tensor_outlives_its_state_and_serves_another) {
  lua_State *first = open_lua(), *second = open_lua();
  run(first, "return require('wick').arange(5)[{{2, 4}}]");
  wk_tensor *t = wk_tensor_retain(wk_lua_check(first, -1));
  lua_close(first);
  ck_assert_int_eq(wk_tensor_dtype(t), WK_INT64);
  ck_assert_int_eq(((int64_t *)wk_tensor_data(t))[2], 3);
  wk_lua_push(second, t);
  wk_tensor_release(t);
  lua_setglobal(second, "t");
  run(second, "assert((t * t):sum():item() == 14)");
  lua_close(second);
}

static int count_dims(lua_State *L) {
  lua_pushinteger(L, wk_tensor_ndim(wk_lua_check(L, 1)));
  return 1;
}

START_TEST(checking_anything_else_raises) {
  lua_State *L = open_lua();
  lua_register(L, "count_dims", count_dims);
  run(L, "local x = require('wick').ones(1, 2)\n"
         "assert(count_dims(x) == 2)\n"
         "for _, other in ipairs{1, {}, io.stdout} do\n"
         "  assert(select(2, pcall(count_dims, other)):find 'tensor expected')\n"
         "end\n"
         "x:free()\n"
         "assert(select(2, pcall(count_dims, x)):find 'freed')");
  lua_close(L);
}

static int note_outcome(lua_State *L) {
  *(bool *)lua_touserdata(L, lua_upvalueindex(1)) = !lua_toboolean(L, 1) && lua_isstring(L, 2);
  return 0;
}

START_TEST(a_finaliser_that_runs_after_ours_gets_an_error) {
  bool refused = false;
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_pushlightuserdata(L, &refused);
  lua_pushcclosure(L, note_outcome, 1);
  lua_setglobal(L, "note");
  run(L, "older = setmetatable({}, {__gc = function() note(pcall(wick.ones, 1)) end})");
  luaL_requiref(L, "wick", luaopen_wick, 1);
  lua_close(L);
  ck_assert(refused);
}

/* Its runs begin only when something waits for them. */
static lua_State *open_with_a_counter(void) {
  lua_State *L = open_lua();
  run(L, "wick = require 'wick'\n"
         "require('wick.core').hold_runs(true)\n"
         "total = wick.zeros(1)\n"
         "add = wick.static.trace(function(x) total:add_(x) end, {wick.spec('x', {1})})");
  return L;
}

START_TEST(checking_a_tensor_waits_for_the_runs_that_use_it) {
  lua_State *L = open_with_a_counter();
  run(L, "x = wick.ones(1); started = add:start(x); return x, total");
  *(float *)wk_tensor_data(wk_lua_check(L, -2)) = 5;
  run(L, "assert(not started:ready())");
  ck_assert_float_eq(*(float *)wk_tensor_data(wk_lua_check(L, -1)), 1);
  lua_close(L);
}

START_TEST(two_tensors_over_the_hosts_memory_are_kept_in_order) {
  float samples[] = {1, 2};
  int releases = 0;
  wk_context *ctx;
  ASSERT_OK(wk_context_new(&ctx));
  lua_State *L = open_with_a_counter();
  for (int i = 0; i < 2; i++) {
    wk_tensor *t;
    ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){2 - i}, samples + i, count_release,
                               &releases, &t));
    wk_lua_push(L, t);
    lua_setglobal(L, i ? "part" : "whole");
    wk_tensor_release(t);
  }
  wk_context_free(ctx);
  run(L, "local negate = wick.static.trace(wick.neg_, {wick.spec('x', {2})})\n"
         "negate:start(whole)\n"
         "assert(part:item() == -2)\n"
         "negate:start(whole)");
  lua_close(L);
  ck_assert_int_eq(releases, 2);
}

/* ThreadSanitizer does not let the child of a process with threads start one. */
#ifdef __SANITIZE_THREAD__
#define START_IN_CHILD "add{2}"
#else
#define START_IN_CHILD "add:start{2}"
#endif

START_TEST(a_child_of_fork_has_the_results_and_can_start_more) {
  lua_State *L = open_with_a_counter();
  run(L, "started = add:start{1}");
  pid_t child = fork();
  if (child == 0) {
    int failed =
        luaL_dostring(L, "assert(started:ready());" START_IN_CHILD "; assert(total:item() == 3)");
    lua_close(L);
    _exit(failed);
  }
  int status;
  ck_assert_int_eq(waitpid(child, &status, 0), child);
  ck_assert_int_eq(status, 0);
  run(L, "add:start{4}; assert(total:item() == 5)");
  lua_close(L);
}

START_TEST(a_run_happens_at_once_if_no_thread_can_start) {
  lua_State *L = open_with_a_counter();
  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
  pthread_setattr_default_np(&impossible);
  run(L, "assert(add:start{1}:ready() and total:item() == 1)");
  pthread_setattr_default_np(&usual);
  run(L, "assert(not add:start{1}:ready() and total:item() == 2)");
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  lua_close(L);
}

START_TEST(a_finaliser_cannot_start_a_run) {
  lua_State *L = open_with_a_counter();
  run(L, "setmetatable({}, {__gc = function() _, problem = pcall(add.start, add, {1}) end})\n"
         "collectgarbage()\n"
         "assert(problem:find 'start: cannot be called in a finaliser')");
  lua_close(L);
}

START_TEST(a_hook_outlives_its_state_and_is_refused_elsewhere) {
  lua_State *L = open_lua();
  run(L, "local x = require('wick').ones(1, {requires_grad = true})\n"
         "x:register_hook(function(g) return g * x end)\n"
         "return x");
  wk_tensor *t = wk_tensor_retain(wk_lua_check(L, -1));
  lua_close(L);

  wk_context *ctx;
  ASSERT_OK(wk_context_new(&ctx));
  wk_value root = {.kind = WK_TENSOR, .tensor = t};
  ck_assert_int_eq(wk_run_op(ctx, "backward", &root, 1, NULL, &(int){0}), WK_ERR_STATE);
  ck_assert_ptr_nonnull(strstr(wk_last_error(), "not from C"));
  wk_context_free(ctx);

  L = open_lua();
  wk_lua_push(L, t);
  lua_setglobal(L, "x");
  run(L, "assert(select(2, pcall(x.backward, x)):find 'not in this Lua state')");
  lua_close(L);
  wk_tensor_release(t);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, a_hook_outlives_its_state_and_is_refused_elsewhere);
  tcase_add_test(tests, checking_a_tensor_waits_for_the_runs_that_use_it);
  tcase_add_test(tests, two_tensors_over_the_hosts_memory_are_kept_in_order);
  tcase_add_test(tests, a_child_of_fork_has_the_results_and_can_start_more);
  tcase_add_test(tests, a_run_happens_at_once_if_no_thread_can_start);
  tcase_add_test(tests, a_finaliser_cannot_start_a_run);
  tcase_add_test(tests, a_script_works_on_the_hosts_memory);
  tcase_add_test(tests, a_tensor_outlives_its_state_and_serves_another);
  tcase_add_test(tests, checking_anything_else_raises);
  tcase_add_test(tests, a_finaliser_that_runs_after_ours_gets_an_error);
}
