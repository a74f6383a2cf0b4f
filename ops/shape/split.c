/* Cutting a tensor into views. */
#include "generated/ops.h"
#include "ops/shape/pieces.h"

/* An empty or expanded tensor can have far more slices than memory could list. */
enum { MOST_PIECES = 1 << 20 };

/* An op that emits pieces from the front of a dim. */
typedef struct cutter {
  wk_scope *s;
  wk_tensor *whole;
  int axis, first_result;
  int64_t size, done;
} cutter;

static wk_status begin(cutter *c, wk_scope *s, wk_value input, wk_value dim) {
  *c = (cutter){s, input.tensor, .first_result = s->results->count};
  WK_REQUIRE(c->whole->ndim > 0, "a 0-d tensor has no dim to cut");
  WK_TRY(wk_axis(dim.integer, c->whole->ndim, &c->axis));
  c->size = c->whole->shape[c->axis];
  return WK_OK;
}

static wk_status cut(cutter *c, int64_t length) {
  int64_t start = wk_size_add(c->done, 1);
  c->done = wk_size_add(c->done, length);
  return wk_emit(c->s, op_narrow(c->s, c->whole, c->axis + 1, start, length));
}

static wk_status finish(const cutter *c, const char *name) {
  const wk_tensors *results = c->s->results;
  return wk_share_history(c->s->ctx, name, c->whole, c->axis, results->count - c->first_result,
                          results->items + c->first_result);
}

static wk_status check_known(int64_t size) {
  WK_REQUIRE(wk_known(size), "the number of pieces depends on a free size; use tensor_split, or "
                             "give a list of sizes to split");
  return WK_OK;
}

static wk_status check_count(int64_t count) {
  WK_TRY(check_known(count));
  WK_REQUIRE(count <= MOST_PIECES, "this makes %" PRId64 " pieces, and the limit is %d", count,
             MOST_PIECES);
  return WK_OK;
}

static wk_status cut_evenly(cutter *c, int64_t each, int64_t count) {
  WK_TRY(check_count(count));
  for (int64_t i = 0; i < count; i++)
    WK_TRY(cut(c, wk_known(each) ? wk_min(each, c->size - c->done) : each));
  return WK_OK;
}

static wk_status split_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(split, args);
  cutter c;
  int64_t each = a->split_size.integer;
  WK_TRY(begin(&c, s, a->input, a->dim));
  WK_TRY(check_known(c.size));
  WK_TRY(check_known(each));
  WK_REQUIRE(each > 0 || (each == 0 && c.size == 0), "split_size must be positive, got %" PRId64,
             each);
  WK_TRY(cut_evenly(&c, each, c.size > 0 ? wk_ceil_div(c.size, each) : 1));
  return finish(&c, "split");
}

WK_OP(split, "(Tensor input, int split_size, Dim dim = 1) -> Tensor[]",
      "Views of `split_size` positions of `dim` each; the last may be shorter.",
      .flags = WK_OP_INTERNAL, .expand = split_expand);

static wk_status split_with_sizes_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(split_with_sizes, args);
  cutter c;
  WK_TRY(begin(&c, s, a->input, a->dim));
  const int64_t *lengths = a->split_sizes.ints;
  int64_t total = 0, rest = 0;
  bool has_rest = false;
  for (int i = 0; i < a->split_sizes.count; i++) {
    if (lengths[i] == -1 && !has_rest) {
      has_rest = true;
      continue;
    }
    WK_REQUIRE(lengths[i] >= 0 || !wk_known(lengths[i]), "size %d is negative: %" PRId64, i + 1,
               lengths[i]);
    total = wk_size_add(total, lengths[i]);
  }
  if (has_rest) rest = wk_known(total) && wk_known(c.size) ? wk_max(c.size - total, 0) : WK_UNKNOWN;
  WK_REQUIRE(wk_sizes_agree(wk_size_add(total, rest), c.size),
             "the sizes add up to %" PRId64 ", but the dim has %" PRId64, total, c.size);
  for (int i = 0; i < a->split_sizes.count; i++)
    WK_TRY(cut(&c, lengths[i] == -1 ? rest : lengths[i]));
  return finish(&c, "split");
}

WK_OP(split_with_sizes, "(Tensor input, int[] split_sizes, Dim dim = 1) -> Tensor[]",
      "Views of the given sizes, which together cover `dim`; one -1 stands for the rest.",
      .expand = split_with_sizes_expand);

static wk_status chunk_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(chunk, args);
  cutter c;
  int64_t chunks = a->chunks.integer;
  WK_TRY(begin(&c, s, a->input, a->dim));
  WK_TRY(check_known(chunks));
  WK_REQUIRE(chunks > 0, "chunks must be positive, got %" PRId64, chunks);
  int64_t each = wk_known(c.size) ? wk_ceil_div(c.size, chunks) : WK_UNKNOWN;
  WK_TRY(cut_evenly(&c, each, c.size > 0 ? wk_ceil_div(c.size, each) : chunks));
  return finish(&c, "chunk");
}

WK_OP(chunk, "(Tensor input, int chunks, Dim dim = 1) -> Tensor[]",
      "At most `chunks` views of equal size along `dim`; the last may be shorter. Along a free "
      "dimension there are `chunks`, and a run at a size that gives fewer is an error.",
      .expand = chunk_expand);

static wk_status tensor_split_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(tensor_split, args);
  cutter c;
  int64_t count = a->sections.integer;
  WK_TRY(begin(&c, s, a->input, a->dim));
  WK_TRY(check_count(count));
  WK_REQUIRE(count > 0, "sections must be positive, got %" PRId64, count);
  for (int64_t i = 0; i < count; i++)
    WK_TRY(cut(&c, wk_known(c.size) ? c.size / count + (i < c.size % count) : WK_UNKNOWN));
  return finish(&c, "tensor_split");
}

WK_OP(tensor_split, "(Tensor input, int sections, Dim dim = 1) -> Tensor[]",
      "Exactly `sections` views along `dim`; the first ones are longer by one if need be.",
      .flags = WK_OP_INTERNAL, .expand = tensor_split_expand);

/* Cuts that go backwards give pieces that overlap, so these share no history. */
static wk_status tensor_split_at_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(tensor_split_at, args);
  cutter c;
  WK_TRY(begin(&c, s, a->input, a->dim));
  for (int i = 0; i <= a->indices.count; i++) {
    int64_t end = i < a->indices.count ? a->indices.ints[i] : c.size;
    if (!wk_known(end) || !wk_known(c.size))
      end = WK_UNKNOWN;
    else
      end = end < 0 ? wk_max(end + c.size, 0) : wk_min(end, c.size);
    WK_TRY(cut(&c, wk_known(end) && wk_known(c.done) ? wk_max(end - c.done, 0) : WK_UNKNOWN));
    c.done = end;
  }
  return WK_OK;
}

WK_OP(tensor_split_at, "(Tensor input, int[] indices, Dim dim = 1) -> Tensor[]",
      "The views between cuts, each after so many positions of `dim`, or so many before its end.",
      .flags = WK_OP_INTERNAL, .expand = tensor_split_at_expand);

static wk_status unbind_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(unbind, args);
  cutter c;
  WK_TRY(begin(&c, s, a->input, a->dim));
  WK_TRY(check_count(c.size));
  for (int64_t i = 1; i <= c.size; i++) WK_TRY(wk_emit(s, op_select(s, c.whole, c.axis + 1, i)));
  return finish(&c, "unbind");
}

WK_OP(unbind, "(Tensor input, Dim dim = 1) -> Tensor[]",
      "A view of each slice of `dim`, without that dim.", .expand = unbind_expand);
