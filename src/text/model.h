/* A vocabulary, and the way in which it turns one word into ids. */
#ifndef WK_TEXT_MODEL_H
#define WK_TEXT_MODEL_H

#include "text/trie.h"

typedef enum wk_model_kind { WK_BPE, WK_WORDPIECE, WK_WORDLEVEL, WK_UNIGRAM } wk_model_kind;

typedef struct wk_text_model {
  wk_heap *heap;
  wk_model_kind kind;
  wk_trie ids;
  wk_pair_map spans; /* from an id and 0 to the start and size of its text in `texts` */
  wk_text_buffer texts;

  /* The builder sets these, once it has added the tokens. */
  int32_t unknown_id; /* or -1 */
  bool needs_unknown; /* without one, is an unknown character an error? Else it is dropped. */
  bool fuses_unknown, falls_back_on_bytes, ignores_merges;
  int most_characters;           /* in a word, for WordPiece */
  wk_text_buffer prefix, suffix; /* mark the pieces that continue a word, and that end one */

  wk_pair_map merges;      /* from two ids to the rank of their merge and the id that it makes */
  wk_pair_map whole_words; /* the ids whose text has been seen to merge into just that id */
  WK_ARRAY(double) scores; /* by id, for Unigram */
  double least_score;
} wk_text_model;

wk_status wk_text_model_new(wk_heap *heap, wk_model_kind kind, wk_text_model **model);
void wk_text_model_free(wk_text_model *model);

wk_status wk_text_model_add(wk_text_model *model, wk_span token, int32_t id);

/* Unigram's tokens are numbered in the order that they are added. */
wk_status wk_unigram_add(wk_text_model *model, wk_span token, double score);

/* Lower ranks merge first. */
wk_status wk_bpe_add_merge(wk_text_model *model, wk_span left, wk_span right, int32_t rank);

/* -1 for no token. */
static inline int32_t wk_token_id(const wk_text_model *model, wk_span token) {
  return wk_trie_walk(&model->ids, WK_TRIE_ROOT, token).value;
}

bool wk_token_text(const wk_text_model *model, int32_t id, wk_span *token);

/* The ids so far, and scratch space that words share. A zeroed one is empty. */
typedef struct wk_encoding {
  WK_ARRAY(int32_t) ids;
  WK_ARRAY(struct wk_bpe_symbol) symbols;
  WK_ARRAY(struct wk_bpe_merge) queue;
  WK_ARRAY(struct wk_unigram_path) paths;
} wk_encoding;

void wk_encoding_clear(wk_encoding *encoding);

/* Appends the ids of a word that is not empty. */
wk_status wk_encode_word(wk_text_model *model, wk_span word, wk_encoding *to);

/* The parts of that. */
wk_status wk_bpe_encode(wk_text_model *model, wk_span word, wk_encoding *to);
wk_status wk_unigram_encode(const wk_text_model *model, wk_span word, wk_encoding *to);
wk_status wk_encode_unknown(const wk_text_model *model, wk_encoding *to);

/* Appends a token such as <0xE2> for each byte, if the model has them all and falls back on them.
 */
wk_status wk_encode_bytes(const wk_text_model *model, wk_span text, wk_encoding *to, bool *done);

#endif
