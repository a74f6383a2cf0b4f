/* The longer parts of compat.h. Nothing here is compiled for Lua 5.4. */
#include "lua/bind/compat.h"

#include <string.h>

#if LUA_VERSION_NUM == 501

lua_Integer luaL_checkinteger(lua_State *L, int index) {
  int is_whole;
  lua_Integer integer = lua_tointegerx(L, index, &is_whole);
  if (is_whole) return integer;
  luaL_checknumber(L, index);
  return luaL_argerror(L, index, "number has no integer representation");
}

int luaL_newmetatable(lua_State *L, const char *type) {
  if (luaL_getmetatable(L, type) != LUA_TNIL) return false;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushstring(L, type);
  lua_setfield(L, -2, "__name");
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, type);
  return true;
}

int luaL_getsubtable(lua_State *L, int index, const char *name) {
  index = lua_absindex(L, index);
  if (lua_getfield(L, index, name) == LUA_TTABLE) return true;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushvalue(L, -1);
  lua_setfield(L, index, name);
  return false;
}

void luaL_requiref(lua_State *L, const char *name, lua_CFunction open, int is_global) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  /* While `require` is at work on a module, or after it failed, a mark stands in its place. */
  if (lua_getfield(L, -1, name) != LUA_TTABLE) {
    lua_pop(L, 1);
    lua_pushcfunction(L, open);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, name);
  }
  lua_remove(L, -2);
  if (!is_global) return;
  lua_pushvalue(L, -1);
  lua_setglobal(L, name);
}

const char *luaL_tolstring(lua_State *L, int index, size_t *length) {
  if (luaL_callmeta(L, index, "__tostring")) {
    if (!lua_isstring(L, -1)) luaL_error(L, "'__tostring' must return a string");
  } else if (lua_isstring(L, index)) {
    lua_pushvalue(L, index);
  } else if (lua_isnoneornil(L, index) || lua_isboolean(L, index)) {
    lua_pushstring(L, !lua_isboolean(L, index)  ? "nil"
                      : lua_toboolean(L, index) ? "true"
                                                : "false");
  } else {
    lua_pushfstring(L, "%s: %p", luaL_typename(L, index), lua_topointer(L, index));
  }
  return lua_tolstring(L, -1, length);
}

lua_Integer luaL_len(lua_State *L, int index) {
  if (!luaL_callmeta(L, index, "__len")) return (lua_Integer)lua_objlen(L, index);
  int is_whole;
  lua_Integer length = lua_tointegerx(L, -1, &is_whole);
  if (!is_whole) luaL_error(L, "object length is not an integer");
  lua_pop(L, 1);
  return length;
}

size_t lua_stringtonumber(lua_State *L, const char *text) {
  int is_number;
  lua_pushstring(L, text);
  lua_Number number = lua_tonumberx(L, -1, &is_number);
  lua_pop(L, 1);
  if (!is_number) return 0;
  lua_pushnumber(L, number);
  return strlen(text) + 1;
}

char *luaL_buffinitsize(lua_State *L, luaL_Buffer *buffer, size_t room) {
  char *bytes = lua_newuserdata(L, room);
  *buffer = (luaL_Buffer){L, lua_gettop(L), bytes, 0, room};
  return bytes;
}

void luaL_addlstring(luaL_Buffer *buffer, const char *bytes, size_t size) {
  if (size == 0) return;
  if (size > buffer->room - buffer->size) {
    buffer->room = 2 * buffer->room + size;
    buffer->bytes = memcpy(lua_newuserdata(buffer->L, buffer->room), buffer->bytes, buffer->size);
    lua_replace(buffer->L, buffer->index);
  }
  memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
}

void luaL_pushresultsize(luaL_Buffer *buffer, size_t added) {
  lua_pushlstring(buffer->L, buffer->bytes, buffer->size + added);
  lua_remove(buffer->L, buffer->index);
}

/* In a finaliser this raises. Elsewhere it does nothing, as there is no such mode. */
static int set_no_mode(lua_State *L) {
  luaJIT_setmode(L, 0, LUAJIT_MODE_MAX);
  return 0;
}

static bool is_finalising(lua_State *L) {
  if (!lua_checkstack(L, 2)) return true;
  if (lua_cpcall(L, set_no_mode, NULL) == LUA_OK) return false;
  lua_pop(L, 1);
  return true;
}

#elif LUA_VERSION_NUM == 503

static int do_nothing(lua_State *L) {
  (void)L;
  return 0;
}

static void unhook(lua_State *L, lua_Debug *event) {
  (void)event;
  lua_sethook(L, NULL, 0, 0);
}

static bool are_hooks_ignored(lua_State *L) {
  lua_sethook(L, unhook, LUA_MASKCALL, 0);
  lua_pushcfunction(L, do_nothing);
  if (lua_pcall(L, 0, 0, 0) != LUA_OK) lua_pop(L, 1);
  if (lua_gethook(L) != unhook) return false;
  unhook(L, NULL);
  return true;
}

/* A finaliser stops the collector, as the host may too. It also ignores hooks, and marks the frame
 * that it interrupted, if there is one. A coroutine that it resumes shows neither. */
static bool is_finalising(lua_State *L) {
  if ((lua_gc)(L, LUA_GCISRUNNING, 0)) return false;
  if (!lua_checkstack(L, 1) || L != wk_lua_main_thread(L)) return true;
  if (!lua_gethook(L)) return are_hooks_ignored(L); /* replacing a hook would restart its count */
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "n", &frame);
    if (frame.name && strcmp(frame.name, "__gc") == 0) return true;
  }
  return false;
}

#endif

#if LUA_VERSION_NUM < 504

int wk_lua_gc(lua_State *L, int what, int amount, ...) {
  if (what == LUA_GCCOUNT || what == LUA_GCCOUNTB) return (lua_gc)(L, what, 0);
  if (what == LUA_GCGEN || what == LUA_GCINC) return LUA_GCINC;
  if (is_finalising(L)) return -1;
  /* In LuaJIT, collecting restarts a collector that was stopped. */
  bool stays_stopped = what != LUA_GCRESTART && !(lua_gc)(L, LUA_GCISRUNNING, 0);
  int result = (lua_gc)(L, what, amount);
  if (stays_stopped) (lua_gc)(L, LUA_GCSTOP, 0);
  return result;
}

int lua_getiuservalue(lua_State *L, int index, int n) {
  lua_getuservalue(L, index);
  int type = lua_rawgeti(L, -1, n);
  lua_remove(L, -2);
  return type;
}

int lua_setiuservalue(lua_State *L, int index, int n) {
  lua_getuservalue(L, index);
  lua_insert(L, -2);
  lua_rawseti(L, -2, n);
  lua_pop(L, 1);
  return true;
}

int luaL_typeerror(lua_State *L, int index, const char *expected) {
  const char *given = luaL_typename(L, index);
  return luaL_argerror(L, index, lua_pushfstring(L, "%s expected, got %s", expected, given));
}

/* The values to be closed, of all the calls under way. None of those can yield. */
static const char CLOSING[] = "wick.closing";

void lua_toclose(lua_State *L, int index) {
  index = lua_absindex(L, index);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, CLOSING);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
  lua_pop(L, 1);
}

static int call_and_close(lua_State *L) {
  int list = lua_upvalueindex(2), others = (int)lua_rawlen(L, list);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0), count = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  for (int last; (last = (int)lua_rawlen(L, list)) > others; lua_settop(L, count)) {
    lua_rawgeti(L, list, last);
    lua_pushnil(L);
    lua_rawseti(L, list, last);
    luaL_callmeta(L, -1, "__close");
  }
  return status == LUA_OK ? count : lua_error(L);
}

void wk_lua_allow_closing(lua_State *L, const luaL_Reg *functions) {
  for (; functions->name; functions++) {
    lua_getfield(L, -1, functions->name);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, CLOSING);
    lua_pushcclosure(L, call_and_close, 2);
    lua_setfield(L, -2, functions->name);
  }
}

#endif
