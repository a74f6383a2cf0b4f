/* Sorting, and picking by rank. Equal elements keep their order, and NaN is the largest. */
#include "generated/ops.h"
#include "ops/sort/ranking.h"

static wk_ranking read_sort(const wk_value *args) {
  WK_ARGS(sort, args);
  return (wk_ranking){WK_RANK_FIRST, a->dim.integer,
                      wk_line_length(a->input.tensor, a->dim.integer),
                      .descending = a->descending.flag};
}

WK_OP(sort,
      "(Tensor input, Dim dim = -1, bool descending = false, *, bool stable = false) -> "
      "(Tensor values, Tensor indices)",
      "The elements in order along `dim`, and where each came from. NaN is the largest. With "
      "`stable`, equal elements are sure to keep their order.",
      .infer = wk_ranking_infer, .grad = wk_ranking_grad, .reads = "input: indices",
      WK_RANKS(read_sort));

WK_OP(argsort,
      "(Tensor input, Dim dim = -1, bool descending = false, *, bool stable = false) -> Tensor",
      "The positions that `sort` gives.", .infer = wk_ranking_infer, WK_RANKS(read_sort));

static wk_status msort_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_sort(s, args[0].tensor, 1, false, false).values);
}

WK_OP(msort, "(Tensor input) -> Tensor", "The elements in ascending order along the first dim.",
      .expand = msort_expand);

static wk_ranking read_topk(const wk_value *args) {
  WK_ARGS(topk, args);
  return (wk_ranking){WK_RANK_FIRST, a->dim.integer, a->k.integer, .descending = a->largest.flag};
}

static wk_status topk_infer(wk_inference *inf) {
  WK_ARGS(topk, inf->args);
  return a->mask.flag ? wk_decline(inf) : wk_ranking_infer(inf);
}

static wk_status topk_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(topk, args);
  wk_tensor *x = a->input.tensor;
  wk_topk_results top =
      op_topk(s, x, a->k.integer, a->dim.integer, a->largest.flag, a->sorted.flag, false);
  wk_tensor *mask = op_zeros(s, wk_shape_of(x), WK_BOOL, NULL);
  wk_emit(s, top.values);
  return wk_emit(
      s, op_scatter_(s, mask, a->dim.integer, top.indices, wk_number(s, wk_flag(true)), NULL));
}

WK_OP(topk,
      "(Tensor input, int k, Dim dim = -1, bool largest = true, bool sorted = true, *, "
      "bool mask = false) -> (Tensor values, Tensor indices)",
      "The `k` largest or smallest elements along `dim`, and their positions; the earlier wins a "
      "tie. With `mask`, the second result is a bool tensor like `input` that marks them.",
      .infer = topk_infer, .expand = topk_expand, .grad = wk_ranking_grad,
      .reads = "input: indices", WK_RANKS(read_topk));

static wk_ranking read_kthvalue(const wk_value *args) {
  WK_ARGS(kthvalue, args);
  return (wk_ranking){WK_RANK_KTH, a->dim.integer, a->k.integer, .keepdim = a->keepdim.flag};
}

WK_OP(
    kthvalue,
    "(Tensor input, int k, Dim dim = -1, bool keepdim = false) -> (Tensor values, Tensor indices)",
    "The `k`th smallest element along `dim`, and its position.", .infer = wk_ranking_infer,
    .grad = wk_ranking_grad, .reads = "input: indices", WK_RANKS(read_kthvalue));

static wk_ranking read_mode(const wk_value *args) {
  WK_ARGS(mode, args);
  return (wk_ranking){WK_RANK_MODE, a->dim.integer, .keepdim = a->keepdim.flag};
}

WK_OP(mode, "(Tensor input, Dim dim = -1, bool keepdim = false) -> (Tensor values, Tensor indices)",
      "The commonest element along `dim`, the smallest if several are, and its last position.",
      .infer = wk_ranking_infer, .grad = wk_ranking_grad, .reads = "input: indices",
      WK_RANKS(read_mode));
