/* Float32 convolution of images into channels-last results, with filters that were packed ahead.
 *
 * Nothing here allocates, and one plan always gives the same bits for the same data. The notes on
 * Winograd's method in conv.h hold here too. */
#ifndef WK_CPU_CONV_PACKED_H
#define WK_CPU_CONV_PACKED_H

#include "cpu/conv.h"
#include "cpu/map.h"

/* Each has its own form of the filters. */
typedef enum wk_packing {
  WK_PACK_DIRECT,
  WK_PACK_DEPTHWISE, /* also for groups with a few channels, as many in as out */
  WK_PACK_WINOGRAD_2,
  WK_PACK_WINOGRAD_4,
  WK_PACKINGS,
} wk_packing;

/* Of contiguous weights [groups * targets][sources][height][width]. No size is zero. */
typedef struct wk_filter_shape {
  wk_packing packing;
  int64_t groups, targets, sources, height, width;
} wk_filter_shape;

/* Whether filters of this shape have that packing, in a size that fits. */
bool wk_can_pack_filters(const wk_filter_shape *shape, const wk_cpu *cpu);

int64_t wk_packed_filter_floats(const wk_filter_shape *shape, const wk_cpu *cpu);

void wk_pack_filters(const wk_filter_shape *shape, const wk_cpu *cpu, const float *weight,
                     float *packed, int threads);

/* The fastest packing for this shape; false if the kernels of conv.h suit it better. */
bool wk_choose_packing(const wk_conv_shape *shape, const wk_cpu *cpu, wk_packing *packing);

/* In floats. */
typedef struct wk_image_strides {
  int64_t image, channel, row, pixel;
} wk_image_strides;

/* What follows the bias and the residual: a clamp, and then any loop of the elementwise table. */
typedef struct wk_conv_activation {
  float low, high;
  wk_map_loop *loop; /* may be NULL */
  float numbers[WK_MAP_OPERANDS - 1];
  wk_map_loop *gate; /* if given, it combines each value with what `loop` makes of it */
} wk_conv_activation;

/* The source may have any strides. In the target and the residual, the channels of a pixel are
 * adjacent, and all pixels of all images are one pitch apart. No size is zero. */
typedef struct wk_packed_conv {
  wk_conv_shape shape;
  wk_packing packing;
  wk_image_strides source;
  int64_t target_pitch, residual_pitch;
  wk_conv_activation activation;
  const wk_cpu *cpu;
  int threads;
} wk_packed_conv;

/* `bias` and `residual` may be NULL. `scratch` is aligned to 64 bytes. */
typedef struct wk_packed_conv_data {
  const float *source, *filters, *bias, *residual;
  float *target;
  void *scratch;
} wk_packed_conv_data;

/* Checks the description and gives the size of the scratch. */
wk_status wk_packed_conv_prepare(const wk_packed_conv *conv, int64_t *scratch_bytes);

void wk_packed_conv_run(const wk_packed_conv *conv, const wk_packed_conv_data *data);

#endif
