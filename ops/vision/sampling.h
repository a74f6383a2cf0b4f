/* Reading images between their pixels. */
#ifndef WK_OPS_VISION_SAMPLING_H
#define WK_OPS_VISION_SAMPLING_H

#include "generated/ops.h"

typedef struct wk_sampling {
  int taps; /* along each dim: 1 for the nearest pixel, 2 for linear, 4 for cubic */
  enum { WK_OUTSIDE_ZEROS, WK_OUTSIDE_BORDER, WK_OUTSIDE_REFLECTION } outside;
  bool align_corners; /* whether the mirror is at the centre of the last pixel, or at its edge */
} wk_sampling;

/* The values [N * P, C] of images [N, C, ...] at P points in each. `coordinates` has a tensor
 * [N, P] for each spatial dim, in pixels from the centre of the first. NaN gives NaN. */
wk_tensor *wk_sample_points(wk_scope *s, wk_tensor *images, wk_tensor *const *coordinates,
                            wk_sampling how);

/* 0, `step`, ... with `count` items. */
static inline wk_tensor *wk_multiples(wk_scope *s, int64_t count, int64_t step, wk_dtype dtype) {
  wk_tensor *counting = op_arange(s, wk_int(0), wk_int(count), wk_int(1), wk_type(dtype), NULL);
  return op_mul(s, counting, wk_number(s, wk_int(step)));
}

/* A size for use as a constant. Where it is unknown no value is computed, so any will do. */
static inline int64_t wk_size_as_constant(int64_t size) { return wk_known(size) ? size : 2; }

static inline wk_tensor *wk_affine(wk_scope *s, wk_tensor *x, double slope, double offset) {
  return op_add(s, op_mul(s, x, wk_constant(s, slope)), wk_constant(s, offset), wk_int(1));
}

/* Fails unless a tensor argument is absent, or has the dtype of the input. */
static inline wk_status wk_check_same_dtype(wk_value arg, const wk_tensor *input,
                                            const char *name) {
  WK_REQUIRE(!wk_given(arg) || arg.tensor->dtype == input->dtype,
             "%s must be %s, as input is, got %s", name, wk_dtype_name(input->dtype),
             wk_dtype_name(arg.tensor->dtype));
  return WK_OK;
}

#endif
