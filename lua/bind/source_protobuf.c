/* The wire format of protocol buffers. wick/onnx/import/messages.lua knows what fields mean. */
#include "lua/bind/source.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, LONGEST_VARINT = 10 };

static int64_t next_varint(lua_State *L, wk_lua_source *s, int64_t *at, int64_t stop) {
  int64_t count = wk_min(stop - *at, LONGEST_VARINT);
  const unsigned char *bytes = wk_lua_source_peek(L, s, *at, count);
  uint64_t number = 0;
  for (int i = 0; i < count; i++) {
    number |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
    if (bytes[i] & 0x80) continue;
    *at += i + 1;
    return (int64_t)number;
  }
  wk_lua_source_fail(L, s, "it is truncated or damaged: the number at byte %" PRId64 " has no end",
                     *at);
  return 0;
}

/* source:field(at, stop) gives the field's number, its wire type, its value if it is a varint and
 * otherwise where its bytes start, and where it ends. */
static int read_field(lua_State *L) {
  wk_lua_source *s = wk_lua_check_source(L, 1);
  int64_t start = luaL_checkinteger(L, 2), at = start, stop = luaL_checkinteger(L, 3);
  int64_t key = next_varint(L, s, &at, stop), wire = key & 7;
  bool is_known = wire == VARINT || wire == FIXED64 || wire == DELIMITED || wire == FIXED32;
  if (!is_known || key < 8 || key > UINT32_MAX)
    wk_lua_source_fail(L, s, "it is damaged: no field starts at byte %" PRId64, start);
  int64_t value = wire == FIXED64 ? 8 : wire == FIXED32 ? 4 : next_varint(L, s, &at, stop);
  if (wire != VARINT) {
    if (value < 0 || value > stop - at)
      wk_lua_source_fail(
          L, s, "it is %s: the field at byte %" PRId64 " needs %" PRIu64 " bytes, and has %" PRId64,
          stop == s->source.size ? "truncated" : "damaged", start, (uint64_t)value, stop - at);
    at += value;
    value = at - value;
  }
  lua_pushinteger(L, key >> 3);
  lua_pushinteger(L, wire);
  lua_pushinteger(L, value);
  lua_pushinteger(L, at);
  return 4;
}

/* source:varints(at, stop) gives a packed field as an int64 vector. */
static int read_varints(lua_State *L) {
  wk_lua_state *state = wk_lua_enter(L);
  wk_lua_source *s = wk_lua_check_source(L, 1);
  int64_t start = luaL_checkinteger(L, 2), stop = luaL_checkinteger(L, 3), count = 0;
  for (int64_t at = start; at < stop; count++) next_varint(L, s, &at, stop);
  int64_t *numbers = wk_lua_push_new(L, state, s->function, WK_INT64, 1, &count)->data;
  for (int64_t i = 0; i < count; i++) numbers[i] = next_varint(L, s, &start, stop);
  return 1;
}

void wk_add_protobuf_methods(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg METHODS[] = {
      {"field", read_field}, {"varints", read_varints}, {NULL, NULL}};
  wk_lua_set_functions(L, state, METHODS);
}
