/* The insides of ops, for Lua that translates a program into another format. */
#include "lua/bind/arguments.h"
#include "lua/bind/program.h"
#include "op/registry.h"

static const wk_op *check_op(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  const wk_op *op = wk_find_op(name);
  luaL_argcheck(L, op, 1, "no such op");
  return op;
}

static void push_fallback(lua_State *L, wk_value value) {
  if (value.kind == WK_STRING)
    lua_pushstring(L, value.string);
  else if (value.kind == WK_DTYPE)
    lua_pushstring(L, wk_dtype_name(value.dtype));
  else if (value.kind == WK_INTS)
    wk_lua_push_integers(L, value.count, value.ints);
  else if (wk_is_number(value))
    wk_lua_push_number(L, value);
  else
    lua_pushnil(L);
}

static const char *kind_of(const wk_param *param) {
  switch (param->type) {
  case WK_PARAM_TENSOR: return param->positions ? "index" : "tensor";
  case WK_PARAM_TENSORS: return "tensors";
  case WK_PARAM_INT:
  case WK_PARAM_DIM: return "int";
  case WK_PARAM_INTS:
  case WK_PARAM_DIMS: return "ints";
  case WK_PARAM_FLOAT: return "float";
  case WK_PARAM_SCALAR: return "scalar";
  default: return "other";
  }
}

/* core.op_schema(name) gives a list of parameters, with the op's traits as further fields. */
static int op_schema(lua_State *L) {
  const wk_op *op = check_op(L);
  lua_newtable(L);
  for (int i = 0; i < op->schema->param_count; i++) {
    const wk_param *param = &op->schema->params[i];
    lua_newtable(L);
    wk_lua_set_text(L, "name", param->name);
    wk_lua_set_text(L, "kind", kind_of(param));
    wk_lua_set_integer(L, "length", param->length);
    wk_lua_set_flag(L, "is_written", param->written);
    push_fallback(L, param->fallback);
    lua_setfield(L, -2, "default");
    lua_rawseti(L, -2, i + 1);
  }
  wk_lua_set_text(L, "family", op->schema->family);
  wk_lua_set_flag(L, "has_kernel", op->infer);
  wk_lua_set_flag(L, "has_expansion", op->expand);
  wk_lua_set_flag(L, "returns_self", op->schema->returns == WK_RETURNS_SELF);
  wk_lua_set_flag(L, "takes_numbers", op->flags & WK_OP_TAKES_NUMBERS);
  wk_lua_set_flag(L, "widens", op->flags & WK_OP_WIDENS);
  return 1;
}

/* The expansion beside a kernel may hold only for the arguments that `infer` declines. */
static wk_status bind_and_choose(wk_scope *s, const wk_lua_call *call, wk_value *bound,
                                 bool *expands) {
  const wk_op *op = call->op;
  WK_TRY(wk_bind_args(s, op, op->schema->param_count, call->args, bound));
  wk_inference inf = {.op = op, .args = bound, .stage = WK_STAGE_SHAPES};
  if (op->infer) WK_TRY(op->infer(&inf));
  *expands = !op->infer || inf.declined;
  return WK_OK;
}

static wk_status record_call(wk_scope *s, const wk_lua_call *call, bool opens, bool *expands) {
  wk_context *ctx = s->ctx;
  const wk_op *op = call->op;
  WK_REQUIRE(ctx->tracer, "there is no trace under way");
  wk_value bound[WK_MAX_ARGS];
  wk_stage stage = ctx->stage;
  ctx->stage = WK_STAGE_SHAPES;
  wk_status status = bind_and_choose(s, call, bound, expands);
  ctx->stage = stage;
  WK_TRY(status);
  if (opens && *expands) return op->expand(s, bound);
  return wk_dispatch(ctx, op, op->schema->param_count, call->args, NULL, s->results);
}

/* core.record_op(name, opens, arguments) records a call with arguments by name or, if it `opens`,
 * the calls that its expansion makes. It gives the results, and whether the op expands for such
 * arguments. An expansion that is opened must not read data, and gets no 16-bit floats widened. */
static int record_op(lua_State *L) {
  wk_lua_call call = {.L = L, .state = wk_lua_enter(L), .op = check_op(L)};
  call.function = call.op->name;
  bool opens = lua_toboolean(L, 2), expands = false;
  lua_settop(L, 3);
  lua_replace(L, 1);
  lua_settop(L, 1);
  wk_lua_read_arguments(&call, 1);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  wk_tensors *results = wk_lua_push_holder(L);
  wk_scope s;
  wk_scope_open(&s, wk_lua_context(L, call.state), results);
  wk_scope_note(&s, record_call(&s, &call, opens, &expands));
  wk_lua_try(L, call.function, wk_scope_close(&s));
  lua_createtable(L, results->count, 0);
  for (int i = 0; i < results->count; i++) {
    if (results->items[i]) {
      wk_tensor **box = wk_lua_push_box(L, call.state);
      *box = wk_tensor_retain(results->items[i]);
    } else {
      lua_pushboolean(L, false);
    }
    lua_rawseti(L, -2, i + 1);
  }
  wk_tensors_clear(results);
  lua_pushboolean(L, expands);
  return 2;
}

void wk_open_expansion(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"op_schema", op_schema}, {"record_op", record_op}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
