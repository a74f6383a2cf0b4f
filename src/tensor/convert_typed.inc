/* Loading into and storing from one compute type. The includer defines T, TYPED and TO_INTEGER. */

#define LOAD_EACH(type, expression)                                                                \
  if (step == sizeof(type)) {                                                                      \
    for (int64_t i = 0; i < count; i++) {                                                          \
      type x = ((const type *)from)[i];                                                            \
      to[i] = (T)(expression);                                                                     \
    }                                                                                              \
  } else {                                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                          \
      type x = *(const type *)(from + i * step);                                                   \
      to[i] = (T)(expression);                                                                     \
    }                                                                                              \
  }                                                                                                \
  break

/* Only dtypes whose compute type is T, or that T can hold, come here. */
static void TYPED(load)(T *to, const char *from, wk_dtype dtype, int64_t step, int64_t count) {
  switch (dtype) {
  case WK_BOOL: LOAD_EACH(uint8_t, (x + 255) >> 8); /* x != 0, which GCC would make a branch */
  case WK_UINT8: LOAD_EACH(uint8_t, x);
  case WK_INT8: LOAD_EACH(int8_t, (int)x);
  case WK_INT16: LOAD_EACH(int16_t, x);
  case WK_INT32: LOAD_EACH(int32_t, x);
  case WK_INT64: LOAD_EACH(int64_t, x);
  case WK_FLOAT16: LOAD_EACH(uint16_t, wk_from_float16(x));
  case WK_BFLOAT16: LOAD_EACH(uint16_t, wk_from_bfloat16(x));
  case WK_FLOAT32: LOAD_EACH(float, x);
  case WK_FLOAT64: LOAD_EACH(double, x);
  }
}

#define STORE_EACH(type, expression)                                                               \
  if (step == sizeof(type)) {                                                                      \
    for (int64_t i = 0; i < count; i++) {                                                          \
      T x = from[i];                                                                               \
      ((type *)to)[i] = (type)(expression);                                                        \
    }                                                                                              \
  } else {                                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                          \
      T x = from[i];                                                                               \
      *(type *)(to + i * step) = (type)(expression);                                               \
    }                                                                                              \
  }                                                                                                \
  break

static void TYPED(store)(char *to, wk_dtype dtype, int64_t step, const T *from, int64_t count) {
  switch (dtype) {
  case WK_BOOL: STORE_EACH(uint8_t, x != 0);
  case WK_UINT8:
  case WK_INT8: STORE_EACH(uint8_t, TO_INTEGER(x));
  case WK_INT16: STORE_EACH(uint16_t, TO_INTEGER(x));
  case WK_INT32: STORE_EACH(uint32_t, TO_INTEGER(x));
  case WK_INT64: STORE_EACH(int64_t, TO_INTEGER(x));
  case WK_FLOAT16: STORE_EACH(uint16_t, wk_to_float16((float)x));
  case WK_BFLOAT16: STORE_EACH(uint16_t, wk_to_bfloat16((float)x));
  case WK_FLOAT32: STORE_EACH(float, x);
  case WK_FLOAT64: STORE_EACH(double, x);
  }
}

static void TYPED(convert)(char *to, wk_dtype to_dtype, int64_t to_step, const char *from,
                           wk_dtype from_dtype, int64_t from_step, int64_t count) {
  T block[BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t length = wk_min(BLOCK, count - done);
    TYPED(load)(block, from + done * from_step, from_dtype, from_step, length);
    TYPED(store)(to + done * to_step, to_dtype, to_step, block, length);
  }
}

#undef LOAD_EACH
#undef STORE_EACH
#undef T
#undef TYPED
#undef TO_INTEGER
