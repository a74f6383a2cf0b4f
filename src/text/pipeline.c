#include "text/pipeline.h"

#include <string.h>

#include "text/charsmap.h"

/* Over all steps. Replacements could otherwise multiply a text's size at each one. */
enum { LEAST_ALLOWANCE = 4096, ALLOWANCE_PER_BYTE = 256 };

typedef struct run {
  wk_context *ctx;
  wk_text_pipeline *pipeline;
  wk_text_model *model;
  wk_encoding *encoding; /* with a model, or else */
  wk_text_buffer *output;
  wk_text_buffer rewritten[WK_MOST_TEXT_STEPS];
} run;

typedef struct piece {
  wk_span text;
  bool is_first; /* it starts where the whole text did */
} piece;

wk_status wk_text_pipeline_new(wk_heap *heap, int count, wk_text_pipeline **pipeline) {
  if (count > WK_MOST_TEXT_STEPS)
    return wk_fail(WK_ERR_FORMAT, "it takes %d steps to prepare a text; the limit is %d", count,
                   WK_MOST_TEXT_STEPS);
  WK_TRY(wk_unicode_load());
  *pipeline = wk_alloc_zeroed(heap, 1, sizeof **pipeline + count * sizeof(wk_text_step));
  if (!*pipeline) return WK_ERR_MEMORY;
  (*pipeline)->count = count;
  for (int i = 0; i < count; i++) (*pipeline)->steps[i].text.heap = heap;
  return WK_OK;
}

void wk_text_pipeline_free(wk_text_pipeline *pipeline) {
  for (int i = 0; pipeline && i < pipeline->count; i++) {
    wk_text_step *step = &pipeline->steps[i];
    wk_free(step->text.bytes.items);
    wk_pattern_free(step->pattern);
    wk_free(step->added.items);
    wk_free(step->added_places.slots);
  }
  wk_free(pipeline);
}

wk_status wk_text_step_add_token(wk_text_step *step, wk_span content, wk_added_token token) {
  if (content.size == 0) return WK_OK;
  wk_heap *heap = step->text.heap;
  if (wk_trie_walk(&step->added_places, WK_TRIE_ROOT, content).value >= 0) return WK_OK;
  step->starts_added[content.bytes[0]] = true;
  WK_TRY(WK_PUSH(heap, step->added, token));
  return wk_trie_set(heap, &step->added_places, content, step->added.count - 1);
}

static wk_status take_step(run *r, int index, piece p);

/* Hands a part of a piece to the step after `index`. */
static wk_status pass_on(run *r, int index, piece p, int start, int stop) {
  if (start >= stop) return WK_OK;
  return take_step(r, index + 1, (piece){wk_span_part(p.text, start, stop), p.is_first && !start});
}

static wk_status next_match(run *r, const wk_text_step *step, wk_span text, wk_match *match) {
  WK_TRY(wk_check_interrupt(r->ctx));
  return wk_pattern_next(step->pattern, text, match);
}

static wk_status replace(run *r, const wk_text_step *step, piece *p, wk_text_buffer *to) {
  wk_span content = wk_span_of(&step->text);
  wk_match match = WK_NO_MATCH;
  for (int at = 0;; at = match.stop) {
    WK_TRY(next_match(r, step, p->text, &match));
    if (match.start < 0) return wk_text_append(to, wk_span_part(p->text, at, p->text.size));
    if (match.start == 0 && match.stop > 0 && content.size == 0) p->is_first = false;
    WK_TRY(wk_text_append(to, wk_span_part(p->text, at, match.start)));
    WK_TRY(wk_text_append(to, content));
    if (step->kind == WK_TEXT_REPLACE) continue;
    WK_TRY(wk_text_append(to, wk_span_part(p->text, match.start, match.stop)));
    WK_TRY(wk_text_append(to, content));
  }
}

static wk_status prepend(const wk_text_step *step, piece p, wk_text_buffer *to) {
  wk_span prefix = wk_span_of(&step->text);
  bool has_it = prefix.size == 0 || (p.text.size >= prefix.size &&
                                     memcmp(p.text.bytes, prefix.bytes, prefix.size) == 0);
  if (!(step->only_if_missing && has_it) && (p.is_first || !step->only_if_first))
    WK_TRY(wk_text_append(to, prefix));
  return wk_text_append(to, p.text);
}

static wk_status rewrite(run *r, const wk_text_step *step, piece *p, wk_text_buffer *to) {
  switch (step->kind) {
  case WK_TEXT_NORMALIZE: return wk_normalize(p->text, step->form, to);
  case WK_TEXT_LOWERCASE: return wk_lowercase(p->text, to);
  case WK_TEXT_CHARSMAP: return wk_charsmap_apply(wk_span_of(&step->text), p->text, to);
  case WK_TEXT_SPELL_BYTES: return wk_spell_bytes(p->text, to);
  case WK_TEXT_PREPEND: return prepend(step, *p, to);
  default: return replace(r, step, p, to);
  }
}

/* The stretches of a split so far that are not yet passed on, and what the last of them was. */
typedef struct pending {
  int start, stop;
  bool is_match;
} pending;

static bool joins(wk_split_behavior behavior, bool follows_match, bool is_match) {
  if (behavior == WK_SPLIT_MERGED_WITH_PREVIOUS) return is_match && !follows_match;
  if (behavior == WK_SPLIT_MERGED_WITH_NEXT) return follows_match && !is_match;
  return behavior == WK_SPLIT_CONTIGUOUS && is_match == follows_match;
}

static wk_status add_stretch(run *r, int index, piece p, pending *held, int stop, bool is_match) {
  const wk_text_step *step = &r->pipeline->steps[index];
  is_match ^= step->inverts;
  if (!joins(step->behavior, held->is_match, is_match)) {
    WK_TRY(pass_on(r, index, p, held->start, held->stop));
    held->start = step->behavior == WK_SPLIT_REMOVED && is_match ? stop : held->stop;
  }
  held->stop = stop;
  held->is_match = is_match;
  return WK_OK;
}

static wk_status split(run *r, int index, piece p) {
  pending held = {0};
  for (wk_match match = WK_NO_MATCH;;) {
    WK_TRY(next_match(r, &r->pipeline->steps[index], p.text, &match));
    int gap_end = match.start < 0 ? p.text.size : match.start;
    if (gap_end > held.stop) WK_TRY(add_stretch(r, index, p, &held, gap_end, false));
    if (match.start < 0) return pass_on(r, index, p, held.start, held.stop);
    WK_TRY(add_stretch(r, index, p, &held, match.stop, true));
  }
}

static bool touches_word(wk_span text, int start, int stop) {
  return (start > 0 && wk_is_in_word(wk_utf8_previous(text, &start))) ||
         (stop < text.size && wk_is_in_word(wk_utf8_next(text, &stop)));
}

static int skip_spaces_back(wk_span text, int at, int least) {
  for (int next = at; at > least && wk_is_space(wk_utf8_previous(text, &next));) at = next;
  return wk_max(at, least);
}

static int skip_spaces(wk_span text, int at) {
  for (int next = at; at < text.size && wk_is_space(wk_utf8_next(text, &next));) at = next;
  return at;
}

/* The leftmost token wins, and then the longest. Stripping widens a match but not the search. */
static wk_status find_added(run *r, int index, piece p) {
  const wk_text_step *step = &r->pipeline->steps[index];
  int done = 0, spaces_end = 0;
  for (int at = 0, size; at < p.text.size; at += size) {
    size = 1;
    if (!step->starts_added[p.text.bytes[at]]) continue;
    wk_span rest = wk_span_part(p.text, at, p.text.size);
    int place = wk_trie_longest(&step->added_places, WK_TRIE_ROOT, rest, &size);
    if (place < 0) continue;
    const wk_added_token *token = &step->added.items[place];
    int start = at, stop = at + size;
    if (token->is_single_word && touches_word(p.text, start, stop)) continue;
    if (token->strips_left) start = skip_spaces_back(p.text, start, done);
    if (token->strips_right) stop = spaces_end = skip_spaces(p.text, wk_max(stop, spaces_end));
    WK_TRY(pass_on(r, index, p, done, start));
    if (start < stop && r->model) WK_TRY(WK_PUSH(r->ctx->heap, r->encoding->ids, token->id));
    done = stop;
  }
  return pass_on(r, index, p, done, p.text.size);
}

static wk_status take_step(run *r, int index, piece p) {
  if (index == r->pipeline->count)
    return r->model ? wk_encode_word(r->model, p.text, r->encoding)
                    : wk_text_append(r->output, p.text);
  const wk_text_step *step = &r->pipeline->steps[index];
  if (step->kind == WK_TEXT_SPLIT) return split(r, index, p);
  if (step->kind == WK_TEXT_FIND_ADDED) return find_added(r, index, p);
  wk_text_buffer *buffer = &r->rewritten[index];
  buffer->bytes.count = 0;
  WK_TRY(rewrite(r, step, &p, buffer));
  p.text = wk_span_of(buffer);
  return pass_on(r, index, p, 0, p.text.size);
}

static wk_status take_steps(run *r, wk_span text) {
  int64_t allowance = LEAST_ALLOWANCE + ALLOWANCE_PER_BYTE * (int64_t)text.size;
  for (int i = 0; i < r->pipeline->count; i++)
    r->rewritten[i] = (wk_text_buffer){.heap = r->ctx->heap, .allowance = &allowance};
  wk_status status = pass_on(r, -1, (piece){text, true}, 0, text.size);
  for (int i = 0; i < r->pipeline->count; i++) wk_free(r->rewritten[i].bytes.items);
  return status;
}

wk_status wk_text_encode(wk_context *ctx, wk_text_pipeline *pipeline, wk_text_model *model,
                         wk_span text, wk_encoding *to) {
  return take_steps(&(run){ctx, pipeline, .model = model, .encoding = to}, text);
}

wk_status wk_text_rewrite(wk_context *ctx, wk_text_pipeline *pipeline, wk_span text,
                          wk_text_buffer *to) {
  return take_steps(&(run){ctx, pipeline, .output = to}, text);
}
