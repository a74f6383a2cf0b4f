/* Resizing signals, images and volumes, one dim after another. */
#include <math.h>

#include "generated/ops.h"
#include "ops/shape/format.h"

enum { MOST_DIMS = 3 };

typedef struct mode {
  const char *name;
  int dims; /* that it resizes; 0 for any number */
  const char *filter, *antialiased;
} mode;

static const mode MODES[] = {
    {"nearest", 0, "nearest", NULL},           {"nearest-exact", 0, "nearest", NULL},
    {"linear", 1, "linear", "wide_linear"},    {"bilinear", 2, "linear", "wide_linear"},
    {"trilinear", 3, "linear", "wide_linear"}, {"bicubic", 2, "cubic", "wide_cubic"},
    {"lanczos", 2, NULL, "wide_lanczos"},      {"area", 0, "area", NULL},
    {"inter-area", 2, "overlap", NULL},
};

typedef struct resize {
  int dims;
  int64_t old[MOST_DIMS], size[MOST_DIMS];
  double scale[MOST_DIMS];
  const char *filter, *alignment;
} resize;

static bool uses(const resize *r, const char *filter) { return strcmp(r->filter, filter) == 0; }

static wk_status read_mode(const wk_interpolate_args *a, resize *r) {
  const mode *m = MODES;
  while (m < MODES + WK_LENGTH(MODES) && !wk_is(a->mode, m->name)) m++;
  WK_REQUIRE(
      m < MODES + WK_LENGTH(MODES),
      "mode must be \"nearest\", \"nearest-exact\", \"linear\", \"bilinear\", \"trilinear\", "
      "\"bicubic\", \"lanczos\", \"area\" or \"inter-area\", got \"%s\"",
      a->mode.string);
  WK_REQUIRE(!m->dims || m->dims == r->dims, "mode \"%s\" needs input with %d dims, got %s",
             m->name, m->dims + 2, WK_SHAPE_OF(a->input.tensor));
  r->filter = a->antialias.flag ? m->antialiased : m->filter;
  WK_REQUIRE(r->filter, "mode \"%s\" %s antialias", m->name, m->filter ? "cannot" : "needs");
  bool is_nearest = m == MODES, has_points = is_nearest || (m->filter && m->antialiased);
  WK_REQUIRE(has_points || !a->align_corners.flag, "mode \"%s\" cannot align_corners", m->name);
  WK_REQUIRE(a->half_pixel.flag || (has_points && !a->antialias.flag),
             "half_pixel cannot be false with antialias or mode \"%s\"", m->name);
  r->alignment = a->align_corners.flag               ? "corners"
                 : is_nearest || !a->half_pixel.flag ? "first"
                                                     : "edges";
  return WK_OK;
}

static wk_status read_scale(const wk_interpolate_args *a, double scale, resize *r, int i) {
  WK_REQUIRE(!(scale <= 0), "scale_factor must be positive, got %g", scale);
  double size = floor((double)r->old[i] * scale);
  bool is_known = wk_known(r->old[i]) && !isnan(scale);
  WK_REQUIRE(!is_known || size <= (double)WK_LARGEST_SIZE, "scale_factor is too large: %g", scale);
  r->size[i] = is_known ? (int64_t)size : WK_UNKNOWN;
  r->scale[i] = a->recompute_scale_factor.flag || uses(r, "area") ? 0 : scale;
  return WK_OK;
}

static wk_status read_sizes(const wk_interpolate_args *a, resize *r) {
  const wk_tensor *x = a->input.tensor;
  const wk_value scales[] = {a->scale1, a->scale2, a->scale3};
  bool has_size = wk_given(a->size);
  WK_REQUIRE(has_size != wk_given(a->scale1), "give either size or scale_factor");
  WK_REQUIRE(!has_size || !a->recompute_scale_factor.flag,
             "recompute_scale_factor goes only with scale_factor");
  int count = has_size ? a->size.count : 1;
  while (!has_size && count < MOST_DIMS && wk_given(scales[count])) count++;
  WK_REQUIRE(count == 1 || count == r->dims,
             "%s must have one number, or one for each dim of %s after the first two; got %d",
             has_size ? "size" : "scale_factor", WK_SHAPE_OF(x), count);
  for (int i = 0; i < r->dims; i++) {
    r->old[i] = x->shape[i + 2];
    WK_REQUIRE(r->old[i] != 0, "only the batch and the channels of input may be empty, got %s",
               WK_SHAPE_OF(x));
    if (has_size)
      r->size[i] = a->size.ints[i % count];
    else
      WK_TRY(read_scale(a, scales[i % count].real, r, i));
    WK_REQUIRE(r->size[i] > 0 || !wk_known(r->size[i]),
               "the new size of dim %d must be positive, got %" PRId64, i + 3, r->size[i]);
    if (uses(r, "overlap") && (r->size[i] > r->old[i] || r->scale[i] > 1))
      r->filter = "overlap_pair";
  }
  return WK_OK;
}

static wk_tensor *resize_dim(wk_scope *s, const resize *r, int i, wk_tensor *x, int dim) {
  if (wk_is_float(x->dtype))
    return op_resample(s, x, dim, r->size[i], r->scale[i], r->filter, r->alignment, false);
  /* Other dtypes are only picked from, at the positions that the same filter picks. */
  wk_tensor *places =
      op_arange(s, wk_int(0), wk_int(r->old[i]), wk_int(1), wk_type(WK_FLOAT64), NULL);
  places = op_add(s, resize_dim(s, r, i, places, 1), wk_constant(s, 1), wk_int(1));
  return op_index_select(s, x, dim, op_to_dtype(s, places, WK_INT64), "raise");
}

/* As in PyTorch, a scale too slight to change a size has an effect only with these filters. */
static bool stays(const resize *r, int i) {
  bool any_changes = memcmp(r->size, r->old, sizeof r->size) != 0;
  bool stretches =
      r->scale[i] > 1 && (uses(r, "cubic") || (uses(r, "overlap_pair") && any_changes));
  return wk_known(r->size[i]) && r->size[i] == r->old[i] && !stretches;
}

/* Later dims are dearer to resize, so they shrink last and grow first. */
static wk_tensor *resize_all(wk_scope *s, const resize *r, wk_tensor *x, int first_dim) {
  for (int i = 0; i < r->dims; i++)
    if (r->size[i] < r->old[i]) x = resize_dim(s, r, i, x, first_dim + i);
  for (int i = r->dims - 1; i >= 0; i--)
    if (r->size[i] >= r->old[i] && !stays(r, i)) x = resize_dim(s, r, i, x, first_dim + i);
  return x;
}

static wk_status interpolate_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(interpolate, args);
  wk_tensor *input = a->input.tensor, *x = input;
  resize r = {.dims = x->ndim - 2};
  WK_REQUIRE(r.dims >= 1 && r.dims <= MOST_DIMS,
             "input must have a batch, channels and 1 to 3 more dims, got %s", WK_SHAPE_OF(x));
  WK_TRY(read_mode(a, &r));
  WK_TRY(read_sizes(a, &r));
  bool rounds = !wk_is_float(x->dtype) && !uses(&r, "nearest");
  WK_REQUIRE(!rounds || x->dtype == WK_UINT8,
             "mode \"%s\" needs floating-point or uint8 input, got %s", a->mode.string,
             wk_dtype_name(x->dtype));
  if (rounds || wk_is_half(x->dtype)) x = op_to_dtype(s, x, WK_FLOAT32);
  if (wk_is_channels_last(s->ctx->stage, input)) {
    x = resize_all(s, &r, op_movedim(s, x, WK_INTS_OF(2), WK_INTS_OF(-1)), 2);
    x = op_movedim(s, x, WK_INTS_OF(-1), WK_INTS_OF(2));
  } else {
    x = resize_all(s, &r, x, 3);
  }
  if (rounds) {
    x = op_add(s, x, wk_constant(s, 0.5), wk_int(1));
    x = op_clamp(s, x, wk_constant(s, 0), wk_constant(s, UINT8_MAX));
  }
  bool is_fresh = x->storage != input->storage && x->dtype == input->dtype;
  return wk_emit(s, is_fresh ? x : op_cast(s, x, input->dtype, "preserve"));
}

WK_OP(
    interpolate,
    "(Tensor input, int[]? size, float? scale1, float? scale2, float? scale3, str mode = nearest, "
    "bool align_corners = false, bool recompute_scale_factor = false, bool antialias = false, "
    "bool half_pixel = true) -> Tensor",
    "`nn.interpolate`, with its scale factors one by one.", .flags = WK_OP_INTERNAL,
    .expand = interpolate_expand);
