/* Walking several strided tensors in step, one run of the innermost dim at a time. */
#ifndef WK_TENSOR_LOOP_H
#define WK_TENSOR_LOOP_H

#include "tensor/layout.h"

enum { WK_LOOP_OPERANDS = 6 };

/* Plain data, so that a plan can keep it. Dim 0 is innermost, and strides are in bytes. */
typedef struct wk_loop {
  int ndim, operands;
  int64_t total;
  int64_t shape[WK_MAX_DIMS];
  int64_t stride[WK_MAX_DIMS][WK_LOOP_OPERANDS];
} wk_loop;

/* The other operands are broadcast to the first, whose memory order is followed. Dims are merged
 * where all operands allow it, and at least one is left. */
void wk_loop_init(wk_loop *loop, int operands, const wk_layout *const *layouts);

typedef struct wk_cursor {
  char *data[WK_LOOP_OPERANDS]; /* the start of the run; its steps are loop->stride[0] */
  int64_t count;

  const wk_loop *loop;
  int64_t left;
  int64_t index[WK_MAX_DIMS];
} wk_cursor;

/* Covers elements `begin` to `end` - 1 in the loop's order: start, then `while (next)`. */
void wk_cursor_start(wk_cursor *cursor, const wk_loop *loop, void *const *data, int64_t begin,
                     int64_t end);
bool wk_cursor_next(wk_cursor *cursor);

#endif
