/* Views that reorder or repeat dims. */
#include "generated/ops.h"
#include "ops/index/picking.h"

static wk_status permute_infer(wk_inference *inf) {
  WK_ARGS(permute, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_REQUIRE(a->dims.count == x->ndim, "a tensor of shape %s needs %d dims, got %d", WK_SHAPE_OF(x),
             x->ndim, a->dims.count);
  unsigned axes;
  WK_TRY(wk_axes(a->dims.count, a->dims.ints, x->ndim, &axes));
  inf->out[0] = x->layout;
  for (int i = 0; i < x->ndim; i++) {
    int axis;
    WK_TRY(wk_axis(a->dims.ints[i], x->ndim, &axis));
    inf->out[0].shape[i] = x->shape[axis];
    inf->out[0].stride[i] = x->stride[axis];
  }
  return WK_OK;
}

static void permute_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(permute, b->args);
  int64_t inverse[WK_MAX_DIMS];
  for (int i = 0, axis; i < a->dims.count; i++)
    if (wk_scope_note(s, wk_axis(a->dims.ints[i], a->dims.count, &axis))) inverse[axis] = i + 1;
  wk_give(b, &a->input, op_permute(s, b->grad[0], wk_ints(a->dims.count, inverse)));
}

WK_OP(permute, "(Tensor input, Dim... dims) -> Tensor", "A view with the dims in the given order.",
      .flags = WK_OP_VIEW, .infer = permute_infer, .grad = permute_grad);

static wk_status permute_by_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(permute_by, args);
  wk_tensor *x = a->input.tensor;
  bool are_known = true;
  for (int i = 0; i < a->dims.count; i++) are_known &= wk_known(a->dims.ints[i]);
  if (are_known || a->dims.count != x->ndim) return wk_emit(s, op_permute(s, x, a->dims));
  int64_t sizes[WK_MAX_DIMS];
  for (int i = 0; i < x->ndim; i++) sizes[i] = WK_UNKNOWN;
  return wk_emit(s, op_view(s, x, wk_ints(x->ndim, sizes)));
}

WK_OP(permute_by, "(Tensor input, int[] dims) -> Tensor",
      "`permute` for an order that may be a value in the program.", .flags = WK_OP_INTERNAL,
      .expand = permute_by_expand);

static wk_status transpose_infer(wk_inference *inf) {
  WK_ARGS(transpose, inf->args);
  const wk_tensor *x = a->input.tensor;
  int first, second;
  WK_TRY(wk_axis(a->dim0.integer, x->ndim, &first));
  WK_TRY(wk_axis(a->dim1.integer, x->ndim, &second));
  wk_layout *out = &inf->out[0];
  *out = x->layout;
  out->shape[first] = x->shape[second];
  out->shape[second] = x->shape[first];
  out->stride[first] = x->stride[second];
  out->stride[second] = x->stride[first];
  return WK_OK;
}

static void transpose_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(transpose, b->args);
  wk_give(b, &a->input, op_transpose(s, b->grad[0], a->dim0.integer, a->dim1.integer));
}

WK_OP(transpose, "(Tensor input, Dim dim0, Dim dim1) -> Tensor", "A view with two dims swapped.",
      .flags = WK_OP_VIEW, .infer = transpose_infer, .grad = transpose_grad);

static wk_status t_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor;
  WK_REQUIRE(x->ndim <= 2, "input must have at most 2 dims, got %s; use transpose", WK_SHAPE_OF(x));
  return wk_emit(s, op_transpose(s, x, 1, -1));
}

WK_OP(t, "(Tensor input) -> Tensor", "The transpose of a matrix, as a view.", .expand = t_expand);

static wk_status expand_infer(wk_inference *inf) {
  WK_ARGS(expand, inf->args);
  const wk_tensor *x = a->input.tensor;
  wk_layout *out = &inf->out[0];
  int added = a->size.count - x->ndim;
  bool fits = added >= 0 && a->size.count <= WK_MAX_DIMS;
  *out = x->layout;
  out->ndim = a->size.count;
  for (int i = 0; fits && i < out->ndim; i++) {
    int64_t old = i < added ? 1 : x->shape[i - added], size = a->size.ints[i];
    if (size == -1 && i >= added) size = old;
    fits = (old == 1 || wk_sizes_agree(old, size)) && (size >= 0 || !wk_known(size));
    out->shape[i] = size;
    out->stride[i] = i >= added && old == size ? x->stride[i - added] : 0;
  }
  WK_REQUIRE(fits, "cannot expand %s to %s", WK_SHAPE_OF(x),
             wk_format_shape(a->size.count, a->size.ints).text);
  return WK_OK;
}

WK_OP(expand, "(Tensor input, int... size) -> Tensor",
      "A view that repeats dims of size 1, or new leading ones; -1 keeps a size.",
      .flags = WK_OP_VIEW, .infer = expand_infer, .grad = wk_pass_gradient);

static wk_status expand_as_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(expand_as, args);
  return wk_emit(s, op_expand(s, a->input.tensor, wk_shape_of(a->other.tensor)));
}

WK_OP(expand_as, "(Tensor input, Tensor other) -> Tensor", "Expands to the shape of `other`.",
      .expand = expand_as_expand);

static wk_status sum_to_size_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(sum_to_size, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(wk_broadcasts_to(a->size.count, a->size.ints, x->ndim, x->shape),
             "cannot sum %s to %s", WK_SHAPE_OF(x),
             wk_format_shape(a->size.count, a->size.ints).text);
  int64_t dims[WK_MAX_DIMS];
  int count = 0, leading = x->ndim - a->size.count;
  bool only_leading = true;
  for (int i = 0; i < x->ndim; i++) {
    if (i >= leading && (a->size.ints[i - leading] != 1 || x->shape[i] == 1)) continue;
    dims[count++] = i + 1;
    only_leading = i < leading;
  }
  if (count > 0) x = op_sum(s, x, wk_ints(count, dims), false, wk_none());
  return wk_emit(s, only_leading ? x : op_reshape(s, x, a->size));
}

WK_OP(sum_to_size, "(Tensor input, int... size) -> Tensor",
      "Sums over the dims along which `size` would be broadcast to the shape of `input`.",
      .expand = sum_to_size_expand);

static wk_status as_strided_infer(wk_inference *inf) {
  WK_ARGS(as_strided, inf->args);
  const wk_tensor *x = a->input.tensor;
  wk_layout *out = &inf->out[0];
  WK_REQUIRE(a->size.count <= WK_MAX_DIMS && a->stride.count == a->size.count,
             "size and stride must have one length, of at most %d", WK_MAX_DIMS);
  wk_layout_contiguous(out, x->dtype, a->size.count, a->size.ints);
  if (inf->stage == WK_STAGE_SHAPES || wk_size_product(out->ndim, out->shape) == 0) return WK_OK;
  int64_t last = a->offset.integer;
  for (int i = 0; i < out->ndim && last >= 0; i++) {
    out->stride[i] = a->stride.ints[i];
    bool valid = out->stride[i] >= 0 && out->shape[i] > 0;
    last = valid ? wk_size_add(last, wk_size_mul(out->shape[i] - 1, out->stride[i])) : -1;
  }
  WK_REQUIRE(last >= 0 && last < wk_layout_span(&x->layout), "the view reaches outside its tensor");
  out->offset = x->offset + a->offset.integer;
  return WK_OK;
}

/* For windows that share elements, whose gradients add up. */
static wk_tensor *add_into_place(wk_scope *s, const wk_as_strided_args *a, wk_tensor *g) {
  const wk_tensor *x = a->input.tensor;
  int64_t span = wk_layout_span(&x->layout);
  wk_tensor *places =
      op_as_strided(s, wk_count_from_one(s, span), a->size, a->stride, a->offset.integer);
  wk_tensor *sums = op_zeros(s, WK_INTS_OF(span), x->dtype, NULL);
  op_index_put_(s, sums, wk_operands(1, &places), g, true);
  return op_as_strided(s, sums, wk_shape_of(x), wk_ints(x->ndim, x->stride), 0);
}

static void as_strided_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(as_strided, b->args);
  const wk_tensor *x = a->input.tensor;
  int64_t distinct[WK_MAX_DIMS];
  for (int i = 0; i < a->size.count; i++)
    distinct[i] = a->stride.ints[i] == 0 ? wk_min(a->size.ints[i], 1) : a->size.ints[i];
  wk_value size = wk_ints(a->size.count, distinct);
  wk_tensor *whole =
      op_empty_strided(s, wk_shape_of(x), wk_ints(x->ndim, x->stride), x->dtype, NULL);
  wk_tensor *place = op_as_strided(s, whole, size, a->stride, a->offset.integer);
  if (place->numel > 0 && wk_layout_overlaps_itself(&place->layout)) {
    whole = add_into_place(s, a, b->grad[0]);
  } else {
    op_zero_(s, whole);
    op_copy_(s, place, op_sum_to_size(s, b->grad[0], size));
  }
  wk_give(b, &a->input, whole);
}

WK_OP(as_strided, "(Tensor input, int[] size, int[] stride, int offset) -> Tensor",
      "Any view within the memory of `input`; the offset counts from its first element.",
      .flags = WK_OP_VIEW | WK_OP_INTERNAL, .infer = as_strided_infer, .grad = as_strided_grad);

WK_OP(alias, "(Tensor input) -> Tensor", "A view of the whole.",
      .flags = WK_OP_VIEW | WK_OP_INTERNAL, .infer = wk_infer_same_view, .grad = wk_pass_gradient);
