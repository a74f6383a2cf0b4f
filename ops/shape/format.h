#ifndef WK_OPS_SHAPE_FORMAT_H
#define WK_OPS_SHAPE_FORMAT_H

#include "op/value.h"

/* The layout of a new tensor shaped like `model`, for a memory_format argument. */
static inline wk_status wk_lay_out_as(wk_layout *layout, wk_dtype dtype, const wk_tensor *model,
                                      wk_value format) {
  if (wk_is(format, "preserve")) {
    wk_layout_like(layout, dtype, &model->layout);
  } else if (wk_is(format, "contiguous")) {
    wk_layout_contiguous(layout, dtype, model->ndim, model->shape);
  } else {
    WK_REQUIRE(model->ndim >= 3, "channels_last needs at least 3 dims, got %s", WK_SHAPE_OF(model));
    wk_layout_channels_last(layout, dtype, model->ndim, model->shape);
  }
  return WK_OK;
}

/* Whether the second dim of a batch of images or volumes is innermost, and not by chance. */
static inline bool wk_is_channels_last(wk_stage stage, const wk_tensor *t) {
  if (stage == WK_STAGE_SHAPES || t->ndim < 4 || wk_is_contiguous(t)) return false;
  wk_layout wanted;
  wk_layout_channels_last(&wanted, t->dtype, t->ndim, t->shape);
  return wk_same_strides(&wanted, &t->layout);
}

#endif
