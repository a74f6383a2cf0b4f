/* What the reductions share. Each has `input` and then `dim` as its first arguments. */
#ifndef WK_OPS_REDUCE_REDUCTION_H
#define WK_OPS_REDUCE_REDUCTION_H

#include "cpu/reduce.h"
#include "op/op.h"

/* The `detail` of a reduction's descriptor. */
typedef struct wk_reduction_op {
  wk_reducer reducer;
  bool gives_positions; /* as its last result */
} wk_reduction_op;

/* Checks `dim`, and lays out the first result. */
wk_status wk_reduction_infer(wk_inference *inf, wk_value keepdim, wk_dtype dtype);

void wk_reduction_plan(wk_call *call, double correction);
wk_status wk_reduction_prepare(wk_call *call);
wk_status wk_reduction_kernel(const wk_call *call);

/* The descriptor's fields for running a reducer, but for `prepare`. */
#define WK_REDUCES(...)                                                                            \
  .state_size = WK_STATE_OF(wk_reduce_plan), .kernel = wk_reduction_kernel,                        \
  .detail = &(const wk_reduction_op) {                                                             \
    .reducer = __VA_ARGS__                                                                         \
  }

/* A bit for each reduced axis, and how many elements go into each result. The arguments must have
 * passed `infer`. */
unsigned wk_reduced_axes(const wk_op *op, const wk_value *args);
int64_t wk_reduced_count(const wk_op *op, const wk_value *args);

/* A result or its gradient, shaped so that it broadcasts against the input. */
wk_tensor *wk_unreduce(wk_scope *s, const wk_backward *b, wk_tensor *t);

#endif
