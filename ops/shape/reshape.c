/* Other shapes for the same elements. */
#include "generated/ops.h"

/* Divides the elements of `x` by the given sizes. Equal free dimensions cancel, so that a traced
 * reshape(batch, -1) keeps its known size. */
static int64_t remaining_size(const wk_tensor *x, int count, const int64_t *sizes) {
  int64_t left[WK_MAX_DIMS], divisor = 1;
  memcpy(left, x->shape, sizeof left);
  for (int i = 0; i < count; i++) {
    int match = 0;
    while (match < x->ndim && (wk_free_number(sizes[i]) < 0 || left[match] != sizes[i])) match++;
    if (match < x->ndim)
      left[match] = 1;
    else if (sizes[i] != -1)
      divisor = wk_size_mul(divisor, sizes[i]);
  }
  if (!wk_known(divisor) || divisor == 0) return divisor == 0 ? 0 : WK_UNKNOWN;
  int64_t known = 1, unknown = 1;
  for (int i = 0; i < x->ndim; i++) {
    int64_t *product = wk_known(left[i]) ? &known : &unknown;
    *product = wk_size_mul(*product, left[i]);
  }
  if (known % divisor != 0 && unknown != 1) return WK_UNKNOWN;
  return wk_size_mul(known / divisor, unknown);
}

static wk_status resolve_shape(const wk_tensor *x, wk_value shape, wk_layout *out) {
  WK_TRY(wk_check_rank(shape.count));
  int64_t sizes[WK_MAX_DIMS];
  int inferred = 0;
  bool has_zero = false;
  for (int i = 0; i < shape.count; i++) {
    sizes[i] = shape.ints[i];
    inferred += sizes[i] == -1;
    has_zero |= sizes[i] == 0;
    WK_REQUIRE((sizes[i] >= -1 || !wk_known(sizes[i])) && inferred <= 1,
               "%s is not a shape: one size may be -1, and no other may be negative",
               wk_format_shape(shape.count, shape.ints).text);
  }
  WK_REQUIRE(!inferred || !has_zero, "the -1 in %s could be any size, as there are no elements",
             wk_format_shape(shape.count, shape.ints).text);
  for (int i = 0; i < shape.count; i++)
    if (sizes[i] == -1) sizes[i] = remaining_size(x, shape.count, shape.ints);
  WK_REQUIRE(wk_sizes_agree(wk_size_product(shape.count, sizes), x->numel),
             "cannot reshape %s to %s", WK_SHAPE_OF(x),
             wk_format_shape(shape.count, shape.ints).text);
  wk_layout_contiguous(out, x->dtype, shape.count, sizes);
  return WK_OK;
}

/* Gives `out` strides over the memory of `x`. Each new dim must lie within a stretch of old dims
 * that follow each other without gaps. */
static bool find_strides(const wk_tensor *x, wk_stage stage, wk_layout *out) {
  out->offset = x->offset;
  if (stage == WK_STAGE_SHAPES || wk_is_contiguous(x)) return true;
  int old = x->ndim;
  int64_t left = 1, stride = 1; /* of the stretch being shared out */
  for (int axis = out->ndim - 1; axis >= 0; axis--) {
    while (left % out->shape[axis] != 0) {
      if (x->shape[--old] == 1) continue;
      if (left == 1)
        stride = x->stride[old];
      else if (x->stride[old] != stride * left)
        return false;
      left *= x->shape[old];
    }
    out->stride[axis] = stride;
    stride *= out->shape[axis];
    left /= out->shape[axis];
  }
  return true;
}

static wk_status view_infer(wk_inference *inf) {
  WK_ARGS(view, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_TRY(resolve_shape(x, a->shape, &inf->out[0]));
  WK_REQUIRE(find_strides(x, inf->stage, &inf->out[0]),
             "the strides of this %s tensor allow no view of shape %s; use reshape", WK_SHAPE_OF(x),
             WK_SHAPE_OF(&inf->out[0]));
  return WK_OK;
}

static void view_grad(wk_scope *s, wk_backward *b) {
  wk_give(b, &b->args[0], op_reshape(s, b->grad[0], wk_shape_of(b->args[0].tensor)));
}

WK_OP(view, "(Tensor input, int... shape) -> Tensor",
      "The same memory in another shape, in which one size may be -1. Fails where `reshape` would "
      "copy.",
      .flags = WK_OP_VIEW, .infer = view_infer, .grad = view_grad);

static wk_status view_as_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(view_as, args);
  return wk_emit(s, op_view(s, a->input.tensor, wk_shape_of(a->other.tensor)));
}

WK_OP(view_as, "(Tensor input, Tensor other) -> Tensor", "A `view` in the shape of `other`.",
      .expand = view_as_expand);

static wk_status reshape_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(reshape, args);
  wk_tensor *x = a->input.tensor;
  wk_layout layout;
  WK_TRY(resolve_shape(x, a->shape, &layout));
  if (!find_strides(x, s->ctx->stage, &layout)) x = op_cast(s, x, x->dtype, "contiguous");
  return wk_emit(s, op_view(s, x, wk_ints(layout.ndim, layout.shape)));
}

WK_OP(reshape, "(Tensor input, int... shape) -> Tensor",
      "The same elements in another shape, in which one size may be -1; a view where the strides "
      "allow it.",
      .expand = reshape_expand);

static wk_status reshape_as_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(reshape_as, args);
  return wk_emit(s, op_reshape(s, a->input.tensor, wk_shape_of(a->other.tensor)));
}

WK_OP(reshape_as, "(Tensor input, Tensor other) -> Tensor", "Reshapes to the shape of `other`.",
      .expand = reshape_as_expand);

static wk_status flatten_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(flatten, args);
  wk_tensor *x = a->input.tensor;
  int first, last;
  WK_TRY(wk_axis(a->start_dim.integer, x->ndim, &first));
  WK_TRY(wk_axis(a->end_dim.integer, x->ndim, &last));
  WK_REQUIRE(first <= last, "start_dim %d comes after end_dim %d", first + 1, last + 1);
  if (x->ndim == 0) return wk_emit(s, op_view(s, x, WK_INTS_OF(1)));
  wk_layout merged = x->layout;
  merged.shape[first] = wk_size_product(last - first + 1, x->shape + first);
  for (int i = first; i < last; i++) wk_layout_remove_axis(&merged, first + 1);
  return wk_emit(s, op_reshape(s, x, wk_ints(merged.ndim, merged.shape)));
}

WK_OP(flatten, "(Tensor input, Dim start_dim = 1, Dim end_dim = -1) -> Tensor",
      "Merges a range of dims into one.", .expand = flatten_expand);

static wk_status ravel_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_contiguous(s, op_flatten(s, args[0].tensor, 1, -1), "contiguous"));
}

WK_OP(ravel, "(Tensor input) -> Tensor", "A contiguous vector of the elements, in row order.",
      .expand = ravel_expand);

static wk_status unflatten_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(unflatten, args);
  wk_tensor *x = a->input.tensor;
  int64_t axis;
  WK_TRY(wk_position(a->dim.integer, x->ndim, "dim", &axis));
  WK_REQUIRE(a->sizes.count > 0, "sizes must not be empty");
  WK_TRY(wk_check_rank(x->ndim - 1 + a->sizes.count));
  wk_tensor line = {
      .dtype = x->dtype, .ndim = 1, .shape = {x->shape[axis]}, .numel = x->shape[axis]};
  wk_layout parts, whole = x->layout;
  WK_TRY(resolve_shape(&line, a->sizes, &parts));
  wk_layout_remove_axis(&whole, (int)axis);
  for (int i = 0; i < parts.ndim; i++)
    wk_layout_insert_axis(&whole, (int)axis + i, parts.shape[i], 0);
  return wk_emit(s, op_view(s, x, wk_ints(whole.ndim, whole.shape)));
}

WK_OP(unflatten, "(Tensor input, Dim dim, int[] sizes) -> Tensor",
      "A view with `dim` divided into several, of which one size may be -1.",
      .expand = unflatten_expand);

static wk_status squeeze_infer(wk_inference *inf) {
  WK_ARGS(squeeze, inf->args);
  const wk_tensor *x = a->input.tensor;
  unsigned axes = ~0U;
  if (wk_given(a->dim)) WK_TRY(wk_axes(a->dim.count, a->dim.ints, x->ndim, &axes));
  inf->out[0] = x->layout;
  for (int axis = x->ndim - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    WK_REQUIRE(wk_known(x->shape[axis]),
               "whether dim %d goes depends on a free size; name other dims, or use select",
               axis + 1);
    if (x->shape[axis] == 1) wk_layout_remove_axis(&inf->out[0], axis);
  }
  return WK_OK;
}

WK_OP(squeeze, "(Tensor input, Dim[]? dim) -> Tensor",
      "A view without the dims of size 1, among all or the given ones.", .flags = WK_OP_VIEW,
      .infer = squeeze_infer, .grad = view_grad);

static wk_status unsqueeze_infer(wk_inference *inf) {
  WK_ARGS(unsqueeze, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_REQUIRE(x->ndim < WK_MAX_DIMS, "a tensor has at most %d dims", WK_MAX_DIMS);
  int axis;
  WK_TRY(wk_axis(a->dim.integer, x->ndim + 1, &axis));
  inf->out[0] = x->layout;
  wk_layout_insert_axis(&inf->out[0], axis, 1,
                        axis < x->ndim ? x->shape[axis] * x->stride[axis] : 1);
  return WK_OK;
}

WK_OP(unsqueeze, "(Tensor input, Dim dim) -> Tensor",
      "A view with a dim of size 1 inserted, which is `dim` of the result.", .flags = WK_OP_VIEW,
      .infer = unsqueeze_infer, .grad = view_grad);

static wk_status size_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(size, args);
  const wk_tensor *x = a->input.tensor;
  if (!wk_given(a->dim)) return wk_emit(s, wk_number(s, wk_int(x->numel)));
  int64_t axis;
  WK_TRY(wk_position(a->dim.integer, x->ndim, "dim", &axis));
  return wk_emit(s, wk_number(s, wk_int(x->shape[axis])));
}

WK_OP(size, "(Tensor input, Dim? dim) -> Tensor",
      "The size of a dim, or the number of elements, as a value in a program.",
      .flags = WK_OP_INTERNAL, .expand = size_expand);
