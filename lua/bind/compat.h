/* The binding is written for Lua 5.4. This gives the same API, with the same meaning, on 5.3 and
 * LuaJIT. Include it in place of Lua's own headers. */
#ifndef WK_BIND_COMPAT_H
#define WK_BIND_COMPAT_H

#include <lauxlib.h>
#include <lua.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "lua/bind/version.h"

#if LUA_VERSION_NUM == 501 /* ---- What LuaJIT lacks ---- */

#define lua_Integer long long
typedef unsigned long long lua_Unsigned;
#define LUA_MININTEGER INT64_MIN
#define LUA_MAXINTEGER INT64_MAX
#define LUA_LOADED_TABLE "_LOADED"
#define LUA_PRELOAD_TABLE "_PRELOAD"

static inline int lua_absindex(lua_State *L, int index) {
  return index > 0 || index <= LUA_REGISTRYINDEX ? index : lua_gettop(L) + index + 1;
}

/* Getters give the type of what they pushed. Being pure, asking costs nothing where it is unused.
 */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
LUA_API int(lua_type)(lua_State *L, int index) __attribute__((pure));
static inline int wk_lua_top_type(lua_State *L) { return lua_type(L, -1); }
#define lua_getfield(L, index, key) ((lua_getfield)(L, index, key), wk_lua_top_type(L))
#define lua_gettable(L, index) ((lua_gettable)(L, index), wk_lua_top_type(L))
#define lua_rawget(L, index) ((lua_rawget)(L, index), wk_lua_top_type(L))
#define lua_rawgeti(L, index, n) ((lua_rawgeti)(L, index, n), wk_lua_top_type(L))
#define luaL_getmetafield(L, index, key)                                                           \
  ((luaL_getmetafield)(L, index, key) ? wk_lua_top_type(L) : LUA_TNIL)
#define lua_rawlen lua_objlen
#define lua_pushglobaltable(L) lua_pushvalue(L, LUA_GLOBALSINDEX)

static inline int lua_rawgetp(lua_State *L, int index, const void *key) {
  index = lua_absindex(L, index);
  lua_pushlightuserdata(L, (void *)key);
  return lua_rawget(L, index);
}

static inline void lua_rawsetp(lua_State *L, int index, const void *key) {
  index = lua_absindex(L, index);
  lua_pushlightuserdata(L, (void *)key);
  lua_insert(L, -2);
  lua_rawset(L, index);
}

static inline int lua_geti(lua_State *L, int index, lua_Integer n) {
  index = lua_absindex(L, index);
  lua_pushinteger(L, n);
  return lua_gettable(L, index);
}

#define lua_numbertointeger(number, integer)                                                       \
  ((number) >= -0x1p63 && (number) < 0x1p63 && (*(integer) = (lua_Integer)(number), 1))

/* LuaJIT's own would drop a fraction. */
static inline lua_Integer wk_lua_tointegerx(lua_State *L, int index, int *is_whole) {
  int is_number;
  lua_Number number = lua_tonumberx(L, index, &is_number);
  lua_Integer integer = 0;
  bool fits = is_number && lua_numbertointeger(number, &integer) && integer == number;
  if (is_whole) *is_whole = fits;
  return fits ? integer : 0;
}
#define lua_tointegerx wk_lua_tointegerx
#define lua_tointeger(L, index) wk_lua_tointegerx(L, index, NULL)

/* Any whole number counts, but for -0, which would lose its sign. */
static inline int lua_isinteger(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TNUMBER) return false;
  lua_Number number = lua_tonumber(L, index);
  lua_Integer integer;
  return lua_numbertointeger(number, &integer) && integer == number &&
         (integer != 0 || !signbit(number));
}

/* Where that sign cannot matter, -0 is to be an integer too: here it is what `-n` gives for 0. */
static inline bool wk_lua_is_minus_zero(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TNUMBER && lua_tonumber(L, index) == 0 &&
         !lua_isinteger(L, index);
}

#define luaL_checkinteger wk_lua_checkinteger
#define luaL_optinteger(L, index, usual) luaL_opt(L, luaL_checkinteger, index, usual)
#define luaL_newmetatable wk_lua_newmetatable
#define luaL_getsubtable wk_lua_getsubtable
#define luaL_requiref wk_lua_requiref
#define luaL_tolstring wk_lua_tolstring
#define luaL_len wk_lua_len
#define lua_stringtonumber wk_lua_stringtonumber
lua_Integer luaL_checkinteger(lua_State *L, int index);
int luaL_newmetatable(lua_State *L, const char *type);
int luaL_getsubtable(lua_State *L, int index, const char *name);
void luaL_requiref(lua_State *L, const char *name, lua_CFunction open, int is_global);
const char *luaL_tolstring(lua_State *L, int index, size_t *length);
lua_Integer luaL_len(lua_State *L, int index);
size_t lua_stringtonumber(lua_State *L, const char *text);

/* LuaJIT's buffer cannot be given a size. This one is a userdata at `index`. */
typedef struct wk_lua_buffer {
  lua_State *L;
  int index;
  char *bytes;
  size_t size, room;
} wk_lua_buffer;
#define luaL_Buffer wk_lua_buffer
#define luaL_buffinitsize wk_lua_buffinitsize
#define luaL_addlstring wk_lua_addlstring
#define luaL_pushresultsize wk_lua_pushresultsize
#define luaL_buffinit(L, buffer) ((void)luaL_buffinitsize(L, buffer, 256))
#define luaL_pushresult(buffer) luaL_pushresultsize(buffer, 0)
#undef luaL_addchar
#undef luaL_addsize
#pragma GCC poison luaL_addchar luaL_addsize luaL_addstring luaL_addvalue luaL_prepbuffer
char *luaL_buffinitsize(lua_State *L, luaL_Buffer *buffer, size_t room);
void luaL_addlstring(luaL_Buffer *buffer, const char *bytes, size_t size);
void luaL_pushresultsize(luaL_Buffer *buffer, size_t added);

/* A userdata's environment, which must be a table, serves as its one user value. */
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv

/* The thread whose hook an interpreter sets. LuaJIT has one hook for all. */
static inline lua_State *wk_lua_main_thread(lua_State *L) { return L; }

#else

#define wk_lua_is_minus_zero(L, index) false

static inline lua_State *wk_lua_main_thread(lua_State *L) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *main_thread = lua_tothread(L, -1);
  lua_pop(L, 1);
  return main_thread;
}

#endif

#if LUA_VERSION_NUM < 504 /* ---- What both lack ---- */

/* The user values are kept in a table. */
static inline void *wk_lua_newuserdatauv(lua_State *L, size_t size, int count) {
  void *block = lua_newuserdata(L, size);
  if (count == 0) return block;
  lua_createtable(L, count, 0);
  lua_setuservalue(L, -2);
  return block;
}
#define lua_newuserdatauv wk_lua_newuserdatauv
#define lua_getiuservalue wk_lua_getiuservalue
#define lua_setiuservalue wk_lua_setiuservalue
#define luaL_typeerror wk_lua_typeerror
int lua_getiuservalue(lua_State *L, int index, int n);
int lua_setiuservalue(lua_State *L, int index, int n);
int luaL_typeerror(lua_State *L, int index, const char *expected);

/* As in 5.4, it does nothing in a finaliser and gives -1. The mode is always incremental. */
enum { LUA_GCGEN = 10, LUA_GCINC };
int wk_lua_gc(lua_State *L, int what, int amount, ...);
#define lua_gc(...) wk_lua_gc(__VA_ARGS__, 0)

/* lua_toclose works only in functions that were named to wk_lua_allow_closing, which finds them in
 * the table on top of the stack. */
#define lua_toclose wk_lua_toclose
void lua_toclose(lua_State *L, int index);
void wk_lua_allow_closing(lua_State *L, const luaL_Reg *functions);

#else

#define wk_lua_allow_closing(L, functions) ((void)0)

#endif

#endif
