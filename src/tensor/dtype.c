#include "tensor/dtype.h"

static const char *const NAMES[WK_DTYPE_COUNT] = {
    "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64",
};

const char *wk_dtype_name(wk_dtype dtype) { return NAMES[dtype]; }

wk_status wk_dtype_named(const char *name, wk_dtype *dtype) {
  for (int i = WK_DTYPE_COUNT - 1; i >= 0; i--) {
    if (strcmp(name, NAMES[i]) == 0) {
      *dtype = (wk_dtype)i;
      return WK_OK;
    }
  }
  return wk_fail(
      WK_ERR_ARGUMENT,
      "unknown dtype \"%s\"; expected float32, float64, float16, bfloat16, int64, int32, "
      "int16, int8, uint8 or bool",
      name);
}

wk_dtype wk_promote(wk_dtype a, wk_dtype b) {
  wk_dtype low = a < b ? a : b, high = a < b ? b : a;
  if (low == WK_UINT8 && high == WK_INT8) return WK_INT16;
  if (low == WK_FLOAT16 && high == WK_BFLOAT16) return WK_FLOAT32;
  return high;
}
