/* Reading the tape, for wick.autograd.to_program. */
#include "lua/bind/tape.h"

#include "autograd/recorded.h"
#include "lua/bind/background.h"
#include "lua/bind/fields.h"
#include "lua/bind/tensor.h"
#include "tensor/convert.h"

static const char FUNCTION[] = "to_program", NODE_TYPE[] = "wick.tape_node";

static int release_node(lua_State *L) {
  wk_history **box = luaL_checkudata(L, 1, NODE_TYPE);
  wk_history_release(*box);
  *box = NULL;
  return 0;
}

static void push_layout(lua_State *L, const wk_layout *layout) {
  lua_newtable(L);
  wk_lua_set_text(L, "dtype", wk_dtype_name(layout->dtype));
  wk_lua_set_integer(L, "offset", layout->offset);
  wk_lua_push_integers(L, layout->ndim, layout->shape);
  lua_setfield(L, -2, "shape");
  wk_lua_push_integers(L, layout->ndim, layout->stride);
  lua_setfield(L, -2, "stride");
}

static void set_origin(lua_State *L, wk_lua_state *state, wk_edge edge) {
  wk_lua_set_integer(L, "sequence", (int64_t)edge.node->sequence);
  wk_lua_set_integer(L, "output", edge.output + 1);
  if (edge.node->class != &wk_leaf_class) {
    wk_history **box = wk_lua_push_owner(L, NODE_TYPE, release_node);
    *box = &edge.node->history;
    (*box)->refs++;
    lua_setfield(L, -2, "node");
    return;
  }
  wk_tensor **box = wk_lua_push_box(L, state);
  *box = wk_tensor_retain(edge.node->history.leaf);
  if (*box)
    lua_setfield(L, -2, "value");
  else
    lua_pop(L, 1);
}

/* Pushes a wick.RecordedTensor, or false for a hole. */
static void push_recorded(lua_State *L, wk_lua_state *state, wk_recorded_tensor t, wk_edge edge) {
  if (!t.layout) {
    lua_pushboolean(L, false);
    return;
  }
  push_layout(L, t.layout);
  if (edge.node) {
    set_origin(L, state, edge);
    /* A recorded write would have given it another history. */
    const wk_value *args;
    const wk_op *op = wk_recorded_op(edge.node, &args);
    if (op && !(op->flags & WK_OP_VIEW) && t.mark.version > 0)
      wk_lua_set_text(L, "overwritten", op->name);
  } else if (t.mark.is_number) {
    wk_lua_push_number(L, wk_read_value(&t.mark.identity, t.layout->dtype));
    lua_setfield(L, -2, "number");
  } else {
    wk_lua_set_integer(L, "serial", (int64_t)t.mark.identity);
    wk_lua_set_integer(L, "version", (int64_t)t.mark.version);
    if (t.saved) wk_lua_await(L, state, FUNCTION, WK_READS, t.saved->storage);
    if (!t.saved || t.saved->storage->version != t.mark.version) return;
    wk_tensor **box = wk_lua_push_box(L, state);
    wk_lua_try(L, FUNCTION, wk_tensor_alias(state->ctx, t.saved, box));
    lua_setfield(L, -2, "value");
  }
}

/* core.recorded_tensor(tensor) says how the tape would know it. */
static int recorded_tensor(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_tensor *t = wk_lua_check_tensor(L, state, FUNCTION, 1);
  wk_lua_await(L, state, FUNCTION, WK_READS, t->storage);
  wk_context *ctx = wk_lua_context(L, state);
  if (t->trace || ctx->tracer) wk_lua_fail(L, FUNCTION, "it reads the eager tape, not a trace");
  wk_edge edge;
  wk_lua_try(L, FUNCTION, wk_tape_edge(ctx, t, &edge));
  push_recorded(L, state, (wk_recorded_tensor){&t->layout, wk_mark_of(t), t}, edge);
  return 1;
}

static void push_argument(lua_State *L, wk_lua_state *state, const wk_tape_node *node,
                          const wk_value *arg, int edge) {
  switch (arg->kind) {
  case WK_NONE: lua_pushnil(L); break;
  case WK_STRING: lua_pushstring(L, arg->string); break;
  case WK_DTYPE: lua_pushstring(L, wk_dtype_name(arg->dtype)); break;
  case WK_INTS: wk_lua_push_integers(L, arg->count, arg->ints); break;
  case WK_TENSOR:
    push_recorded(L, state, wk_recorded_operand(node, edge), node->edges[edge]);
    break;
  case WK_TENSORS:
    lua_createtable(L, arg->count, 0);
    for (int i = 0; i < arg->count; i++, edge++) {
      push_recorded(L, state, wk_recorded_operand(node, edge), node->edges[edge]);
      lua_rawseti(L, -2, i + 1);
    }
    break;
  default: wk_lua_push_number(L, *arg);
  }
}

static void push_write(lua_State *L, wk_lua_state *state, const wk_tape_node *node,
                       const wk_recorded_write *write) {
  push_recorded(L, state, write->source, node->edges[1]);
  lua_rawseti(L, -2, 1);
  if (!write->window) {
    push_layout(L, write->whole.layout);
    lua_rawseti(L, -2, 2);
    return;
  }
  push_layout(L, write->window);
  lua_rawseti(L, -2, 2);
  push_recorded(L, state, write->whole, node->edges[0]);
  lua_rawseti(L, -2, 3);
}

/* core.recorded_call(node) gives a name and, for an op, its arguments in the order of its
 * parameters, whose names follow. For "copy_" they are the source, the layout that was written to,
 * and, if that is a view, the tensor that it is a view of. */
static int recorded_call(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const wk_tape_node *node = *(wk_tape_node **)luaL_checkudata(L, 1, NODE_TYPE);
  const wk_value *args;
  const wk_op *op = wk_recorded_op(node, &args);
  wk_recorded_write write;
  lua_pushstring(L, node->name);
  if (!op && !wk_find_recorded_write(node, &write)) return 1;
  if (node->spent)
    wk_lua_fail(L, FUNCTION,
                "a backward pass has freed the record of %s; call this first, or give that pass "
                "retain_graph = true",
                node->name);
  lua_newtable(L);
  if (!op) push_write(L, state, node, &write);
  lua_newtable(L);
  for (int i = 0, edge = 0; op && i < op->schema->param_count;
       edge += wk_tensor_count(&args[i++])) {
    push_argument(L, state, node, &args[i], edge);
    lua_rawseti(L, -3, i + 1);
    lua_pushstring(L, op->schema->params[i].name);
    lua_rawseti(L, -2, i + 1);
  }
  return 3;
}

void wk_open_tape(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"recorded_tensor", recorded_tensor}, {"recorded_call", recorded_call}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
