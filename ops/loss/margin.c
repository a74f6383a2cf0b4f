/* Losses that are zero once a score is right by a margin. */
#include "ops/loss/loss.h"

/* Labels of 0 and 1 as -1 and 1. */
static wk_tensor *signs_of(wk_scope *s, wk_tensor *labels) {
  return op_where(s, op_logical_not(s, labels), wk_constant(s, -1), labels);
}

/* One-hot rows in the shape and dtype of the scores. */
static wk_tensor *marks_of(wk_scope *s, wk_tensor *labels, const wk_tensor *scores) {
  int axis = wk_class_axis(scores->ndim);
  wk_tensor *marks = op_one_hot(s, labels, scores->shape[axis], wk_int(1), wk_int(0),
                                wk_type(scores->dtype), false);
  return op_movedim(s, marks, wk_int(-1), wk_int(axis + 1));
}

static wk_tensor *shortfall(wk_scope *s, wk_tensor *scores, double margin) {
  return op_relu(s, wk_minus(s, wk_constant(s, margin), scores));
}

static wk_status hinge_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(hinge_loss, args);
  bool by_class = a->one_vs_rest.flag;
  WK_TRY(by_class ? wk_take_scores(s, &loss, args, wk_none())
                  : wk_take_operands(s, &loss, 2, args));
  wk_tensor *x = loss.operands[0], *labels = loss.operands[1];
  wk_tensor *signs = signs_of(s, by_class ? marks_of(s, labels, x) : labels);
  wk_tensor *losses = shortfall(s, op_mul(s, x, signs), a->margin.real);
  if (a->squared.flag) losses = op_square(s, losses);
  if (by_class) losses = wk_sum_along(s, losses, wk_class_axis(x->ndim) + 1);
  return wk_emit_loss(s, &loss, losses, NULL);
}

WK_OP(hinge_loss,
      "(Tensor input, Index target, float margin = 1, *, bool squared = false, bool one_vs_rest = "
      "false, {none|mean|sum} reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> "
      "Tensor",
      "`max(0, margin - target * input)`, or its square, for targets of 1 and -1; 0 stands for -1. "
      "With `one_vs_rest`, `target` holds class labels, and a sample's loss is the sum over the "
      "classes.",
      .flags = WK_OP_NN, .expand = hinge_loss_expand);

static wk_status modified_huber_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(modified_huber_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *agreement = op_mul(s, loss.operands[0], signs_of(s, loss.operands[1]));
  wk_tensor *halves = op_huber(s, shortfall(s, agreement, 1), wk_constant(s, 2));
  return wk_emit_loss(s, &loss, wk_scaled(s, halves, 2), NULL);
}

WK_OP(modified_huber_loss,
      "(Tensor input, Tensor target, *, {none|mean|sum} reduction = mean, Tensor? sample_weight, "
      "float loss_weight = 1) -> Tensor",
      "The squared `hinge_loss` down to `target * input = -1`, and `-4 * target * input` below.",
      .flags = WK_OP_NN, .expand = modified_huber_loss_expand);

static wk_status margin_ranking_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(margin_ranking_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 3, args));
  wk_tensor *lag = op_mul(s, wk_minus(s, loss.operands[1], loss.operands[0]), loss.operands[2]);
  wk_tensor *losses = op_clamp_min(s, wk_plus(s, lag, wk_number(s, a->margin)), wk_constant(s, 0));
  return wk_emit_loss(s, &loss, losses, NULL);
}

WK_OP(margin_ranking_loss,
      "(Tensor input1, Tensor input2, Tensor target, float margin = 0, *, {none|mean|sum} "
      "reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "`max(0, margin - target * (input1 - input2))`: a target of 1 wants `input1` higher, and -1 "
      "lower.",
      .flags = WK_OP_NN, .expand = margin_ranking_loss_expand);

static wk_status hinge_embedding_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(hinge_embedding_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *x = loss.operands[0], *target = loss.operands[1], *zero = wk_constant(s, 0);
  wk_tensor *push =
      op_where(s, op_ne(s, target, wk_constant(s, 1)), shortfall(s, x, a->margin.real), zero);
  wk_tensor *pull = op_where(s, op_ne(s, target, wk_constant(s, -1)), x, zero);
  return wk_emit_loss(s, &loss, wk_plus(s, push, pull), NULL);
}

WK_OP(hinge_embedding_loss,
      "(Tensor input, Tensor target, float margin = 1, *, {none|mean|sum} reduction = mean, "
      "Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "For distances: `input` where `target` is 1, and `max(0, margin - input)` where it is -1.",
      .flags = WK_OP_NN, .expand = hinge_embedding_loss_expand);

static wk_status multi_margin_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(multi_margin_loss, args);
  int64_t p = a->p.integer;
  WK_REQUIRE(p == 1 || p == 2 || !wk_known(p), "p must be 1 or 2, got %" PRId64, p);
  WK_TRY(wk_take_scores(s, &loss, args, a->weight));
  wk_tensor *x = loss.operands[0], *labels = loss.operands[1];
  int dim = wk_class_axis(x->ndim) + 1;
  wk_tensor *is_other = op_logical_not(s, marks_of(s, labels, x));
  wk_tensor *lead = wk_minus(s, op_gather(s, x, dim, op_unsqueeze(s, labels, dim), "raise"), x);
  wk_tensor *terms = op_where(s, is_other, shortfall(s, lead, a->margin.real), wk_constant(s, 0));
  wk_tensor *losses =
      op_mean(s, p == 2 ? op_square(s, terms) : terms, wk_int(dim), false, wk_none());
  if (wk_given(a->weight))
    losses =
        op_mul(s, losses,
               op_index(s, op_to_dtype(s, a->weight.tensor, x->dtype), wk_operands(1, &labels)));
  return wk_emit_loss(s, &loss, losses, NULL);
}

WK_OP(multi_margin_loss,
      "(Tensor input, Index target, int p = 1, float margin = 1, Tensor? weight, *, "
      "{none|mean|sum} reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "For each sample, the sum of `max(0, margin - input[target] + input[i])^p` over the other "
      "classes, times `weight[target]` and divided by the number of classes.",
      .flags = WK_OP_NN, .expand = multi_margin_loss_expand);
