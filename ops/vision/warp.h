/* Bilinear sampling of float32 images, for when no gradient is needed. */
#ifndef WK_OPS_VISION_WARP_H
#define WK_OPS_VISION_WARP_H

#include "ops/vision/sampling.h"

/* All three are contiguous, as `grid_sample` lays them out. Reflection is not offered. */
void wk_warp(const wk_tensor *images, const wk_tensor *grid, const wk_tensor *out, wk_sampling how,
             int threads);

#endif
