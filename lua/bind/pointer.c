/* Tensors over the memory of LuaJIT's FFI. wick/pointers.lua has read the C type. */
#include "lua/bind/callbacks.h"

static const char NAME[] = "from_pointer";

enum { ADDRESS_AT = 1, ROOM_AT, DTYPE_AT, SHAPE_AT, STRIDES_AT, OWNER_AT };

/* Any script can write 1234LL, which is cdata too, but only the ffi module can make a `void *`. */
static void *check_address(lua_State *L) {
  static const char POINTER[] = "cdata<void *>: ";
  if (strcmp(luaL_typename(L, ADDRESS_AT), "cdata") != 0 ||
      strncmp(luaL_tolstring(L, ADDRESS_AT, NULL), POINTER, sizeof POINTER - 1) != 0)
    wk_lua_fail(L, NAME, "expected a pointer from LuaJIT's ffi module");
  return *(void *const *)lua_topointer(L, ADDRESS_AT);
}

static int read_counts(lua_State *L, int index, const char *what, int64_t counts[WK_MAX_DIMS]) {
  if (!lua_istable(L, index))
    wk_lua_fail(L, NAME, "%s must be a list, got %s", what, luaL_typename(L, index));
  int length = (int)wk_min((int64_t)lua_rawlen(L, index), INT32_MAX);
  wk_lua_try(L, NAME, wk_check_rank(length));
  for (int i = 0; i < length; i++) {
    int is_whole = lua_rawgeti(L, index, i + 1) == LUA_TNUMBER;
    counts[i] = is_whole ? lua_tointegerx(L, -1, &is_whole) : 0;
    if (!is_whole || counts[i] < 0 || counts[i] > WK_LARGEST_SIZE)
      wk_lua_fail(L, NAME, "%s must hold whole numbers from 0 to 2^59", what);
    lua_pop(L, 1);
  }
  return length;
}

static wk_layout read_layout(lua_State *L, int64_t *numel) {
  wk_dtype dtype;
  wk_layout layout;
  int64_t shape[WK_MAX_DIMS], span = 1;
  wk_lua_try(L, NAME, wk_dtype_named(luaL_checkstring(L, DTYPE_AT), &dtype));
  if (lua_isnil(L, SHAPE_AT)) shape[0] = luaL_checkinteger(L, ROOM_AT) / wk_dtype_size(dtype);
  int ndim = lua_isnil(L, SHAPE_AT) ? 1 : read_counts(L, SHAPE_AT, "shape", shape);
  wk_layout_contiguous(&layout, dtype, ndim, shape);
  wk_lua_try(L, NAME, wk_layout_count(&layout, false, numel));
  if (lua_isnil(L, STRIDES_AT)) return layout;
  if (read_counts(L, STRIDES_AT, "strides", layout.stride) != layout.ndim)
    wk_lua_fail(L, NAME, "strides must have one number for each of the %d dims", layout.ndim);
  for (int i = 0; i<layout.ndim && * numel> 0; i++)
    span = wk_size_add(span, wk_size_mul(shape[i] - 1, layout.stride[i]));
  if (span > WK_LARGEST_SIZE) wk_lua_fail(L, NAME, "these strides span too many elements");
  return layout;
}

static void release_owner(void *owner) { wk_callback_release(owner); }

/* core.from_pointer(address, bytes there or nil, dtype, shape or nil, strides or nil, owner) */
static int from_pointer(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  lua_settop(L, OWNER_AT);
  luaL_checktype(L, OWNER_AT, LUA_TTABLE);
  void *data = check_address(L);
  int64_t numel;
  wk_layout layout = read_layout(L, &numel);
  int64_t span = wk_layout_span(&layout), bytes = span * wk_dtype_size(layout.dtype);
  int64_t room = luaL_optinteger(L, ROOM_AT, bytes);
  if (bytes > room)
    wk_lua_fail(L, NAME, "%s %s needs %" PRId64 " bytes, but the array has %" PRId64,
                wk_dtype_name(layout.dtype), WK_SHAPE_OF(&layout), bytes, room);
  if (span == 0) { /* its pointer may be anything */
    wk_lua_push_new(L, state, NAME, layout.dtype, layout.ndim, layout.shape);
    return 1;
  }
  /* The owner is kept as a function is, so any thread may let go of it. */
  wk_callback *owner = wk_lua_push_callback(L, state, NAME, OWNER_AT);
  wk_tensor **box = wk_lua_push_box(L, state);
  wk_context *ctx = wk_lua_context(L, state);
  wk_lua_try(L, NAME,
             wk_tensor_borrow(ctx, layout.dtype, 1, &span, data, release_owner, owner, box));
  wk_callback_retain(owner);
  (*box)->layout = layout;
  (*box)->numel = numel;
  return 1;
}

void wk_open_pointer(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {{NAME, from_pointer}, {NULL, NULL}};
  if (LUA_VERSION_NUM == 501) wk_lua_set_functions(L, state, FUNCTIONS);
}
