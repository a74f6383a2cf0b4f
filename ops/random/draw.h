/* What the random ops share. */
#ifndef WK_OPS_RANDOM_DRAW_H
#define WK_OPS_RANDOM_DRAW_H

#include "cpu/random.h"
#include "op/op.h"

static inline wk_draw wk_draw_of(const wk_call *call) {
  return (wk_draw){call->random, call->out[0], call->threads};
}

static inline wk_status wk_set_drawn_output(wk_inference *inf, wk_value size, wk_dtype dtype) {
  WK_TRY(wk_check_rank(size.count));
  wk_set_output(inf, 0, dtype, size.count, size.ints);
  return WK_OK;
}

#endif
