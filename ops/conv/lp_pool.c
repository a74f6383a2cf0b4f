/* Power-average pooling. */
#include <math.h>

#include "generated/ops.h"
#include "ops/conv/sliding.h"

static const wk_op *const MAXIMA[] = {&wk_op_max_pool1d, &wk_op_max_pool2d, &wk_op_max_pool3d};
static const wk_op *const MEANS[] = {&wk_op_avg_pool1d, &wk_op_avg_pool2d, &wk_op_avg_pool3d};

static wk_tensor *maxima(wk_scope *s, const wk_lp_pool2d_args *a, wk_tensor *x) {
  wk_value args[] = {wk_operand(x), a->kernel_size, a->stride, wk_none(), wk_none(), a->ceil_mode};
  return wk_apply(s, MAXIMA[a->kernel_size.count - 1], WK_LENGTH(args), args, NULL);
}

static wk_status expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(lp_pool2d, args);
  wk_tensor *x = a->input.tensor;
  double power = a->norm_type.real;
  int dims = a->kernel_size.count;
  WK_REQUIRE(power != 0, "norm_type must not be 0");
  if (power == INFINITY) return wk_emit(s, maxima(s, a, op_abs(s, x)));
  if (power == -INFINITY) return wk_emit(s, op_neg(s, maxima(s, a, op_neg(s, op_abs(s, x)))));
  wk_tensor *powers = op_pow(s, wk_widened(s, x), wk_constant(s, power));
  wk_value pooling[] = {wk_operand(powers), a->kernel_size, a->stride, wk_none(), a->ceil_mode};
  wk_tensor *means = wk_apply(s, MEANS[dims - 1], WK_LENGTH(pooling), pooling, NULL);
  wk_tensor *sums =
      op_mul(s, means, wk_constant(s, (double)wk_size_product(dims, a->kernel_size.ints)));
  /* The root has no slope at zero, so such a window passes no gradient. */
  wk_tensor *is_zero = op_eq(s, sums, wk_constant(s, 0));
  sums = op_masked_fill(s, sums, is_zero, wk_constant(s, 1));
  wk_tensor *roots = op_pow(s, sums, wk_constant(s, 1 / power));
  roots = op_masked_fill(s, roots, is_zero, wk_constant(s, power < 0 ? INFINITY : 0));
  return wk_emit(s, op_to_dtype(s, roots, x->dtype));
}

WK_OP(lp_pool1d,
      "(Tensor input, float norm_type, int[1] kernel_size, int[1]? stride, "
      "bool ceil_mode = false) -> Tensor",
      "`lp_pool2d` for sequences.", .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);

WK_OP(lp_pool2d,
      "(Tensor input, float norm_type, int[2] kernel_size, int[2]? stride, "
      "bool ceil_mode = false) -> Tensor",
      "`sum(x ^ p) ^ (1 / p)` over each window of an image, where `p` is `norm_type`. An infinite "
      "`p` "
      "gives the largest or smallest magnitude.",
      .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);

WK_OP(lp_pool3d,
      "(Tensor input, float norm_type, int[3] kernel_size, int[3]? stride, "
      "bool ceil_mode = false) -> Tensor",
      "`lp_pool2d` for volumes.", .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);
