/* Regular expressions, through PCRE2. They come from files, so the work of a match is bounded. */
#ifndef WK_TEXT_PATTERN_H
#define WK_TEXT_PATTERN_H

#include "text/utf8.h"

typedef struct wk_pattern wk_pattern;

/* The caller frees `*pattern` also after a failure. */
wk_status wk_pattern_new(wk_heap *heap, wk_span source, wk_pattern **pattern);
void wk_pattern_free(wk_pattern *pattern);

typedef struct wk_match {
  int start, stop;
} wk_match;

/* Stands before the first match and after the last. */
#define WK_NO_MATCH ((wk_match){-1, -1})

/* Replaces a match with the next one. An empty match never touches the one before. */
wk_status wk_pattern_next(wk_pattern *pattern, wk_span text, wk_match *match);

#endif
