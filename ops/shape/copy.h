/* Copies that an interrupt can stop. */
#ifndef WK_OPS_SHAPE_COPY_H
#define WK_OPS_SHAPE_COPY_H

#include "tensor/convert.h"

enum { WK_LONGEST_COPY = 1 << 23 };

void wk_copy_in_pieces(const wk_copy_plan *whole, void *to, const void *from);

/* `wk_copy_run`, which leaves out the rest once the kernel should stop. */
static inline void wk_copy_until_stopped(const wk_copy_plan *plan, void *to, const void *from) {
  (plan->loop.total > WK_LONGEST_COPY ? wk_copy_in_pieces : wk_copy_run)(plan, to, from);
}

#endif
