/* Depthwise convolution with packed filters, a row of results at a time. */
#include "cpu/conv_packed_methods.h"

typedef struct {
  const wk_packed_conv *conv;
  const wk_packed_conv_data *data;
} depthwise_job;

static void run_part(void *argument, int part, int parts) {
  const depthwise_job *job = argument;
  const wk_packed_conv *conv = job->conv;
  const wk_conv_shape *shape = &conv->shape;
  const wk_window *y = &shape->y;
  wk_depthwise_row row = {.channels = shape->out_channels,
                          .group = shape->out_channels / shape->groups,
                          .x = shape->x,
                          .kernel_rows = y->kernel,
                          .row_step = y->dilation < y->input ? y->dilation * conv->source.row : 0,
                          .pixel_step = conv->source.pixel};
  int64_t work = shape->x.output * row.channels * y->kernel;
  wk_range rows = wk_share(shape->batch * y->output, part, parts);
  for (int64_t i = rows.begin, unpolled = 0; i < rows.end; i++) {
    int64_t top = i % y->output * y->stride - y->padding;
    int64_t above = wk_count_below(top, y->dilation, y->kernel, 0);
    row.rows = wk_count_below(top, y->dilation, y->kernel, y->input) - above;
    row.source = job->data->source + i / y->output * conv->source.image;
    if (row.rows > 0) row.source += (top + above * y->dilation) * conv->source.row;
    row.filters = job->data->filters + above * row.group * shape->x.kernel * conv->cpu->conv->lanes;
    row.results = wk_results_at(conv, job->data, i * shape->x.output, 0);
    conv->cpu->conv->depthwise_row(&row);
    wk_activate_pixels(conv, row.results.target, shape->x.output, row.channels);
    if (wk_stops_after(&unpolled, work)) return;
  }
}

static int64_t scratch_floats(const wk_packed_conv *conv) {
  (void)conv;
  return 0;
}

static void run(const wk_packed_conv *conv, const wk_packed_conv_data *data) {
  wk_parallel(wk_packed_parts(conv), run_part, &(depthwise_job){conv, data});
}

const wk_packed_method wk_packed_depthwise = {scratch_floats, run};
