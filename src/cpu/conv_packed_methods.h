/* The ways to convolve with packed filters. Each reads a source whose channels are adjacent. */
#ifndef WK_CPU_CONV_PACKED_METHODS_H
#define WK_CPU_CONV_PACKED_METHODS_H

#include "cpu/conv_kernels.h"
#include "cpu/conv_methods.h"
#include "cpu/conv_packed.h"

typedef struct wk_packed_method {
  int64_t (*scratch_floats)(const wk_packed_conv *conv);
  void (*run)(const wk_packed_conv *conv, const wk_packed_conv_data *data);
} wk_packed_method;

extern const wk_packed_method wk_packed_direct, wk_packed_depthwise, wk_packed_winograd;

/* The filters of a group are cut into panels this wide. The last has only the vectors it needs. */
static inline int64_t wk_filter_panel(const wk_cpu *cpu, int64_t targets) {
  int64_t vectors = wk_ceil_div(targets, cpu->conv->lanes);
  return wk_ceil_div(vectors, wk_ceil_div(vectors, cpu->conv->panel_vectors)) * cpu->conv->lanes;
}

static inline int wk_winograd_tile(wk_packing packing) {
  return packing == WK_PACK_WINOGRAD_2 ? 2 : 4;
}

static inline int64_t wk_target_pixels(const wk_conv_shape *shape) {
  return shape->batch * shape->y.output * shape->x.output;
}

int wk_packed_parts(const wk_packed_conv *conv);

/* How threads share out `items`, each of which meets every one of `panels`. */
typedef struct wk_packed_cuts {
  int items, panels;
} wk_packed_cuts;

wk_packed_cuts wk_cut_packed(const wk_packed_conv *conv, int64_t items, int64_t panels);

/* The results from one channel of one pixel on. */
static inline wk_pixel_results wk_results_at(const wk_packed_conv *conv,
                                             const wk_packed_conv_data *data, int64_t pixel,
                                             int64_t channel) {
  return (wk_pixel_results){
      .target = data->target + pixel * conv->target_pitch + channel,
      .bias = data->bias ? data->bias + channel : NULL,
      .addend = data->residual ? data->residual + pixel * conv->residual_pitch + channel : NULL,
      .target_pitch = conv->target_pitch,
      .addend_pitch = conv->residual_pitch,
      .low = conv->activation.low,
      .high = conv->activation.high};
}

/* Does the product a few rows of the filters at a time, so that those stay in the cache. */
void wk_multiply_in_blocks(const wk_cpu *cpu, const wk_pixel_product *product);

/* Applies the activation's loop, if it has one, to some channels of adjacent pixels. */
void wk_activate_pixels(const wk_packed_conv *conv, float *target, int64_t pixels,
                        int64_t channels);

#endif
