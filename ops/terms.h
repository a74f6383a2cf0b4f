/* Short forms for expansions and gradient rules in every family. */
#ifndef WK_OPS_TERMS_H
#define WK_OPS_TERMS_H

#include "generated/ops.h"

/* Either may be NULL, for a term that is absent. */
static inline wk_tensor *wk_sum_of(wk_scope *s, wk_tensor *a, wk_tensor *b) {
  return a && b ? op_add(s, a, b, wk_int(1)) : a ? a : b;
}

/* A 16-bit float as float32; anything else as it is. */
static inline wk_tensor *wk_widened(wk_scope *s, wk_tensor *x) {
  return wk_is_half(x->dtype) ? op_to_dtype(s, x, WK_FLOAT32) : x;
}

#endif
