/* The loops of batch and layer normalisation, for each instruction set. */
#include "cpu/norm.h"

#include <math.h>

#include "cpu/cpu.h"
#include "cpu/vec.h"

enum { TILE = 256, CACHED = 1 << 12 };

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
