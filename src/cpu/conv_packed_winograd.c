/* Winograd's method with packed filters. A block of tiles is taken to points once; then each panel
 * of filters multiplies them point by point, and its sums go from points straight to the target. */
#include <math.h>
#include <string.h>

#include "cpu/conv_packed_methods.h"
#include "cpu/gemm_methods.h"

enum {
  POINT_FLOATS = 128 * 1024, /* of a block, which should stay in the second cache */
  FEWEST_TILES = 30,         /* that repay streaming the filters */
  MOST_TILES = 96,
};

/* Places in scratch count floats. Points are [point][tile][channel]. */
typedef struct {
  const wk_packed_conv *conv;
  const wk_packed_conv_data *data;
  int tile, points;
  int64_t sources, targets; /* in a group */
  int64_t width, panels;    /* of a panel, and in a group */
  int64_t across, down, tiles, block;
  int64_t source_pitch, source_stride, sum_stride;
  wk_packed_cuts cuts;
  int64_t parts_at, sums_at, part_floats;
} layout;

/* The image of a tile, and its first result there. */
typedef struct {
  int64_t image, y, x;
} corner;

static void lay_out(layout *l, const wk_packed_conv *conv) {
  const wk_conv_shape *shape = &conv->shape;
  int tile = wk_winograd_tile(conv->packing);
  *l = (layout){.conv = conv,
                .tile = tile,
                .points = (tile + 2) * (tile + 2),
                .sources = shape->in_channels / shape->groups,
                .targets = shape->out_channels / shape->groups,
                .across = wk_ceil_div(shape->x.output, tile),
                .down = wk_ceil_div(shape->y.output, tile)};
  l->width = wk_filter_panel(conv->cpu, l->targets);
  l->panels = wk_ceil_div(l->targets, l->width);
  l->tiles = shape->batch * l->down * l->across;
  l->cuts = wk_cut_packed(conv, l->tiles, shape->groups * l->panels);
  l->block =
      wk_max(POINT_FLOATS / (l->points * (l->sources + l->width)) / WK_TILE_PIXELS * WK_TILE_PIXELS,
             FEWEST_TILES);
  l->block = wk_min(wk_min(l->block, MOST_TILES), wk_round_up(l->tiles, WK_TILE_PIXELS));
  l->source_pitch = l->sources < 8 * WK_LINE_FLOATS ? l->sources : wk_odd_lines(l->sources);
  l->source_stride = wk_odd_lines(l->block * l->source_pitch);
  l->sum_stride = wk_odd_lines(l->block * l->width);
  wk_take_lines(&l->parts_at, l->sources);
  wk_take_lines(&l->part_floats, l->points * l->source_stride);
  l->sums_at = wk_take_lines(&l->part_floats, l->points * l->sum_stride);
}

static corner corner_of(const layout *l, int64_t tile) {
  int64_t row = tile / l->across;
  return (corner){row / l->down, row % l->down * l->tile, tile % l->across * l->tile};
}

static void move_on(const layout *l, corner *c) {
  if ((c->x += l->tile) < l->conv->shape.x.output) return;
  c->x = 0;
  if ((c->y += l->tile) < l->conv->shape.y.output) return;
  c->y = 0;
  c->image++;
}

static void take_to_points(const layout *l, wk_range tiles, int64_t group, float *points) {
  const wk_packed_conv *conv = l->conv;
  const wk_window *rows = &conv->shape.y, *columns = &conv->shape.x;
  float *zeros = l->data->scratch;
  wk_winograd_square square = {WK_WINOGRAD_SOURCE, l->tile, l->sources, {0}, points,
                               l->source_stride,   NULL};
  corner c = corner_of(l, tiles.begin);
  for (int64_t i = tiles.begin; i < tiles.end; i++, move_on(l, &c)) {
    float *image = (float *)l->data->source + c.image * conv->source.image + group * l->sources;
    float **cell = square.cells;
    int64_t top = c.y - rows->padding, left = c.x - columns->padding;
    for (int64_t y = top; y < top + l->tile + 2; y++) {
      uint64_t width = y >= 0 && y < rows->input ? columns->input : 0;
      for (int64_t x = left; x < left + l->tile + 2; x++)
        *cell++ =
            (uint64_t)x < width ? image + y * conv->source.row + x * conv->source.pixel : zeros;
    }
    conv->cpu->conv->to_points(&square);
    square.points += l->source_pitch;
  }
}

static void finish_tiles(const layout *l, wk_range tiles, int64_t channel, int64_t channels,
                         const float *sums) {
  const wk_packed_conv *conv = l->conv;
  int64_t height = conv->shape.y.output, width = conv->shape.x.output;
  wk_winograd_tile_results tile = {.tile = l->tile,
                                   .channels = channels,
                                   .width = width,
                                   .points = sums,
                                   .point_stride = l->sum_stride};
  corner c = corner_of(l, tiles.begin);
  for (int64_t i = tiles.begin, pending = 0; i < tiles.end; i++, move_on(l, &c)) {
    tile.rows = (int)wk_min(l->tile, height - c.y);
    tile.columns = (int)wk_min(l->tile, width - c.x);
    tile.results = wk_results_at(conv, l->data, (c.image * height + c.y) * width + c.x, channel);
    conv->cpu->conv->finish_tile(&tile);
    tile.points += l->width;
    if (i + 1 < tiles.end && c.x + l->tile < width) {
      pending += l->tile;
      continue;
    }
    for (int y = 0; y < tile.rows; y++)
      wk_activate_pixels(conv, tile.results.target + (y * width - pending) * conv->target_pitch,
                         pending + tile.columns, channels);
    pending = 0;
  }
}

static void run_block(const layout *l, wk_range tiles, wk_range panels, float *own) {
  const float *table[MOST_TILES];
  wk_pixel_product product = {
      .pixels = tiles.end - tiles.begin,
      .sources = table,
      .runs = 1,
      .streams = true,
      .results = {.target_pitch = l->width, .low = -INFINITY, .high = INFINITY}};
  for (int64_t i = 0; i < product.pixels; i++) table[i] = own + i * l->source_pitch;
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    if (panel > panels.begin && wk_should_stop()) return;
    int64_t group = panel / l->panels, first = panel % l->panels * l->width;
    int64_t channel = group * l->targets + first;
    if (panel == panels.begin || first == 0) take_to_points(l, tiles, group, own);
    product.channels = wk_min(l->width, l->targets - first);
    for (int point = 0; point < l->points; point++) {
      product.begin = point * l->source_stride;
      product.end = product.begin + l->sources;
      product.filters =
          l->data->filters + (channel * l->points + point * product.channels) * l->sources;
      product.results.target = own + l->sums_at + point * l->sum_stride;
      wk_multiply_in_blocks(l->conv->cpu, &product);
    }
    finish_tiles(l, tiles, channel, product.channels, own + l->sums_at);
  }
}

static void run_part(void *job, int part, int parts) {
  const layout *l = job;
  (void)parts;
  wk_range share = wk_share(l->tiles, part / l->cuts.panels, l->cuts.items);
  wk_range panels =
      wk_share(l->conv->shape.groups * l->panels, part % l->cuts.panels, l->cuts.panels);
  float *own = (float *)l->data->scratch + l->parts_at + part * l->part_floats;
  int64_t step = wk_even_block(share.end - share.begin, l->block, WK_TILE_PIXELS);
  for (int64_t first = share.begin; first < share.end; first += step) {
    if (first > share.begin && wk_should_stop()) return;
    run_block(l, (wk_range){first, wk_min(first + step, share.end)}, panels, own);
  }
}

static int64_t scratch_floats(const wk_packed_conv *conv) {
  layout l;
  lay_out(&l, conv);
  return l.parts_at + l.part_floats * l.cuts.items * l.cuts.panels;
}

static void run(const wk_packed_conv *conv, const wk_packed_conv_data *data) {
  layout l;
  lay_out(&l, conv);
  l.data = data;
  memset(data->scratch, 0, l.sources * sizeof(float));
  wk_parallel(l.cuts.items * l.cuts.panels, run_part, &l);
}

const wk_packed_method wk_packed_winograd = {scratch_floats, run};
