/* All that comes before a tokenizer's model, as steps that each rewrite a piece of text or cut it
 * up. Each piece goes through the later steps before the next is cut, and empty ones are dropped.
 */
#ifndef WK_TEXT_PIPELINE_H
#define WK_TEXT_PIPELINE_H

#include "base/context.h"
#include "text/model.h"
#include "text/pattern.h"
#include "text/unicode.h"

typedef enum wk_text_step_kind {
  WK_TEXT_NORMALIZE, /* to `form` */
  WK_TEXT_LOWERCASE,
  WK_TEXT_CHARSMAP, /* with the table in `text` */
  WK_TEXT_SPELL_BYTES,
  WK_TEXT_PREPEND,    /* `text`, on the conditions below */
  WK_TEXT_REPLACE,    /* each match of `pattern` with `text` */
  WK_TEXT_SURROUND,   /* each match of `pattern` with `text` */
  WK_TEXT_SPLIT,      /* at `pattern`, as `behavior` says */
  WK_TEXT_FIND_ADDED, /* `added` tokens, which become ids at once */
} wk_text_step_kind;

/* What becomes of the matches in a split. */
typedef enum wk_split_behavior {
  WK_SPLIT_REMOVED,
  WK_SPLIT_ISOLATED,
  WK_SPLIT_MERGED_WITH_PREVIOUS,
  WK_SPLIT_MERGED_WITH_NEXT,
  WK_SPLIT_CONTIGUOUS,
} wk_split_behavior;

typedef struct wk_added_token {
  int32_t id;
  bool strips_left, strips_right, is_single_word;
} wk_added_token;

typedef struct wk_text_step {
  wk_text_step_kind kind;
  wk_normal_form form;
  wk_text_buffer text;
  bool only_if_missing, only_if_first;
  wk_pattern *pattern;
  wk_split_behavior behavior;
  bool inverts;
  WK_ARRAY(wk_added_token) added;
  wk_trie added_places; /* in `added` */
  bool starts_added[256];
} wk_text_step;

enum { WK_MOST_TEXT_STEPS = 64 };

typedef struct wk_text_pipeline {
  int count;
  wk_text_step steps[];
} wk_text_pipeline;

/* The builder fills in the steps. */
wk_status wk_text_pipeline_new(wk_heap *heap, int count, wk_text_pipeline **pipeline);
void wk_text_pipeline_free(wk_text_pipeline *pipeline);

wk_status wk_text_step_add_token(wk_text_step *step, wk_span content, wk_added_token token);

/* These take valid UTF-8. The first appends ids; the second, the pieces that leave the last step.
 */
wk_status wk_text_encode(wk_context *ctx, wk_text_pipeline *pipeline, wk_text_model *model,
                         wk_span text, wk_encoding *to);
wk_status wk_text_rewrite(wk_context *ctx, wk_text_pipeline *pipeline, wk_span text,
                          wk_text_buffer *to);

#endif
