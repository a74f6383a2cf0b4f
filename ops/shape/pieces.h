/* The history that the pieces of one tensor share. */
#ifndef WK_OPS_SHAPE_PIECES_H
#define WK_OPS_SHAPE_PIECES_H

#include "op/scope.h"

/* `pieces` are views that cover `axis` of `whole` in order, with that dim or without it. Gives them
 * one tape node, which joins their gradients; each on its own would fill a tensor like the whole.
 */
wk_status wk_share_history(wk_context *ctx, const char *name, wk_tensor *whole, int axis, int count,
                           wk_tensor *const *pieces);

#endif
