/* What plain and transposed convolutions share. */
#ifndef WK_OPS_CONV_FILTERS_H
#define WK_OPS_CONV_FILTERS_H

#include "cpu/conv.h"
#include "ops/conv/sliding.h"

/* Checks the input, and all about the weight except that it has the input's channels. */
wk_status wk_check_filters(const wk_layout *input, const wk_layout *weight, int64_t groups,
                           int dims, bool transposed);

/* The padding of one axis, from one number, one for each dim or two for each. Words give none. */
wk_status wk_read_padding(wk_value padding, int dims, int axis, int64_t *before, int64_t *after);

/* Checks the input and the weight of a plain convolution. */
wk_status wk_check_conv_weight(const wk_layout *input, const wk_layout *weight, int64_t groups,
                               int dims);

/* Like `conv2d`, each kernel op has three arguments and then the options. */
static inline int wk_conv_dims(const wk_value *args) { return args[3].count; }

typedef struct wk_conv_geometry {
  wk_conv_shape shape;
  wk_layout output;
} wk_conv_geometry;

wk_status wk_measure_conv(const wk_layout *input, const wk_layout *weight, const wk_value *args,
                          wk_conv_geometry *g);

#endif
