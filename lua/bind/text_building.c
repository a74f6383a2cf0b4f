/* Models and pipelines from tables. Lua has checked all but the vocabulary and the merges, and each
 * string has come through the JSON parser, so it is UTF-8. */
#include "io/messages.h"
#include "lua/bind/source.h"
#include "lua/bind/text.h"
#include "text/charsmap.h"

/* These read a field of the table at `at`, which keeps a string alive. */
static bool flag_field(lua_State *L, int at, const char *name) {
  lua_getfield(L, at, name);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

static int integer_field(lua_State *L, int at, const char *name, int absent) {
  int integer = lua_getfield(L, at, name) == LUA_TNUMBER ? (int)lua_tointeger(L, -1) : absent;
  lua_pop(L, 1);
  return integer;
}

static int choice_field(lua_State *L, int at, const char *name, const char *const *choices) {
  lua_getfield(L, at, name);
  int choice = luaL_checkoption(L, lua_gettop(L), choices[0], choices);
  lua_pop(L, 1);
  return choice;
}

/* Pops a value, and gives no bytes unless it is a string. */
static wk_span pop_text(lua_State *L) {
  wk_span text = lua_type(L, -1) == LUA_TSTRING ? wk_lua_check_text(L, NULL, -1) : (wk_span){0};
  lua_pop(L, 1);
  return text;
}

static wk_span text_field(lua_State *L, int at, const char *name) {
  lua_getfield(L, at, name);
  return pop_text(L);
}

static wk_span text_item(lua_State *L, int position) {
  if (!lua_istable(L, -1)) return (wk_span){0};
  lua_rawgeti(L, -1, position);
  return pop_text(L);
}

/* Each of these adds what the table on top of the stack has. */
static void add_tokens(lua_State *L, const wk_lua_source *s, wk_text_model *model) {
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) wk_lua_source_fail(L, s, "model.vocab must be an object");
    lua_Integer id = lua_isinteger(L, -1) ? lua_tointeger(L, -1) : -1;
    if (id < 0 || id > INT32_MAX)
      wk_lua_source_fail(L, s, "the token \"%s\" has no valid id", WK_SHOWN(lua_tostring(L, -2)));
    wk_lua_source_try(L, s, wk_text_model_add(model, wk_lua_check_text(L, NULL, -2), id));
  }
}

static void add_scored_tokens(lua_State *L, const wk_lua_source *s, wk_text_model *model) {
  for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 2)) {
    wk_span token = text_item(L, 1);
    if (!token.bytes || lua_rawgeti(L, -1, 2) != LUA_TNUMBER)
      wk_lua_source_fail(L, s, "item %d of model.vocab must be a token and a score", i);
    wk_lua_source_try(L, s, wk_unigram_add(model, token, lua_tonumber(L, -1)));
  }
  lua_pop(L, 1);
}

/* A merge is two strings, or in older files one string with a space. */
static void add_merges(lua_State *L, const wk_lua_source *s, wk_text_model *model) {
  for (int i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++) {
    wk_span left = text_item(L, 1), right = text_item(L, 2), both = pop_text(L);
    const uint8_t *space = both.bytes ? memchr(both.bytes, ' ', both.size) : NULL;
    if (space && strncmp((const char *)both.bytes, "#version", 8) == 0) continue;
    if (space) {
      left = wk_span_part(both, 0, space - both.bytes);
      right = wk_span_part(both, left.size + 1, both.size);
    }
    if (!left.bytes || !right.bytes) wk_lua_source_fail(L, s, "merge %d is not two tokens", i);
    wk_lua_source_try(L, s, wk_bpe_add_merge(model, left, right, i - 1));
  }
  lua_pop(L, 1);
}

static int release_model(lua_State *L) {
  wk_text_model **box = lua_touserdata(L, 1);
  wk_text_model_free(*box);
  *box = NULL;
  return 0;
}

/* core.text_model(source, fields) gives the model and the number of its tokens. */
static int new_model(lua_State *L) {
  static const char *const KINDS[] = {"BPE", "WordPiece", "WordLevel", "Unigram", NULL};
  wk_heap *heap = wk_lua_enter(L)->ctx->heap;
  const wk_lua_source *s = wk_lua_check_source(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_settop(L, 2);
  wk_text_model **box = wk_lua_push_owner(L, WK_TEXT_MODEL_TYPE, release_model);
  wk_lua_source_try(L, s, wk_text_model_new(heap, choice_field(L, 2, "kind", KINDS), box));
  wk_text_model *model = *box;
  luaL_argcheck(L, lua_getfield(L, 2, "vocab") == LUA_TTABLE, 2, "no vocab");
  (model->kind == WK_UNIGRAM ? add_scored_tokens : add_tokens)(L, s, model);
  wk_lua_source_try(L, s, wk_text_append(&model->prefix, text_field(L, 2, "prefix")));
  wk_lua_source_try(L, s, wk_text_append(&model->suffix, text_field(L, 2, "suffix")));
  model->unknown_id = integer_field(L, 2, "unknown_id", -1);
  model->most_characters = integer_field(L, 2, "most_characters", 0);
  model->needs_unknown = flag_field(L, 2, "needs_unknown");
  model->fuses_unknown = flag_field(L, 2, "fuses_unknown");
  model->falls_back_on_bytes = flag_field(L, 2, "falls_back_on_bytes");
  model->ignores_merges = flag_field(L, 2, "ignores_merges");
  if (lua_getfield(L, 2, "merges") == LUA_TTABLE) add_merges(L, s, model);
  lua_settop(L, 3);
  lua_pushinteger(L, model->spans.count);
  return 2;
}

static void add_added_tokens(lua_State *L, const wk_lua_source *s, wk_text_step *step) {
  for (int i = 1; lua_rawgeti(L, -1, i) == LUA_TTABLE; i++, lua_pop(L, 1)) {
    wk_added_token token = {
        .id = integer_field(L, -1, "id", 0),
        .strips_left = flag_field(L, -1, "lstrip"),
        .strips_right = flag_field(L, -1, "rstrip"),
        .is_single_word = flag_field(L, -1, "single_word"),
    };
    wk_lua_source_try(L, s, wk_text_step_add_token(step, text_field(L, -1, "sought"), token));
  }
}

static void fill_step(lua_State *L, const wk_lua_source *s, int at, wk_text_step *step) {
  static const char *const KINDS[] = {"normalize",  "lowercase", "charsmap", "spell_bytes",
                                      "prepend",    "replace",   "surround", "split",
                                      "find_added", NULL};
  static const char *const FORMS[] = {"NFD", "NFC", "NFKD", "NFKC", NULL};
  static const char *const BEHAVIORS[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                          "MergedWithNext", "Contiguous", NULL};
  step->kind = choice_field(L, at, "kind", KINDS);
  step->form = choice_field(L, at, "form", FORMS);
  step->behavior = choice_field(L, at, "behavior", BEHAVIORS);
  step->inverts = flag_field(L, at, "inverts");
  step->only_if_missing = flag_field(L, at, "only_if_missing");
  step->only_if_first = flag_field(L, at, "only_if_first");
  wk_span text = text_field(L, at, "text");
  wk_lua_source_try(L, s,
                    step->kind == WK_TEXT_CHARSMAP ? wk_charsmap_read(text, &step->text)
                                                   : wk_text_append(&step->text, text));
  if (step->kind == WK_TEXT_REPLACE || step->kind == WK_TEXT_SURROUND ||
      step->kind == WK_TEXT_SPLIT)
    wk_lua_source_try(
        L, s, wk_pattern_new(step->text.heap, text_field(L, at, "pattern"), &step->pattern));
  if (lua_getfield(L, at, "tokens") == LUA_TTABLE) add_added_tokens(L, s, step);
}

static int release_pipeline(lua_State *L) {
  wk_text_pipeline **box = lua_touserdata(L, 1);
  wk_text_pipeline_free(*box);
  *box = NULL;
  return 0;
}

/* core.text_pipeline(source, steps) */
static int new_pipeline(lua_State *L) {
  wk_heap *heap = wk_lua_enter(L)->ctx->heap;
  const wk_lua_source *s = wk_lua_check_source(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_settop(L, 2);
  wk_text_pipeline **box = wk_lua_push_owner(L, WK_TEXT_PIPELINE_TYPE, release_pipeline);
  wk_lua_source_try(L, s, wk_text_pipeline_new(heap, (int)lua_rawlen(L, 2), box));
  for (int i = 0; i < (*box)->count; i++, lua_settop(L, 3)) {
    luaL_argcheck(L, lua_rawgeti(L, 2, i + 1) == LUA_TTABLE, 2, "not a step");
    fill_step(L, s, 4, &(*box)->steps[i]);
  }
  return 1;
}

void wk_open_text_building(lua_State *L, wk_lua_state *state) {
  static const luaL_Reg FUNCTIONS[] = {
      {"text_model", new_model}, {"text_pipeline", new_pipeline}, {NULL, NULL}};
  wk_lua_set_functions(L, state, FUNCTIONS);
}
