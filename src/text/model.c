#include "text/model.h"

wk_status wk_text_model_new(wk_heap *heap, wk_model_kind kind, wk_text_model **model) {
  *model = wk_alloc(heap, sizeof **model);
  if (!*model) return WK_ERR_MEMORY;
  wk_text_buffer empty = {.heap = heap};
  **model = (wk_text_model){
      heap, kind, .texts = empty, .prefix = empty, .suffix = empty, .unknown_id = -1};
  return WK_OK;
}

void wk_text_model_free(wk_text_model *model) {
  if (!model) return;
  wk_free(model->ids.slots);
  wk_free(model->spans.slots);
  wk_free(model->texts.bytes.items);
  wk_free(model->prefix.bytes.items);
  wk_free(model->suffix.bytes.items);
  wk_free(model->merges.slots);
  wk_free(model->whole_words.slots);
  wk_free(model->scores.items);
  wk_free(model);
}

wk_status wk_text_model_add(wk_text_model *model, wk_span token, int32_t id) {
  wk_pair *span;
  WK_TRY(wk_trie_set(model->heap, &model->ids, token, id));
  WK_TRY(wk_pair_add(model->heap, &model->spans, id, 0, &span));
  if (span->first >= 0) return wk_fail(WK_ERR_FORMAT, "two tokens have the id %d", id);
  *span = (wk_pair){model->texts.bytes.count, token.size};
  return wk_text_append(&model->texts, token);
}

bool wk_token_text(const wk_text_model *model, int32_t id, wk_span *token) {
  const wk_pair *span = wk_pair_find(&model->spans, id, 0);
  if (!span) return false;
  *token = (wk_span){span->second ? model->texts.bytes.items + span->first : NULL, span->second};
  return true;
}

void wk_encoding_clear(wk_encoding *encoding) {
  wk_free(encoding->ids.items);
  wk_free(encoding->symbols.items);
  wk_free(encoding->queue.items);
  wk_free(encoding->paths.items);
  *encoding = (wk_encoding){0};
}

wk_status wk_encode_unknown(const wk_text_model *model, wk_encoding *to) {
  if (model->unknown_id >= 0) return WK_PUSH(model->heap, to->ids, model->unknown_id);
  WK_REQUIRE(!model->needs_unknown,
             "the text needs the unknown token, which the vocabulary does not have");
  return WK_OK;
}

wk_status wk_encode_bytes(const wk_text_model *model, wk_span text, wk_encoding *to, bool *done) {
  static const char DIGITS[] = "0123456789ABCDEF";
  int start = to->ids.count;
  *done = model->falls_back_on_bytes;
  for (int i = 0; *done && i < text.size; i++) {
    uint8_t name[] = {'<', '0', 'x', DIGITS[text.bytes[i] >> 4], DIGITS[text.bytes[i] & 15], '>'};
    int32_t id = wk_token_id(model, (wk_span){name, sizeof name});
    WK_TRY(WK_PUSH(model->heap, to->ids, id));
    *done = id >= 0;
  }
  if (!*done) to->ids.count = start;
  return WK_OK;
}

/* The longest pieces from the left; if one is missing, the whole word is unknown. */
static wk_status encode_pieces(const wk_text_model *model, wk_span word, wk_encoding *to) {
  int characters = 0, start = to->ids.count;
  for (int i = 0; i < word.size; i++) characters += !wk_utf8_continues(word.bytes[i]);
  if (characters > model->most_characters) return wk_encode_unknown(model, to);
  wk_trie_node from = WK_TRIE_ROOT;
  for (int at = 0, size = 0; at < word.size; at += size) {
    if (at > 0) from = wk_trie_walk(&model->ids, WK_TRIE_ROOT, wk_span_of(&model->prefix));
    int32_t id = wk_trie_longest(&model->ids, from, wk_span_part(word, at, word.size), &size);
    if (id < 0) {
      to->ids.count = start;
      return wk_encode_unknown(model, to);
    }
    WK_TRY(WK_PUSH(model->heap, to->ids, id));
  }
  return WK_OK;
}

wk_status wk_encode_word(wk_text_model *model, wk_span word, wk_encoding *to) {
  if (model->kind == WK_BPE) return wk_bpe_encode(model, word, to);
  if (model->kind == WK_WORDPIECE) return encode_pieces(model, word, to);
  if (model->kind == WK_UNIGRAM) return wk_unigram_encode(model, word, to);
  int32_t id = wk_token_id(model, word);
  return id < 0 ? wk_encode_unknown(model, to) : WK_PUSH(model->heap, to->ids, id);
}
