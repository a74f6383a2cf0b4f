/* Calling Lua from the core. The function gets the call's values and returns a list of tensors.
 *
 * In the shapes stage a tensor is `{dtype, shape}` both ways, and a number that is not known is
 * `{size}`. A size of -1 is unknown, and lower ones are free dimensions. */
#include <math.h>

#include "lua/bind/callbacks.h"
#include "lua/bind/fields.h"
#include "tensor/convert.h"

/* Lua 5.4 stops at about this depth. LuaJIT does not guard the C stack at all. */
enum { DEEPEST_CALL = 100 };

typedef struct job {
  wk_lua_state *state;
  const wk_host_call *call;
  bool is_traced;
} job;

static lua_Integer size_code(int64_t size) { return wk_known(size) ? size : size - WK_UNKNOWN - 1; }

static void push_description(lua_State *L, const wk_tensor *t) {
  lua_newtable(L);
  wk_lua_set_text(L, "dtype", wk_dtype_name(t->dtype));
  lua_createtable(L, t->ndim, 0);
  for (int i = 0; i < t->ndim; i++) {
    lua_pushinteger(L, size_code(t->shape[i]));
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "shape");
}

static void push_number(lua_State *L, const job *j, wk_value number) {
  bool is_free = number.kind == WK_INT && !wk_known(number.integer);
  if (!j->is_traced || !(is_free || isnan(wk_as_real(number)))) {
    wk_lua_push_number(L, number);
    return;
  }
  lua_newtable(L);
  wk_lua_set_integer(L, "size", size_code(is_free ? number.integer : WK_UNKNOWN));
}

static void push_tensor(lua_State *L, const job *j, wk_tensor *t) {
  if (!t) {
    lua_pushboolean(L, false);
  } else if (t->is_number) {
    push_number(L, j, wk_read_value(t->data, t->dtype));
  } else if (j->is_traced) {
    push_description(L, t);
  } else {
    wk_tensor **box = wk_lua_push_box(L, j->state);
    *box = wk_tensor_retain(t);
  }
}

static void push_value(lua_State *L, const job *j, const wk_value *value) {
  switch (value->kind) {
  case WK_STRING: lua_pushstring(L, value->string); break;
  case WK_TENSOR: push_tensor(L, j, value->tensor); break;
  case WK_INTS: wk_lua_push_integers(L, value->count, value->ints); break;
  case WK_TENSORS:
    lua_createtable(L, value->count, 0);
    for (int i = 0; i < value->count; i++) {
      push_tensor(L, j, value->tensors[i]);
      lua_rawseti(L, -2, i + 1);
    }
    break;
  default: wk_lua_push_number(L, *value);
  }
}

/* The core's message is all that the caller is to get. */
static void check(lua_State *L, wk_status status) {
  if (status != WK_OK) luaL_error(L, "%s", wk_last_error());
}

static wk_tensor *make_described(lua_State *L, wk_context *ctx, int index) {
  wk_dtype dtype;
  int64_t shape[WK_MAX_DIMS];
  lua_getfield(L, index, "dtype");
  check(L, wk_dtype_named(luaL_checkstring(L, -1), &dtype));
  lua_getfield(L, index, "shape");
  int ndim = (int)wk_min(luaL_len(L, -1), INT32_MAX);
  check(L, wk_check_rank(ndim));
  for (int i = 0; i < ndim; i++) {
    lua_geti(L, -1, i + 1);
    lua_Integer code = luaL_checkinteger(L, -1);
    shape[i] = code >= 0 ? code : WK_UNKNOWN + code + 1;
    lua_pop(L, 1);
  }
  wk_tensor *made;
  ctx->stage = WK_STAGE_SHAPES;
  wk_status status = wk_tensor_new(ctx, dtype, ndim, shape, &made);
  ctx->stage = WK_STAGE_RUN;
  check(L, status);
  return made;
}

static wk_tensor *read_result(lua_State *L, const job *j, int index) {
  if (j->is_traced) return make_described(L, j->state->ctx, index);
  wk_tensor *t = wk_lua_to_tensor(L, j->state, NULL, index);
  if (t && t->trace) luaL_error(L, "it returned a traced value, which has no data here");
  return wk_tensor_retain(t);
}

static int call_protected(lua_State *L) {
  job *j = lua_touserdata(L, 1);
  const wk_host_call *call = j->call;
  wk_lua_push_function(L, j->state, call->function);
  if (!lua_toboolean(L, -1) && call->function.kind == WK_STRING)
    return luaL_error(L, "the custom op \"%s\" is not registered; call wick.custom_op first",
                      call->function.string);
  if (!lua_toboolean(L, -1)) return luaL_error(L, "its function is not in this Lua state");
  for (int i = 0; i < call->count; i++) push_value(L, j, &call->args[i]);
  lua_call(L, call->count, 1);
  int list = lua_gettop(L);
  luaL_checktype(L, list, LUA_TTABLE);
  for (int i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
    check(L, wk_tensors_add(j->state->ctx->heap, call->results, read_result(L, j, list + 1)));
    lua_settop(L, list);
  }
  return 0;
}

static int to_message(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  return 1;
}

/* Each caller puts text in front, which must not push the cause off the end. */
static void pass_on_message(const char *message) {
  enum { KEPT = WK_MESSAGE_SIZE * 3 / 8 };
  size_t length = strlen(message);
  if (length <= 2 * (size_t)KEPT)
    wk_set_error("%s", message);
  else
    wk_set_error("%.*s ... %s", KEPT, message, message + length - KEPT);
}

wk_status wk_lua_call_host(wk_context *ctx, wk_stage stage, const wk_host_call *call) {
  lua_State *L = ctx->host;
  if (!lua_checkstack(L, 2 * LUA_MINSTACK)) return wk_fail(WK_ERR_STATE, "stack overflow");
  job j = {wk_lua_open_state(L), call, stage == WK_STAGE_SHAPES};
  if (j.state->callback_depth >= DEEPEST_CALL) return wk_fail(WK_ERR_STATE, "C stack overflow");
  int top = lua_gettop(L);
  lua_pushcfunction(L, to_message);
  lua_pushcfunction(L, call_protected);
  lua_pushlightuserdata(L, &j);
  j.state->callback_depth++;
  int outcome = lua_pcall(L, 1, 0, top + 1);
  j.state->callback_depth--;
  wk_lua_secure_callbacks(L, j.state);
  if (outcome != LUA_OK)
    pass_on_message(lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "an error");
  lua_settop(L, top);
  return outcome == LUA_OK ? WK_OK : WK_ERR_STATE;
}
