#include "text/trie.h"

/* This bounds the work at each place in a text. */
enum { LONGEST_STRING = 4096 };

wk_trie_node wk_trie_walk(const wk_trie *trie, wk_trie_node from, wk_span text) {
  for (int i = 0; i < text.size && from.index >= 0; i++)
    from = wk_trie_step(trie, from, text.bytes[i]);
  return from;
}

int32_t wk_trie_longest(const wk_trie *trie, wk_trie_node from, wk_span text, int *size) {
  int32_t value = -1;
  for (int i = 0; i < text.size && from.index >= 0; i++) {
    from = wk_trie_step(trie, from, text.bytes[i]);
    if (from.value < 0) continue;
    value = from.value;
    *size = i + 1;
  }
  return value;
}

wk_status wk_trie_set(wk_heap *heap, wk_trie *trie, wk_span text, int32_t value) {
  if (text.size > LONGEST_STRING)
    return wk_fail(WK_ERR_FORMAT, "a token takes %d bytes; the limit is %d", text.size,
                   LONGEST_STRING);
  wk_pair *edge = NULL;
  for (int i = 0; i < text.size; i++) {
    WK_TRY(wk_pair_add(heap, trie, edge ? edge->first : 0, text.bytes[i], &edge));
    if (edge->first < 0) edge->first = trie->count;
  }
  if (edge) edge->second = value;
  return WK_OK;
}
