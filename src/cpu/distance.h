/* The squared distance between two contiguous arrays of floats, and its gradient. */
#ifndef WK_CPU_DISTANCE_H
#define WK_CPU_DISTANCE_H

#include "base/threads.h"

typedef struct wk_distance {
  wk_dtype dtype; /* float32 or float64 */
  int64_t count;
  const void *x, *y;
  void *differences; /* if given, gets (x - y) * scale, and nothing is summed */
  double scale;
} wk_distance;

/* Returns the sum of (x - y)^2. */
double wk_distance_run(const wk_distance *distance, int threads);

typedef double wk_distance_loop(const wk_distance *distance, wk_range range);

typedef struct wk_distance_kernels {
  wk_distance_loop *f32, *f64;
} wk_distance_kernels;

#endif
