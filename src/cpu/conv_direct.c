/* Direct float32 convolution. A band of the image is copied with its padding, after which every
 * value lies at a pixel's offset plus a tap's offset. The matrix micro-kernel reads it in place
 * through those two tables, with target channels in its lanes; for the weight's gradient the tables
 * change roles. Groups with too few channels to fill the lanes put pixels in them instead.
 * A volume is done slice by slice, with the slices under the kernel as further source channels. */
#include <string.h>

#include "cpu/conv_kernels.h"
#include "cpu/conv_methods.h"
#include "cpu/gemm_kernels.h"
#include "cpu/gemm_methods.h"
#include "cpu/pool_kernels.h"

enum {
  BAND_FLOATS = 40 * 1024,
  BAND_PIXELS = 2048,
  FEWEST_PIXELS = 96, /* that repay streaming the weights */
  LARGEST_BAND = 1 << 24,
  PIXEL_BLOCK = 216,
  DEPTH_BLOCK = 320,
  SMALL_WEIGHTS = 64 * 1024, /* each thread may sum a gradient of its own */
  PACK_GRAIN = 1 << 15,
};

/* Places in scratch count floats; those from `band_at` on are within a part's own share. */
typedef struct {
  const wk_correlation *c;
  const wk_conv_data *data;
  int64_t width, panels; /* target channels in a panel, and panels in a group */
  int64_t run, row_runs; /* pixels for each entry of the pixel table, and entries in a row */
  int64_t band_rows, bands, pitch, plane;
  int64_t block;         /* of pixels */
  int64_t items;         /* bands in all slices of all images */
  int64_t target_volume; /* of one channel */
  int item_cuts, panel_cuts;
  int64_t weights_floats, taps_at, pixels_at, targets_at, parts_at;
  int64_t band_at, results_at, part_floats;
} layout;

/* One band of one group of one image. */
typedef struct {
  const float *source; /* padded */
  float *results;      /* room to work in */
  int64_t rows, target_at;
  uint8_t *choices;
} band;

static int64_t span(const wk_conv_axis *axis, int64_t results) {
  return (results - 1) * axis->step + (axis->taps - 1) * axis->dilation + 1;
}

static int64_t choose_band_rows(const wk_correlation *c, int64_t pitch) {
  int64_t halo = span(&c->y, 1) - 1;
  int64_t rows = (BAND_FLOATS / c->planes / pitch - halo) / c->y.step;
  rows = wk_min(rows, BAND_PIXELS / c->x.results);
  rows = wk_max(rows, wk_max(wk_ceil_div(FEWEST_PIXELS, c->x.results), halo / c->y.step));
  return wk_round_up(wk_even_block(c->y.results, rows, 1), c->pools ? 2 : 1);
}

/* Threads share out bands, or panels where bands are few or would each need a large sum. */
static void cut_for_threads(layout *l) {
  const wk_correlation *c = l->c;
  int parts = wk_conv_parts(c);
  int64_t items = l->items, panels = c->groups * l->panels;
  bool large_sums = c->pass == WK_CONV_WEIGHT_GRAD && l->weights_floats > SMALL_WEIGHTS;
  bool few_items = items < 4 * parts && items % parts != 0;
  l->panel_cuts = large_sums || few_items ? (int)wk_min(parts, panels) : 1;
  l->item_cuts = (int)wk_min(parts / l->panel_cuts, items);
}

static bool lay_out(layout *l, const wk_correlation *c) {
  int64_t panel = c->cpu->gemm->panel;
  bool few_channels = 4 * c->targets < panel;
  *l = (layout){.c = c, .width = few_channels ? 1 : panel, .run = few_channels ? panel / 2 : 1};
  if (c->y.target_size * c->x.target_size > INT32_MAX || c->x.step > LARGEST_BAND) return false;
  if (c->pools && (few_channels || c->pass == WK_CONV_INPUT_GRAD)) return false;
  int64_t pair = c->pools ? 2 * c->x.results : 1;
  l->block = wk_max(PIXEL_BLOCK / pair, 1) * pair;
  l->panels = wk_ceil_div(c->targets, l->width);
  l->row_runs = wk_ceil_div(c->x.results, l->run);
  l->pitch = span(&c->x, l->row_runs * l->run);
  l->band_rows = choose_band_rows(c, l->pitch);
  l->bands = wk_ceil_div(c->y.results, l->band_rows);
  l->items = c->batch * c->z.results * l->bands;
  l->target_volume = c->z.target_size * c->y.target_size * c->x.target_size / (c->pools ? 4 : 1);
  int64_t source_rows = span(&c->y, l->band_rows);
  if ((double)source_rows * (double)l->pitch * (double)c->planes > LARGEST_BAND) return false;
  l->plane = wk_odd_lines(source_rows * l->pitch + 1);
  if ((c->planes + 1) * l->plane > INT32_MAX) return false;
  l->weights_floats = wk_round_up(wk_conv_packed_floats(c, l->width), WK_LINE_FLOATS);
  cut_for_threads(l);

  int64_t runs = wk_round_up(l->band_rows * l->row_runs, WK_RUNS_TOGETHER);
  l->parts_at = l->weights_floats * (c->pass == WK_CONV_WEIGHT_GRAD ? l->item_cuts : 1);
  l->taps_at = wk_take_lines(&l->parts_at, c->depth + 1);
  l->pixels_at = wk_take_lines(&l->parts_at, runs);
  l->targets_at = wk_take_lines(&l->parts_at, runs);
  l->band_at = wk_take_lines(&l->part_floats, (c->planes + 1) * l->plane);
  l->results_at =
      wk_take_lines(&l->part_floats, few_channels ? runs * l->run : wk_min(runs, l->block) * panel);
  return true;
}

int64_t wk_conv_direct_bytes(const wk_correlation *c) {
  layout l;
  if (!lay_out(&l, c)) return -1;
  return (l.parts_at + l.part_floats * l.item_cuts * l.panel_cuts) * (int64_t)sizeof(float);
}

static int32_t *table_at(const layout *l, int64_t at) { return (int32_t *)l->data->scratch + at; }

static void fill_tables(const layout *l) {
  const wk_correlation *c = l->c;
  int32_t *tap = table_at(l, l->taps_at), *pixel = table_at(l, l->pixels_at);
  int32_t *target = table_at(l, l->targets_at);
  for (int64_t s = 0; s < c->planes; s++)
    for (int64_t y = 0; y < c->y.taps; y++)
      for (int64_t x = 0; x < c->x.taps; x++)
        *tap++ = (int32_t)(s * l->plane + y * c->y.dilation * l->pitch + x * c->x.dilation);
  *tap = (int32_t)(c->planes * l->plane); /* a plane of ones, whose weight is the bias */
  for (int64_t y = 0; y < l->band_rows; y++) {
    for (int64_t x = 0; x < c->x.results; x += l->run) {
      *pixel++ = (int32_t)(y * c->y.step * l->pitch + x * c->x.step);
      *target++ = (int32_t)(y * c->y.target_step * c->x.target_size + x * c->x.target_step);
    }
  }
  while (pixel < table_at(l, l->targets_at)) *pixel++ = 0;
}

/* The part of the source under a band, which is the same for every group. */
typedef struct {
  int64_t rows, top, bottom;         /* of the band */
  int64_t height, width;             /* of what is not padding */
  int64_t first_slice, area, volume; /* of the source */
  int64_t source_at, band_at;        /* of the top left corner, in a slice and in a plane */
} footprint;

static footprint footprint_of(const layout *l, int64_t slice, int64_t first_row) {
  const wk_conv_axis *z = &l->c->z, *y = &l->c->y, *x = &l->c->x;
  int64_t rows = span(y, l->band_rows), origin = first_row * y->step + y->origin;
  int64_t left = wk_count_below(x->origin, 1, l->pitch, 0);
  int64_t right = wk_count_below(x->origin, 1, l->pitch, x->source_size);
  footprint f = {.rows = rows,
                 .top = wk_count_below(origin, 1, rows, 0),
                 .bottom = wk_count_below(origin, 1, rows, y->source_size),
                 .first_slice = slice * z->step + z->origin};
  f.area = y->source_size * x->source_size;
  f.volume = z->source_size * f.area;
  f.width = right - left;
  f.height = f.width ? f.bottom - f.top : 0;
  f.band_at = f.top * l->pitch + left;
  if (f.height) f.source_at = (origin + f.top) * x->source_size + x->origin + left;
  return f;
}

static void clear_rows(const layout *l, float *planes, int64_t first, int64_t end) {
  for (int64_t s = 0; first < end && s < l->c->sources; s++)
    memset(planes + s * l->c->z.taps * l->plane + first * l->pitch, 0,
           (end - first) * l->pitch * sizeof(float));
}

/* The padding at the sides is zero already, and so is the rest when all bands are alike. */
static void copy_band(const layout *l, const footprint *f, const float *source, float *planes) {
  const wk_correlation *c = l->c;
  int64_t step = c->z.taps * l->plane;
  for (int64_t tap = 0; tap < c->z.taps; tap++, planes += l->plane) {
    int64_t slice = f->first_slice + tap * c->z.dilation;
    if (slice < 0 || slice >= c->z.source_size) {
      clear_rows(l, planes, 0, f->rows);
      continue;
    }
    if (l->bands > 1) {
      clear_rows(l, planes, 0, f->top);
      clear_rows(l, planes, f->bottom, f->rows);
    }
    if (f->height == 0) continue;
    const float *from = source + slice * f->area + f->source_at;
    float *to = planes + f->band_at;
    for (int64_t s = 0, count = c->sources; s < count; s++)
      c->cpu->gemm->copy(to + s * step, l->pitch, from + s * f->volume, c->x.source_size, 1,
                         f->height, f->width);
    if (c->rectifies) c->cpu->conv->rectify(planes, f->rows * l->pitch);
  }
}

static wk_pixel_pairs pairs_of(const layout *l, const band *b, int64_t first, int64_t pixels,
                               int64_t count) {
  int64_t channels = l->c->groups * l->c->targets, width = l->c->x.results / 2;
  return (wk_pixel_pairs){
      b->results, b->choices + first / 4 * channels, pixels / 4 / width, width, count, l->width,
      channels};
}

static void correlate_panel(const layout *l, const band *b, const float *weights, int64_t count) {
  const wk_correlation *c = l->c;
  const wk_gemm_kernels *gemm = c->cpu->gemm;
  int64_t pixels = b->rows * c->x.results, volume = l->target_volume;
  int64_t depth_block = wk_even_block(c->depth, DEPTH_BLOCK, 1);
  float *target = (float *)l->data->result + b->target_at;
  wk_gather_block block = {.columns = count, .a = b->source, .c = b->results};
  for (int64_t first = 0, unpolled = 0; first < pixels; first += l->block) {
    if (first > 0 && wk_stops_after(&unpolled, l->block * c->depth)) return;
    block.rows = wk_min(l->block, pixels - first);
    block.row_at = table_at(l, l->pixels_at) + first;
    for (int64_t k = 0; k < c->depth; k += depth_block) {
      block.depth = wk_min(depth_block, c->depth - k);
      block.depth_at = table_at(l, l->taps_at) + k;
      block.b = weights + k * l->width;
      block.bias = k == 0 ? weights + c->depth * l->width : NULL;
      block.accumulate = k > 0;
      gemm->multiply_gathered(&block);
    }
    if (c->pools) {
      c->cpu->pool->halve_pixels(pairs_of(l, b, first, block.rows, count));
      gemm->copy(target + first / 4, volume, b->results, 1, l->width, count, block.rows / 4);
      continue;
    }
    if (c->y.target_step == 1 && c->x.target_step == 1) {
      gemm->copy(target + first, volume, b->results, 1, l->width, count, block.rows);
      continue;
    }
    const int32_t *target_at = table_at(l, l->targets_at) + first;
    for (int64_t t = 0; t < count; t++)
      for (int64_t i = 0; i < block.rows; i++)
        target[t * volume + target_at[i]] = b->results[i * l->width + t];
  }
}

static void sum_panel_gradient(const layout *l, const band *b, float *sums, int64_t count) {
  const wk_correlation *c = l->c;
  int64_t pixels = b->rows * c->x.results, volume = l->target_volume;
  const float *gradient = (const float *)l->data->target_grad + b->target_at;
  wk_gather_block block = {.rows = c->depth + 1,
                           .columns = count,
                           .a = b->source,
                           .b = b->results,
                           .c = sums,
                           .row_at = table_at(l, l->taps_at),
                           .accumulate = true};
  for (int64_t first = 0, unpolled = 0; first < pixels; first += l->block) {
    if (first > 0 && wk_stops_after(&unpolled, l->block * c->depth)) return;
    block.depth = wk_min(l->block, pixels - first);
    block.depth_at = table_at(l, l->pixels_at) + first;
    int shrink = c->pools ? 4 : 1;
    c->cpu->gemm->pack(b->results, gradient + first / shrink, 1, volume, block.depth / shrink,
                       count);
    if (c->pools) c->cpu->pool->spread_pixels(pairs_of(l, b, first, block.depth, count));
    c->cpu->gemm->multiply_gathered(&block);
  }
}

static void run_one_channel(const layout *l, const band *b, float *weights) {
  const wk_correlation *c = l->c;
  wk_pixel_runs runs = {b->source,
                        table_at(l, l->pixels_at),
                        table_at(l, l->taps_at),
                        b->rows,
                        c->x.results,
                        c->depth,
                        c->x.step};
  if (c->pass == WK_CONV_WEIGHT_GRAD) {
    runs.taps++;
    c->cpu->conv->correlate_gradient(&runs, (const float *)l->data->target_grad + b->target_at,
                                     weights);
    return;
  }
  c->cpu->conv->correlate(&runs, weights, b->results);
  float *target = (float *)l->data->result + b->target_at;
  int64_t pitch = l->row_runs * l->run;
  int64_t target_pitch = b->rows > 1 ? c->y.target_step * c->x.target_size : 0;
  if (c->x.target_step == 1) {
    c->cpu->gemm->copy(target, target_pitch, b->results, pitch, 1, b->rows, c->x.results);
    return;
  }
  for (int64_t y = 0; y < b->rows; y++)
    for (int64_t x = 0; x < c->x.results; x++)
      target[y * target_pitch + x * c->x.target_step] = b->results[y * pitch + x];
}

/* Gives false if the kernel should stop. */
static bool run_band(const layout *l, int64_t item, wk_range panels, float *weights, float *own,
                     int64_t *unpolled) {
  const wk_correlation *c = l->c;
  int64_t image = item / l->bands / c->z.results, slice = item / l->bands % c->z.results;
  int64_t first_row = item % l->bands * l->band_rows;
  int64_t source_floats = c->sources * c->z.source_size * c->y.source_size * c->x.source_size;
  int64_t target_row = (slice * c->z.target_step + c->z.target_origin) * c->y.target_size +
                       first_row * c->y.target_step + c->y.target_origin;
  int64_t corner = (target_row * c->x.target_size + c->x.target_origin) / (c->pools ? 4 : 1);
  footprint under = footprint_of(l, slice, first_row);
  band b = {own + l->band_at, own + l->results_at, wk_min(l->band_rows, c->y.results - first_row),
            0, NULL};
  int64_t panel = panels.begin, panel_floats = wk_conv_panel_floats(c, l->width);
  int64_t work = b.rows * c->x.results * c->depth;
  for (int64_t group = panel / l->panels; panel < panels.end; group++) {
    int64_t unit = image * c->groups + group;
    copy_band(l, &under, (const float *)l->data->source + unit * source_floats, own + l->band_at);
    for (; panel < wk_min(panels.end, (group + 1) * l->panels); panel++) {
      int64_t first = (panel - group * l->panels) * l->width;
      int64_t count = wk_min(l->width, c->targets - first);
      float *packed = weights + panel * panel_floats;
      b.target_at = (unit * c->targets + first) * l->target_volume + corner;
      if (c->pools)
        b.choices = l->data->choices +
                    ((image * l->target_volume + corner) * c->groups + group) * c->targets + first;
      if (l->width == 1)
        run_one_channel(l, &b, packed);
      else if (c->pass == WK_CONV_WEIGHT_GRAD)
        sum_panel_gradient(l, &b, packed, count);
      else
        correlate_panel(l, &b, packed, count);
      if (wk_stops_after(unpolled, work)) return false;
    }
  }
  return true;
}

static void run_part(void *job, int part, int parts) {
  const layout *l = job;
  const wk_correlation *c = l->c;
  int item_cut = part / l->panel_cuts;
  wk_range items = wk_share(l->items, item_cut, parts / l->panel_cuts);
  wk_range panels = wk_share(c->groups * l->panels, part % l->panel_cuts, l->panel_cuts);
  float *weights = l->data->scratch, *own = weights + l->parts_at + part * l->part_floats;
  memset(own + l->band_at, 0, c->planes * l->plane * sizeof(float));
  if (c->pass == WK_CONV_WEIGHT_GRAD) {
    int64_t floats = wk_conv_panel_floats(c, l->width);
    weights += item_cut * l->weights_floats;
    memset(weights + panels.begin * floats, 0,
           (panels.end - panels.begin) * floats * sizeof(float));
    for (int64_t i = 0; i < l->plane; i++) own[l->band_at + c->planes * l->plane + i] = 1;
  }
  for (int64_t item = items.begin, unpolled = 0; item < items.end; item++)
    if (!run_band(l, item, panels, weights, own, &unpolled)) return;
}

static void pack_part(void *job, int part, int parts) {
  const layout *l = job;
  wk_range panels = wk_share(l->c->groups * l->panels, part, parts);
  for (int64_t panel = panels.begin; panel < panels.end; panel++)
    wk_conv_pack_panel(l->c, l->data, l->width, panel,
                       (float *)l->data->scratch + panel * wk_conv_panel_floats(l->c, l->width));
}

void wk_conv_direct_run(const wk_correlation *c, const wk_conv_data *data) {
  layout l;
  if (!lay_out(&l, c)) return;
  l.data = data;
  fill_tables(&l);
  if (c->pass != WK_CONV_WEIGHT_GRAD)
    wk_parallel_in_slices(wk_parts(c->threads, l.weights_floats, PACK_GRAIN), c->groups * l.panels,
                          l.weights_floats, pack_part, &l);
  wk_parallel(l.item_cuts * l.panel_cuts, run_part, &l);
  if (c->pass == WK_CONV_WEIGHT_GRAD)
    wk_conv_unpack_gradients(c, data, l.width, data->scratch, l.item_cuts, l.weights_floats);
}
