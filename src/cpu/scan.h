/* Running totals along the middle dim of contiguous arrays of shape [outer, size, inner]. */
#ifndef WK_CPU_SCAN_H
#define WK_CPU_SCAN_H

#include "base/threads.h"
#include "tensor/dtype.h"

typedef enum wk_scanner {
  WK_SCAN_SUM,
  WK_SCAN_PRODUCT,
  WK_SCAN_LOG_SUM, /* log(exp(total) + exp(x)); for floats only */
  WK_SCAN_LINEAR,  /* factor * total + x, where a factor of 0 forgets even NaN; for floats only */
  WK_SCAN_ARGMAX,  /* these two give int64 positions, forwards and inclusive only */
  WK_SCAN_ARGMIN,
} wk_scanner;

/* Floats are totalled in float64, and integers wrap. */
typedef struct wk_scan {
  wk_scanner scanner;
  wk_dtype dtype; /* float32, float64 or int64 */
  bool exclusive; /* an element is left out of its own total */
  bool reverse;
  int64_t outer, size, inner;
  const void *input, *factors;
  void *output;
} wk_scan;

void wk_scan_run(const wk_scan *scan, int threads);

/* Scans some of the `outer * inner` lines. */
typedef void wk_scan_loop(const wk_scan *scan, wk_range lines);

typedef struct wk_scan_kernels {
  wk_scan_loop *f32, *f64, *i64;
} wk_scan_kernels;

#endif
