/* Binary search in sorted sequences. */
#include "cpu/sort.h"
#include "generated/ops.h"

enum { GRAIN = 1 << 11, SEARCH_COST = 16 };

/* A lone number is rounded as the sequence was, or it would not find itself. */
static bool needs_rounding(const wk_tensor *sequence, const wk_tensor *x) {
  return wk_is_half(sequence->dtype) && x->ndim == 0 && x->dtype != sequence->dtype;
}

static wk_status search_infer(wk_inference *inf) {
  WK_ARGS(searchsorted, inf->args);
  const wk_tensor *sequence = a->sorted_sequence.tensor, *x = a->input.tensor;
  WK_REQUIRE(sequence->ndim > 0, "sorted_sequence must have a dim, got a 0-d tensor");
  bool fits = sequence->ndim == 1 || sequence->ndim == x->ndim;
  for (int i = 0; fits && i < sequence->ndim - 1; i++)
    fits = wk_sizes_agree(sequence->shape[i], x->shape[i]);
  WK_REQUIRE(fits,
             "sorted_sequence must be a vector or match input but for the last dim, got %s "
             "and %s",
             WK_SHAPE_OF(sequence), WK_SHAPE_OF(x));
  WK_REQUIRE(!a->right.flag || !wk_is(a->side, "left"), "side is \"left\", but right is true");
  WK_REQUIRE(!a->out_int32.flag || sequence->shape[sequence->ndim - 1] < INT32_MAX,
             "sorted_sequence is too long for out_int32");
  if (wk_given(a->sorter) || needs_rounding(sequence, x)) return wk_decline(inf);
  wk_dtype common = wk_compute_type(wk_result_type(2, (const wk_tensor *[]){sequence, x}));
  wk_need(inf, &a->sorted_sequence, common, WK_CONTIGUOUS);
  wk_need(inf, &a->input, common, WK_CONTIGUOUS);
  wk_set_output(inf, 0, a->out_int32.flag ? WK_INT32 : WK_INT64, x->ndim, x->shape);
  return WK_OK;
}

/* How many of `count` elements from `first` go before the key. No branch depends on the data. */
static inline int64_t count_before(const void *sequence, wk_dtype dtype, int64_t first,
                                   int64_t count, uint64_t key, bool right) {
  if (count == 0 || (right && key == UINT64_MAX)) return count;
  key += right;
  int64_t at = first;
  for (; count > 1; count -= count / 2)
    at += wk_key_at(sequence, dtype, at + count / 2 - 1) < key ? count / 2 : 0;
  return at - first + (wk_key_at(sequence, dtype, at) < key);
}

static void search_part(void *job, int part, int parts) {
  const wk_call *call = job;
  WK_ARGS(searchsorted, call->args);
  const wk_tensor *sequence = a->sorted_sequence.tensor, *x = a->input.tensor, *out = call->out[0];
  int64_t length = sequence->shape[sequence->ndim - 1];
  int64_t per_sequence = sequence->ndim == 1 ? x->numel : x->shape[x->ndim - 1];
  bool right = a->right.flag || wk_is(a->side, "right");
  wk_range share = wk_share(x->numel, part, parts);
  for (int64_t i = share.begin; i < share.end; i++) {
    int64_t position = 1 + count_before(sequence->data, x->dtype, i / per_sequence * length, length,
                                        wk_key_at(x->data, x->dtype, i), right);
    if (out->dtype == WK_INT32)
      ((int32_t *)out->data)[i] = (int32_t)position;
    else
      ((int64_t *)out->data)[i] = position;
  }
}

static wk_status search_kernel(const wk_call *call) {
  int64_t work = call->out[0]->numel;
  wk_parallel_in_slices(wk_parts(call->threads, work, GRAIN), work, wk_size_mul(work, SEARCH_COST),
                        search_part, (void *)call);
  return WK_OK;
}

static wk_status search_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(searchsorted, args);
  wk_tensor *sequence = op_detach(s, a->sorted_sequence.tensor), *x = a->input.tensor;
  WK_TRY(s->status);
  if (needs_rounding(sequence, x)) x = op_to_dtype(s, x, sequence->dtype);
  if (wk_given(a->sorter)) {
    WK_REQUIRE(wk_shapes_agree(&sequence->layout, &a->sorter.tensor->layout),
               "sorter must have the shape of sorted_sequence, %s, got %s", WK_SHAPE_OF(sequence),
               WK_SHAPE_OF(a->sorter.tensor));
    sequence = op_gather(s, sequence, -1, a->sorter.tensor, "raise");
  }
  bool right = a->right.flag || wk_is(a->side, "right");
  return wk_emit(s, op_searchsorted(s, sequence, wk_requires_grad(x) ? op_detach(s, x) : x,
                                    a->out_int32.flag, right, NULL, NULL));
}

WK_OP(searchsorted,
      "(Tensor sorted_sequence, Tensor input, *, bool out_int32 = false, bool right = false, "
      "{left|right}? side, Index? sorter) -> Tensor",
      "The position at which each element of `input` would go into the last dim of "
      "`sorted_sequence`, from 1 to its size plus 1: before equal elements, or after them with "
      "`right`. `sorter` has the positions that put an unsorted sequence in order.",
      .flags = WK_OP_TAKES_NUMBERS | WK_OP_NO_GRADIENT, .infer = search_infer,
      .kernel = search_kernel, .expand = search_expand);

static wk_status bucketize_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(bucketize, args);
  WK_REQUIRE(a->boundaries.tensor->ndim == 1, "boundaries must be a vector, got shape %s",
             WK_SHAPE_OF(a->boundaries.tensor));
  return wk_emit(s, op_searchsorted(s, a->boundaries.tensor, a->input.tensor, a->out_int32.flag,
                                    a->right.flag, NULL, NULL));
}

WK_OP(bucketize,
      "(Tensor input, Tensor boundaries, *, bool out_int32 = false, bool right = false) -> Tensor",
      "The bucket of each element, where bucket 1 lies below the first of the ascending "
      "`boundaries`. A boundary belongs to the bucket below it, or above it with `right`.",
      .flags = WK_OP_TAKES_NUMBERS, .expand = bucketize_expand);
