/* What the ops that index along one dim share. */
#ifndef WK_OPS_INDEX_ALONG_H
#define WK_OPS_INDEX_ALONG_H

#include "generated/ops.h"

/* These ops take a 0-d tensor for a vector of one element. */
static inline wk_tensor *wk_vector_if_0d(wk_scope *s, wk_tensor *x) {
  return x->ndim > 0 ? x : op_unsqueeze(s, x, 1);
}

/* Fails unless `index` has the dims of `x`, and is no larger in any but `free_axis`. */
static inline wk_status wk_check_covers(const wk_tensor *x, const char *name,
                                        const wk_tensor *index, int free_axis) {
  WK_REQUIRE(index->ndim == x->ndim, "index must have as many dims as %s, got %s and %s", name,
             WK_SHAPE_OF(index), WK_SHAPE_OF(x));
  for (int i = 0; i < x->ndim; i++)
    WK_REQUIRE(i == free_axis || !wk_known(x->shape[i]) || index->shape[i] <= x->shape[i],
               "index is larger than %s in dim %d: %s against %s", name, i + 1, WK_SHAPE_OF(index),
               WK_SHAPE_OF(x));
  return WK_OK;
}

static inline wk_status wk_check_source_dtype(const wk_tensor *x, const wk_tensor *source,
                                              const char *name) {
  WK_REQUIRE(source->dtype == x->dtype, "%s must be %s like input, got %s", name,
             wk_dtype_name(x->dtype), wk_dtype_name(source->dtype));
  return WK_OK;
}

/* `index` with what is out of range clipped or wrapped, if `mode` asks for that. */
static inline wk_tensor *wk_positions_by_mode(wk_scope *s, wk_tensor *index, int64_t size,
                                              wk_value mode) {
  return wk_is(mode, "raise") ? index : op_fit_positions(s, index, size, mode.string);
}

#endif
