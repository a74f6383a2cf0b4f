/* What plain and transposed convolutions share. */
#ifndef WK_OPS_CONV_FILTERS_H
#define WK_OPS_CONV_FILTERS_H

#include "ops/conv/sliding.h"

/* Checks the input, and all about the weight except that it has the input's channels. */
wk_status wk_check_filters(const wk_layout *input, const wk_layout *weight, int64_t groups,
                           int dims, bool transposed);

/* The padding of one axis, from one number, one for each dim or two for each. Words give none. */
wk_status wk_read_padding(wk_value padding, int dims, int axis, int64_t *before, int64_t *after);

#endif
