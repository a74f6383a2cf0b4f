/* What a block that is being traced knows of the gradients around it.
 *
 * A backward pass in a block may lead, through a value computed outside, to leaves that the block
 * has not met yet. When it runs, the tape gets there by itself. Tracing has only to foresee that
 * those leaves then have a .grad, in this block and not in its sibling. */
#ifndef WK_GRAPH_ENCLOSURE_H
#define WK_GRAPH_ENCLOSURE_H

#include "base/pointer_map.h"
#include "tensor/tensor.h"

/* A leaf among the block's inputs, and the outermost tensor that it stands for. Neither is owned.
 */
typedef struct wk_enclosed_leaf {
  wk_tensor *stand_in;
  const wk_tensor *origin;
} wk_enclosed_leaf;

/* Starts zeroed, but for `outer`, and must not move. */
typedef struct wk_enclosure {
  const struct wk_enclosure *outer;
  WK_ARRAY(wk_enclosed_leaf) leaves;
  wk_pointer_map places;  /* of stand-ins among those */
  wk_pointer_map reached; /* the origins that a pass from this block has led to */
} wk_enclosure;

/* Ties a new input of the block to the tensor outside that it stands for. */
wk_status wk_enclose(wk_context *ctx, wk_enclosure *enclosure, wk_tensor *stand_in,
                     const wk_tensor *outer);

void wk_enclosure_end(wk_enclosure *enclosure);

#endif
