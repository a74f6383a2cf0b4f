/* The loops of normalisation, for each instruction set. */
#include "cpu/norm.h"

#include <math.h>

#include "cpu/cpu.h"
#include "cpu/isa/short_moments.h"
#include "tensor/sizes.h"

enum {
  TILE = 256,
  CACHED = 1 << 12,
  ROWS_AT_ONCE = VEC_LANES,
  SHORT_ROW = 32 * VEC_LANES,
  RUN = 1024
};

#define T float
#define TYPED(name) name##_f32
#include "cpu/isa/norm_typed.inc"

#define T double
#define TYPED(name) name##_f64
#include "cpu/isa/norm_typed.inc"

static void add_rows(float *restrict sum, const float *const *rows, int count, int64_t size) {
  const float *first = rows[0], *second = rows[1];
  for (int64_t i = 0; i < size; i++) sum[i] = first[i] + second[i];
  for (int term = 2; term < count; term++)
    for (int64_t i = 0; i < size; i++) sum[i] += rows[term][i];
}

const wk_norm_kernels WK_ISA_SYMBOL(wk_norm_kernels) = {
    .f32 = {normalise_channels_f32, normalise_rows_f32},
    .f64 = {normalise_channels_f64, normalise_rows_f64},
    .add_rows = add_rows,
};
