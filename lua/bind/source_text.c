/* Numbers that a source has as text, with white space between them. */
#include <math.h>

#include "lua/bind/source.h"

enum { LONGEST_WORD = 63, WORDS_BETWEEN_CHECKS = 1 << 16 };

static bool is_space(unsigned char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Copies the next word, and moves `at` to its end. */
static void read_word(lua_State *L, wk_lua_source *s, int64_t *at, char word[LONGEST_WORD + 1]) {
  while (is_space(*wk_lua_source_peek(L, s, *at, 1))) ++*at;
  int length = 0;
  for (; *at < s->source.size; ++*at) {
    unsigned char c = *wk_lua_source_peek(L, s, *at, 1);
    if (is_space(c)) break;
    if (c == 0 || length == LONGEST_WORD)
      wk_lua_source_fail(L, s, "it has no number before byte %" PRId64, *at);
    word[length++] = (char)c;
  }
  word[length] = 0;
}

/* Lua's conversion ignores the locale, but lacks some of what printf writes. */
static void push_number(lua_State *L, wk_lua_source *s, int64_t *at) {
  char word[LONGEST_WORD + 1];
  read_word(L, s, at, word);
  bool is_negative = word[0] == '-';
  if (strcmp(word + is_negative, "inf") == 0)
    lua_pushnumber(L, is_negative ? -INFINITY : INFINITY);
  else if (strcmp(word + is_negative, "nan") == 0)
    lua_pushnumber(L, NAN);
  else if (strcmp(word, "-0") == 0)
    lua_pushnumber(L, -0.0);
  else if (!lua_stringtonumber(L, word))
    wk_lua_source_fail(L, s, "it has no number before byte %" PRId64, *at);
}

/* source:parse(offset) gives the next number, and the offset of its end. */
static int parse(lua_State *L) {
  int64_t at = luaL_checkinteger(L, 2);
  push_number(L, wk_lua_check_source(L, 1), &at);
  lua_pushinteger(L, at);
  return 2;
}

/* source:parse_vector(offset, dtype, count) does the same for int64, float64 or float32 elements.
 */
static int parse_vector(lua_State *L) {
  static const char *const NAMES[] = {"int64", "float64", "float32", NULL};
  static const wk_dtype DTYPES[] = {WK_INT64, WK_FLOAT64, WK_FLOAT32};
  wk_lua_state *state = wk_lua_enter(L);
  wk_lua_source *s = wk_lua_check_source(L, 1);
  int64_t at = luaL_checkinteger(L, 2), count = luaL_checkinteger(L, 4);
  wk_dtype dtype = DTYPES[luaL_checkoption(L, 3, NULL, NAMES)];
  wk_lua_source_check(L, s, at, count); /* each takes a byte at least */
  void *data = wk_lua_push_new(L, state, s->function, dtype, 1, &count)->data;
  for (int64_t i = 0; i < count; i++) {
    if (i % WORDS_BETWEEN_CHECKS == 0) wk_lua_source_try(L, s, wk_check_interrupt(state->ctx));
    push_number(L, s, &at);
    if (dtype == WK_FLOAT64)
      ((double *)data)[i] = lua_tonumber(L, -1);
    else if (dtype == WK_FLOAT32)
      ((float *)data)[i] = (float)lua_tonumber(L, -1);
    else if (lua_isinteger(L, -1))
      ((int64_t *)data)[i] = lua_tointeger(L, -1);
    else
      wk_lua_source_fail(L, s, "it has no integer before byte %" PRId64, at);
    lua_pop(L, 1);
  }
  lua_pushinteger(L, at);
  return 2;
}

void wk_add_text_methods(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg METHODS[] = {
      {"parse", parse}, {"parse_vector", parse_vector}, {NULL, NULL}};
  wk_lua_set_functions(L, state, METHODS);
}
