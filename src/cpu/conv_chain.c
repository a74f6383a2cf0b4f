#include "cpu/conv_chain.h"

#include <string.h>

#include "cpu/conv_packed_methods.h"

/* In floats. */
enum { BAND_FLOATS = 64 * 1024, CACHED_IMAGES = 128 * 1024, CACHED_FILTERS = 64 * 1024 };

static int64_t row_floats(const wk_packed_conv *conv) {
  return conv->shape.x.output * conv->shape.out_channels;
}

/* Every band of rows must reach the source, and Winograd's tiles would straddle the bands. */
bool wk_can_chain(const wk_packed_conv *conv) {
  const wk_window *y = &conv->shape.y;
  return (conv->packing == WK_PACK_DIRECT || conv->packing == WK_PACK_DEPTHWISE) &&
         y->padding < wk_window_reach(y, 1) && (y->output - 1) * y->stride - y->padding < y->input;
}

static bool has_few_filters(const wk_conv_shape *shape) {
  return shape->in_channels / shape->groups * shape->y.kernel * shape->x.kernel <=
         CACHED_FILTERS / shape->out_channels;
}

/* Other kinds of convolution do enough with each value to hide the time that it takes to fetch. */
bool wk_chain_pays(const wk_packed_conv *first, const wk_packed_conv *second) {
  return (first->packing == WK_PACK_DEPTHWISE || second->packing == WK_PACK_DEPTHWISE) &&
         wk_target_pixels(&first->shape) * first->shape.out_channels / first->threads >
             CACHED_IMAGES &&
         has_few_filters(&first->shape) && has_few_filters(&second->shape) &&
         first->shape.batch * second->shape.y.output >= 4 * first->threads;
}

static wk_range rows_under(const wk_window *y, wk_range rows) {
  int64_t top = rows.begin * y->stride - y->padding;
  return (wk_range){wk_max(top, 0),
                    wk_min(top + wk_window_reach(y, rows.end - rows.begin), y->input)};
}

/* Some rows of one image, as a convolution of the rows under them. */
static wk_packed_conv band_of(const wk_packed_conv *conv, wk_range rows) {
  wk_packed_conv band = *conv;
  wk_window *y = &band.shape.y;
  wk_range under = rows_under(y, rows);
  y->padding += under.begin - rows.begin * y->stride;
  y->input = under.end - under.begin;
  y->output = rows.end - rows.begin;
  band.shape.batch = band.threads = 1;
  return band;
}

/* The most rows of its source that a link reads for so many of its target. */
static int64_t most_rows_under(const wk_packed_conv *conv, int64_t rows) {
  return wk_min(wk_window_reach(&conv->shape.y, rows), conv->shape.y.input);
}

static int64_t place_bands(wk_conv_chain *chain) {
  int64_t end = 0;
  for (int64_t i = chain->count - 1, rows = chain->band_rows; i > 0; i--) {
    rows = most_rows_under(&chain->links[i], rows);
    chain->bands_at[i - 1] = wk_take_lines(&end, rows * row_floats(&chain->links[i - 1]));
  }
  return end;
}

wk_status wk_conv_chain_prepare(wk_conv_chain *chain, int64_t *scratch_bytes) {
  int last = chain->count - 1;
  const wk_conv_shape *shape = &chain->links[last].shape;
  chain->band_rows = shape->y.output;
  while (place_bands(chain) > BAND_FLOATS && chain->band_rows > 2)
    chain->band_rows = chain->band_rows * 3 / 4;
  chain->part_floats = chain->bands_at[last] = place_bands(chain);
  chain->parts = 1;
  int64_t most_bytes = 0;
  for (int64_t i = last, rows = chain->band_rows; i >= 0; i--) {
    wk_packed_conv band = band_of(&chain->links[i], (wk_range){0, rows});
    band.shape.y.input = rows = most_rows_under(&chain->links[i], rows);
    int64_t bytes;
    WK_TRY(wk_packed_conv_prepare(&band, &bytes));
    most_bytes = wk_max(most_bytes, bytes);
    chain->parts = (int)wk_max(chain->parts, wk_packed_parts(&chain->links[i]));
  }
  wk_take_lines(&chain->part_floats, most_bytes / (int64_t)sizeof(float));
  *scratch_bytes = chain->parts * chain->part_floats * (int64_t)sizeof(float);
  return WK_OK;
}

/* What one thread has made of the image that it is at. */
typedef struct {
  const wk_conv_chain *chain;
  const wk_packed_conv_data *data;
  float *own;
  int64_t image;
  wk_range held[WK_MOST_CHAINED];
} progress;

static const float *hold_rows(progress *p, int link, wk_range rows);

static void make_rows(progress *p, int link, wk_range rows, wk_packed_conv_data data) {
  const wk_packed_conv *conv = &p->chain->links[link];
  wk_range under = rows_under(&conv->shape.y, rows);
  data.source = link > 0
                    ? hold_rows(p, link - 1, under)
                    : data.source + p->image * conv->source.image + under.begin * conv->source.row;
  data.scratch = p->own + p->chain->bands_at[p->chain->count - 1];
  wk_packed_conv band = band_of(conv, rows);
  wk_packed_conv_run(&band, &data);
}

/* Rows only move down, and those that the last band had too are kept. */
static const float *hold_rows(progress *p, int link, wk_range rows) {
  float *band = p->own + p->chain->bands_at[link];
  wk_range *held = &p->held[link];
  int64_t size = row_floats(&p->chain->links[link]), kept = wk_max(held->end - rows.begin, 0);
  if (kept > 0)
    memmove(band, band + (rows.begin - held->begin) * size, kept * size * sizeof(float));
  *held = rows;
  wk_packed_conv_data data = p->data[link];
  data.target = band + kept * size;
  if (rows.begin + kept < rows.end)
    make_rows(p, link, (wk_range){rows.begin + kept, rows.end}, data);
  return band;
}

static void run_part(void *job, int part, int parts) {
  progress p = *(const progress *)job;
  int last = p.chain->count - 1;
  const wk_packed_conv *conv = &p.chain->links[last];
  int64_t height = conv->shape.y.output, width = conv->shape.x.output;
  wk_range share = wk_share(conv->shape.batch * height, part, parts);
  p.own += part * p.chain->part_floats;
  for (int64_t row = share.begin, count; row < share.end; row += count) {
    int64_t top = row % height, left = wk_min(share.end - row, height - top);
    count = wk_ceil_div(left, wk_ceil_div(left, p.chain->band_rows));
    if (top == 0) memset(p.held, 0, sizeof p.held);
    p.image = row / height;
    wk_packed_conv_data data = p.data[last];
    data.target += row * width * conv->target_pitch;
    if (data.residual) data.residual += row * width * conv->residual_pitch;
    make_rows(&p, last, (wk_range){top, top + count}, data);
    if (wk_should_stop()) return;
  }
}

void wk_conv_chain_run(const wk_conv_chain *chain, const wk_packed_conv_data *data, void *scratch) {
  wk_parallel(chain->parts, run_part, &(progress){.chain = chain, .data = data, .own = scratch});
}
