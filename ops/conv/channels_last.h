/* What the channels-last ops of plans share with the passes that call them. */
#ifndef WK_OPS_CONV_CHANNELS_LAST_H
#define WK_OPS_CONV_CHANNELS_LAST_H

#include "cpu/conv_packed.h"
#include "cpu/pool.h"
#include "op/op.h"

/* For a batch whose channels are adjacent, and whose pixels all lie the same distance apart, that
 * distance; otherwise 0. */
int64_t wk_pixel_pitch(const wk_layout *layout);

/* Whether `packed_conv2d` can apply this op to its results, with numbers as any other operands. */
bool wk_is_conv_activation(const wk_op *op);

/* A channels-last pooling of `input`, which has a pitch, with the windows of `shape`. */
wk_tensor *wk_pool_pixels_like(wk_scope *s, wk_tensor *input, const wk_pool_shape *shape);

/* The arguments of `packed_conv2d_chain` for calls of `packed_conv2d` and their prepared states.
 * They last as long as the scope; NULL after a failure. */
const wk_value *wk_chain_arguments(wk_scope *s, int count, const wk_value *const *calls,
                                   const wk_packed_conv *const *convs);

#endif
