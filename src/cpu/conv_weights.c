/* Moving convolution weights to and from the packed form. */
#include <string.h>

#include "cpu/conv_methods.h"
#include "cpu/gemm_kernels.h"

enum { GRAIN = 1 << 15, SOURCE_BLOCK = 16 };

/* The target channels of one panel. */
typedef struct {
  int64_t group, first, count;
} panel_channels;

static panel_channels channels_of(const wk_correlation *c, int64_t width, int64_t panel) {
  int64_t panels = wk_ceil_div(c->targets, width), first = panel % panels * width;
  return (panel_channels){panel / panels, first, wk_min(width, c->targets - first)};
}

/* Going backwards, the weight's first dimension is the source and its second the target. */
static void pack_backwards(const wk_correlation *c, const float *weight, int64_t width,
                           int64_t count, float *packed) {
  int64_t volume = c->kernel_volume, taps = c->z.taps * c->y.taps * c->x.taps;
  int64_t source_step = c->targets * volume, packed_step = taps * width;
  if (count < width) memset(packed, 0, c->depth * width * sizeof(float));
  /* A few sources at a time stay in the cache while their taps are visited. */
  for (int64_t first = 0; first < c->sources; first += SOURCE_BLOCK) {
    int64_t sources = wk_min(SOURCE_BLOCK, c->sources - first);
    float *rows = packed + first * packed_step;
    for (int64_t z = 0; z < c->z.taps; z++) {
      const float *slice =
          weight + first * source_step + (c->z.first_tap + z * c->z.tap_step) * c->kernel_area;
      for (int64_t y = 0; y < c->y.taps; y++) {
        const float *row = slice + (c->y.first_tap + y * c->y.tap_step) * c->kernel_width;
        for (int64_t x = 0; x < c->x.taps; x++, rows += width) {
          const float *tap = row + c->x.first_tap + x * c->x.tap_step;
          for (int64_t s = 0; s < sources; s++)
            for (int64_t t = 0; t < count; t++)
              rows[s * packed_step + t] = tap[s * source_step + t * volume];
        }
      }
    }
  }
}

void wk_conv_pack_panel(const wk_correlation *c, const wk_conv_data *data, int64_t width,
                        int64_t panel, float *packed) {
  panel_channels part = channels_of(c, width, panel);
  int64_t channel = part.group * c->targets + part.first;
  const float *weight = data->weight, *bias = data->bias;
  if (c->pass == WK_CONV_INPUT_GRAD)
    pack_backwards(c,
                   weight + (part.group * c->sources * c->targets + part.first) * c->kernel_volume,
                   width, part.count, packed);
  else if (width == 1)
    memcpy(packed, weight + channel * c->depth, c->depth * sizeof(float));
  else
    c->cpu->gemm->pack(packed, weight + channel * c->depth, 1, c->depth, c->depth, part.count);
  for (int64_t t = 0; t < width; t++)
    packed[c->depth * width + t] = bias && t < part.count ? bias[channel + t] : 0;
}

typedef struct {
  const wk_correlation *c;
  const wk_conv_data *data;
  float *packed;
  int64_t width, stride;
  int copies;
} unpack_job;

static void unpack_part(void *data, int part, int parts) {
  const unpack_job *job = data;
  const wk_correlation *c = job->c;
  int64_t width = job->width, floats = wk_conv_panel_floats(c, width);
  float *weight_grad = job->data->result, *bias_grad = job->data->bias_grad;
  wk_range panels = wk_share(c->groups * wk_ceil_div(c->targets, width), part, parts);
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    float *total = job->packed + panel * floats;
    for (int copy = 1; copy < job->copies; copy++)
      for (int64_t i = 0; i < floats; i++) total[i] += total[copy * job->stride + i];
    panel_channels these = channels_of(c, width, panel);
    int64_t channel = these.group * c->targets + these.first;
    c->cpu->gemm->copy(weight_grad + channel * c->depth, c->depth, total, 1, width, these.count,
                       c->depth);
    if (bias_grad)
      memcpy(bias_grad + channel, total + c->depth * width, these.count * sizeof(float));
  }
}

void wk_conv_unpack_gradients(const wk_correlation *c, const wk_conv_data *data, int64_t width,
                              float *packed, int copies, int64_t stride) {
  int parts = wk_parts(c->threads, wk_conv_packed_floats(c, width) * copies, GRAIN);
  wk_parallel(parts, unpack_part, &(unpack_job){c, data, packed, width, stride, copies});
}
