/* Direct convolution with packed filters. For a block of pixels, a table says where the channels
 * under each tap lie, or points at zeros for the padding; the micro-kernel reads them in place. */
#include <math.h>
#include <string.h>

#include "cpu/conv_packed_methods.h"
#include "cpu/gemm_methods.h"

enum {
  FILTER_BLOCK = 32 * 1024, /* floats, like the next two; all fit the second cache together */
  SOURCE_BLOCK = 64 * 1024,
  CACHED_FILTERS = 64 * 1024,
  SHORT_BLOCK = 96, /* pixels, for filters that stay in the cache */
  LONG_BLOCK = 240,
  FEWEST_PIXELS = 60, /* that repay streaming the filters */
  POINTER_FLOATS = sizeof(uintptr_t) / sizeof(float),
};

/* Places in scratch count floats. */
typedef struct {
  const wk_packed_conv *conv;
  const wk_packed_conv_data *data;
  int64_t sources, targets;    /* in a group */
  int64_t width, panels;       /* of a panel, and in a group */
  int64_t row_runs, runs, run; /* in a row of the kernel and in all of it; floats in each */
  int64_t block;               /* the most pixels that are done together */
  bool streams;
  wk_packed_cuts cuts;
  int64_t zeros, tables_at, table_floats;
} layout;

void wk_multiply_in_blocks(const wk_cpu *cpu, const wk_pixel_product *product) {
  int64_t width = wk_round_up(product->channels, cpu->conv->lanes), rows = FILTER_BLOCK / width;
  int64_t length = product->end - product->begin;
  if (product->runs * length <= rows + rows / 4) {
    cpu->conv->multiply_pixels(product);
    return;
  }
  int64_t piece = wk_ceil_div(length, wk_ceil_div(length, rows));
  int64_t runs = wk_max(rows / length, 1);
  wk_pixel_product block = *product;
  for (int64_t run = 0; run < product->runs; run += runs) {
    block.sources = product->sources + run * product->run_stride;
    block.runs = wk_min(runs, product->runs - run);
    for (block.begin = product->begin; block.begin < product->end; block.begin += piece) {
      block.end = wk_min(block.begin + piece, product->end);
      bool is_last = block.end == product->end && run + runs >= product->runs;
      block.results.low = is_last ? product->results.low : -INFINITY;
      block.results.high = is_last ? product->results.high : INFINITY;
      cpu->conv->multiply_pixels(&block);
      block.filters += block.runs * (block.end - block.begin) * width;
      block.results.bias = NULL;
      block.results.addend = block.results.target;
      block.results.addend_pitch = block.results.target_pitch;
    }
  }
}

/* Whether the taps in a row of the kernel always lie side by side in the source. */
static bool has_whole_rows(const wk_packed_conv *conv) {
  const wk_window *x = &conv->shape.x;
  return conv->shape.groups == 1 && conv->source.pixel == conv->shape.in_channels &&
         x->dilation == 1 && x->padding == 0 && (x->output - 1) * x->stride + x->kernel <= x->input;
}

static void lay_out(layout *l, const wk_packed_conv *conv) {
  const wk_conv_shape *shape = &conv->shape;
  *l = (layout){.conv = conv,
                .sources = shape->in_channels / shape->groups,
                .targets = shape->out_channels / shape->groups,
                .row_runs = has_whole_rows(conv) ? 1 : shape->x.kernel};
  l->width = wk_filter_panel(conv->cpu, l->targets);
  l->panels = wk_ceil_div(l->targets, l->width);
  l->runs = shape->y.kernel * l->row_runs;
  l->run = l->sources * shape->x.kernel / l->row_runs;
  l->streams = l->runs * l->run * shape->out_channels > CACHED_FILTERS;
  int64_t spread =
      wk_min(shape->y.stride, shape->y.kernel) * wk_min(shape->x.stride, shape->x.kernel);
  l->block = wk_min(SOURCE_BLOCK / (l->sources * spread), l->streams ? LONG_BLOCK : SHORT_BLOCK);
  l->block = wk_max(l->block / WK_TILE_PIXELS * WK_TILE_PIXELS, FEWEST_PIXELS);
  l->cuts = wk_cut_packed(conv, wk_target_pixels(shape), shape->groups * l->panels);
  l->zeros = l->run * shape->groups;
  wk_take_lines(&l->tables_at, l->zeros);
  wk_take_lines(&l->table_floats, l->runs * l->block * POINTER_FLOATS);
}

/* The entries for `count` pixels in a row of the results, from column `first` on. */
static void aim_row(const layout *l, int64_t row, int64_t first, int64_t count,
                    const float **table) {
  const wk_window *y = &l->conv->shape.y, *x = &l->conv->shape.x;
  const wk_image_strides *strides = &l->conv->source;
  const float *image = l->data->source + row / y->output * strides->image,
              *zeros = l->data->scratch;
  int64_t top = row % y->output * y->stride - y->padding;
  int64_t step = x->stride < x->input ? x->stride * strides->pixel : 0;
  for (int64_t tap_y = 0; tap_y < y->kernel; tap_y++, top += y->dilation) {
    int64_t left = first * x->stride - x->padding;
    for (int64_t run = 0; run < l->row_runs; run++, left += x->dilation, table += l->block) {
      int64_t begin = wk_count_below(left, x->stride, count, 0), i = 0;
      int64_t end =
          top >= 0 && top < y->input ? wk_count_below(left, x->stride, count, x->input) : 0;
      for (; i < begin; i++) table[i] = zeros;
      int64_t at = i < end ? top * strides->row + (left + i * x->stride) * strides->pixel : 0;
      for (; i < end; i++, at += step) table[i] = image + at;
      for (; i < count; i++) table[i] = zeros;
    }
  }
}

static void run_block(const layout *l, wk_range pixels, wk_range panels, const float **table) {
  const wk_packed_conv *conv = l->conv;
  int64_t across = conv->shape.x.output;
  for (int64_t pixel = pixels.begin, count; pixel < pixels.end; pixel += count) {
    count = wk_min(pixels.end - pixel, across - pixel % across);
    aim_row(l, pixel / across, pixel % across, count, table + (pixel - pixels.begin));
  }
  wk_pixel_product product = {.pixels = pixels.end - pixels.begin,
                              .sources = table,
                              .runs = l->runs,
                              .run_stride = l->block,
                              .streams = l->streams};
  int64_t group_width = wk_round_up(l->targets, conv->cpu->conv->lanes), channels = 0;
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    if (l->streams && wk_should_stop()) return;
    int64_t group = panel / l->panels, first = panel % l->panels * l->width;
    product.channels = wk_min(l->width, l->targets - first);
    product.begin = group * l->run;
    product.end = product.begin + l->run;
    product.filters = l->data->filters + (group * group_width + first) * l->runs * l->run;
    product.results = wk_results_at(conv, l->data, pixels.begin, group * l->targets + first);
    wk_multiply_in_blocks(conv->cpu, &product);
    channels += product.channels;
  }
  wk_activate_pixels(conv, product.results.target + product.channels - channels, product.pixels,
                     channels);
}

static void run_part(void *job, int part, int parts) {
  const layout *l = job;
  const wk_conv_shape *shape = &l->conv->shape;
  (void)parts;
  wk_range share = wk_share(wk_target_pixels(shape), part / l->cuts.panels, l->cuts.items);
  wk_range panels = wk_share(shape->groups * l->panels, part % l->cuts.panels, l->cuts.panels);
  void *table = (float *)l->data->scratch + l->tables_at + part * l->table_floats;
  int64_t step = wk_even_block(share.end - share.begin, l->block, WK_TILE_PIXELS);
  for (int64_t first = share.begin; first < share.end; first += step) {
    if (first > share.begin && wk_should_stop()) return;
    run_block(l, (wk_range){first, wk_min(first + step, share.end)}, panels, table);
  }
}

static int64_t scratch_floats(const wk_packed_conv *conv) {
  layout l;
  lay_out(&l, conv);
  return l.tables_at + l.table_floats * l.cuts.items * l.cuts.panels;
}

static void run(const wk_packed_conv *conv, const wk_packed_conv_data *data) {
  layout l;
  lay_out(&l, conv);
  l.data = data;
  memset(data->scratch, 0, l.zeros * sizeof(float));
  wk_parallel(l.cuts.items * l.cuts.panels, run_part, &l);
}

const wk_packed_method wk_packed_direct = {scratch_floats, run};
