/* Dropping elements at random. */
#include "generated/ops.h"

static wk_status dropout_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(dropout, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(!(a->p.real < 0 || a->p.real > 1), "p must be between 0 and 1, got %g", a->p.real);
  if (!a->training.flag || a->p.real == 0) return wk_emit(s, x);
  WK_REQUIRE(wk_is_float(x->dtype), "input must be floating-point, got %s",
             wk_dtype_name(x->dtype));
  double kept = 1 - a->p.real;
  /* A 16-bit mask would round the scale, and so shift the mean. */
  wk_tensor *mask =
      op_random_mask(s, wk_shape_of(x), kept, kept > 0 ? 1 / kept : 0, wk_compute_type(x->dtype));
  return wk_emit(s, a->inplace.flag ? op_mul_(s, x, mask)
                                    : op_to_dtype(s, op_mul(s, x, mask), x->dtype));
}

WK_OP(dropout,
      "(Tensor input, float p = 0.5, bool training = true, bool inplace = false) -> Tensor",
      "While `training`, zeroes each element with probability `p` and divides the rest by 1 - `p`.",
      .flags = WK_OP_NN, .expand = dropout_expand);
