/* Describing a program or a draft. wick/static/graph.lua makes objects of the descriptions. */
#include "graph/effects.h"
#include "graph/schedule.h"
#include "lua/bind/attributes.h"
#include "lua/bind/program.h"
#include "tensor/convert.h"

/* Pushes {id, dtype, shape}, in which a free size is its name and another unknown one is "?". */
static void push_symbol(lua_State *L, const wk_program *program, int number) {
  const wk_symbol *symbol = &program->symbols.items[number];
  lua_newtable(L);
  wk_lua_set_integer(L, "id", number + 1);
  wk_lua_set_text(L, "dtype", wk_dtype_name(symbol->dtype));
  lua_createtable(L, symbol->ndim, 0);
  for (int i = 0; i < symbol->ndim; i++) {
    int free_number = wk_free_number(symbol->shape[i]);
    bool is_named = free_number >= 0 && free_number < program->free_dims.count;
    if (wk_known(symbol->shape[i]))
      lua_pushinteger(L, symbol->shape[i]);
    else
      lua_pushstring(L, is_named ? program->free_dims.items[free_number] : "?");
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "shape");
}

static void push_ports(lua_State *L, int known, const wk_program *program, const wk_port *ports,
                       int count) {
  if (lua_istable(L, known))
    lua_pushvalue(L, known);
  else
    lua_createtable(L, count, 0);
  for (int i = (int)lua_rawlen(L, -1); i < count; i++) {
    push_symbol(L, program, ports[i].symbol);
    wk_lua_set_text(L, "name", ports[i].name);
    lua_rawseti(L, -2, i + 1);
  }
}

/* core.program_ports(graph) gives the inputs and the outputs, or adds the new ones to the two
 * arrays that follow. */
static int program_ports(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 1);
  lua_settop(L, 3);
  push_ports(L, 2, program, program->inputs.items, program->inputs.count);
  push_ports(L, 3, program, program->outputs.items, program->outputs.count);
  return 2;
}

/* core.program_counts(graph) gives the numbers of nodes, values, captures, inputs and outputs. */
static int program_counts(lua_State *L) {
  const wk_program *p = wk_lua_check_graph(L, 1);
  int counts[] = {p->nodes.count, p->symbols.count, p->captures.count, p->inputs.count,
                  p->outputs.count};
  for (int i = 0; i < WK_LENGTH(counts); i++) lua_pushinteger(L, counts[i]);
  return WK_LENGTH(counts);
}

static int traced_with_grad(lua_State *L) {
  lua_pushboolean(L, wk_lua_check_graph(L, 1)->traced_with_grad);
  return 1;
}

/* core.program_value(graph, id) */
static int program_value(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 1);
  int number = wk_lua_check_item(L, 2, program->symbols.count);
  const wk_symbol *symbol = &program->symbols.items[number];
  push_symbol(L, program, number);
  wk_lua_set_flag(L, "requires_grad", symbol->requires_grad);
  wk_lua_set_flag(L, "_is_number", symbol->is_number);
  wk_lua_set_integer(L, "_storage", symbol->storage + 1);
  wk_lua_push_attributes(L, symbol->attributes);
  lua_setfield(L, -2, "attributes");
  return 1;
}

/* core.program_capture(graph, position) gives its value's id, the tensor, a key for the tensor's
 * storage, and the number that it stands for, if any. */
static int program_capture(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 1);
  wk_capture capture = program->captures.items[wk_lua_check_item(L, 2, program->captures.count)];
  lua_pushinteger(L, capture.symbol + 1);
  wk_tensor **box = wk_lua_push_box(L, wk_lua_state_of(L));
  *box = wk_tensor_retain(capture.tensor);
  lua_pushlightuserdata(L, capture.tensor->storage);
  if (!capture.tensor->is_number) return 3;
  wk_lua_push_number(L, wk_read_value(capture.tensor->data, capture.tensor->dtype));
  return 4;
}

/* core.capture_stamp(graph) gives a string that changes when a capture is written or replaced. */
static int capture_stamp(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 1);
  luaL_Buffer buffer;
  luaL_buffinit(L, &buffer);
  for (int i = 0; i < program->captures.count; i++) {
    const wk_tensor *t = program->captures.items[i].tensor;
    uint64_t words[] = {(uintptr_t)t->storage, (uintptr_t)t->data, t->storage->version};
    luaL_addlstring(&buffer, (const char *)words, sizeof words);
  }
  luaL_pushresult(&buffer);
  return 1;
}

static void push_id(lua_State *L, int symbol) {
  if (symbol == WK_NO_SYMBOL)
    lua_pushboolean(L, false);
  else
    lua_pushinteger(L, symbol + 1);
}

static void push_ids(lua_State *L, const int *symbols, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    push_id(L, symbols[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

/* Adds the argument to the table on top, under a key that says what it is. */
static void add_argument(lua_State *L, const wk_value *arg, const int *operands) {
  switch (arg->kind) {
  case WK_NONE: return;
  case WK_STRING: lua_pushstring(L, arg->string); break;
  case WK_DTYPE: lua_pushstring(L, wk_dtype_name(arg->dtype)); break;
  case WK_CALLBACK: lua_pushliteral(L, "a Lua function"); break;
  case WK_BLOCK: {
    wk_program **box = wk_lua_push_program_box(L);
    *box = wk_program_retain(arg->block);
    break;
  }
  case WK_TENSOR: push_id(L, *operands); break;
  case WK_TENSORS: push_ids(L, operands, arg->count); break;
  case WK_INTS: wk_lua_push_integers(L, arg->count, arg->ints); break;
  default: wk_lua_push_number(L, *arg);
  }
  lua_setfield(L, -2,
               arg->kind == WK_BLOCK     ? "block"
               : arg->kind == WK_TENSOR  ? "id"
               : arg->kind == WK_TENSORS ? "ids"
                                         : "value");
}

/* core.program_node(graph, position), with an id, or false, for each tensor. */
static int program_node(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 1);
  const wk_program_node *node = program->nodes.items[wk_lua_check_item(L, 2, program->nodes.count)];
  const wk_schema *schema = node->op->schema;
  lua_newtable(L);
  wk_lua_set_text(L, "op", node->op->name);
  wk_lua_set_text(L, "place", node->place);
  wk_lua_set_flag(L, "writes", node->writes);
  wk_lua_set_flag(L, "_uses_grads", wk_node_uses_grads(node));
  if (node->grad != WK_GRAD_AS_CALLER) wk_lua_set_flag(L, "_grad_mode", node->grad == WK_GRAD_ON);
  wk_lua_push_attributes(L, node->attributes);
  lua_setfield(L, -2, "attributes");
  push_id(L, node->dest);
  lua_setfield(L, -2, "dest");
  push_ids(L, node->results, node->result_count);
  lua_setfield(L, -2, "results");
  lua_newtable(L);
  for (int i = 0, count = 0; i < node->operand_count; i++) {
    if (!node->written[i]) continue;
    push_id(L, node->operands[i]);
    lua_rawseti(L, -2, ++count);
  }
  lua_setfield(L, -2, "_written");
  lua_newtable(L);
  const int *operands = node->operands;
  for (int i = 0; i < schema->param_count; i++) {
    lua_newtable(L);
    wk_lua_set_text(L, "name", schema->params[i].name);
    if (i < node->arg_count) add_argument(L, &node->args[i], operands);
    if (i < node->arg_count) operands += wk_tensor_count(&node->args[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "args");
  return 1;
}

/* core.node_effects(function, graph, position) says whether the node does more than compute, and
 * otherwise also whether it may draw random numbers. */
static int node_effects(lua_State *L) {
  const wk_program *program = wk_lua_check_graph(L, 2);
  const wk_program_node *node = program->nodes.items[wk_lua_check_item(L, 3, program->nodes.count)];
  bool has_effects = wk_node_has_effects(node), draws = false;
  if (!has_effects) wk_lua_try(L, luaL_checkstring(L, 1), wk_node_draws(program, node, &draws));
  lua_pushboolean(L, has_effects);
  lua_pushboolean(L, draws);
  return 2;
}

/* core.set_attributes(function, graph, "node" or "value", position, attributes), for a draft or for
 * a program that has not run yet. */
static int set_attributes(lua_State *L) {
  wk_attributes *set = wk_lua_read_attributes(L, wk_lua_state_of(L), luaL_checkstring(L, 1), 5);
  wk_program *p = wk_lua_check_graph(L, 2);
  wk_attributes **held =
      strcmp(luaL_checkstring(L, 3), "node") == 0
          ? &p->nodes.items[wk_lua_check_item(L, 4, p->nodes.count)]->attributes
          : &p->symbols.items[wk_lua_check_item(L, 4, p->symbols.count)].attributes;
  wk_attributes_release(*held);
  *held = wk_attributes_retain(set);
  return 0;
}

void wk_open_graph(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"program_ports", program_ports},       {"program_counts", program_counts},
      {"program_value", program_value},       {"program_capture", program_capture},
      {"program_node", program_node},         {"set_attributes", set_attributes},
      {"traced_with_grad", traced_with_grad}, {"node_effects", node_effects},
      {"capture_stamp", capture_stamp},       {NULL, NULL},
  };
  wk_lua_set_functions(L, state, FUNCTIONS);
}
