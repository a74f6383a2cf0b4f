/* What convolution and pooling share: images, and how many windows fit in them. */
#ifndef WK_OPS_CONV_SLIDING_H
#define WK_OPS_CONV_SLIDING_H

#include "cpu/window.h"
#include "op/op.h"

/* Passes channels followed by `dims` dims, 1 or 2, with or without a batch in front. */
wk_status wk_check_image(const wk_layout *input, int dims);

/* Passes a number that is at least `least`, or unknown. */
wk_status wk_check_at_least(int64_t value, int least, const char *what);

/* The inputs from a window's first tap to its last. */
int64_t wk_window_span(const wk_window *window);

/* Checks the other fields, any of which may be unknown, and sets `output`. With `ceil_mode` a last
 * window may hang over the end, but none starts in the padding there. */
wk_status wk_count_windows(wk_window *window, bool ceil_mode);

/* For backward ops: a contiguous layout from a list of sizes. */
wk_status wk_layout_of_sizes(wk_layout *layout, wk_dtype dtype, wk_value sizes);

/* For backward ops: passes a tensor with the dtype and shape of `expected`. */
wk_status wk_check_like(const wk_tensor *t, const wk_layout *expected, const char *what);

/* An option for one dim as the option for a row of an image. `pair` is room for the result. */
static inline wk_value wk_option_for_row(wk_value option, int64_t neutral, int64_t pair[2]) {
  if (option.kind != WK_INTS) return option;
  pair[0] = neutral;
  pair[1] = option.ints[0];
  return wk_ints(2, pair);
}

#endif
