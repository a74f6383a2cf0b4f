/* What convolution and pooling share: images, and how many windows fit in them. */
#ifndef WK_OPS_CONV_SLIDING_H
#define WK_OPS_CONV_SLIDING_H

#include "cpu/window.h"
#include "op/op.h"
#include "ops/terms.h"

/* What messages call the last `dims` dims. */
const char *wk_spatial_names(int dims);

/* Passes channels followed by `dims` dims, 1 to 3, with or without a batch in front. */
wk_status wk_check_image(const wk_layout *input, int dims);

/* Passes a number that is at least `least`, or unknown. */
wk_status wk_check_at_least(int64_t value, int least, const char *what);

/* The inputs from a window's first tap to its last. */
int64_t wk_window_span(const wk_window *window);

/* Checks the kernel size, the stride and the dilation. Here any field may be unknown. */
wk_status wk_check_taps(const wk_window *window);

/* Checks the other fields and sets `output`, given the padding `after` the input. With `ceil_mode`
 * a last window may hang over the end, but none starts in the padding there. */
wk_status wk_count_windows(wk_window *window, int64_t after, bool ceil_mode);

/* Sets `padding` and `output` so that there is a window for each stride of the input. An odd
 * element of padding goes at the end. */
wk_status wk_pad_same(wk_window *window);

/* The last `dims` sizes of an output_size argument, which may start with the batch and channels. */
wk_status wk_spatial_sizes(wk_value output_size, int dims, const int64_t **sizes);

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
