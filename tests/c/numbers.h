/* Buffers of exact sizes, so that sanitizers see any overrun, and numbers to fill them with. */
#ifndef WK_TESTS_NUMBERS_H
#define WK_TESTS_NUMBERS_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "suite.h"

/* From `low` to `high`, both included; the same sequence on every run. */
static inline int64_t draw(int64_t low, int64_t high) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return low + (int64_t)(state >> 33) % (high - low + 1);
}

static inline size_t bytes_of(wk_dtype dtype, int64_t count) {
  return (size_t)count * (dtype == WK_FLOAT32 ? 4 : 8);
}

static inline double get(wk_dtype dtype, const void *data, int64_t at) {
  if (dtype == WK_FLOAT32) return ((const float *)data)[at];
  return dtype == WK_FLOAT64 ? ((const double *)data)[at] : (double)((const int64_t *)data)[at];
}

static inline void put(wk_dtype dtype, void *data, int64_t at, double value) {
  if (dtype == WK_FLOAT32)
    ((float *)data)[at] = (float)value;
  else if (dtype == WK_FLOAT64)
    ((double *)data)[at] = value;
  else
    ((int64_t *)data)[at] = (int64_t)value;
}

/* Small whole numbers, whose sums and products are exact in any order. */
static inline void *whole_numbers(wk_dtype dtype, int64_t count) {
  void *data = malloc(bytes_of(dtype, count));
  for (int64_t i = 0; i < count; i++) put(dtype, data, i, (double)draw(-4, 4));
  return data;
}

/* From -1 to 1 with every bit in use, so that the order of a sum shows in its result. */
static inline float *fractions(int64_t count) {
  float *data = malloc(count * sizeof(float));
  for (int64_t i = 0; i < count; i++) data[i] = (float)draw(-999999999, 999999999) * 1e-9f;
  return data;
}

/* Aligned and full of NaN, which spreads to any result that depends on it. */
static inline void *poisoned(size_t bytes) {
  void *data = NULL;
  if (bytes == 0) return NULL;
  if (posix_memalign(&data, WK_ALIGNMENT, bytes) != 0) abort();
  return memset(data, 0xff, bytes);
}

/* The first place where `data` is further than `tolerance` from `expected`, or -1. */
static inline int64_t first_difference(wk_dtype dtype, const void *data, const double *expected,
                                       int64_t count, double tolerance) {
  for (int64_t i = 0; i < count; i++) {
    double value = get(dtype, data, i);
    if (value == expected[i] || (isnan(value) && isnan(expected[i]))) continue;
    if (!(fabs(value - expected[i]) <= tolerance)) return i;
  }
  return -1;
}

#endif
