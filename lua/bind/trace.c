/* Tracing a Lua function. */
#include "graph/trace.h"

#include "lua/bind/program.h"

static const char FUNCTION[] = "trace";

/* The stack of `record`. */
enum { TRACE = 1, BODY, INPUTS, OPTIONS };

static const char *text_field(lua_State *L, int index, const char *name) {
  lua_getfield(L, index, name);
  return luaL_checkstring(L, -1);
}

/* From {name, shape, dtype} on top of the stack, which wick.spec has checked. */
static wk_tensor *add_spec(lua_State *L, wk_trace *trace) {
  int spec = lua_gettop(L);
  const char *name = text_field(L, spec, "name");
  wk_dtype dtype;
  wk_lua_try(L, FUNCTION, wk_dtype_named(text_field(L, spec, "dtype"), &dtype));
  lua_getfield(L, spec, "shape");
  luaL_checktype(L, -1, LUA_TTABLE);
  int64_t shape[WK_MAX_DIMS];
  int ndim = (int)wk_min((int64_t)lua_rawlen(L, -1), WK_MAX_DIMS + 1);
  for (int i = 0; i < ndim && i < WK_MAX_DIMS; i++) {
    if (lua_rawgeti(L, -1, i + 1) == LUA_TSTRING)
      wk_lua_try(L, FUNCTION, wk_trace_free_size(trace, lua_tostring(L, -1), &shape[i]));
    else
      shape[i] = wk_max(luaL_checkinteger(L, -1), -1);
    lua_pop(L, 1);
  }
  wk_tensor *symbolic;
  wk_lua_try(L, FUNCTION, wk_trace_input(trace, name, dtype, ndim, shape, &symbolic));
  return symbolic;
}

static void push_symbolic_inputs(lua_State *L, wk_lua_state *state, wk_trace *trace) {
  lua_newtable(L);
  int list = lua_gettop(L);
  for (int i = 1; lua_rawgeti(L, INPUTS, i) != LUA_TNIL; i++) {
    wk_tensor *example = wk_lua_to_tensor(L, state, FUNCTION, -1), *symbolic = NULL;
    if (example)
      wk_lua_try(L, FUNCTION, wk_trace_input_like(trace, "", example, &symbolic));
    else
      symbolic = add_spec(L, trace);
    wk_tensor **box = wk_lua_push_box(L, state);
    *box = wk_tensor_retain(symbolic);
    lua_rawseti(L, list, i);
    lua_settop(L, list);
  }
  lua_settop(L, list);
}

/* Runs protected, so it may raise while the trace is open. */
static int record(lua_State *L) {
  wk_lua_state *state = wk_lua_state_of(L);
  wk_trace *trace = lua_touserdata(L, TRACE);
  wk_program_options options = wk_lua_read_options(L, FUNCTION, OPTIONS);
  wk_program **box = wk_lua_push_program_box(L);
  int handle = lua_gettop(L), outputs = handle + 1, names = handle + 2;
  lua_pushvalue(L, BODY);
  push_symbolic_inputs(L, state, trace);
  lua_call(L, 1, 2);
  luaL_checktype(L, outputs, LUA_TTABLE);
  luaL_checktype(L, names, LUA_TTABLE);
  for (int i = 1; lua_rawgeti(L, outputs, i) != LUA_TNIL; i++) {
    lua_rawgeti(L, names, i);
    const char *name = luaL_checkstring(L, -1);
    wk_lua_try(L, FUNCTION,
               wk_trace_output(trace, name, wk_lua_check_tensor(L, state, FUNCTION, -2)));
    lua_settop(L, names);
  }
  wk_lua_try(L, FUNCTION, wk_trace_finish(trace, &options, box));
  lua_settop(L, handle);
  return 1;
}

/* core.trace(body, inputs, options) gives a program's handle. An input is a spec or an example
 * tensor. `body` gets an array of their symbolic tensors, and returns the outputs and their names.
 */
static int trace_function(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  luaL_checktype(L, 3, LUA_TTABLE);
  lua_settop(L, 3);
  lua_pushlightuserdata(L, state);
  lua_pushcclosure(L, record, 1);
  lua_insert(L, 1);
  wk_trace *trace;
  wk_lua_try(L, FUNCTION, wk_trace_begin(wk_lua_context(L, state), &trace));
  lua_pushlightuserdata(L, trace);
  lua_insert(L, 2);
  /* No yield can cross this call, so the trace cannot leak into another coroutine's work. */
  int status = lua_pcall(L, OPTIONS, 1, 0);
  wk_trace_end(trace);
  return status == LUA_OK ? 1 : lua_error(L);
}

void wk_open_trace(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{"trace", trace_function}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
