/* The loops of normalisation, for each instruction set. */
#include "cpu/norm.h"

#include <math.h>

#include "cpu/cpu.h"
#include "cpu/vec.h"
#include "tensor/sizes.h"

enum { TILE = 256, CACHED = 1 << 12, ROWS_AT_ONCE = 8, RUN = 1024 };

#define T float
#define TYPED(name) name##_f32
#include "cpu/isa/norm_typed.inc"

#define T double
#define TYPED(name) name##_f64
#include "cpu/isa/norm_typed.inc"

const wk_norm_kernels WK_ISA_SYMBOL(wk_norm_kernels) = {
    .f32 = {normalise_channels_f32, normalise_rows_f32},
    .f64 = {normalise_channels_f64, normalise_rows_f64},
};
