/* Negative log-likelihoods of yes or no, of counts and of measurements, and the KL divergence. */
#include <math.h>

#include "ops/loss/loss.h"

static wk_status binary_cross_entropy_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(binary_cross_entropy, args);
  WK_REQUIRE(!(a->eps.real < 0), "eps must not be negative, got %g", a->eps.real);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *losses =
      op_binary_log_loss(s, loss.operands[0], loss.operands[1], wk_number(s, a->eps));
  return wk_emit_loss(s, &loss, wk_times_weight(s, &loss, losses, a->weight, "weight"), NULL);
}

WK_OP(binary_cross_entropy,
      "(Tensor input, Tensor target, Tensor? weight, *, {none|mean|sum} reduction = mean, float "
      "eps = 0, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "`-target * log(input + eps) - (1 - target) * log(1 - input + eps)` for probabilities, with "
      "no logarithm below -100.",
      .flags = WK_OP_NN, .expand = binary_cross_entropy_expand);

static wk_status with_logits_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(binary_cross_entropy_with_logits, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *x = loss.operands[0], *target = loss.operands[1], *counts = NULL, *count = NULL;
  if (wk_given(a->ignore_index)) {
    counts = op_ne(s, target, wk_number(s, a->ignore_index));
    x = op_where(s, counts, x, wk_constant(s, 0));
  }
  wk_tensor *pos_weight = wk_times_weight(s, &loss, wk_constant(s, 1), a->pos_weight, "pos_weight");
  wk_tensor *losses = op_logistic_loss(s, x, target, pos_weight);
  losses = wk_times_weight(s, &loss, losses, a->weight, "weight");
  if (counts) {
    losses = op_where(s, counts, losses, wk_constant(s, 0));
    count =
        op_clamp_min(s, wk_sum_all(s, op_expand_as(s, counts, losses)), wk_number(s, wk_int(1)));
  }
  if (a->normalize.flag && !wk_is(a->reduction, "mean"))
    losses =
        op_div(s, losses, count ? count : wk_constant(s, (double)wk_max(1, losses->numel)), NULL);
  return wk_emit_loss(s, &loss, losses, count);
}

WK_OP(binary_cross_entropy_with_logits,
      "(Tensor input, Tensor target, Tensor? weight, *, {none|mean|sum} reduction = mean, Tensor? "
      "pos_weight, int? ignore_index, bool normalize = false, Tensor? sample_weight, float "
      "loss_weight = 1) -> Tensor",
      "`binary_cross_entropy` of `sigmoid(input)`, accurate for any size of logit. `pos_weight` "
      "multiplies the term of a yes. Targets equal to `ignore_index` give 0. The mean divides by "
      "the number of the others, and with `normalize`, so do the other reductions.",
      .flags = WK_OP_NN, .expand = with_logits_expand);

static wk_status soft_margin_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(soft_margin_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *agreement = op_mul(s, loss.operands[0], loss.operands[1]);
  return wk_emit_loss(s, &loss, op_neg(s, op_logsigmoid(s, agreement)), NULL);
}

WK_OP(soft_margin_loss,
      "(Tensor input, Tensor target, *, {none|mean|sum} reduction = mean, Tensor? sample_weight, "
      "float loss_weight = 1) -> Tensor",
      "`log(1 + exp(-target * input))`, the logistic loss for targets of 1 and -1.",
      .flags = WK_OP_NN, .expand = soft_margin_loss_expand);

static wk_status multilabel_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(multilabel_soft_margin_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *losses = op_logistic_loss(s, loss.operands[0], loss.operands[1], wk_constant(s, 1));
  losses = wk_times_weight(s, &loss, losses, a->weight, "weight");
  return wk_emit_loss(s, &loss, op_mean(s, losses, wk_int(-1), false, wk_none()), NULL);
}

WK_OP(multilabel_soft_margin_loss,
      "(Tensor input, Tensor target, Tensor? weight, *, {none|mean|sum} reduction = mean, Tensor? "
      "sample_weight, float loss_weight = 1) -> Tensor",
      "For each sample, the mean of `binary_cross_entropy_with_logits` over the last dim.",
      .flags = WK_OP_NN, .expand = multilabel_expand);

static wk_status kl_div_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(kl_div, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *log_q = loss.operands[0], *target = loss.operands[1], *zero = wk_constant(s, 0);
  wk_tensor *p = a->log_target.flag ? op_exp(s, target) : target, *is_void = op_logical_not(s, p);
  wk_tensor *log_p = a->log_target.flag ? op_where(s, is_void, zero, target)
                                        : op_log(s, op_where(s, is_void, wk_constant(s, 1), p));
  wk_tensor *losses = wk_share_of(s, p, wk_minus(s, log_p, log_q));
  bool by_batch = wk_is(a->reduction, "batchmean") && loss.all.ndim > 0;
  return wk_emit_loss(s, &loss, losses,
                      by_batch ? wk_constant(s, (double)loss.all.shape[0]) : NULL);
}

WK_OP(kl_div,
      "(Tensor input, Tensor target, *, {none|mean|sum|batchmean} reduction = mean, bool "
      "log_target = false, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "`target * (log(target) - input)`, where `input` holds log-probabilities, as `target` does "
      "with `log_target`. `batchmean` divides the sum by the size of dim 1, which gives the "
      "divergence of a sample.",
      .flags = WK_OP_NN, .expand = kl_div_expand);

/* Stirling's estimate of log(count!), and 0 up to a count of 1. */
static wk_tensor *log_factorial(wk_scope *s, wk_tensor *count) {
  wk_tensor *is_small = op_le(s, count, wk_constant(s, 1));
  count = op_where(s, is_small, wk_constant(s, 1), count);
  wk_tensor *growth = op_xlogy(s, wk_plus(s, count, wk_constant(s, 0.5)), count);
  wk_tensor *estimate = wk_plus(s, wk_minus(s, growth, count), wk_constant(s, log(2 * M_PI) / 2));
  return op_where(s, is_small, wk_constant(s, 0), estimate);
}

static wk_status poisson_nll_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(poisson_nll_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *x = loss.operands[0], *count = loss.operands[1];
  wk_tensor *losses = a->log_input.flag
                          ? wk_minus(s, op_exp(s, x), wk_share_of(s, count, x))
                          : wk_minus(s, x, op_xlogy(s, count, wk_plus(s, x, wk_number(s, a->eps))));
  if (a->full.flag) losses = wk_plus(s, losses, log_factorial(s, count));
  return wk_emit_loss(s, &loss, losses, NULL);
}

WK_OP(
    poisson_nll_loss,
    "(Tensor input, Tensor target, bool log_input = true, bool full = false, *, float eps = 1e-8, "
    "{none|mean|sum} reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
    "`exp(input) - target * input`, or for rates that are not logarithms, `input - target * "
    "log(input + eps)`. `full` adds Stirling's estimate of `log(target!)`.",
    .flags = WK_OP_NN, .expand = poisson_nll_loss_expand);

static wk_status gaussian_nll_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(gaussian_nll_loss, args);
  wk_tensor *given = a->var.tensor;
  if (given->ndim > 0 && given->ndim == a->input.tensor->ndim - 1)
    given = op_unsqueeze(s, given, -1);
  WK_TRY(s->status);
  WK_TRY(wk_take_operands(s, &loss, 3, (wk_value[]){a->input, a->target, wk_operand(given)}));
  wk_tensor *variance = op_floor_variance(s, loss.operands[2], wk_number(s, a->eps));
  wk_tensor *errors = wk_minus(s, loss.operands[0], loss.operands[1]);
  wk_tensor *twice =
      wk_plus(s, op_log(s, variance), op_mul(s, errors, op_div(s, errors, variance, NULL)));
  if (a->full.flag) twice = wk_plus(s, twice, wk_constant(s, log(2 * M_PI)));
  return wk_emit_loss(s, &loss, wk_scaled(s, twice, 0.5), NULL);
}

WK_OP(
    gaussian_nll_loss,
    "(Tensor input, Tensor target, Tensor var, bool full = false, float eps = 1e-6, "
    "{none|mean|sum} reduction = mean, *, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
    "`(log(var) + (input - target)^2 / var) / 2`, with `var` at least `eps`. It may lack the last "
    "dim. `full` adds the constant term.",
    .flags = WK_OP_NN, .expand = gaussian_nll_loss_expand);
