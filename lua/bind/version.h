/* Refusing a Lua other than the one that the module was built for. */
#ifndef WK_BIND_VERSION_H
#define WK_BIND_VERSION_H

#include <lauxlib.h>

/* Raises unless the host's Lua is ours. Call it before anything else at each way in. */
void wk_lua_check_version(lua_State *L);
#undef luaL_checkversion
#define luaL_checkversion wk_lua_check_version

/* The functions that some Lua lacks are weak, so that the module loads and can say what is wrong.
 * Otherwise the loader would stop at the first of them, with "undefined symbol". */
#pragma weak luaL_loadbufferx
#pragma weak luaL_loadfilex
#pragma weak luaL_setfuncs
#pragma weak luaL_setmetatable
#pragma weak luaL_testudata
#pragma weak luaL_traceback
#pragma weak lua_copy
#pragma weak lua_isyieldable
#pragma weak lua_tointegerx
#pragma weak lua_tonumberx
#pragma weak lua_version

#if LUA_VERSION_NUM == 501
#include <luajit.h>
#pragma weak luaJIT_setmode
#pragma weak lua_call
#pragma weak lua_cpcall
#pragma weak lua_getfenv
#pragma weak lua_insert
#pragma weak lua_newuserdata
#pragma weak lua_objlen
#pragma weak lua_pcall
#pragma weak lua_remove
#pragma weak lua_replace
#pragma weak lua_setfenv
#pragma weak lua_tonumber
#else
#pragma weak luaL_buffinitsize
#pragma weak luaL_checkversion_
#pragma weak luaL_getsubtable
#pragma weak luaL_len
#pragma weak luaL_prepbuffsize
#pragma weak luaL_pushresultsize
#pragma weak luaL_requiref
#pragma weak luaL_tolstring
#pragma weak lua_absindex
#pragma weak lua_callk
#pragma weak lua_compare
#pragma weak lua_getglobal
#pragma weak lua_geti
#pragma weak lua_isinteger
#pragma weak lua_len
#pragma weak lua_pcallk
#pragma weak lua_rawgetp
#pragma weak lua_rawlen
#pragma weak lua_rawsetp
#pragma weak lua_rotate
#pragma weak lua_setglobal
#pragma weak lua_seti
#pragma weak lua_stringtonumber
#endif

#if LUA_VERSION_NUM == 503
#pragma weak lua_getuservalue
#pragma weak lua_newuserdata
#pragma weak lua_setuservalue
#elif LUA_VERSION_NUM == 504
#pragma weak luaL_typeerror
#pragma weak lua_getiuservalue
#pragma weak lua_newuserdatauv
#pragma weak lua_setiuservalue
#pragma weak lua_toclose
#endif

#endif
