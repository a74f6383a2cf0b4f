/* Choosing among the methods for packed filters, and what they share. */
#include <math.h>
#include <string.h>

#include "cpu/conv_packed_methods.h"
#include "cpu/gemm_kernels.h"

enum {
  FEW_CHANNELS = 8,
  MOST_WINOGRAD_CHANNELS = 2048,
  MOST_WINOGRAD_FLOATS = 20 << 20,
  ACTIVATION_RUN = 256,
  COPY_GRAIN = 1 << 15,
  FEWEST_SHARED_ITEMS = 24,
};

static wk_filter_shape filters_of(const wk_conv_shape *shape, wk_packing packing) {
  return (wk_filter_shape){packing,
                           shape->groups,
                           shape->out_channels / shape->groups,
                           shape->in_channels / shape->groups,
                           shape->y.kernel,
                           shape->x.kernel};
}

static bool can_use(const wk_conv_shape *shape, const wk_cpu *cpu, wk_packing packing) {
  wk_filter_shape filters = filters_of(shape, packing);
  if (!wk_can_pack_filters(&filters, cpu)) return false;
  return packing == WK_PACK_DIRECT || packing == WK_PACK_DEPTHWISE ||
         (shape->y.stride == 1 && shape->x.stride == 1 && shape->y.dilation == 1 &&
          shape->x.dilation == 1 && filters.sources <= MOST_WINOGRAD_CHANNELS);
}

/* In multiplications for each pair of channels. A weight comes from memory in the time of about one
 * vector of them, mostly while others are done, and the room that it takes has a price too. */
static double cost_with(const wk_conv_shape *shape, const wk_cpu *cpu, wk_packing packing) {
  int tile = packing == WK_PACK_DIRECT ? 1 : wk_winograd_tile(packing);
  double tiles = (double)(shape->batch * wk_ceil_div(shape->y.output, tile) *
                          wk_ceil_div(shape->x.output, tile));
  double fetch = cpu->conv->lanes, products = fmax(tiles, fetch) + fetch / 3;
  if (packing == WK_PACK_DIRECT) return 9 * products;
  double groups = (double)shape->groups;
  double transforms =
      10 * (groups / (double)shape->in_channels + groups / (double)shape->out_channels);
  return (tile + 2) * (tile + 2) * (products + tiles * transforms);
}

bool wk_choose_packing(const wk_conv_shape *shape, const wk_cpu *cpu, wk_packing *packing) {
  if (shape->dtype != WK_FLOAT32 || shape->z.kernel != 0) return false;
  *packing = WK_PACK_DEPTHWISE;
  if (shape->groups > 1 && can_use(shape, cpu, *packing)) return true;
  *packing = WK_PACK_DIRECT;
  if (!can_use(shape, cpu, *packing)) return false;
  /* Few filters would leave most lanes idle, which matters little only if each is one tap. */
  if (4 * (shape->out_channels / shape->groups) <= cpu->conv->lanes)
    return shape->groups == 1 && shape->y.kernel * shape->x.kernel == 1;
  if (!can_use(shape, cpu, WK_PACK_WINOGRAD_2)) return true;
  /* A larger tile rounds worse, so it must win clearly. */
  for (wk_packing larger = WK_PACK_WINOGRAD_2; larger <= WK_PACK_WINOGRAD_4; larger++) {
    wk_filter_shape filters = filters_of(shape, larger);
    if (cost_with(shape, cpu, larger) < 0.85 * cost_with(shape, cpu, *packing) &&
        wk_packed_filter_floats(&filters, cpu) <= MOST_WINOGRAD_FLOATS)
      *packing = larger;
  }
  return true;
}

int wk_packed_parts(const wk_packed_conv *conv) {
  const wk_conv_shape *shape = &conv->shape;
  int64_t depth = shape->in_channels / shape->groups * shape->y.kernel * shape->x.kernel;
  double work = (double)(wk_target_pixels(shape) * shape->out_channels) * ((double)depth + 16);
  return wk_parts(conv->threads, work < 1e18 ? (int64_t)work : INT64_MAX, 1 << 19);
}

/* A thread with items of its own reads all the filters, and one with panels all the source. */
wk_packed_cuts wk_cut_packed(const wk_packed_conv *conv, int64_t items, int64_t panels) {
  int parts = wk_packed_parts(conv), panel_cuts = 1;
  int64_t enough = wk_max(FEWEST_SHARED_ITEMS, conv->shape.out_channels / conv->shape.groups / 4);
  for (int cuts = 2; cuts <= parts && items * panel_cuts < enough * parts; cuts++)
    if (parts % cuts == 0 && (panels % cuts == 0 || panels > 4 * cuts)) panel_cuts = cuts;
  return (wk_packed_cuts){(int)wk_min(parts / panel_cuts, items), panel_cuts};
}

void wk_activate_pixels(const wk_packed_conv *conv, float *target, int64_t pixels,
                        int64_t channels) {
  const wk_conv_activation *activation = &conv->activation;
  if (!activation->loop) return;
  if (channels == conv->target_pitch) channels *= pixels, pixels = 1;
  float numbers[WK_MAP_OPERANDS - 1][ACTIVATION_RUN], gates[ACTIVATION_RUN];
  for (int n = 0; n < WK_MAP_OPERANDS - 1; n++)
    for (int i = 0; i < ACTIVATION_RUN; i++) numbers[n][i] = activation->numbers[n];
  for (int64_t pixel = 0; pixel < pixels; pixel++) {
    for (int64_t done = 0; done < channels; done += ACTIVATION_RUN) {
      float *values = target + pixel * conv->target_pitch + done;
      int64_t count = wk_min(ACTIVATION_RUN, channels - done);
      activation->loop(activation->gate ? gates : values,
                       (const void *[]){values, numbers[0], numbers[1]}, count);
      if (activation->gate) activation->gate(values, (const void *[]){values, gates}, count);
    }
  }
}

/* ---- Sources that are copied first ---- */

/* With few channels, the taps in a row of the kernel are read as one run, which needs real zeros
 * at the sides. */
static bool wants_margins(const wk_packed_conv *conv) {
  const wk_conv_shape *shape = &conv->shape;
  return conv->packing == WK_PACK_DIRECT && shape->in_channels <= FEW_CHANNELS &&
         shape->groups == 1 && shape->x.dilation == 1 && shape->x.kernel > 1 &&
         wk_window_reach(&shape->x, shape->x.output) / 4 <= shape->x.input;
}

/* Describes the convolution of the copy, and gives the floats in that; 0 if none is needed. */
static int64_t plan_copy(const wk_packed_conv *conv, wk_packed_conv *of_copy) {
  *of_copy = *conv;
  wk_conv_shape *shape = &of_copy->shape;
  if (wants_margins(conv)) {
    shape->x.input =
        wk_max(wk_window_reach(&shape->x, shape->x.output), shape->x.padding + shape->x.input);
    shape->x.padding = 0;
  } else if (conv->source.channel == 1 || shape->in_channels == 1) {
    return 0;
  }
  int64_t row = shape->x.input * shape->in_channels;
  of_copy->source = (wk_image_strides){shape->y.input * row, 1, row, shape->in_channels};
  return wk_round_up(shape->batch * of_copy->source.image, WK_LINE_FLOATS);
}

typedef struct {
  const wk_packed_conv *conv, *of_copy;
  const wk_packed_conv_data *data;
} copy_job;

static void copy_part(void *argument, int part, int parts) {
  const copy_job *job = argument;
  const wk_conv_shape *shape = &job->conv->shape;
  const wk_image_strides from = job->conv->source;
  int64_t channels = shape->in_channels, width = shape->x.input, pitch = job->of_copy->source.row;
  int64_t left = (shape->x.padding - job->of_copy->shape.x.padding) * channels;
  wk_range rows = wk_share(shape->batch * shape->y.input, part, parts);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    const float *source =
        job->data->source + row / shape->y.input * from.image + row % shape->y.input * from.row;
    float *to = (float *)job->data->scratch + row * pitch;
    memset(to, 0, left * sizeof(float));
    memset(to + left + width * channels, 0, (pitch - left - width * channels) * sizeof(float));
    if (channels > FEW_CHANNELS) {
      job->conv->cpu->gemm->copy(to + left, channels, source, from.pixel, from.channel, width,
                                 channels);
      continue;
    }
    job->conv->cpu->conv->interleave(to + left, source, from.channel, from.pixel, channels, width);
  }
}

/* ---- Running ---- */

static const wk_packed_method *method_of(wk_packing packing) {
  return packing == WK_PACK_DIRECT      ? &wk_packed_direct
         : packing == WK_PACK_DEPTHWISE ? &wk_packed_depthwise
                                        : &wk_packed_winograd;
}

wk_status wk_packed_conv_prepare(const wk_packed_conv *conv, int64_t *scratch_bytes) {
  const wk_conv_shape *shape = &conv->shape;
  WK_TRY(wk_window_check(&shape->y));
  WK_TRY(wk_window_check(&shape->x));
  WK_REQUIRE(can_use(shape, conv->cpu, conv->packing), "the packing does not suit the convolution");
  double pixels = (double)shape->batch * (double)shape->y.input * (double)shape->x.input;
  double reach = (double)wk_window_reach(&shape->x, shape->x.output) + (double)shape->x.padding +
                 8 * (double)shape->x.stride;
  WK_REQUIRE(pixels > 0 && pixels * (double)shape->in_channels < 0x1p50 && reach < 0x1p30,
             "the input is empty, or it or the window is too large");
  wk_packed_conv of_copy;
  int64_t floats = plan_copy(conv, &of_copy);
  floats += method_of(conv->packing)->scratch_floats(&of_copy);
  *scratch_bytes = floats * (int64_t)sizeof(float);
  return WK_OK;
}

void wk_packed_conv_run(const wk_packed_conv *conv, const wk_packed_conv_data *data) {
  wk_packed_conv of_copy;
  wk_packed_conv_data own = *data;
  int64_t floats = plan_copy(conv, &of_copy);
  if (floats > 0) {
    wk_parallel(wk_parts(conv->threads, floats, COPY_GRAIN), copy_part,
                &(copy_job){conv, &of_copy, data});
    own.source = data->scratch;
    own.scratch = (float *)data->scratch + floats;
  }
  method_of(conv->packing)->run(&of_copy, &own);
}
