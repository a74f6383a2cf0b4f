/* The float32 kernels that plans use under fast_math. src/graph/passes.c puts them in the place of
 * the exact ones, after gradients have been planned. */
#include "ops/elementwise/row.h"

#define APPROXIMATES(which, operands)                                                              \
  .flags = WK_OP_INTERNAL | WK_OP_ELEMENTWISE | WK_OP_TAKES_NUMBERS, WK_ROW_FUNCTIONS,             \
  .detail = &(const wk_row) {                                                                      \
    .index = (which), .arity = (operands), .is_approximate = true                                  \
  }

WK_OP(fast_erf, "(Tensor input) -> Tensor", "An approximate erf.", APPROXIMATES(WK_FAST_ERF, 1));
WK_OP(fast_exp, "(Tensor input) -> Tensor", "An approximate exp.", APPROXIMATES(WK_FAST_EXP, 1));
WK_OP(fast_gelu, "(Tensor input) -> Tensor", "An approximate gelu.", APPROXIMATES(WK_FAST_GELU, 1));
WK_OP(fast_sigmoid, "(Tensor input) -> Tensor", "An approximate sigmoid.",
      APPROXIMATES(WK_FAST_SIGMOID, 1));
WK_OP(fast_silu, "(Tensor input) -> Tensor", "An approximate silu.", APPROXIMATES(WK_FAST_SILU, 1));
WK_OP(fast_tanh, "(Tensor input) -> Tensor", "An approximate tanh.", APPROXIMATES(WK_FAST_TANH, 1));
WK_OP(fast_gelu_backward, "(Tensor grad, Tensor input) -> Tensor",
      "An approximate gradient of gelu.", APPROXIMATES(WK_FAST_GELU_BACKWARD, 2));
