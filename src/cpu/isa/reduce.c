/* The loops of reductions, which the compiler vectorises for each instruction set. */
#include "base/scalar_math.h"
#include "cpu/cpu.h"
#include "cpu/reduce_kernels.h"
#include "cpu/vec.h"

/* Totals are twice as wide as floats, so this many fill four vectors. */
enum { LANES = 2 * VEC_LANES, ROWS_AT_ONCE = 4 };

#define T float
#define TOTAL double
#define WRAPPING double
#define EXP wk_exp_f32
#define TYPED(name) name##_f32
#include "cpu/isa/reduce_typed.inc"

#define T double
#define TOTAL double
#define WRAPPING double
#define EXP exp
#define TYPED(name) name##_f64
#include "cpu/isa/reduce_typed.inc"

#define T int64_t
#define TOTAL int64_t
#define WRAPPING uint64_t
#define TYPED(name) name##_i64
#include "cpu/isa/reduce_typed.inc"

const wk_reduce_kernels WK_ISA_SYMBOL(wk_reduce_kernels) = {fold_f32, fold_f64, fold_i64};
