/* Byte-pair encoding. Merges wait in a heap, so a word of n characters takes n log n steps. */
#include "io/messages.h"
#include "text/model.h"

/* The links of the id at the same place in the word. One that was merged away has no `next`. */
typedef struct wk_bpe_symbol {
  int previous, next;
} wk_bpe_symbol;

typedef struct wk_bpe_merge {
  uint64_t order; /* the rank, then the place of the left symbol */
  int32_t id;
} wk_bpe_merge;

static wk_status missing_token(const char *role, wk_span token, int32_t rank) {
  return wk_fail(WK_ERR_FORMAT, "merge %d %s \"%s\", which is not in the vocabulary", rank + 1,
                 role, wk_excerpt_of((const char *)token.bytes, token.size).text);
}

wk_status wk_bpe_add_merge(wk_text_model *model, wk_span left, wk_span right, int32_t rank) {
  wk_trie_node first = wk_trie_walk(&model->ids, WK_TRIE_ROOT, left);
  int32_t second = wk_token_id(model, right);
  if (first.value < 0) return missing_token("uses", left, rank);
  if (second < 0) return missing_token("uses", right, rank);
  wk_span tail = wk_span_part(right, wk_min(model->prefix.bytes.count, right.size), right.size);
  int32_t made = wk_trie_walk(&model->ids, first, tail).value;
  if (made < 0) return missing_token("makes a longer token from", left, rank);
  wk_pair *merge;
  WK_TRY(wk_pair_add(model->heap, &model->merges, first.value, second, &merge));
  *merge = (wk_pair){rank, made};
  return WK_OK;
}

static wk_status encode_marked_bytes(const wk_text_model *model, const wk_span parts[3],
                                     wk_encoding *to, bool *done) {
  int start = to->ids.count;
  *done = true;
  for (int i = 0; i < 3 && *done; i++) WK_TRY(wk_encode_bytes(model, parts[i], to, done));
  if (!*done) to->ids.count = start;
  return WK_OK;
}

/* As in the reference library, an unknown token waits for the next known character, so bytes that
 * stand in for a later one overtake it. */
static wk_status encode_characters(const wk_text_model *model, wk_span word, wk_encoding *to) {
  bool owes_unknown = false;
  for (int at = 0, stop; at < word.size; at = stop) {
    stop = at + wk_utf8_width(word.bytes[at]);
    wk_span parts[3] = {{0}, wk_span_part(word, at, stop), {0}};
    if (at > 0) parts[0] = wk_span_of(&model->prefix);
    if (stop == word.size) parts[2] = wk_span_of(&model->suffix);
    wk_trie_node node = WK_TRIE_ROOT;
    for (int i = 0; i < 3; i++) node = wk_trie_walk(&model->ids, node, parts[i]);
    bool is_known = node.value >= 0, is_spelled = false;
    if (!is_known) WK_TRY(encode_marked_bytes(model, parts, to, &is_spelled));
    if (is_spelled) continue;
    if (owes_unknown && (is_known || !model->fuses_unknown)) WK_TRY(wk_encode_unknown(model, to));
    if (is_known) WK_TRY(WK_PUSH(model->heap, to->ids, node.value));
    owes_unknown = !is_known;
  }
  return owes_unknown ? wk_encode_unknown(model, to) : WK_OK;
}

static const wk_pair *merge_at(const wk_text_model *model, const wk_encoding *e, const int32_t *ids,
                               int left) {
  int right = left < 0 ? -1 : e->symbols.items[left].next;
  return right < 0 ? NULL : wk_pair_find(&model->merges, ids[left], ids[right]);
}

static wk_status offer(const wk_text_model *model, wk_encoding *e, const int32_t *ids, int left) {
  const wk_pair *found = merge_at(model, e, ids, left);
  if (!found) return WK_OK;
  wk_bpe_merge merge = {(uint64_t)found->first << 32 | left, found->second};
  WK_TRY(WK_PUSH(model->heap, e->queue, merge));
  wk_bpe_merge *queue = e->queue.items;
  int at = e->queue.count - 1;
  for (; at > 0 && queue[(at - 1) / 2].order > merge.order; at = (at - 1) / 2)
    queue[at] = queue[(at - 1) / 2];
  queue[at] = merge;
  return WK_OK;
}

static wk_bpe_merge take_first(wk_encoding *e) {
  wk_bpe_merge *queue = e->queue.items, first = queue[0], last = queue[--e->queue.count];
  int at = 0;
  for (int child = 1; child < e->queue.count; at = child, child = 2 * at + 1) {
    child += child + 1 < e->queue.count && queue[child + 1].order < queue[child].order;
    if (queue[child].order >= last.order) break;
    queue[at] = queue[child];
  }
  queue[at] = last;
  return first;
}

/* Merges the ids from `start` on, in place. */
static wk_status merge_all(const wk_text_model *model, wk_encoding *e, int start) {
  int count = e->ids.count - start;
  if (count < 2) return WK_OK;
  WK_TRY(WK_RESERVE(model->heap, e->symbols, count));
  int32_t *ids = e->ids.items + start;
  wk_bpe_symbol *symbols = e->symbols.items;
  for (int i = 0; i < count; i++) symbols[i] = (wk_bpe_symbol){i - 1, i + 1 < count ? i + 1 : -1};
  for (int i = 0; i < count; i++) WK_TRY(offer(model, e, ids, i));
  while (e->queue.count > 0) {
    wk_bpe_merge merge = take_first(e);
    int left = (int)(merge.order & UINT32_MAX), right = symbols[left].next;
    const wk_pair *current = merge_at(model, e, ids, left);
    if (!current || current->second != merge.id) continue;
    ids[left] = merge.id;
    symbols[left].next = symbols[right].next;
    symbols[right].next = -1;
    if (symbols[left].next >= 0) symbols[symbols[left].next].previous = left;
    WK_TRY(offer(model, e, ids, symbols[left].previous));
    WK_TRY(offer(model, e, ids, left));
  }
  e->ids.count = start;
  for (int i = 0; i >= 0; i = symbols[i].next) e->ids.items[e->ids.count++] = ids[i];
  return WK_OK;
}

wk_status wk_bpe_encode(wk_text_model *model, wk_span word, wk_encoding *to) {
  int32_t whole = wk_token_id(model, word);
  if (whole >= 0 && (model->ignores_merges || wk_pair_find(&model->whole_words, whole, 0)))
    return WK_PUSH(model->heap, to->ids, whole);
  int start = to->ids.count;
  WK_TRY(encode_characters(model, word, to));
  WK_TRY(merge_all(model, to, start));
  if (to->ids.count != start + 1 || to->ids.items[start] != whole) return WK_OK;
  wk_pair *unused;
  return wk_pair_add(model->heap, &model->whole_words, whole, 0, &unused);
}
