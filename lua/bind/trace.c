/* Tracing a Lua function. */
#include "graph/trace.h"

#include "graph/recording.h"
#include "lua/bind/program.h"

static const char FUNCTION[] = "trace";

/* The stack of `record`. The last is a program's options, or a block's shared tensors. */
enum { TRACE = 1, BODY, INPUTS, SETTING };

static const char *text_field(lua_State *L, int index, const char *name) {
  lua_getfield(L, index, name);
  return luaL_checkstring(L, -1);
}

wk_tensor *wk_lua_add_spec(lua_State *L, const char *function, wk_trace *trace, int spec) {
  int top = lua_gettop(L);
  const char *name = text_field(L, spec, "name");
  wk_dtype dtype;
  wk_lua_try(L, function, wk_dtype_named(text_field(L, spec, "dtype"), &dtype));
  lua_getfield(L, spec, "shape");
  luaL_checktype(L, -1, LUA_TTABLE);
  int64_t shape[WK_MAX_DIMS];
  int ndim = (int)wk_min((int64_t)lua_rawlen(L, -1), WK_MAX_DIMS + 1);
  for (int i = 0; i < ndim && i < WK_MAX_DIMS; i++) {
    if (lua_rawgeti(L, -1, i + 1) == LUA_TSTRING)
      wk_lua_try(L, function, wk_trace_free_size(trace, lua_tostring(L, -1), &shape[i]));
    else
      shape[i] = wk_max(luaL_checkinteger(L, -1), -1);
    lua_pop(L, 1);
  }
  wk_tensor *symbolic;
  wk_lua_try(L, function, wk_trace_input(trace, name, dtype, ndim, shape, &symbolic));
  lua_settop(L, top);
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
      symbolic = wk_lua_add_spec(L, FUNCTION, trace, lua_gettop(L));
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
  wk_program **box = wk_lua_push_program_box(L);
  int handle = lua_gettop(L), outputs = handle + 1, names = handle + 2;
  lua_pushvalue(L, BODY);
  push_symbolic_inputs(L, state, trace);
  if (!lua_istable(L, SETTING)) wk_lua_try(L, FUNCTION, wk_trace_take_shared(trace));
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
  wk_lua_try(L, FUNCTION, wk_trace_finish(trace, box));
  lua_settop(L, handle);
  return 1;
}

/* Pushes `record` and its arguments, with a place for the trace. Nothing may raise after this until
 * the trace has ended. */
static void prepare_record(lua_State *L, wk_lua_state *state, int setting) {
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_pushlightuserdata(L, state);
  lua_pushcclosure(L, record, 1);
  lua_pushnil(L);
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 2);
  lua_pushvalue(L, setting);
}

static void run_record(lua_State *L, wk_status begun, wk_trace *trace) {
  lua_pushlightuserdata(L, trace);
  lua_replace(L, -1 - SETTING);
  /* No yield can cross this call, so the trace cannot leak into another coroutine's work. */
  int status = begun == WK_OK ? lua_pcall(L, SETTING, 1, 0) : LUA_OK;
  wk_trace_end(trace);
  wk_lua_try(L, FUNCTION, begun);
  if (status != LUA_OK) lua_error(L);
}

/* core.trace(body, inputs, options) gives a program's handle. An input is a spec or an example
 * tensor. `body` gets an array of their symbolic tensors, and returns outputs and their names. */
static int trace_function(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  luaL_checktype(L, 3, LUA_TTABLE);
  wk_program_options options = wk_lua_read_options(L, FUNCTION, 3);
  prepare_record(L, state, 3);
  wk_trace *trace;
  wk_status begun = wk_trace_begin(wk_lua_context(L, state), &options, &trace);
  run_record(L, begun, trace);
  return 1;
}

/* core.trace_block(body, inputs, shared) does the same for a block of the trace under way, and adds
 * to the array `shared`. */
static int trace_block(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  luaL_checktype(L, 3, LUA_TTABLE);
  lua_settop(L, 3);
  wk_tensors *shared = wk_lua_push_holder(L);
  for (; lua_rawgeti(L, 3, shared->count + 1) != LUA_TNIL; lua_pop(L, 1)) {
    wk_tensor *tensor = wk_lua_check_tensor(L, state, FUNCTION, -1);
    wk_lua_try(L, FUNCTION, wk_tensors_add(state->ctx->heap, shared, wk_tensor_retain(tensor)));
  }
  prepare_record(L, state, 4);
  wk_trace *trace;
  wk_status begun = wk_trace_begin_block(wk_lua_context(L, state), shared, &trace);
  run_record(L, begun, trace);
  for (int i = 0; i < shared->count; i++) {
    wk_tensor **box = wk_lua_push_box(L, state);
    *box = wk_tensor_retain(shared->items[i]);
    lua_rawseti(L, 3, i + 1);
  }
  return 1;
}

/* core.size_codes(tensor) gives its known sizes, a negative number that stands for each free
 * dimension, and false for any other size. */
static int size_codes(lua_State *L) {
  const wk_tensor *t = wk_lua_check_tensor(L, wk_lua_state_of(L), FUNCTION, 1);
  lua_createtable(L, t->ndim, 0);
  for (int i = 0; i < t->ndim; i++) {
    if (t->shape[i] == WK_UNKNOWN)
      lua_pushboolean(L, false);
    else
      lua_pushinteger(L, wk_known(t->shape[i]) ? t->shape[i] : t->shape[i] - WK_UNKNOWN);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* core.is_computed(tensor): whether its memory is new in each run of the trace under way. */
static int is_computed(lua_State *L) {
  wk_lua_state *state = wk_lua_state_of(L);
  const wk_tensor *t = wk_lua_check_tensor(L, state, FUNCTION, 1);
  const wk_trace *trace = (const wk_trace *)wk_lua_context(L, state)->tracer;
  bool is_own = trace && t->trace == trace->hook.id;
  int owner = is_own ? trace->program->symbols.items[t->symbol].storage : 0;
  lua_pushboolean(L, is_own && !trace->values.items[owner].comes_from_outside);
  return 1;
}

void wk_open_trace(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{"trace", trace_function},
                                       {"trace_block", trace_block},
                                       {"size_codes", size_codes},
                                       {"is_computed", is_computed},
                                       {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
