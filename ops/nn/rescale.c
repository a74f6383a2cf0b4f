/* Scaling by a length, by the neighbouring channels, or by given values. */
#include "ops/nn/norm.h"

static wk_status normalize_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(normalize, args);
  WK_TRY(wk_check_eps(a->eps));
  wk_tensor *x = a->input.tensor;
  wk_value dims = wk_given(a->dim) ? a->dim : WK_INTS_OF(2);
  wk_tensor *length =
      wk_apply(s, &wk_op_norm, 4, (wk_value[]){a->input, a->p, dims, wk_flag(true)}, NULL);
  return wk_emit(s, op_div(s, x, op_clamp_min(s, length, wk_number(s, a->eps)), NULL));
}

WK_OP(normalize, "(Tensor input, float p = 2, Dim[]? dim, float eps = 1e-12) -> Tensor",
      "Divides by the `p`-norm over `dim` (2 unless given), or by `eps` where that is larger. For "
      "images, `{2, 3, 4}` gives each sample length 1, and `{3, 4}` each map.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = normalize_expand);

/* The sum of the `size` channels around each, with zeros past the ends. */
static wk_tensor *sum_neighbours(wk_scope *s, wk_tensor *x, int axis, int64_t size) {
  int64_t channels = x->shape[axis];
  int64_t before = wk_min(size / 2, channels - 1), after = wk_min((size - 1) / 2, channels - 1);
  wk_tensor *planes =
      op_reshape(s, x, WK_INTS_OF(wk_size_product(axis, x->shape), 1, channels, -1));
  planes = op_pad(s, planes, WK_INTS_OF(0, 0, before, after), "constant", NULL);
  planes = op_avg_pool2d(s, planes, WK_INTS_OF(before + after + 1, 1), WK_INTS_OF(1, 1),
                         WK_INTS_OF(0, 0), false, true, wk_int(1));
  return op_reshape_as(s, planes, x);
}

static wk_status local_response_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(local_response_norm, args);
  wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(wk_channel_axis(x, a->dim, &axis));
  int64_t size = a->size.integer;
  WK_REQUIRE(!wk_known(size) || size > 0, "size must be positive, got %" PRId64, size);
  wk_tensor *squares = op_square(s, x);
  WK_TRY(s->status);
  /* The sums have the shape of the squares, which is all that tracing needs. */
  if (s->ctx->stage != WK_STAGE_SHAPES && x->numel > 0)
    squares = sum_neighbours(s, squares, axis, size);
  wk_tensor *base = op_add(s, wk_number(s, a->k), squares, wk_real(a->alpha.real / (double)size));
  return wk_emit(s, op_div(s, x, op_pow(s, base, wk_number(s, a->beta)), NULL));
}

WK_OP(local_response_norm,
      "(Tensor input, int size, float alpha = 1e-4, float beta = 0.75, float k = 1, *, "
      "Dim dim = 2) -> Tensor",
      "Divides by `(k + alpha * m) ^ beta`, where `m` is the mean square of the `size` channels "
      "(along `dim`) around each element.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = local_response_expand);

static wk_status affine_channel_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(affine_channel, args);
  wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(wk_channel_axis(x, a->dim, &axis));
  WK_TRY(wk_check_per_channel("scale", a->scale, 1, &x->shape[axis]));
  WK_TRY(wk_check_per_channel("bias", a->bias, 1, &x->shape[axis]));
  wk_tensor *y = op_mul(s, x, wk_along_axis(s, a->scale, axis, x->ndim));
  if (wk_given(a->bias)) y = op_add(s, y, wk_along_axis(s, a->bias, axis, x->ndim), wk_int(1));
  return wk_emit(s, op_to_dtype(s, y, x->dtype));
}

WK_OP(affine_channel, "(Tensor input, Tensor scale, Tensor? bias, *, Dim dim = 2) -> Tensor",
      "Multiplies each channel (along `dim`) by its `scale`, and adds its `bias`.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = affine_channel_expand);
