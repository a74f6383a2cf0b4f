/* Strings with a number each, found byte by byte. */
#ifndef WK_TEXT_TRIE_H
#define WK_TEXT_TRIE_H

#include "text/pair_map.h"
#include "text/utf8.h"

/* Its edges lead from a node and a byte to the next node. */
typedef wk_pair_map wk_trie;

/* Where a walk stands. `index` is -1 off the trie, and `value` is -1 where no string ends. */
typedef struct wk_trie_node {
  int32_t index, value;
} wk_trie_node;

#define WK_TRIE_ROOT ((wk_trie_node){0, -1})

static inline wk_trie_node wk_trie_step(const wk_trie *trie, wk_trie_node from, uint8_t byte) {
  const wk_pair *edge = from.index < 0 ? NULL : wk_pair_find(trie, from.index, byte);
  return edge ? (wk_trie_node){edge->first, edge->second} : (wk_trie_node){-1, -1};
}

wk_trie_node wk_trie_walk(const wk_trie *trie, wk_trie_node from, wk_span text);

/* The value of the longest string that `text` starts with and its size, or -1. */
int32_t wk_trie_longest(const wk_trie *trie, wk_trie_node from, wk_span text, int *size);

/* Sets a string's value. The empty string has none. */
wk_status wk_trie_set(wk_heap *heap, wk_trie *trie, wk_span text, int32_t value);

#endif
