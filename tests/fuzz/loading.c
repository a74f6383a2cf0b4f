#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#include "target.h"
#include "wick_lua.h"

static const char DRIVER[] =
    "local use, limit = ...\n"
    "local wick, core = require 'wick', require 'wick.core'\n"
    "wick.set_memory_limit(limit)\n"
    "wick.set_num_threads(1)\n"
    "local function try(bytes)\n"
    "  local ok, value = pcall(wick.io.loads, bytes)\n"
    "  if ok then return use(wick, value) end\n"
    "  assert(value:find 'loads: the string: ' and not value:find '\\n', value)\n"
    "end\n"
    "return function(bytes)\n"
    "  local before = core.heap_bytes()\n"
    "  try(bytes)\n"
    "  local header = bytes:match('^.*}} *', 9)\n"
    "  local mended = header and string.pack('<I8', #header) .. bytes:sub(9)\n"
    "  if mended and mended ~= bytes then try(mended) end\n"
    "  for _ = 1, 4 do\n"
    "    if core.heap_bytes() == before then return end\n"
    "    collectgarbage()\n"
    "  end\n"
    "  assert(core.heap_bytes() == before, 'memory leaked')\n"
    "end\n";

static lua_State *L;

static void expect_ok(int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

static void start(const char *use) {
  L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 0);
  expect_ok(luaL_loadstring(L, DRIVER));
  expect_ok(luaL_loadstring(L, use));
  lua_pushinteger(L, FUZZ_MEMORY_LIMIT);
  expect_ok(lua_pcall(L, 2, 1, 0));
}

void fuzz_loading(const char *use, const uint8_t *data, size_t size) {
  if (!L) start(use);
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  expect_ok(lua_pcall(L, 1, 0, 0));
}
