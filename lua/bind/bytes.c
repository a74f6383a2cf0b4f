/* The loops over bytes that the readers and writers of arrays need. */
#include "io/deflate.h"
#include "io/mapping.h"
#include "lua/bind/source.h"

/* core.crc32(name, pieces) */
static int checksum(lua_State *L) {
  lua_pushinteger(L, wk_crc32(wk_lua_check_pieces(L, luaL_checkstring(L, 1), 2)));
  return 1;
}

/* core.deflate(name, pieces) gives a string. */
static int pack(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const char *function = luaL_checkstring(L, 1);
  wk_pieces pieces = wk_lua_check_pieces(L, function, 2);
  luaL_Buffer buffer;
  char *bytes = luaL_buffinitsize(L, &buffer, wk_deflate_bound(pieces.size));
  int64_t size = 0;
  wk_lua_try(L, function, wk_deflate(wk_lua_context(L, state), pieces, bytes, &size));
  luaL_pushresultsize(&buffer, size);
  return 1;
}

/* core.inflate(source, offset, packed_size, size) gives uint8 elements, or nil and the cause. */
static int unpack(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const wk_lua_source *s = wk_lua_check_source(L, 1);
  int64_t offset = luaL_checkinteger(L, 2), packed = luaL_checkinteger(L, 3);
  int64_t size = luaL_checkinteger(L, 4);
  wk_lua_source_check(L, s, offset, packed);
  void *to = wk_lua_push_new(L, state, s->function, WK_UINT8, 1, &size)->data;
  wk_status status = wk_inflate(wk_lua_context(L, state), &s->source, offset, packed, to, size);
  if (status != WK_ERR_FORMAT) {
    wk_lua_source_try(L, s, status);
    return 1;
  }
  lua_pushnil(L);
  lua_pushstring(L, wk_last_error());
  return 2;
}

/* core.map_source(source) gives the whole file as uint8 elements, or nothing for a string. */
static int map_source(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const wk_lua_source *s = wk_lua_check_source(L, 1);
  wk_layout layout;
  wk_layout_contiguous(&layout, WK_UINT8, 1, &s->source.size);
  if (!wk_can_map(&s->source, 0, &layout)) return 0;
  wk_tensor **box = wk_lua_push_box(L, state);
  wk_storage *mapping = NULL;
  wk_status status = wk_map_tensor(wk_lua_context(L, state), &s->source, &mapping, 0, &layout, box);
  wk_storage_release(mapping);
  wk_lua_source_try(L, s, status);
  return 1;
}

static void swap_bytes(uint8_t *data, int64_t count, int width) {
  for (int64_t i = 0; i < count; i++, data += width) {
    for (int low = 0, high = width - 1; low < high; low++, high--) {
      uint8_t byte = data[low];
      data[low] = data[high];
      data[high] = byte;
    }
  }
}

/* core.elements(name, raw, offset, dtype, count, swap) gives a vector of the bytes at an offset in
 * a contiguous tensor. It takes over those bytes if they are aligned, so use each only once. */
static int elements(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  const char *function = luaL_checkstring(L, 1);
  const wk_tensor *raw = wk_lua_check_tensor(L, state, function, 2);
  wk_lua_check_readable(L, state, function, raw);
  int64_t offset = luaL_checkinteger(L, 3), count = luaL_checkinteger(L, 5);
  wk_dtype dtype;
  wk_lua_try(L, function, wk_dtype_named(luaL_checkstring(L, 4), &dtype));
  bool swaps = lua_toboolean(L, 6);
  int width = (int)wk_dtype_size(dtype);
  int64_t available = raw->numel * wk_dtype_size(raw->dtype);
  bool fits = offset >= 0 && offset <= available && count >= 0;
  luaL_argcheck(L, fits && wk_is_contiguous(raw) && count <= (available - offset) / width, 5,
                "the elements are not in the tensor");
  char *start = (char *)raw->data + offset;
  uint8_t *data = (uint8_t *)start;
  if (count > 0 && (uintptr_t)start % width == 0) {
    wk_layout layout;
    wk_layout_contiguous(&layout, dtype, 1, &count);
    wk_tensor **box = wk_lua_push_box(L, state);
    wk_lua_try(L, function,
               wk_tensor_within(wk_lua_context(L, state), raw->storage, start, &layout, box));
  } else {
    data = wk_lua_push_new(L, state, function, dtype, 1, &count)->data;
    memcpy(data, start, count * width);
  }
  if (swaps) swap_bytes(data, count, width);
  /* Kernels rely on a bool being 0 or 1. A needless write would copy a mapped page. */
  for (int64_t i = 0; dtype == WK_BOOL && i < count; i++)
    if (data[i] > 1) data[i] = 1;
  return 1;
}

void wk_open_bytes(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"crc32", checksum},        {"deflate", pack},      {"inflate", unpack},
      {"map_source", map_source}, {"elements", elements}, {NULL, NULL},
  };
  wk_lua_set_functions(L, state, FUNCTIONS);
}
