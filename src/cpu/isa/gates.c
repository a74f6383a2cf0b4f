/* The gates of recurrent cells, for each instruction set. */
#include "base/scalar_math.h"
#include "cpu/recurrence.h"

#define T float
#define SIGMOID wk_sigmoid_f32
#define TANH wk_tanh_f32
#define TYPED(name) name##_f32
#include "cpu/isa/gates_typed.inc"

#define T double
#define SIGMOID wk_sigmoid_f64
#define TANH tanh
#define TYPED(name) name##_f64
#include "cpu/isa/gates_typed.inc"

const wk_gate_kernels WK_ISA_SYMBOL(wk_gate_kernels) = {forward_f32, forward_f64, backward_f32,
                                                        backward_f64};
