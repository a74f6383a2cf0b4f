/* x[key] and x[key] = value, as select, slice and index ops. */
#include "generated/ops.h"
#include "lua/bind/nested.h"

static const char FUNCTION[] = "index";

enum { KEPT_AT = 3 }; /* after the tensor and the subscript */

typedef struct entry {
  enum { SELECTS, SLICES, PICKS } action;
  wk_value first, last, step;
} entry;

typedef struct subscript {
  int count;
  entry entries[WK_MAX_DIMS];
} subscript;

/* The number or tensor on top of the stack. A tensor is also put at KEPT_AT, since a monitor's
 * callback could empty the table that it came from. */
static wk_value read_position(lua_State *L, wk_lua_state *state) {
  if (lua_isboolean(L, -1))
    wk_lua_fail(L, FUNCTION, "got a Lua boolean; make masks with x:eq(y), x:lt(y) and the like");
  wk_value position = wk_lua_to_number(L, -1);
  if (!wk_given(position)) position = wk_operand(wk_lua_to_tensor(L, state, FUNCTION, -1));
  if (!wk_given(position))
    wk_lua_fail(L, FUNCTION, "expected a number, a range or a tensor, got %s",
                luaL_typename(L, -1));
  if (position.kind == WK_TENSOR && lua_istable(L, 2)) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_pushvalue(L, -1);
    lua_insert(L, KEPT_AT);
  }
  return position;
}

static entry read_range(lua_State *L, wk_lua_state *state) {
  entry range = {.action = SLICES};
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : NULL;
    lua_Integer place = name ? 0 : lua_tointeger(L, -2);
    if (name && strcmp(name, "step") != 0)
      wk_lua_unknown_option(L, FUNCTION, name, (const char *[]){"step", NULL});
    if (!name && place != 1 && place != 2) {
      range.first = wk_none(), range.last = wk_int(0);
      lua_pop(L, 2);
      break;
    }
    *(name ? &range.step : place == 1 ? &range.first : &range.last) = read_position(L, state);
  }
  if (wk_given(range.first) != wk_given(range.last))
    wk_lua_fail(L, FUNCTION,
                "a range is {first, last} or {}; to pick positions, use index_select "
                "or an int64 tensor");
  if (wk_is_number(range.last) && wk_as_real(range.last) >= (double)WK_LARGEST_SIZE)
    range.last = wk_int(WK_LARGEST_SIZE); /* math.huge is also past the end */
  return range;
}

static entry read_entry(lua_State *L, wk_lua_state *state) {
  if (lua_istable(L, -1)) return read_range(L, state);
  wk_value position = read_position(L, state);
  bool picks = position.kind == WK_TENSOR && !position.tensor->is_number;
  return (entry){.action = picks ? PICKS : SELECTS, .first = position};
}

static int dims_taken(const entry *e) {
  return e->action == PICKS && e->first.tensor->dtype == WK_BOOL ? e->first.tensor->ndim : 1;
}

static void read_subscript(lua_State *L, wk_lua_state *state, const wk_tensor *x, subscript *key) {
  bool is_list = lua_istable(L, 2);
  key->count = is_list ? wk_lua_list_length(L, FUNCTION, "the subscript", 2) : 1;
  int dims = key->count > WK_MAX_DIMS ? key->count : 0;
  for (int i = 0; key->count <= WK_MAX_DIMS && i < key->count; i++) {
    if (is_list)
      lua_rawgeti(L, 2, i + 1);
    else
      lua_pushvalue(L, 2);
    key->entries[i] = read_entry(L, state);
    dims += dims_taken(&key->entries[i]);
    lua_pop(L, 1);
  }
  if (dims > x->ndim)
    wk_lua_fail(L, FUNCTION, "the subscript takes %d dims, but the tensor has shape %s", dims,
                WK_SHAPE_OF(x));
}

/* Applies the numbers, and the ranges through `slice`. What is left to pick goes to `picks`, which
 * is none if nothing. */
static wk_tensor *take_part(wk_scope *s, wk_tensor *x, const subscript *key, const wk_op *slice,
                            wk_tensor **indices, wk_value *picks) {
  int dim = 1, count = 0;
  *picks = wk_none();
  for (const entry *e = key->entries; e < key->entries + key->count; e++) {
    wk_value args[] = {wk_operand(x), wk_int(dim), e->first, e->last, e->step};
    if (e->action == SELECTS) {
      x = wk_apply(s, &wk_op_select, 3, args, NULL);
      continue;
    }
    if (e->action == SLICES && (wk_given(e->first) || wk_given(e->step)))
      x = wk_apply(s, slice, 5, args, NULL);
    indices[count++] = e->action == PICKS ? e->first.tensor : NULL;
    if (e->action == PICKS) *picks = wk_operands(count, indices);
    dim += dims_taken(e);
  }
  return x;
}

static void open_scope(lua_State *L, wk_lua_state *state, wk_scope *s) {
  wk_context *ctx = wk_lua_context(L, state);
  wk_lua_note_place(L, ctx);
  wk_scope_open(s, ctx, NULL);
}

/* ipairs reads until it gets nil, which a tensor never gives. */
static bool ends_ipairs(lua_State *L, const wk_tensor *x) {
  lua_Debug frame;
  return x->ndim > 0 && lua_isinteger(L, 2) && lua_tointeger(L, 2) > x->shape[0] &&
         wk_known(x->shape[0]) && lua_getstack(L, 1, &frame) && lua_getinfo(L, "nS", &frame) &&
         strcmp(frame.what, "C") == 0 && strcmp(frame.namewhat, "for iterator") == 0;
}

int wk_lua_read_index(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_tensor **box = wk_lua_push_box(L, state), *indices[WK_MAX_DIMS];
  wk_tensor *x = wk_lua_check_tensor(L, state, FUNCTION, 1);
  if (ends_ipairs(L, x)) wk_lua_fail(L, "ipairs", "a tensor has no nil at its end; use x:iter()");
  subscript key;
  read_subscript(L, state, x, &key);

  wk_scope s;
  wk_value picks;
  open_scope(L, state, &s);
  wk_tensor *part = take_part(&s, x, &key, &wk_op_slice, indices, &picks);
  if (wk_given(picks))
    part = op_index(&s, part, picks);
  else if (part == x)
    part = op_alias(&s, x);
  if (s.status == WK_OK) *box = wk_tensor_retain(part);
  wk_lua_try(L, FUNCTION, wk_scope_close(&s));
  return 1;
}

/* An assigned value may have more dims than its place, if they have size 1. */
static wk_tensor *without_leading_ones(wk_scope *s, wk_tensor *value, int ndim) {
  while (value->ndim > ndim && value->shape[0] == 1) value = op_select(s, value, 1, 1);
  return value;
}

/* A step in a tensor may turn out negative. */
static bool may_descend(const entry *e) {
  return e->step.kind == WK_TENSOR || (wk_is_number(e->step) && wk_as_real(e->step) < 0);
}

static bool has_descent(const subscript *key) {
  for (int i = 0; i < key->count; i++)
    if (may_descend(&key->entries[i])) return true;
  return false;
}

/* Reverses the dims whose steps are negative, in a copy; `part` itself if there can be none. */
static wk_tensor *orient(wk_scope *s, wk_tensor *part, const subscript *key) {
  int dim = 1;
  for (const entry *e = key->entries; e < key->entries + key->count; e++) {
    wk_value args[] = {wk_operand(part), wk_int(dim), e->step};
    if (may_descend(e)) part = wk_apply(s, &wk_op_oriented, 3, args, NULL);
    if (e->action != SELECTS) dim += dims_taken(e);
  }
  return part;
}

int wk_lua_write_index(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_tensor *x = wk_lua_check_tensor(L, state, FUNCTION, 1), *indices[WK_MAX_DIMS];
  wk_value value = wk_lua_to_number(L, 3);
  if (!wk_given(value)) value = wk_operand(wk_lua_to_tensor(L, state, FUNCTION, 3));
  if (!wk_given(value)) {
    wk_survey survey = wk_lua_survey_operand(L, state, FUNCTION, 3);
    value = wk_operand(wk_lua_push_data(L, state, FUNCTION, 3, &survey, x->dtype));
  }
  subscript key;
  read_subscript(L, state, x, &key);

  wk_scope s;
  wk_value picks;
  open_scope(L, state, &s);
  bool descends = has_descent(&key);
  wk_tensor *span =
      take_part(&s, x, &key, descends ? &wk_op_slice_span : &wk_op_slice, indices, &picks);
  wk_tensor *part = orient(&s, span, &key);
  wk_tensor *source = value.kind == WK_TENSOR ? value.tensor : wk_number(&s, value);
  if (wk_given(picks))
    op_index_put_(&s, part, picks, without_leading_ones(&s, source, 0), false);
  else
    op_copy_(&s, part, without_leading_ones(&s, source, part->ndim));
  if (descends) op_copy_(&s, span, orient(&s, part, &key));
  wk_lua_try(L, FUNCTION, wk_scope_close(&s));
  return 0;
}
