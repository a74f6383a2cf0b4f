/* The C half of wick.text: models and pipelines, which lua/wick/text builds from a file. */
#ifndef WK_BIND_TEXT_H
#define WK_BIND_TEXT_H

#include "lua/bind/state.h"
#include "text/pipeline.h"

#define WK_TEXT_MODEL_TYPE "wick.text_model"
#define WK_TEXT_PIPELINE_TYPE "wick.text_pipeline"

/* Any bytes. Raises for another kind of value, or a string whose size does not fit. */
wk_span wk_lua_check_text(lua_State *L, const char *function, int index);

void wk_open_text(lua_State *L, wk_lua_state *state);
void wk_open_text_building(lua_State *L, wk_lua_state *state);

#endif
