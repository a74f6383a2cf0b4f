/* What a plan assumes of a tensor that is bound to it. */
#ifndef WK_GRAPH_GUARD_H
#define WK_GRAPH_GUARD_H

#include "op/value.h"

typedef struct wk_guard {
  bool is_present, requires_grad, is_leaf, is_hooked;
  wk_value number; /* of a size or a number, which the plan has folded */
  wk_layout layout;
} wk_guard;

/* The tensor may be NULL. */
wk_guard wk_guard_for(const wk_tensor *tensor);
bool wk_guard_admits(const wk_guard *guard, const wk_tensor *tensor);

/* A tensor to trace or plan with, which has no data unless it is a number. */
wk_status wk_guard_stand_in(wk_context *ctx, const wk_guard *guard, wk_tensor **stand_in);

#endif
