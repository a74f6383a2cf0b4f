/* Drafts as Lua values. wick/static/rewrite.lua and building.lua put them to use. */
#include "graph/draft.h"

#include "autograd/tape.h"
#include "lua/bind/program.h"

static const char DRAFT_TYPE[] = "wick.draft";

static int close_draft(lua_State *L) {
  wk_trace **box = luaL_checkudata(L, 1, DRAFT_TYPE);
  wk_draft_close(*box);
  *box = NULL;
  return 0;
}

static wk_trace *check_draft(lua_State *L, int index) {
  wk_trace **box = luaL_checkudata(L, index, DRAFT_TYPE);
  if (!*box) wk_lua_fail(L, "program", "it has been collected");
  return *box;
}

wk_program *wk_lua_check_graph(lua_State *L, int index) {
  return luaL_testudata(L, index, DRAFT_TYPE) ? check_draft(L, index)->program
                                              : wk_lua_check_program(L, index);
}

static void locate(void *host, char place[WK_PLACE_SIZE]) { wk_lua_find_caller(host, place); }

/* core.open_draft(options), or with a graph whose options it takes. The grad mode in force is the
 * one that stands for the caller's. */
static int open_draft(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_program_options options =
      lua_istable(L, 1) ? wk_lua_read_options(L, "Program", 1) : wk_lua_check_graph(L, 1)->options;
  wk_trace **box = wk_lua_push_owner(L, DRAFT_TYPE, close_draft);
  wk_lua_try(L, "Program", wk_draft_open(wk_lua_context(L, state), &options, locate, box));
  return 1;
}

/* core.record(draft, fn, ...) gives what `fn(...)` does. No yield can cross it. */
static int record(lua_State *L) {
  wk_trace *draft = check_draft(L, 1);
  luaL_checkany(L, 2);
  wk_tracer *outer = wk_draft_enter(draft);
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
  wk_draft_leave(draft, outer);
  return status == LUA_OK ? lua_gettop(L) - 1 : lua_error(L);
}

/* core.trace_id(draft), or of the trace under way without one. */
static int trace_id(lua_State *L) {
  const wk_tracer *tracer =
      lua_isnone(L, 1) ? wk_lua_context(L, wk_lua_state_of(L))->tracer : &check_draft(L, 1)->hook;
  if (tracer) lua_pushinteger(L, (lua_Integer)tracer->id);
  return tracer != NULL;
}

/* core.root_trace_id() is that of the trace under way, or of the one that it is a block of. */
static int root_trace_id(lua_State *L) {
  const wk_trace *trace = (const wk_trace *)wk_lua_context(L, wk_lua_state_of(L))->tracer;
  while (trace && trace->shared) trace = (const wk_trace *)trace->outer;
  if (trace) lua_pushinteger(L, (lua_Integer)trace->hook.id);
  return trace != NULL;
}

/* core.symbol_of(value) gives the id of its trace and its id there, if it is a symbolic tensor. */
static int symbol_of(lua_State *L) {
  wk_tensor **box = wk_lua_to_box(L, wk_lua_state_of(L), 1);
  if (!box || !*box || !(*box)->trace) return 0;
  lua_pushinteger(L, (lua_Integer)(*box)->trace);
  lua_pushinteger(L, (*box)->symbol + 1);
  return 2;
}

/* core.draft_input(function, draft, spec) gives its tensor. The spec may have `requires_grad`. */
static int draft_input(lua_State *L) {
  const char *function = luaL_checkstring(L, 1);
  wk_trace *draft = check_draft(L, 2);
  luaL_checktype(L, 3, LUA_TTABLE);
  wk_tensor **box = wk_lua_push_box(L, wk_lua_enter(L));
  *box = wk_tensor_retain(wk_lua_add_spec(L, function, draft, 3));
  lua_getfield(L, 3, "requires_grad");
  wk_lua_try(L, function, wk_set_requires_grad(*box, lua_toboolean(L, -1)));
  draft->program->symbols.items[(*box)->symbol].requires_grad = (*box)->requires_grad;
  lua_pop(L, 1);
  return 1;
}

/* core.draft_output(function, draft, name, tensor) */
static int draft_output(lua_State *L) {
  const char *function = luaL_checkstring(L, 1);
  wk_tensor *tensor = wk_lua_check_tensor(L, wk_lua_state_of(L), function, 4);
  wk_lua_try(L, function, wk_trace_output(check_draft(L, 2), luaL_checkstring(L, 3), tensor));
  return 0;
}

static int symbol_at(lua_State *L, const char *function, wk_trace *draft, int index) {
  wk_tensor *tensor = wk_lua_check_tensor(L, wk_lua_state_of(L), function, index);
  wk_lua_try(L, function, wk_trace_symbolic(draft, &tensor));
  return tensor->symbol;
}

/* core.draft_id(function, draft, tensor) gives the id of its value, and captures it if it is real.
 */
static int draft_id(lua_State *L) {
  lua_pushinteger(L, symbol_at(L, luaL_checkstring(L, 1), check_draft(L, 2), 3) + 1);
  return 1;
}

/* core.draft_tensor(draft, id) */
static int draft_tensor(lua_State *L) {
  wk_tensor **box = wk_lua_push_box(L, wk_lua_state_of(L));
  const wk_trace *draft = check_draft(L, 1);
  *box = wk_tensor_retain(draft->values.items[wk_lua_check_item(L, 2, draft->values.count)].tensor);
  return 1;
}

/* core.finish_draft(function, draft) gives a program's handle. */
static int finish_draft(lua_State *L) {
  const char *function = luaL_checkstring(L, 1);
  wk_trace *draft = check_draft(L, 2);
  wk_program **box = wk_lua_push_program_box(L);
  draft->outer = draft->ctx->tracer;
  wk_lua_try(L, function, wk_trace_finish(draft, box));
  return 1;
}

/* The stack of copy_node. */
enum { FUNCTION_AT = 1, GRAPH_AT, POSITION_AT, TENSORS_AT, CHANGES_AT };

/* The table keeps it alive. */
static wk_tensor *tensor_for(lua_State *L, int symbol) {
  if (symbol == WK_NO_SYMBOL) return NULL;
  lua_rawgeti(L, TENSORS_AT, symbol + 1);
  wk_tensor *tensor = wk_lua_check_tensor(L, wk_lua_state_of(L), lua_tostring(L, FUNCTION_AT), -1);
  lua_pop(L, 1);
  return tensor;
}

static void fill_arguments(lua_State *L, const wk_program_node *node, wk_value *args) {
  const int *operands = node->operands;
  for (int i = 0; i < node->arg_count; i++)
    for (int j = 0; j < wk_tensor_count(&args[i]); j++)
      *wk_tensor_slot(&args[i], j) = tensor_for(L, *operands++);
  for (int i = 0; lua_istable(L, CHANGES_AT) && i < node->op->schema->param_count; i++) {
    int type = lua_getfield(L, CHANGES_AT, node->op->schema->params[i].name);
    if (type == LUA_TBOOLEAN) args[i] = wk_flag(lua_toboolean(L, -1));
    if (type == LUA_TUSERDATA)
      args[i] = (wk_value){.kind = WK_BLOCK, .block = wk_lua_check_program(L, -1)};
    lua_pop(L, 1);
  }
}

/* core.copy_node(function, graph, position, tensors, changes) records that node in the trace under
 * way. `tensors` has its operands by id and gets its results. `changes` has other flags and blocks
 * by the names of parameters. */
static int copy_node(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const char *function = luaL_checkstring(L, FUNCTION_AT);
  wk_program *source = wk_lua_check_graph(L, GRAPH_AT);
  const wk_program_node *node =
      source->nodes.items[wk_lua_check_item(L, POSITION_AT, source->nodes.count)];
  luaL_checktype(L, TENSORS_AT, LUA_TTABLE);
  lua_settop(L, CHANGES_AT);
  /* A custom op's rule is Lua, which may edit the source and so close its draft. */
  wk_program **hold = wk_lua_push_program_box(L);
  *hold = wk_program_retain(source);
  void *room = lua_newuserdatauv(L, wk_values_size(node->arg_count, node->args), 0);
  wk_value args[WK_MAX_ARGS] = {0};
  memcpy(args, wk_values_copy(room, node->arg_count, node->args), node->arg_count * sizeof *args);
  fill_arguments(L, node, args);
  wk_tensor *dest = tensor_for(L, node->dest);
  wk_tensors *results = wk_lua_push_holder(L);
  wk_lua_try(L, function,
             wk_draft_copy_node(wk_lua_context(L, state), source, node, args, dest, results));
  for (int i = 0; i < node->result_count; i++) {
    if (node->results[i] == WK_NO_SYMBOL) continue;
    wk_tensor **box = wk_lua_push_box(L, state);
    *box = wk_tensor_retain(results->items[i]);
    lua_rawseti(L, TENSORS_AT, node->results[i] + 1);
  }
  wk_tensors_clear(results);
  wk_program_release(*hold);
  *hold = NULL;
  return 0;
}

/* core.borrow_tensors(function, draft, old, tensors), with the draft's tensors by old's ids. */
static int borrow_tensors(lua_State *L) {
  const char *function = luaL_checkstring(L, 1);
  wk_trace *draft = check_draft(L, 2);
  const wk_trace *old = check_draft(L, 3);
  luaL_checktype(L, 4, LUA_TTABLE);
  int *symbols = lua_newuserdatauv(L, old->values.count * sizeof *symbols, 0);
  for (int i = 0; i < old->values.count; i++) {
    symbols[i] = lua_rawgeti(L, 4, i + 1) ? symbol_at(L, function, draft, -1) : WK_NO_SYMBOL;
    lua_pop(L, 1);
  }
  wk_lua_try(L, function, wk_draft_borrow_tensors(draft, old, symbols));
  return 0;
}

static int take_over(lua_State *L) {
  wk_draft_take_over(check_draft(L, 1));
  return 0;
}

void wk_open_draft(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"open_draft", open_draft},
      {"close_draft", close_draft},
      {"finish_draft", finish_draft},
      {"record", record},
      {"root_trace_id", root_trace_id},
      {"trace_id", trace_id},
      {"symbol_of", symbol_of},
      {"draft_input", draft_input},
      {"draft_output", draft_output},
      {"draft_id", draft_id},
      {"draft_tensor", draft_tensor},
      {"copy_node", copy_node},
      {"take_over", take_over},
      {"borrow_tensors", borrow_tensors},
      {NULL, NULL},
  };
  wk_lua_set_functions(L, state, FUNCTIONS);
}
