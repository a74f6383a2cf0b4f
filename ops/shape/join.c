/* Joining tensors. */
#include "base/threads.h"
#include "generated/ops.h"
#include "ops/shape/copy.h"

/* A vector with no elements joins anything, so that a result can be grown from one. */
static bool is_seed(const wk_tensor *t) { return t->ndim == 1 && t->shape[0] == 0; }

/* Beside tensors of more dims, a vector of unknown size can only turn out to be one. */
static bool may_be_seed(const wk_tensor *t) {
  return t->ndim == 1 && wk_sizes_agree(t->shape[0], 0);
}

static int first_with_shape(wk_value list) {
  for (int i = 0; i < list.count; i++)
    if (!may_be_seed(list.tensors[i])) return i;
  return 0;
}

static wk_status joined_axis(const wk_cat_args *a, int *axis) {
  WK_REQUIRE(a->tensors.count > 0, "tensors must not be empty");
  return wk_axis(a->dim.integer, a->tensors.tensors[first_with_shape(a->tensors)]->ndim, axis);
}

/* Adds `t` to a shape along `axis`; false if their other sizes clash. */
static bool extend(wk_layout *joined, const wk_tensor *t, int axis) {
  if (t->ndim != joined->ndim) return false;
  for (int i = 0; i < t->ndim; i++) {
    if (i == axis) continue;
    if (!wk_sizes_agree(joined->shape[i], t->shape[i])) return false;
    if (wk_known(t->shape[i])) joined->shape[i] = t->shape[i];
  }
  joined->shape[axis] = wk_size_add(joined->shape[axis], t->shape[axis]);
  return true;
}

static bool keeps_channels_last(wk_value list) {
  bool all_contiguous = true;
  for (int i = 0; i < list.count; i++) {
    const wk_tensor *t = list.tensors[i];
    if (t->ndim < 4) return false;
    wk_layout wanted;
    wk_layout_channels_last(&wanted, t->dtype, t->ndim, t->shape);
    if (!wk_same_strides(&wanted, &t->layout)) return false;
    all_contiguous &= wk_is_contiguous(t);
  }
  return !all_contiguous;
}

static wk_status cat_infer(wk_inference *inf) {
  WK_ARGS(cat, inf->args);
  int axis, first = first_with_shape(a->tensors);
  WK_TRY(joined_axis(a, &axis));
  const wk_tensor *model = a->tensors.tensors[first];
  wk_layout joined = model->layout;
  joined.shape[axis] = 0;
  for (int i = 0; i < a->tensors.count; i++) {
    const wk_tensor *t = a->tensors.tensors[i];
    WK_REQUIRE(t->ndim > 0, "tensor %d is 0-d and has no dim to join along; use stack", i + 1);
    WK_REQUIRE(extend(&joined, t, axis) || may_be_seed(t),
               "shapes may differ only in dim %d, but tensor %d is %s and tensor %d is %s",
               axis + 1, first + 1, WK_SHAPE_OF(model), i + 1, WK_SHAPE_OF(t));
    joined.dtype = wk_promote(joined.dtype, t->dtype);
  }
  if (inf->stage != WK_STAGE_SHAPES && keeps_channels_last(a->tensors))
    wk_layout_channels_last(&inf->out[0], joined.dtype, joined.ndim, joined.shape);
  else
    wk_set_output(inf, 0, joined.dtype, joined.ndim, joined.shape);
  return WK_OK;
}

static wk_status cat_kernel(const wk_call *call) {
  WK_ARGS(cat, call->args);
  int axis;
  WK_TRY(joined_axis(a, &axis));
  wk_layout part = call->out[0]->layout;
  char *to = call->out[0]->data;
  for (int i = 0; i < a->tensors.count; i++) {
    const wk_tensor *t = a->tensors.tensors[i];
    if (t->numel == 0) continue;
    part.shape[axis] = t->shape[axis];
    wk_copy_plan plan;
    wk_copy_prepare(&plan, &part, &t->layout, call->threads);
    wk_copy_until_stopped(&plan, to, t->data);
    if (wk_stops_amid(call->out[0]->numel)) break;
    to += part.shape[axis] * part.stride[axis] * wk_dtype_size(part.dtype);
  }
  return WK_OK;
}

static void cat_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(cat, b->args);
  int axis;
  if (!wk_scope_note(s, joined_axis(a, &axis))) return;
  int64_t start = 1;
  for (int i = 0; i < a->tensors.count; i++) {
    const wk_tensor *t = a->tensors.tensors[i];
    int64_t length = is_seed(t) ? 0 : t->shape[axis];
    if (wk_wants_item(b, &a->tensors, i))
      b->given[i] = is_seed(t) ? op_zeros(s, wk_shape_of(t), t->dtype, NULL)
                               : op_narrow(s, b->grad[0], axis + 1, start, length);
    start += length;
  }
}

WK_OP(cat, "(Tensor[] tensors, Dim dim = 1) -> Tensor", "Joins tensors end to end along `dim`.",
      .infer = cat_infer, .kernel = cat_kernel, .grad = cat_grad);

static wk_status stack_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(stack, args);
  wk_tensor *const *tensors = a->tensors.tensors;
  wk_tensor **slices = wk_scope_alloc(s, a->tensors.count, sizeof(wk_tensor *));
  if (!slices) return s->status;
  for (int i = 0; i < a->tensors.count; i++) {
    WK_REQUIRE(wk_shapes_agree(&tensors[0]->layout, &tensors[i]->layout),
               "the shapes must be equal, but tensor 1 is %s and tensor %d is %s",
               WK_SHAPE_OF(tensors[0]), i + 1, WK_SHAPE_OF(tensors[i]));
    slices[i] = op_unsqueeze(s, tensors[i], a->dim.integer);
  }
  return wk_emit(s, op_cat(s, wk_operands(a->tensors.count, slices), a->dim.integer));
}

WK_OP(stack, "(Tensor[] tensors, Dim dim = 1) -> Tensor",
      "Joins tensors of one shape along a new dim, which is `dim` of the result.",
      .expand = stack_expand);
