/* What the optimizers' ops share. Each takes the parameter, its gradient, the learning rate, the
 * step count and then its state tensors, of which the last may be absent. The rate and the count
 * are read when the kernel runs, so one plan serves every step. */
#ifndef WK_OPS_OPTIM_UPDATE_H
#define WK_OPS_OPTIM_UPDATE_H

#include "cpu/update_kernels.h"
#include "op/op.h"
#include "tensor/loop.h"

enum { WK_UPDATE_GRAIN = 1 << 14 }; /* elements that are worth a thread */

typedef struct wk_update_plan {
  wk_loop loop;
  int parts;
  wk_dtype compute, dtypes[WK_UPDATE_ARRAYS];
} wk_update_plan;

/* Without a gradient it declines, and the expansion does nothing: no tensor counts as written. */
wk_status wk_update_infer(wk_inference *inf);
wk_status wk_update_skip(wk_scope *s, const wk_value *args);

wk_status wk_update_prepare(wk_call *call);

/* Counts a step and gives its number, from 1. */
int64_t wk_update_count_step(const wk_call *call);

double wk_update_rate(const wk_call *call);

/* `loops` has one for float32 and one for float64. */
void wk_update_run(const wk_call *call, wk_update_loop *const loops[2], const void *settings);

#endif
