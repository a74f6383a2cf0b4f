/* The Unigram model: the pieces with the highest sum of scores. */
#include "text/model.h"

/* The best way found to a place in the word: its score, and the last piece's start and id. */
typedef struct wk_unigram_path {
  double score;
  int start, next;
  int32_t id;
} wk_unigram_path;

static const double UNKNOWN_PENALTY = 10;

wk_status wk_unigram_add(wk_text_model *model, wk_span token, double score) {
  if (model->scores.count == 0 || score < model->least_score) model->least_score = score;
  WK_TRY(wk_text_model_add(model, token, model->scores.count));
  return WK_PUSH(model->heap, model->scores, score);
}

static void extend(wk_unigram_path *paths, int start, int stop, int32_t id, double score) {
  score += paths[start].score;
  if (paths[stop].start < 0 || score > paths[stop].score)
    paths[stop] = (wk_unigram_path){.score = score, .start = start, .id = id};
}

static void search(const wk_text_model *model, wk_span word, wk_unigram_path *paths) {
  for (int i = 0; i <= word.size; i++) paths[i] = (wk_unigram_path){.start = -1};
  for (int start = 0, next; start < word.size; start = next) {
    next = start + wk_utf8_width(word.bytes[start]);
    bool is_known = false;
    wk_trie_node node = WK_TRIE_ROOT;
    for (int stop = start + 1; stop <= word.size && node.index >= 0; stop++) {
      node = wk_trie_step(&model->ids, node, word.bytes[stop - 1]);
      if (node.value < 0) continue;
      extend(paths, start, stop, node.value, model->scores.items[node.value]);
      is_known |= stop == next;
    }
    if (!is_known)
      extend(paths, start, next, model->unknown_id, model->least_score - UNKNOWN_PENALTY);
  }
  for (int stop = word.size; stop > 0; stop = paths[stop].start)
    paths[paths[stop].start].next = stop;
}

/* Unknown pieces in a row count as one. */
static wk_status encode_unknown_run(const wk_text_model *model, wk_span run, wk_encoding *to) {
  int32_t id = wk_token_id(model, run);
  if (id >= 0) return WK_PUSH(model->heap, to->ids, id);
  bool is_spelled;
  WK_TRY(wk_encode_bytes(model, run, to, &is_spelled));
  return is_spelled ? WK_OK : wk_encode_unknown(model, to);
}

wk_status wk_unigram_encode(const wk_text_model *model, wk_span word, wk_encoding *to) {
  WK_TRY(WK_RESERVE(model->heap, to->paths, word.size + 1));
  wk_unigram_path *paths = to->paths.items;
  search(model, word, paths);
  for (int start = 0, stop; start < word.size; start = stop) {
    stop = paths[start].next;
    if (paths[stop].id != model->unknown_id) {
      WK_TRY(WK_PUSH(model->heap, to->ids, paths[stop].id));
      continue;
    }
    while (stop < word.size && paths[paths[stop].next].id == model->unknown_id)
      stop = paths[stop].next;
    WK_TRY(encode_unknown_run(model, wk_span_part(word, start, stop), to));
  }
  return WK_OK;
}
