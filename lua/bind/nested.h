/* Lists and nested tables of numbers. Nothing here runs a metamethod. */
#ifndef WK_BIND_NESTED_H
#define WK_BIND_NESTED_H

#include "lua/bind/tensor.h"

/* The length of the table at an index. Raises if it has a hole or a name; `what` names it. */
int wk_lua_list_length(lua_State *L, const char *function, const char *what, int index);

/* What a number, a boolean or a nested table of them holds. */
typedef struct wk_survey {
  int ndim;
  int64_t shape[WK_MAX_DIMS];
  bool has_flags, has_numbers, has_fractions;
  bool has_gradients; /* some element is a tensor that requires them */
} wk_survey;

/* Raises unless the value at an index is such data, with rows of equal length. */
wk_survey wk_lua_survey(lua_State *L, wk_lua_state *state, const char *function, int index);

/* The same for an operand, whose gradients would be lost without a word if it had any. */
wk_survey wk_lua_survey_operand(lua_State *L, wk_lua_state *state, const char *function, int index);

/* Bool for booleans alone, and otherwise float32; or int64, if asked, for whole numbers. */
wk_dtype wk_survey_dtype(const wk_survey *survey, bool whole_as_integers);

/* Writes surveyed data into a tensor of its shape. Raises first if a number does not fit. */
void wk_lua_fill(lua_State *L, wk_lua_state *state, const char *function, int index,
                 wk_tensor *tensor);

/* Pushes a new tensor of surveyed data. */
wk_tensor *wk_lua_push_data(lua_State *L, wk_lua_state *state, const char *function, int index,
                            const wk_survey *survey, wk_dtype dtype);

#endif
