/* The loops of the squared distance, for each instruction set. */
#include "cpu/distance.h"

#include "cpu/cpu.h"
#include "cpu/vec.h"

#define T float
#define TYPED(name) name##_f32
#include "cpu/isa/distance_typed.inc"

#define T double
#define TYPED(name) name##_f64
#include "cpu/isa/distance_typed.inc"

const wk_distance_kernels WK_ISA_SYMBOL(wk_distance_kernels) = {distance_f32, distance_f64};
