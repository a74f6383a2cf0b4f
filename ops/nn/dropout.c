/* Dropping elements or channels at random. */
#include <math.h>

#include "generated/ops.h"
#include "ops/random/draw.h"

static wk_status seeded_mask_infer(wk_inference *inf) {
  WK_ARGS(seeded_mask, inf->args);
  WK_TRY(wk_check_probability(a->p.real));
  return wk_set_drawn_output(inf, a->size, a->dtype.dtype);
}

static wk_status seeded_mask_kernel(const wk_call *call) {
  WK_ARGS(seeded_mask, call->args);
  wk_draw draw = {{.seed = (uint64_t)a->seed.integer}, call->out[0], call->threads};
  wk_draw_mask(draw, a->p.real, a->value.real);
  return WK_OK;
}

WK_OP(seeded_mask, "(int[] size, float p, float value, Dtype dtype, int seed) -> Tensor",
      "The first random_mask after `seed`, without touching the generator.",
      .flags = WK_OP_INTERNAL, .infer = seeded_mask_infer, .kernel = seeded_mask_kernel);

/* Every public op here starts with the arguments of dropout1d. */
typedef struct dropping {
  const wk_dropout1d_args *args;
  unsigned shared; /* a bit for each axis along which one draw serves */
  wk_value seed;
} dropping;

static dropping dropping_of(const wk_value *args) {
  return (dropping){(const wk_dropout1d_args *)args, 0, wk_none()};
}

/* `value` where an element is kept. A 16-bit mask would round that, and so shift the mean. */
static wk_tensor *draw_mask(wk_scope *s, dropping d, double value) {
  const wk_tensor *x = d.args->input.tensor;
  int64_t shape[WK_MAX_DIMS];
  for (int i = 0; i < x->ndim; i++) shape[i] = d.shared >> i & 1 ? 1 : x->shape[i];
  wk_value size = wk_ints(x->ndim, shape);
  wk_dtype dtype = wk_compute_type(x->dtype);
  double kept = 1 - d.args->p.real;
  return wk_given(d.seed) ? op_seeded_mask(s, size, kept, value, dtype, d.seed.integer)
                          : op_random_mask(s, size, kept, value, dtype);
}

static wk_status check_float(const wk_tensor *x) {
  WK_REQUIRE(wk_is_float(x->dtype), "input must be floating-point, got %s",
             wk_dtype_name(x->dtype));
  return WK_OK;
}

static wk_status emit_product(wk_scope *s, dropping d, wk_tensor *factor) {
  wk_tensor *x = d.args->input.tensor;
  return wk_emit(s, d.args->inplace.flag ? op_mul_(s, x, factor)
                                         : op_to_dtype(s, op_mul(s, x, factor), x->dtype));
}

static wk_status emit_dropped(wk_scope *s, dropping d, bool drops, bool upscales) {
  wk_tensor *x = d.args->input.tensor;
  WK_TRY(wk_check_probability(d.args->p.real));
  double kept = 1 - d.args->p.real;
  if (d.args->p.real == 0 || (!drops && upscales)) return wk_emit(s, x);
  WK_TRY(check_float(x));
  if (!drops) return emit_product(s, d, wk_constant(s, kept));
  return emit_product(s, d, draw_mask(s, d, upscales && kept > 0 ? 1 / kept : 1));
}

static wk_status dropout_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(dropout, args);
  dropping d = dropping_of(args);
  d.seed = a->seed;
  if (wk_given(a->shared_dims))
    WK_TRY(wk_axes(a->shared_dims.count, a->shared_dims.ints, a->input.tensor->ndim, &d.shared));
  return emit_dropped(s, d, a->training.flag || a->always.flag, wk_is(a->mode, "upscale_in_train"));
}

WK_OP(
    dropout,
    "(Tensor input, float p = 0.5, bool training = true, bool inplace = false, *, "
    "Dim[]? shared_dims, {upscale_in_train|downscale_in_infer} mode = upscale_in_train, "
    "bool always = false, int? seed) -> Tensor",
    "While `training`, or `always`, zeroes each element with probability `p` and divides the rest "
    "by 1 - `p`. The other `mode` leaves the rest alone, and multiplies by 1 - `p` outside "
    "training. One draw serves all along `shared_dims`. With a `seed`, each call drops the same.",
    .flags = WK_OP_NN, .expand = dropout_expand);

/* ---- Whole channels ---- */

/* The last `spatial` dims share a draw. */
static wk_status drop_channels(wk_scope *s, const wk_value *args, int spatial) {
  dropping d = dropping_of(args);
  const wk_tensor *x = d.args->input.tensor;
  WK_REQUIRE(x->ndim == spatial + 1 || x->ndim == spatial + 2,
             "input must have %d or %d dims, got %s", spatial + 1, spatial + 2, WK_SHAPE_OF(x));
  /* PyTorch takes the three dims of a lone image as a batch of lines. */
  d.shared = ~0U << (spatial == 2 ? 2 : x->ndim - spatial);
  return emit_dropped(s, d, d.args->training.flag, true);
}

static wk_status dropout1d_expand(wk_scope *s, const wk_value *args) {
  return drop_channels(s, args, 1);
}
static wk_status dropout2d_expand(wk_scope *s, const wk_value *args) {
  return drop_channels(s, args, 2);
}
static wk_status dropout3d_expand(wk_scope *s, const wk_value *args) {
  return drop_channels(s, args, 3);
}

WK_OP(dropout1d,
      "(Tensor input, float p = 0.5, bool training = true, bool inplace = false) -> Tensor",
      "`dropout` of whole channels of [batch, channels, length] or [channels, length].",
      .flags = WK_OP_NN, .expand = dropout1d_expand);

WK_OP(dropout2d,
      "(Tensor input, float p = 0.5, bool training = true, bool inplace = false) -> Tensor",
      "`dropout` of whole channels of [batch, channels, height, width]. Three dims are taken as "
      "`dropout1d` takes them.",
      .flags = WK_OP_NN, .expand = dropout2d_expand);

WK_OP(dropout3d,
      "(Tensor input, float p = 0.5, bool training = true, bool inplace = false) -> Tensor",
      "`dropout` of whole channels of [batch, channels, depth, height, width], with or without the "
      "batch.",
      .flags = WK_OP_NN, .expand = dropout3d_expand);

/* ---- For self-normalising networks ---- */

static wk_status emit_alpha_dropped(wk_scope *s, dropping d) {
  const double SATURATION = 1.7580993408473766; /* SELU tends to minus this */
  wk_tensor *x = d.args->input.tensor;
  double p = d.args->p.real;
  WK_TRY(wk_check_probability(p));
  if (!d.args->training.flag || p == 0) return wk_emit(s, x);
  WK_TRY(check_float(x));
  double scale = p == 1 ? 0 : 1 / sqrt((1 - p) * (1 + p * SATURATION * SATURATION));
  wk_tensor *mask = draw_mask(s, d, scale);
  wk_tensor *shift =
      op_add(s, wk_constant(s, SATURATION * scale * (p - 1)), mask, wk_real(SATURATION));
  wk_tensor *y = op_add(s, op_mul(s, x, mask), shift, wk_int(1));
  return wk_emit(s, d.args->inplace.flag ? op_copy_(s, x, y) : op_to_dtype(s, y, x->dtype));
}

static wk_status alpha_expand(wk_scope *s, const wk_value *args) {
  return emit_alpha_dropped(s, dropping_of(args));
}

WK_OP(alpha_dropout,
      "(Tensor input, float p = 0.5, bool training = false, bool inplace = false) -> Tensor",
      "While `training`, sets each element to SELU's lower limit with probability `p`, and then "
      "scales and shifts so that mean 0 and variance 1 are kept.",
      .flags = WK_OP_NN, .expand = alpha_expand);

static wk_status feature_alpha_expand(wk_scope *s, const wk_value *args) {
  dropping d = dropping_of(args);
  const wk_tensor *x = d.args->input.tensor;
  WK_REQUIRE(x->ndim >= 2, "input must have shape [batch, channels, ...], got %s", WK_SHAPE_OF(x));
  d.shared = ~0U << 2;
  return emit_alpha_dropped(s, d);
}

WK_OP(feature_alpha_dropout,
      "(Tensor input, float p = 0.5, bool training = false, bool inplace = false) -> Tensor",
      "`alpha_dropout` of whole channels (dim 2).", .flags = WK_OP_NN,
      .expand = feature_alpha_expand);
