/* Cutting a tensor into views. */
#include "generated/ops.h"

/* An empty or expanded tensor can have far more slices than memory could list. */
enum { MOST_PIECES = 1 << 20 };

static wk_status size_to_cut(const wk_tensor *x, wk_value dim, int64_t *size) {
  WK_REQUIRE(x->ndim > 0, "a 0-d tensor has no dim to cut");
  int axis;
  WK_TRY(wk_axis(dim.integer, x->ndim, &axis));
  *size = x->shape[axis];
  return WK_OK;
}

static wk_status check_known(int64_t size) {
  WK_REQUIRE(wk_known(size), "the number of pieces depends on a free size; give a list of sizes to "
                             "split, or use narrow");
  return WK_OK;
}

static wk_status check_count(int64_t count) {
  WK_REQUIRE(count <= MOST_PIECES, "this makes %" PRId64 " pieces, and the limit is %d", count,
             MOST_PIECES);
  return WK_OK;
}

static wk_status emit_pieces(wk_scope *s, wk_tensor *x, wk_value dim, int64_t size, int64_t each,
                             int64_t count) {
  WK_TRY(check_count(count));
  for (int64_t i = 0; i < count; i++)
    WK_TRY(wk_emit(s, op_narrow(s, x, dim.integer, i * each + 1, wk_min(each, size - i * each))));
  return WK_OK;
}

static wk_status split_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(split, args);
  int64_t size, each = a->split_size.integer;
  WK_TRY(size_to_cut(a->input.tensor, a->dim, &size));
  WK_TRY(check_known(size));
  WK_TRY(check_known(each));
  WK_REQUIRE(each > 0 || (each == 0 && size == 0), "split_size must be positive, got %" PRId64,
             each);
  return emit_pieces(s, a->input.tensor, a->dim, size, each,
                     size > 0 ? wk_ceil_div(size, each) : 1);
}

WK_OP(split, "(Tensor input, int split_size, Dim dim = 1) -> Tensor[]",
      "Views of `split_size` positions of `dim` each; the last may be shorter.",
      .flags = WK_OP_INTERNAL, .expand = split_expand);

static wk_status split_with_sizes_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(split_with_sizes, args);
  int64_t size, total = 0;
  WK_TRY(size_to_cut(a->input.tensor, a->dim, &size));
  const int64_t *lengths = a->split_sizes.ints;
  for (int i = 0; i < a->split_sizes.count; i++) {
    WK_REQUIRE(lengths[i] >= 0 || !wk_known(lengths[i]), "size %d is negative: %" PRId64, i + 1,
               lengths[i]);
    total = wk_size_add(total, lengths[i]);
  }
  WK_REQUIRE(wk_sizes_agree(total, size),
             "the sizes add up to %" PRId64 ", but the dim has %" PRId64, total, size);
  int64_t start = 1;
  for (int i = 0; i < a->split_sizes.count; i++) {
    wk_emit(s, op_narrow(s, a->input.tensor, a->dim.integer, start, lengths[i]));
    start = wk_size_add(start, lengths[i]);
  }
  return s->status;
}

WK_OP(split_with_sizes, "(Tensor input, int[] split_sizes, Dim dim = 1) -> Tensor[]",
      "Views of the given sizes, which together cover `dim`.", .expand = split_with_sizes_expand);

static wk_status chunk_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(chunk, args);
  int64_t size, chunks = a->chunks.integer;
  WK_TRY(size_to_cut(a->input.tensor, a->dim, &size));
  WK_TRY(check_known(size));
  WK_TRY(check_known(chunks));
  WK_REQUIRE(chunks > 0, "chunks must be positive, got %" PRId64, chunks);
  int64_t each = wk_ceil_div(size, chunks);
  return emit_pieces(s, a->input.tensor, a->dim, size, each,
                     size > 0 ? wk_ceil_div(size, each) : chunks);
}

WK_OP(chunk, "(Tensor input, int chunks, Dim dim = 1) -> Tensor[]",
      "At most `chunks` views of equal size along `dim`; the last may be shorter.",
      .expand = chunk_expand);

static wk_status unbind_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(unbind, args);
  int64_t size;
  WK_TRY(size_to_cut(a->input.tensor, a->dim, &size));
  WK_TRY(check_known(size));
  WK_TRY(check_count(size));
  for (int64_t i = 1; i <= size; i++)
    WK_TRY(wk_emit(s, op_select(s, a->input.tensor, a->dim.integer, i)));
  return WK_OK;
}

WK_OP(unbind, "(Tensor input, Dim dim = 1) -> Tensor[]",
      "A view of each slice of `dim`, without that dim.", .expand = unbind_expand);
