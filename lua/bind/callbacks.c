/* Keeping Lua functions for as long as the core holds their callbacks. The core never tells of a
 * release, which may happen anywhere; each collection is followed by a look at the counts. */
#include "lua/bind/callbacks.h"

#include "autograd/hooks.h"

/* The user values of the keeper, a userdata in the registry. Each is a table. */
enum {
  FUNCTIONS = 1, /* callback → function, or false while it is loose; owns a reference to each */
  CALLBACKS,     /* function → callback; weak */
  HOOKED,        /* function → the tensor that it was registered on; weak */
  LOOSE,         /* tensor → a loose function → its next one; weak in its keys */
  CUSTOM_OPS,    /* name → function */
  TABLE_COUNT = CUSTOM_OPS,
};

static int push_table(lua_State *L, const wk_lua_state *state, int which) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->callbacks_ref);
  lua_getiuservalue(L, -1, which);
  lua_remove(L, -2);
  return lua_gettop(L);
}

static int get(lua_State *L, int table, int key) {
  lua_pushvalue(L, key);
  return lua_rawget(L, table);
}

/* Pops the value. */
static void set(lua_State *L, int table, int key) {
  lua_pushvalue(L, key);
  lua_insert(L, -2);
  lua_rawset(L, table);
}

void wk_lua_push_function(lua_State *L, const wk_lua_state *state, wk_value function) {
  if (function.kind == WK_STRING)
    lua_getfield(L, push_table(L, state, CUSTOM_OPS), function.string);
  else
    lua_rawgetp(L, push_table(L, state, FUNCTIONS), function.callback);
  lua_remove(L, -2);
}

/* ---- Anchors ---- */

/* In LuaJIT, a weak key that its own value leads to is never collected. So there LOOSE is weak in
 * its values too, and a table that the tensor's userdata owns holds them. HOOKED leads to that. */
enum { NEEDS_ANCHORS = LUA_VERSION_NUM == 501 };

static void add_to_anchor(lua_State *L, const wk_lua_state *state, int tensor, int function) {
  get(L, push_table(L, state, HOOKED), tensor);
  lua_pushboolean(L, true);
  set(L, lua_gettop(L) - 1, function);
}

static void clear_anchor(lua_State *L, const wk_lua_state *state, int tensor) {
  if (get(L, push_table(L, state, HOOKED), tensor) != LUA_TTABLE) return;
  int anchor = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, anchor); lua_pop(L, 1)) {
    lua_pushnil(L);
    set(L, anchor, anchor + 1);
  }
}

/* HOOKED's __newindex. The anchor is made now, as making it later could run a finaliser. */
static int note_hook(lua_State *L) {
  enum { HOOKED_AT = 1, FUNCTION_AT, TENSOR_AT };
  luaL_checktype(L, HOOKED_AT, LUA_TTABLE);
  wk_lua_check_tensor(L, wk_lua_state_of(L), "register_hook", TENSOR_AT);
  if (get(L, HOOKED_AT, TENSOR_AT) == LUA_TNIL) {
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setuservalue(L, TENSOR_AT);
    set(L, HOOKED_AT, TENSOR_AT);
  }
  lua_pushvalue(L, TENSOR_AT);
  set(L, HOOKED_AT, FUNCTION_AT);
  return 0;
}

/* ---- Letting go. Nothing in these loops can run a finaliser. ---- */

void wk_lua_secure_callbacks(lua_State *L, wk_lua_state *state) {
  if (!state->has_loose_callbacks) return;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int functions = push_table(L, state, FUNCTIONS), callbacks = push_table(L, state, CALLBACKS);
  int loose = push_table(L, state, LOOSE), key = loose + 1, function = loose + 2;
  for (lua_pushnil(L); lua_next(L, loose); lua_settop(L, key)) {
    get(L, callbacks, function);
    lua_pushvalue(L, function);
    lua_rawset(L, functions);
    lua_pushnil(L);
    set(L, loose, key);
    if (NEEDS_ANCHORS) clear_anchor(L, state, key);
  }
  lua_settop(L, functions - 1);
  state->has_loose_callbacks = false;
}

static bool is_only_way_to(const wk_tensor *t, const wk_callback *callback) {
  return t && t->refs == 1 && t->history && t->history->refs == 1 && callback->refs == 2 &&
         wk_find_hook((wk_tape_node *)t->history, callback);
}

static bool hang_from_tensor(lua_State *L, wk_lua_state *state, const wk_callback *callback,
                             int function) {
  get(L, push_table(L, state, HOOKED), function);
  int tensor = lua_gettop(L);
  wk_tensor **box = wk_lua_to_box(L, state, tensor);
  if (!box || !is_only_way_to(*box, callback)) return false;
  int loose = push_table(L, state, LOOSE);
  state->has_loose_callbacks = true;
  get(L, loose, tensor);
  set(L, loose, function);
  lua_pushvalue(L, function);
  set(L, loose, tensor);
  if (NEEDS_ANCHORS) add_to_anchor(L, state, tensor, function);
  return true;
}

void wk_lua_loosen_callbacks(lua_State *L, wk_lua_state *state) {
  if (state->callback_count == 0) return;
  wk_lua_secure_callbacks(L, state);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int functions = push_table(L, state, FUNCTIONS), callbacks = push_table(L, state, CALLBACKS);
  int key = callbacks + 1, function = callbacks + 2;
  for (lua_pushnil(L); lua_next(L, functions); lua_settop(L, key)) {
    wk_callback *callback = lua_touserdata(L, key);
    if (callback->refs == 1) {
      lua_pushnil(L);
      set(L, callbacks, function);
      lua_pushnil(L);
      set(L, functions, key);
      wk_callback_release(callback);
      state->callback_count--;
    } else if (hang_from_tensor(L, state, callback, function)) {
      lua_pushboolean(L, false);
      set(L, functions, key);
    }
  }
  lua_settop(L, functions - 1);
}

static void watch_collections(lua_State *L, wk_lua_state *state);

static int after_collection(lua_State *L) {
  wk_lua_state *state = *(wk_lua_state **)lua_touserdata(L, 1);
  state->watches_collections = false;
  wk_lua_loosen_callbacks(L, state);
  if (state->callback_count > 0) watch_collections(L, state);
  return 0;
}

/* Leaves garbage whose finaliser tells of the next collection. */
static void watch_collections(lua_State *L, wk_lua_state *state) {
  if (state->watches_collections) return;
  *(wk_lua_state **)wk_lua_push_owner(L, "wick.watcher", after_collection) = state;
  state->watches_collections = true;
  lua_pop(L, 1);
}

static int release_all(lua_State *L) {
  lua_getiuservalue(L, 1, FUNCTIONS);
  for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) wk_callback_release(lua_touserdata(L, -2));
  wk_lua_state *state = wk_lua_state_of(L);
  state->callback_count = 0;
  state->has_loose_callbacks = false;
  return 0;
}

/* ---- Taking hold ---- */

static int release_callback(lua_State *L) {
  wk_callback **box = lua_touserdata(L, 1);
  wk_callback_release(*box);
  *box = NULL;
  return 0;
}

wk_callback *wk_lua_push_callback(lua_State *L, wk_lua_state *state, const char *function,
                                  int index) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  index = lua_absindex(L, index);
  wk_callback **box = wk_lua_push_owner(L, "wick.callback", release_callback);
  int callbacks = push_table(L, state, CALLBACKS);
  get(L, callbacks, index);
  *box = wk_callback_retain(lua_touserdata(L, -1));
  if (!*box) {
    wk_lua_try(L, function, wk_callback_new(state->ctx->heap, box));
    int functions = push_table(L, state, FUNCTIONS);
    lua_pushvalue(L, index);
    lua_rawsetp(L, functions, *box);
    state->callback_count++;
    lua_pushlightuserdata(L, wk_callback_retain(*box));
    set(L, callbacks, index);
    watch_collections(L, state);
  }
  lua_settop(L, callbacks - 1);
  return *box;
}

/* core.number_operand(x) gives a number as a list of operands can have it: exact, and no tensor. */
static int number_operand(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  luaL_checktype(L, 1, LUA_TNUMBER);
  wk_tensor **box = wk_lua_push_box(L, state);
  wk_lua_try(L, NULL, wk_number_new(state->ctx, wk_lua_to_number(L, 1), box));
  return 1;
}

void wk_open_callbacks(lua_State *L, wk_lua_state *state) {
  static const char *const MODES[] = {
      [CALLBACKS] = "k", [HOOKED] = "kv", [LOOSE] = NEEDS_ANCHORS ? "kv" : "k"};
  lua_newuserdatauv(L, 0, TABLE_COUNT);
  for (int i = 1; i <= TABLE_COUNT; i++) {
    wk_lua_push_weak_table(L, i < WK_LENGTH(MODES) ? MODES[i] : NULL);
    lua_setiuservalue(L, -2, i);
  }
  lua_newtable(L);
  wk_lua_set_functions(L, state, (const luaL_Reg[]){{"__gc", release_all}, {NULL, NULL}});
  lua_setmetatable(L, -2);
  state->callbacks_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  state->ctx->call_host = wk_lua_call_host;
  push_table(L, state, HOOKED);
  if (NEEDS_ANCHORS && lua_getmetatable(L, -1)) {
    wk_lua_set_functions(L, state, (const luaL_Reg[]){{"__newindex", note_hook}, {NULL, NULL}});
    lua_pop(L, 1);
  }
  lua_setfield(L, -2, "hooked_tensors");
  push_table(L, state, CUSTOM_OPS);
  lua_setfield(L, -2, "custom_ops");
  wk_lua_set_functions(L, state,
                       (const luaL_Reg[]){{"number_operand", number_operand}, {NULL, NULL}});
}
