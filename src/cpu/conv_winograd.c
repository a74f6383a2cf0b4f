/* Winograd's method for 3 by 3 kernels at stride 1. The result is cut into square tiles, and a row
 * of tiles is a strip. A few strips at a time are turned channels last and transformed to points;
 * at each point, the convolution is one matrix product of tiles by channels. */
#include <string.h>

#include "cpu/conv_kernels.h"
#include "cpu/conv_methods.h"
#include "cpu/gemm_kernels.h"
#include "cpu/pool_kernels.h"

enum {
  FEWEST_CHANNELS = 16,
  MOST_CHANNELS = 2048,
  BLOCK_TILES = 48,
  MOST_FLOATS = 1 << 25, /* of scratch */
};

/* One of the two images of a correlation, as its tiles see it. */
typedef struct {
  wk_winograd_operand operand;
  int64_t channels, height, width;
  int64_t top, left, side;                /* of the first tile */
  int64_t pitch, point_stride, points_at; /* of its points: [point][tile][channel] */
} image;

/* Places in scratch count floats; those from `pixels_at` on are within a part's own share. */
typedef struct {
  const wk_correlation *c;
  const wk_conv_data *data;
  int tile, points, parts;
  int64_t panel, across, down, block_strips;
  image source, target;
  int64_t packed_floats, weight_stride, weights_at, parts_at;
  int64_t pixels_at, outside_at, bias_sums_at, part_floats;
} layout;

static bool is_plain(const wk_conv_axis *axis) {
  return axis->taps == 3 && axis->step == 1 && axis->dilation == 1 && axis->target_step == 1;
}

static bool is_flat(const wk_conv_axis *axis) {
  return axis->taps == 1 && axis->origin == 0 && axis->source_size == 1 && axis->target_size == 1;
}

static bool suits(int64_t channels, int64_t lanes) {
  return channels >= FEWEST_CHANNELS && channels <= MOST_CHANNELS && channels % lanes == 0;
}

/* In multiplications, with measured prices for moving a point of a tile and of a weight. */
static double cost_with(const wk_correlation *c, int tile) {
  double tiles =
      (double)(c->batch * wk_ceil_div(c->y.results, tile) * wk_ceil_div(c->x.results, tile));
  double pairs = (double)(c->sources * c->targets), channels = (double)(c->sources + c->targets);
  int copies = c->pass == WK_CONV_WEIGHT_GRAD ? wk_conv_parts(c) : 1;
  return (tile + 2) * (tile + 2) * (tiles * (pairs + 10 * channels) + 40 * pairs * copies);
}

static void place_points(layout *l, image *im) {
  im->pitch = im->channels < 8 * WK_LINE_FLOATS ? im->channels : wk_odd_lines(im->channels);
  im->point_stride = wk_odd_lines(l->block_strips * l->across * im->pitch);
  im->points_at = wk_take_lines(&l->part_floats, l->points * im->point_stride);
}

static bool lay_out(layout *l, const wk_correlation *c) {
  int64_t panel = c->cpu->gemm->panel;
  if (c->groups != 1 || !is_flat(&c->z) || !is_plain(&c->y) || !is_plain(&c->x) ||
      !suits(c->sources, panel / 2) || !suits(c->targets, panel / 2) ||
      wk_max(c->x.results, c->x.source_size) > MOST_FLOATS)
    return false;
  /* The larger tile rounds worse, so it must win clearly. */
  int tile = cost_with(c, 4) < 0.8 * cost_with(c, 2) ? 4 : 2;
  double direct =
      (double)(c->batch * c->y.results * c->x.results) * (double)(c->depth * c->targets);
  if (cost_with(c, tile) > direct) return false;

  *l = (layout){.c = c, .tile = tile, .points = (tile + 2) * (tile + 2), .panel = panel};
  l->across = wk_ceil_div(c->x.results, tile);
  l->down = wk_ceil_div(c->y.results, tile);
  l->parts = (int)wk_min(wk_conv_parts(c), c->batch * l->down);
  l->block_strips = wk_min(wk_ceil_div(BLOCK_TILES, l->across), c->batch * l->down);
  l->source = (image){.operand = WK_WINOGRAD_SOURCE,
                      .channels = c->sources,
                      .height = c->y.source_size,
                      .width = c->x.source_size,
                      .top = c->y.origin,
                      .left = c->x.origin,
                      .side = tile + 2};
  l->target = (image){.operand = WK_WINOGRAD_TARGET,
                      .channels = c->targets,
                      .height = c->y.results,
                      .width = c->x.results,
                      .side = tile};

  int copies = c->pass == WK_CONV_WEIGHT_GRAD ? l->parts : 1;
  l->packed_floats = wk_round_up(wk_conv_packed_floats(c, panel), WK_LINE_FLOATS);
  l->weight_stride = wk_odd_lines(c->sources * wk_round_up(c->targets, panel));
  l->parts_at = copies * l->packed_floats;
  l->weights_at = wk_take_lines(&l->parts_at, copies * l->points * l->weight_stride);
  int64_t rows = wk_min(l->block_strips, l->down) * tile + (c->pools ? 4 : 2);
  l->pixels_at = wk_take_lines(
      &l->part_floats, rows * wk_max(l->source.width * c->sources, l->target.width * c->targets));
  l->outside_at = wk_take_lines(&l->part_floats, wk_max(c->sources, c->targets));
  l->bias_sums_at = wk_take_lines(&l->part_floats, c->targets);
  place_points(l, &l->source);
  place_points(l, &l->target);
  return l->parts_at + l->part_floats <= MOST_FLOATS;
}

int64_t wk_conv_winograd_bytes(const wk_correlation *c) {
  layout l;
  return lay_out(&l, c) ? (l.parts_at + l.parts * l.part_floats) * (int64_t)sizeof(float) : -1;
}

/* Points the square's cells at a tile of `pixels`, which holds the given rows channels last. */
static void aim(wk_winograd_square *square, const image *im, float *pixels, wk_range rows,
                int64_t top, int64_t left, float *outside) {
  float **cell = square->cells;
  for (int64_t y = top; y < top + im->side; y++) {
    uint64_t width = y >= rows.begin && y < rows.end ? im->width : 0;
    int64_t at = width ? (y - rows.begin) * im->width : 0;
    for (int64_t x = left; x < left + im->side; x++)
      *cell++ = (uint64_t)x < width ? pixels + (at + x) * im->channels : outside;
  }
}

static void add_to_bias_sums(const layout *l, int64_t pixels, float *own) {
  static const float one = 1;
  l->c->cpu->gemm->multiply(&(wk_gemm_block){.rows = 1,
                                             .columns = l->c->targets,
                                             .depth = pixels,
                                             .a = &one,
                                             .b = own + l->pixels_at,
                                             .c = own + l->bias_sums_at,
                                             .b_depth = l->c->targets,
                                             .b_next = l->panel,
                                             .alpha = 1,
                                             .beta = 1});
}

/* Takes strips of `from` to points, or else takes points to strips of `to`. */
static void transform(const layout *l, const image *im, wk_range strips, const float *from,
                      float *to, float *own) {
  const wk_cpu *cpu = l->c->cpu;
  float *pixels = own + l->pixels_at, *outside = own + l->outside_at;
  bool pooled = l->c->pools && (im == &l->source) == (l->c->pass == WK_CONV_INPUT_GRAD);
  int64_t shrink = pooled ? 4 : 1, area = im->height * im->width / shrink;
  wk_winograd_square square = {im->operand,         l->tile,          im->channels, {0},
                               own + im->points_at, im->point_stride, l->data->bias};
  if (from) memset(outside, 0, im->channels * sizeof(float));
  for (int64_t strip = strips.begin, count; strip < strips.end; strip += count) {
    count = wk_min(strips.end - strip, l->down - strip % l->down);
    int64_t top = strip % l->down * l->tile + im->top,
            bottom = top + (count - 1) * l->tile + im->side;
    wk_range rows = {wk_max(top, 0), wk_min(bottom, im->height)};
    if (pooled) rows = (wk_range){rows.begin / 2 * 2, wk_round_up(wk_max(rows.end, 0), 2)};
    int64_t length = rows.end > rows.begin ? (rows.end - rows.begin) * im->width : 0;
    int64_t start = strip / l->down * im->channels * area;
    int64_t first = length ? rows.begin * im->width / shrink : 0, at = start + first;
    wk_pixel_pairs pairs = {pixels,
                            pooled ? l->data->choices + start + first * im->channels : NULL,
                            length / 2 / im->width,
                            im->width / 2,
                            im->channels,
                            im->channels,
                            im->channels};
    if (from)
      cpu->gemm->copy(pixels, im->channels, from + at, 1, area, length / shrink, im->channels);
    if (from && pooled) cpu->pool->spread_pixels(pairs);
    if (im == &l->target && l->data->bias_grad) add_to_bias_sums(l, length, own);
    for (int64_t y = 0; y < count; y++) {
      for (int64_t x = 0; x < l->across; x++, square.points += im->pitch) {
        aim(&square, im, pixels, rows, top + y * l->tile, im->left + x * l->tile, outside);
        (from ? cpu->conv->to_points : cpu->conv->from_points)(&square);
      }
    }
    if (from) continue;
    if (pooled) cpu->pool->halve_pixels(pairs);
    cpu->gemm->copy(to + at, area, pixels, 1, im->channels, im->channels, length / shrink);
  }
}

/* At each point, weights are packed panels; their gradients are a plain matrix. */
static void transform_panel(const layout *l, int64_t first, float *packed, float *points) {
  const wk_correlation *c = l->c;
  bool gradient = c->pass == WK_CONV_WEIGHT_GRAD;
  wk_winograd_square square = {.operand = WK_WINOGRAD_WEIGHT,
                               .tile = l->tile,
                               .channels = wk_min(l->panel, c->targets - first),
                               .point_stride = l->weight_stride};
  for (int64_t s = 0; s < c->sources; s++) {
    for (int tap = 0; tap < 9; tap++) square.cells[tap] = packed + (s * 9 + tap) * l->panel;
    square.points =
        points + (gradient ? s * c->targets + first : first * c->sources + s * l->panel);
    (gradient ? c->cpu->conv->from_points : c->cpu->conv->to_points)(&square);
  }
}

static void transform_weights(void *job, int part, int parts) {
  const layout *l = job;
  float *scratch = l->data->scratch;
  wk_range panels = wk_share(wk_ceil_div(l->c->targets, l->panel), part, parts);
  float *packed = scratch + panels.begin * wk_conv_panel_floats(l->c, l->panel);
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    wk_conv_pack_panel(l->c, l->data, l->panel, panel, packed);
    transform_panel(l, panel * l->panel, packed, scratch + l->weights_at);
  }
}

static void multiply_points(const layout *l, int64_t tiles, float *own) {
  const wk_correlation *c = l->c;
  wk_gemm_block block = {.rows = tiles,
                         .depth = c->sources,
                         .a_row = l->source.pitch,
                         .a_depth = 1,
                         .columns = c->targets,
                         .b_depth = l->panel,
                         .b_next = c->sources * l->panel,
                         .c_row = l->target.pitch,
                         .alpha = 1};
  for (int point = 0; point < l->points && !wk_stops_amid(c->sources * c->targets); point++) {
    block.a = own + l->source.points_at + point * l->source.point_stride;
    block.b = (float *)l->data->scratch + l->weights_at + point * l->weight_stride;
    block.c = own + l->target.points_at + point * l->target.point_stride;
    c->cpu->gemm->multiply(&block);
  }
}

static void sum_point_gradients(const layout *l, int64_t tiles, bool first, float *sums,
                                float *own) {
  const wk_correlation *c = l->c;
  wk_gemm_block block = {.rows = c->sources,
                         .columns = c->targets,
                         .depth = tiles,
                         .a_row = 1,
                         .a_depth = l->source.pitch,
                         .b_depth = l->target.pitch,
                         .b_next = l->panel,
                         .c_row = c->targets,
                         .alpha = 1,
                         .beta = first ? 0 : 1};
  for (int point = 0; point < l->points && !wk_stops_amid(c->sources * c->targets); point++) {
    block.a = own + l->source.points_at + point * l->source.point_stride;
    block.b = own + l->target.points_at + point * l->target.point_stride;
    block.c = sums + point * l->weight_stride;
    c->cpu->gemm->multiply(&block);
  }
}

static void pack_gradients(const layout *l, float *sums, const float *bias_sums, float *packed) {
  const wk_correlation *c = l->c;
  for (int64_t first = 0; first < c->targets; first += l->panel) {
    int64_t count = wk_min(l->panel, c->targets - first),
            floats = wk_conv_panel_floats(c, l->panel);
    if (count < l->panel) memset(packed, 0, floats * sizeof(float));
    transform_panel(l, first, packed, sums);
    memcpy(packed + c->depth * l->panel, bias_sums + first, count * sizeof(float));
    packed += floats;
  }
}

static void run_part(void *job, int part, int parts) {
  const layout *l = job;
  bool gradient = l->c->pass == WK_CONV_WEIGHT_GRAD;
  float *scratch = l->data->scratch, *own = scratch + l->parts_at + part * l->part_floats;
  float *sums = gradient ? scratch + l->weights_at + part * l->points * l->weight_stride : NULL;
  memset(own + l->bias_sums_at, 0, l->c->targets * sizeof(float));
  wk_range share = wk_share(l->c->batch * l->down, part, parts);
  int64_t blocks = wk_ceil_div(share.end - share.begin, l->block_strips);
  int64_t step = wk_ceil_div(share.end - share.begin, blocks);
  for (int64_t strip = share.begin; strip < share.end; strip += step) {
    if (strip > share.begin && wk_should_stop()) return;
    wk_range strips = {strip, wk_min(strip + step, share.end)};
    int64_t tiles = (strips.end - strip) * l->across;
    transform(l, &l->source, strips, l->data->source, NULL, own);
    if (gradient) {
      transform(l, &l->target, strips, l->data->target_grad, NULL, own);
      sum_point_gradients(l, tiles, strip == share.begin, sums, own);
    } else {
      multiply_points(l, tiles, own);
      transform(l, &l->target, strips, NULL, l->data->result, own);
    }
  }
  if (gradient) pack_gradients(l, sums, own + l->bias_sums_at, scratch + part * l->packed_floats);
}

void wk_conv_winograd_run(const wk_correlation *c, const wk_conv_data *data) {
  layout l;
  if (!lay_out(&l, c)) return;
  l.data = data;
  if (c->pass != WK_CONV_WEIGHT_GRAD) wk_parallel(l.parts, transform_weights, &l);
  wk_parallel(l.parts, run_part, &l);
  if (c->pass == WK_CONV_WEIGHT_GRAD)
    wk_conv_unpack_gradients(c, data, l.panel, data->scratch, l.parts, l.packed_floats);
}
