/* Pooling regions by bilinear samples. A region decides how many, so this has a kernel of its own,
 * which works on images and results with their channels last. */
#include <math.h>

#include "base/threads.h"
#include "ops/conv/sliding.h"
#include "ops/vision/sampling.h"

enum { GRAIN = 1 << 14, LEAST_CHANNELS = 16, MOST_RATIO = 1024, BOX_LENGTH = 5 };

typedef enum action { POOL, SPREAD, PEAK } action;

typedef struct regions {
  action action;
  wk_dtype dtype;
  const wk_tensor *images, *pooled; /* [N, H, W, C] and [K, height, width, C] */
  const void *boxes;
  double scale;
  int64_t ratio;
  bool aligned;
} regions;

/* A region along one axis. */
typedef struct extent {
  double start, bin, samples;
  int64_t size;
} extent;

/* A number as the dtype holds it, so that a region has as many samples as it would elsewhere. */
static double held(const regions *r, double x) { return r->dtype == WK_FLOAT32 ? (float)x : x; }

static double box_item(const regions *r, int64_t box, int item) {
  int64_t at = box * BOX_LENGTH + item;
  return r->dtype == WK_FLOAT32 ? ((const float *)r->boxes)[at] : ((const double *)r->boxes)[at];
}

static double box_edge(const regions *r, int64_t box, int item) {
  return held(r, held(r, box_item(r, box, item) * held(r, r->scale)) - (r->aligned ? 0.5 : 0));
}

static extent extent_of(const regions *r, int64_t box, int axis) {
  double start = box_edge(r, box, 2 - axis), length = held(r, box_edge(r, box, 4 - axis) - start);
  if (!r->aligned && length < 1) length = 1;
  double bin = held(r, length / (double)r->pooled->shape[1 + axis]);
  return (extent){start, bin, r->ratio > 0 ? (double)r->ratio : fmax(ceil(bin), 0),
                  r->images->shape[1 + axis]};
}

/* The samples of one bin that may be near the image, so that a huge region costs no more. */
typedef struct run {
  double first, step;
  int64_t count;
} run;

static run run_of(extent e, int64_t bin) {
  double step = e.bin / e.samples, first = e.start + (double)bin * e.bin + step / 2;
  if (e.samples <= MOST_RATIO) return (run){first, step, (int64_t)e.samples};
  double skipped = fmax(floor((-1 - first) / step), 0);
  double count = fmax(fmin(e.samples - skipped, (double)(e.size + 3) / step + 2), 0);
  return (run){first + skipped * step, step, (int64_t)count};
}

typedef struct pair {
  int64_t index[2];
  double weight[2];
} pair;

/* A sample up to a pixel outside reads the edge. False for one further out. */
static bool pair_at(run samples, int64_t i, int64_t size, pair *p) {
  double place = samples.first + (double)i * samples.step;
  if (!(place >= -1 && place <= (double)size)) return false;
  place = fmin(fmax(place, 0), (double)(size - 1));
  int64_t low = (int64_t)place;
  double fraction = place - (double)low;
  *p = (pair){{low, wk_min(low + 1, size - 1)}, {1 - fraction, fraction}};
  return true;
}

static void add_floats(float *restrict to, const float *restrict from, float weight, int64_t n) {
  int64_t i = 0;
  for (; i + 8 <= n; i += 8)
    for (int lane = 0; lane < 8; lane++) to[i + lane] += weight * from[i + lane];
  for (; i < n; i++) to[i] += weight * from[i];
}

static void fill(const regions *r, char *to, double value, int64_t n) {
  for (int64_t i = 0; r->dtype == WK_FLOAT32 && i < n; i++) ((float *)to)[i] = (float)value;
  for (int64_t i = 0; r->dtype == WK_FLOAT64 && i < n; i++) ((double *)to)[i] = value;
}

static void take_in(const regions *r, void *to, const void *from, double weight, int64_t n) {
  float *single = to;
  double *wide = to;
  if (r->action == PEAK && r->dtype == WK_FLOAT32)
    for (int64_t i = 0; i < n; i++)
      single[i] = fmaxf(single[i], (float)weight * ((const float *)from)[i]);
  else if (r->action == PEAK)
    for (int64_t i = 0; i < n; i++) wide[i] = fmax(wide[i], weight * ((const double *)from)[i]);
  else if (r->dtype == WK_FLOAT32)
    add_floats(to, from, (float)weight, n);
  else
    for (int64_t i = 0; i < n; i++) wide[i] += weight * ((const double *)from)[i];
}

/* One bin, for the `n` channels at which `image` and `cell` start. */
static void visit_bin(const regions *r, const run runs[2], double samples, char *image, char *cell,
                      int64_t n) {
  const int64_t *shape = r->images->shape;
  int64_t pixel_bytes = shape[3] * wk_dtype_size(r->dtype), seen = 0;
  double share = r->action == PEAK ? 1 : 1 / samples;
  if (r->action == PEAK) fill(r, cell, -INFINITY, n);
  for (int64_t i = 0, unpolled = 0; i < runs[0].count; i++) {
    if (wk_stops_after(&unpolled, runs[1].count)) return;
    pair y, x;
    if (!pair_at(runs[0], i, shape[1], &y)) continue;
    for (int64_t j = 0; j < runs[1].count; j++) {
      if (!pair_at(runs[1], j, shape[2], &x)) continue;
      seen++;
      for (int tap = 0; tap < 4; tap++) {
        char *pixel = image + (y.index[tap / 2] * shape[2] + x.index[tap % 2]) * pixel_bytes;
        take_in(r, r->action == SPREAD ? pixel : cell, r->action == SPREAD ? cell : pixel,
                share * y.weight[tap / 2] * x.weight[tap % 2], n);
      }
    }
  }
  /* A sample outside is 0, which is what the cell gives with no weight. */
  if (r->action == PEAK && seen == 0) fill(r, cell, 0, n);
  if (r->action == PEAK && (double)seen < samples) take_in(r, cell, cell, 0, n);
}

/* The parts share the channels, so that none writes where another does. */
static void visit_channels(void *job, int part, int parts) {
  const regions *r = job;
  const int64_t *shape = r->pooled->shape;
  wk_range channels = wk_share(shape[3], part, parts);
  int64_t size = wk_dtype_size(r->dtype), n = channels.end - channels.begin;
  int64_t image_bytes = wk_size_product(3, r->images->shape + 1) * size;
  char *cell = (char *)r->pooled->data + channels.begin * size;
  for (int64_t box = 0; box < shape[0]; box++) {
    extent y = extent_of(r, box, 0), x = extent_of(r, box, 1);
    char *image = (char *)r->images->data + ((int64_t)box_item(r, box, 0) - 1) * image_bytes +
                  channels.begin * size;
    for (int64_t bin = 0; bin < shape[1] * shape[2]; bin++, cell += shape[3] * size) {
      if (wk_should_stop()) return;
      if (isfinite(y.start + y.bin + x.start + x.bin))
        visit_bin(r, (run[]){run_of(y, bin / shape[2]), run_of(x, bin % shape[2])},
                  y.samples * x.samples, image, cell, n);
      else if (r->action != SPREAD)
        fill(r, cell, NAN, n);
    }
  }
}

static wk_status check_images_of_boxes(const regions *r) {
  int64_t count = r->images->shape[0];
  for (int64_t box = 0; box < r->pooled->shape[0]; box++) {
    double image = box_item(r, box, 0);
    if (image == 0) return wk_bad_position(0, count, "the image of a box");
    WK_REQUIRE(image >= 1 && image <= (double)count && image == floor(image),
               "the image of box %" PRId64 " must be from 1 to %" PRId64 ", got %g", box + 1, count,
               image);
  }
  return WK_OK;
}

static wk_status regions_kernel(const wk_call *call) {
  WK_ARGS(pool_regions, call->args);
  wk_tensor *x = a->input.tensor, *out = call->out[0];
  bool spreads = wk_is(a->action, "spread");
  regions r = {.action = spreads ? SPREAD : POOL,
               .dtype = x->dtype,
               .images = spreads ? out : x,
               .pooled = spreads ? x : out,
               .boxes = a->boxes.tensor->data,
               .scale = a->spatial_scale.real,
               .ratio = a->sampling_ratio.integer,
               .aligned = a->aligned.flag};
  if (wk_is(a->action, "peak")) r.action = PEAK;
  WK_TRY(check_images_of_boxes(&r));
  memset(out->data, 0, out->numel * wk_dtype_size(out->dtype));
  if (r.pooled->numel == 0) return WK_OK;
  int threads = wk_parts(call->threads, x->shape[3], LEAST_CHANNELS);
  wk_parallel(wk_parts(threads, r.pooled->numel, GRAIN), visit_channels, &r);
  return WK_OK;
}

static wk_status regions_infer(wk_inference *inf) {
  WK_ARGS(pool_regions, inf->args);
  const wk_tensor *x = a->input.tensor, *boxes = a->boxes.tensor;
  bool spreads = wk_is(a->action, "spread");
  WK_REQUIRE(x->ndim == 4 && a->size.count == 3, "input must have 4 dims, and size 3 items");
  WK_REQUIRE(boxes->ndim == 2 && wk_sizes_agree(boxes->shape[1], BOX_LENGTH),
             "boxes must be [K, 5], got %s", WK_SHAPE_OF(boxes));
  WK_TRY(wk_check_same_dtype(a->boxes, x, "boxes"));
  WK_REQUIRE(wk_sizes_agree(boxes->shape[0], spreads ? x->shape[0] : a->size.ints[0]),
             "there must be a region for each box");
  WK_REQUIRE(a->sampling_ratio.integer <= MOST_RATIO,
             "sampling_ratio must be at most %d, got %" PRId64, MOST_RATIO,
             a->sampling_ratio.integer);
  WK_REQUIRE(x->shape[1] != 0 && x->shape[2] != 0, "input must have pixels");
  WK_TRY(wk_check_at_least(a->size.ints[0], 0, "size"));
  for (int i = 1; i < 3; i++) WK_TRY(wk_check_at_least(a->size.ints[i], 1, "output_size"));
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_need(inf, &a->boxes, x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, x->dtype, 4,
                (int64_t[]){a->size.ints[0], a->size.ints[1], a->size.ints[2], x->shape[3]});
  return WK_OK;
}

static void regions_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(pool_regions, b->args);
  if (wk_is(a->action, "peak")) {
    wk_scope_note(s, wk_fail(WK_ERR_STATE, "the peaks of regions have no gradient"));
    return;
  }
  if (!wk_wants(b, &a->input)) return;
  wk_give(b, &a->input,
          op_pool_regions(s, b->grad[0], a->boxes.tensor, wk_ints(3, a->input.tensor->shape),
                          a->spatial_scale.real, a->sampling_ratio.integer, a->aligned.flag,
                          wk_is(a->action, "pool") ? "spread" : "pool"));
}

WK_OP(pool_regions,
      "(Tensor input, Tensor boxes, int[] size, float spatial_scale, int sampling_ratio, "
      "bool aligned, {pool|spread|peak} action) -> Tensor",
      "`vision.roi_align` with the channels last, after the three dims in `size`. `spread` is its "
      "gradient, and `peak` gives the largest weighted pixel of each bin.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = regions_infer,
      .kernel = regions_kernel, .grad = regions_grad, .reads = "input: boxes");

static wk_status roi_align_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(vision_roi_align, args);
  wk_tensor *x = a->input.tensor, *boxes = a->boxes.tensor;
  WK_REQUIRE(x->ndim == 4, "input must be [N, C, H, W], got %s", WK_SHAPE_OF(x));
  WK_REQUIRE(boxes->ndim == 2, "boxes must be [K, 5], got %s", WK_SHAPE_OF(boxes));
  wk_value size = WK_INTS_OF(boxes->shape[0], a->output_size.ints[0], a->output_size.ints[1]);
  x = op_pool_regions(s, op_permute(s, x, WK_INTS_OF(1, 3, 4, 2)), op_detach(s, boxes), size,
                      a->spatial_scale.real, a->sampling_ratio.integer, a->aligned.flag, "pool");
  return wk_emit(s, op_contiguous(s, op_permute(s, x, WK_INTS_OF(1, 4, 2, 3)), "contiguous"));
}

WK_OP(vision_roi_align,
      "(Tensor input, Tensor boxes, int[2] output_size, float spatial_scale = 1, "
      "int sampling_ratio = -1, bool aligned = false) -> Tensor",
      "Pools the regions `(image, x1, y1, x2, y2)` in the rows of `boxes` to `[K, C, "
      "output_size...]`, by the mean of bilinear samples.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = roi_align_expand);
