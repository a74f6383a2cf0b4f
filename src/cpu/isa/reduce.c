/* The loops of reductions, for each instruction set. */
#include "cpu/cpu.h"
#include "cpu/reduce_kernels.h"
#include "cpu/vec.h"

/* Totals are twice as wide as floats. DEPTH vectors are in flight at once. */
enum { LANES = VEC_LANES / 2, DEPTH = 4, BLOCK = DEPTH * LANES };

typedef double reals __attribute__((vector_size(sizeof(vec))));
typedef int64_t integers __attribute__((vector_size(sizeof(vec))));
typedef uint64_t naturals __attribute__((vector_size(sizeof(vec))));

#define T float
#define TOTAL double
#define TOTALS reals
#define WRAPPING reals
#define TYPED(name) name##_f32
#include "cpu/isa/reduce_typed.inc"

#define T double
#define TOTAL double
#define TOTALS reals
#define WRAPPING reals
#define TYPED(name) name##_f64
#include "cpu/isa/reduce_typed.inc"

#define T int64_t
#define TOTAL int64_t
#define TOTALS integers
#define WRAPPING naturals
#define TYPED(name) name##_i64
#include "cpu/isa/reduce_typed.inc"

const wk_reduce_kernels WK_ISA_SYMBOL(wk_reduce_kernels) = {fold_f32, fold_f64, fold_i64};
