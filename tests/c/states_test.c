/* Lua states on threads of their own. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>

#include "suite.h"
#include "wick_lua.h"

enum { STATES = 3 };

/* Each meets the others while its own modes are in force. */
static const char SCRIPT[] =
    "local number, meet = ...\n"
    "local wick = require 'wick'\n"
    "wick.manual_seed(number)\n"
    "wick.nn.init.set_default(function(t) t:fill_(number) end, wick.nn.init.zeros_)\n"
    "local guard = number % 2 == 0 and wick.no_grad or wick.enable_grad\n"
    "guard(function() meet() assert(wick.is_grad_enabled() == (number % 2 == 1)) meet() end)\n"
    "local program, layer = wick.static.Program(), wick.nn.Linear(64, 64)\n"
    "wick.static.name_scope('state' .. number, function()\n"
    "  meet() program:output('y', layer(program:input('x', {'n', 64})):sum()) meet()\n"
    "end)\n"
    "for other = 1, 3 do\n"
    "  assert((tostring(program):find('state' .. other) ~= nil) == (other == number))\n"
    "end\n"
    "for rows = 1, 40 do\n"
    "  local x, total = wick.ones(rows, 64), rows * 4096 * number\n"
    "  assert(program(x):item() == total and layer(x):sum():item() == total)\n"
    "end\n"
    "for _ = 1, 100 do wick.profiler.Counter('shared'):add(number) end\n"
    "meet() assert(wick.profiler.stats().shared == 600)\n"
    "assert(wick.initial_seed() == number)";

static pthread_barrier_t barrier;

typedef struct host {
  pthread_t thread;
  int number;
  char problem[256];
} host;

static int meet(lua_State *L) {
  (void)L;
  pthread_barrier_wait(&barrier);
  return 0;
}

static void *run_script(void *data) {
  host *self = data;
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  luaL_loadstring(L, SCRIPT);
  lua_pushinteger(L, self->number);
  lua_pushcfunction(L, meet);
  if (lua_pcall(L, 2, 0, 0) != LUA_OK)
    snprintf(self->problem, sizeof self->problem, "%s", lua_tostring(L, -1));
  lua_close(L);
  return NULL;
}

START_TEST(each_keeps_its_modes_while_they_build_and_run_at_once) {
  host hosts[STATES] = {0};
  pthread_barrier_init(&barrier, NULL, STATES);
  for (int i = 0; i < STATES; i++) {
    hosts[i].number = i + 1;
    ck_assert_int_eq(pthread_create(&hosts[i].thread, NULL, run_script, &hosts[i]), 0);
  }
  for (int i = 0; i < STATES; i++) pthread_join(hosts[i].thread, NULL);
  for (int i = 0; i < STATES; i++) ck_assert_str_eq(hosts[i].problem, "");
  pthread_barrier_destroy(&barrier);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, each_keeps_its_modes_while_they_build_and_run_at_once);
}
