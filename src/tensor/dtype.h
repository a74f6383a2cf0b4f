/* The ten storage types, and how they combine. */
#ifndef WK_TENSOR_DTYPE_H
#define WK_TENSOR_DTYPE_H

#include <string.h>

#include "base/status.h"

enum { WK_DTYPE_COUNT = WK_FLOAT64 + 1 };

/* Sets of dtypes. */
enum {
  WK_INTEGERS = 1 << WK_UINT8 | 1 << WK_INT8 | 1 << WK_INT16 | 1 << WK_INT32 | 1 << WK_INT64,
  WK_FLOATS = 1 << WK_FLOAT16 | 1 << WK_BFLOAT16 | 1 << WK_FLOAT32 | 1 << WK_FLOAT64,
  WK_NUMBERS = WK_INTEGERS | WK_FLOATS,
  WK_EXACT = WK_INTEGERS | 1 << WK_BOOL,
};

const char *wk_dtype_name(wk_dtype dtype);
wk_status wk_dtype_named(const char *name, wk_dtype *dtype);

static inline int wk_dtype_size(wk_dtype dtype) {
  static const unsigned char sizes[WK_DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[dtype];
}

static inline bool wk_is_float(wk_dtype dtype) { return dtype >= WK_FLOAT16; }
static inline bool wk_is_half(wk_dtype dtype) {
  return dtype == WK_FLOAT16 || dtype == WK_BFLOAT16;
}
static inline bool wk_is_integer(wk_dtype dtype) { return dtype != WK_BOOL && !wk_is_float(dtype); }

/* 0 for bool, 1 for integers, 2 for floats. Results may be stored in their own category or above.
 */
static inline int wk_category(wk_dtype dtype) { return (dtype != WK_BOOL) + wk_is_float(dtype); }

/* The type that arithmetic on a dtype is done in: float32, float64 or int64. */
static inline wk_dtype wk_compute_type(wk_dtype dtype) {
  return !wk_is_float(dtype) ? WK_INT64 : dtype == WK_FLOAT64 ? WK_FLOAT64 : WK_FLOAT32;
}

/* The smallest dtype that holds both. */
wk_dtype wk_promote(wk_dtype a, wk_dtype b);

#endif
