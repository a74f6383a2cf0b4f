#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"
#include "wick_lua.h"

/* A message may quote its input, so words that are in that prove nothing. */
static const char DRIVER[] =
    "local read, limit = ...\n"
    "local wick, core = require 'wick', require 'wick.core'\n"
    "wick.set_memory_limit(limit)\n"
    "wick.set_num_threads(1)\n"
    "local function is_refusal(message, bytes)\n"
    "  local function says(fault) return message:find(fault) and not bytes:find(fault) end\n"
    "  return type(message) == 'string' and not message:find '\\n'\n"
    "    and not says '%.lua:%d+: ' and not says 'stack overflow'\n"
    "end\n"
    "return function(bytes)\n"
    "  local before = core.heap_bytes()\n"
    "  do\n"
    "    local ok, problem = pcall(read, wick, bytes)\n"
    "    assert(ok or is_refusal(problem, bytes), problem)\n"
    "  end\n"
    "  for _ = 1, 4 do\n"
    "    if core.heap_bytes() <= before then return end\n"
    "    collectgarbage()\n"
    "  end\n"
    "  assert(core.heap_bytes() <= before, 'memory leaked')\n"
    "end\n";

static lua_State *L;

#ifdef WITH_LIBFUZZER
/* The compiler's coverage stops at the interpreter, so steps from line to line are counted here. */
__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t steps[1 << 16];

static void count_step(lua_State *state, lua_Debug *frame) {
  static size_t previous;
  lua_getinfo(state, "S", frame);
  size_t here = frame->srclen * 7919 + (size_t)frame->lastlinedefined * 131 + frame->currentline;
  steps[(here * 31 + previous) % sizeof steps]++;
  previous = here;
}
#endif

static void expect_ok(int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

static void start(const char *chunk) {
  L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  expect_ok(luaL_loadstring(L, DRIVER));
  expect_ok(luaL_loadbuffer(L, chunk, strlen(chunk), "=target"));
  lua_pushinteger(L, FUZZ_MEMORY_LIMIT);
  expect_ok(lua_pcall(L, 2, 1, 0));
#ifdef WITH_LIBFUZZER
  lua_sethook(L, count_step, LUA_MASKLINE, 0);
#endif
}

void fuzz_reading(const char *chunk, const uint8_t *data, size_t size) {
  if (!L) start(chunk);
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  expect_ok(lua_pcall(L, 1, 0, 0));
}
