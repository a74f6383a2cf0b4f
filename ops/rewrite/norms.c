/* Layer norm and RMS norm that are written as means, squares and roots. */
#include "ops/rewrite/chains.h"

static bool is_number(const wk_rewriter *r, const wk_step *step, int param, double wanted) {
  double number;
  return wk_number_of(r, wk_arg_of(r, step, param), &number) && number == wanted;
}

/* The call of a reduction that gives one value for each row of the last dim, where `operand` has it
 * in line with those rows. */
static const wk_step *over_rows(const wk_rewriter *r, const wk_step_operand *operand,
                                const wk_op *op) {
  int id = wk_producer(r, operand);
  const wk_step *step = id == WK_NOTHING ? NULL : wk_step_at(r, id);
  if (!step || step->op != op || !wk_same_run(operand, wk_result_of(r, step, 0))) return NULL;
  wk_layout rows = wk_arg_of(r, step, 0)->layout;
  wk_value dims = step->args[1];
  if (rows.ndim == 0 || !wk_given(dims) || dims.count != 1) return NULL;
  rows.shape[rows.ndim - 1] = 1;
  return wk_is_last_dim(wk_int(dims.ints[0]), rows.ndim) && rows.dtype == operand->layout.dtype &&
                 wk_same_shape(&rows, &operand->layout)
             ? step
             : NULL;
}

/* The x of `x - mean(x)`, or NULL. */
static const wk_step_operand *uncentred(const wk_rewriter *r, const wk_step_operand *deviations) {
  const wk_step *sub = wk_made_by(r, deviations, &wk_op_sub);
  const wk_step *mean = sub ? over_rows(r, wk_arg_of(r, sub, 1), &wk_op_mean) : NULL;
  return mean && wk_same_view(wk_arg_of(r, mean, 0), wk_arg_of(r, sub, 0)) ? wk_arg_of(r, sub, 0)
                                                                           : NULL;
}

/* The step that squares the input of a mean, or NULL. */
static const wk_step *squaring_for(const wk_rewriter *r, const wk_step *mean) {
  const wk_step *step = wk_feeder(r, mean, 0, &wk_op_pow);
  if (step) return is_number(r, step, 1, 2) ? step : NULL;
  step = wk_feeder(r, mean, 0, &wk_op_mul);
  if (step) return wk_same_view(wk_arg_of(r, step, 0), wk_arg_of(r, step, 1)) ? step : NULL;
  return wk_feeder(r, mean, 0, &wk_op_square);
}

static bool is_biased(const wk_step *variance) {
  WK_ARGS(var, variance->args);
  return wk_given(a->correction) ? a->correction.real == 0
                                 : wk_given(a->unbiased) && !a->unbiased.flag;
}

/* Whether argument `side` of `add` is the mean square of each row of `scaled`. */
static bool is_mean_square(const wk_rewriter *r, const wk_step *add, int side,
                           const wk_step_operand *scaled) {
  const wk_step_operand *power = wk_arg_of(r, add, side), *x = uncentred(r, scaled);
  const wk_step *variance = over_rows(r, power, &wk_op_var);
  const wk_step *mean = over_rows(r, power, &wk_op_mean);
  const wk_step *square = mean ? squaring_for(r, mean) : NULL;
  if (!wk_is_only_reader(r, add, power)) return false;
  if (variance) return x && is_biased(variance) && wk_same_view(wk_arg_of(r, variance, 0), x);
  return square && wk_same_view(wk_arg_of(r, square, 0), scaled) &&
         wk_same_shape(&wk_result_of(r, square, 0)->layout, &scaled->layout);
}

/* The step under the root that `step` divides by, or whose inverse is its argument `param`. */
static const wk_step *under_root(const wk_rewriter *r, const wk_step *step, int param) {
  if (step->op == &wk_op_div)
    return wk_feeder(r, wk_feeder(r, step, 1, &wk_op_sqrt), 0, &wk_op_add);
  const wk_step *root = wk_feeder(r, step, param, &wk_op_rsqrt);
  const wk_step *quotient = wk_feeder(r, step, param, &wk_op_div);
  if (!root) root = wk_feeder(r, wk_feeder(r, step, param, &wk_op_reciprocal), 0, &wk_op_sqrt);
  if (quotient && is_number(r, quotient, 0, 1)) root = wk_feeder(r, quotient, 1, &wk_op_sqrt);
  return wk_feeder(r, root, 0, &wk_op_add);
}

static bool find_norm(const wk_rewriter *r, const wk_step *step, int side, double *eps) {
  const wk_step_operand *scaled = wk_arg_of(r, step, side), *result = wk_result_of(r, step, 0);
  const wk_step *add = under_root(r, step, 1 - side);
  /* The norms' results are contiguous, and in 16 bits they would round differently. */
  if (!add || wk_is_half(result->layout.dtype) || scaled->layout.dtype != result->layout.dtype ||
      !wk_same_shape(&scaled->layout, &result->layout) || !wk_layout_is_contiguous(&result->layout))
    return false;
  for (int i = 0; i < 2; i++)
    if (wk_number_of(r, wk_arg_of(r, add, 1 - i), eps) && *eps >= 0 &&
        is_mean_square(r, add, i, scaled))
      return true;
  return false;
}

static wk_status emit_norm(wk_rewriter *r, const wk_step_operand *scaled, double eps) {
  const wk_step_operand *x = uncentred(r, scaled);
  wk_value row = wk_ints(1, &scaled->layout.shape[scaled->layout.ndim - 1]);
  wk_tensor *result =
      x ? op_layer_norm(&r->scope, wk_tensor_of(r, x), row, NULL, NULL, eps, wk_none())
        : op_rms_norm(&r->scope, wk_tensor_of(r, scaled), row, NULL, wk_real(eps));
  return wk_replace(r, &result);
}

/* Gives a norm the weight or the bias that `step` applies to its argument `side`. */
static wk_status absorb_row(wk_rewriter *r, const wk_step *step, int side, bool *is_done) {
  enum { WEIGHT = 2, BIAS = 3 };
  const wk_step *norm = wk_feeder(r, step, side, &wk_op_layer_norm);
  int param = step->op == &wk_op_mul ? WEIGHT : BIAS;
  if (norm && wk_arg_of(r, norm, BIAS)) return WK_OK;
  if (!norm && param == WEIGHT) norm = wk_feeder(r, step, side, &wk_op_rms_norm);
  const wk_step_operand *row = wk_arg_of(r, step, 1 - side);
  if (!norm || wk_arg_of(r, norm, param) || norm->args[1].count != 1 ||
      !wk_is_row_of(row, wk_arg_of(r, step, side)))
    return WK_OK;
  *is_done = true;
  wk_value *args = wk_args_of(r, norm);
  if (!args) return r->scope.status;
  args[param] = wk_operand(op_reshape(&r->scope, wk_tensor_of(r, row), args[1]));
  wk_tensor *result = wk_apply(&r->scope, norm->op, norm->op->schema->param_count, args, NULL);
  return wk_replace(r, &result);
}

wk_status wk_recognise_norms(wk_rewriter *r, const wk_step *step) {
  bool divides = step->op == &wk_op_div, adds = step->op == &wk_op_add, is_done = false;
  if (!divides && !adds && step->op != &wk_op_mul) return WK_OK;
  if (!wk_is_pure(r, step)) return WK_OK;
  for (int side = 0; side < (divides ? 1 : 2) && !is_done; side++) {
    double eps;
    if (!adds && find_norm(r, step, side, &eps)) return emit_norm(r, wk_arg_of(r, step, side), eps);
    if (!divides) WK_TRY(absorb_row(r, step, side, &is_done));
  }
  return WK_OK;
}
