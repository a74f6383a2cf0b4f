/* Distances between vectors, and the losses that shape an embedding with them. */
#include "ops/loss/loss.h"

static wk_tensor *norm_along(wk_scope *s, wk_tensor *x, wk_value p, int64_t dim, bool keepdim) {
  wk_value args[] = {wk_operand(x), p, wk_int(dim), wk_flag(keepdim)};
  return wk_apply(s, &wk_op_norm, WK_LENGTH(args), args, NULL);
}

static wk_tensor *sum_squares(wk_scope *s, wk_tensor *x, bool keepdim) {
  return op_sum(s, op_square(s, x), wk_int(-1), keepdim, wk_none());
}

/* The first two arguments in their compute type and stretched alike, and the result's dtype. */
static wk_status take_pair(wk_scope *s, const wk_value *args, wk_tensor **pair, wk_dtype *dtype) {
  const wk_tensor *x = args[0].tensor, *y = args[1].tensor;
  *dtype = wk_result_type(2, (const wk_tensor *[]){x, y});
  WK_REQUIRE(wk_is_float(*dtype), "x1 or x2 must be floating-point, got %s and %s",
             wk_dtype_name(x->dtype), wk_dtype_name(y->dtype));
  wk_layout both = x->layout;
  WK_REQUIRE(wk_broadcast(&both.ndim, both.shape, y->ndim, y->shape), "cannot broadcast %s with %s",
             WK_SHAPE_OF(x), WK_SHAPE_OF(y));
  for (int i = 0; i < 2; i++)
    pair[i] = op_expand(s, op_to_dtype(s, args[i].tensor, wk_compute_type(*dtype)),
                        wk_ints(both.ndim, both.shape));
  return s->status;
}

static wk_status cosine_similarity_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(cosine_similarity, args);
  WK_REQUIRE(!(a->eps.real < 0), "eps must not be negative, got %g", a->eps.real);
  wk_tensor *pair[2];
  wk_dtype dtype;
  WK_TRY(take_pair(s, args, pair, &dtype));
  /* Each is scaled first, since the product of two lengths could overflow. */
  for (int i = 0; i < 2; i++) {
    wk_tensor *length = norm_along(s, pair[i], wk_real(2), a->dim.integer, true);
    pair[i] = op_div(s, pair[i], op_clamp_min(s, length, wk_number(s, a->eps)), NULL);
  }
  wk_tensor *cosines = wk_sum_along(s, op_mul(s, pair[0], pair[1]), a->dim.integer);
  return wk_emit(s, op_to_dtype(s, cosines, dtype));
}

WK_OP(cosine_similarity, "(Tensor x1, Tensor x2, Dim dim = 2, float eps = 1e-8) -> Tensor",
      "The cosine of the angle between vectors along `dim`, whose lengths count as at least `eps`.",
      .flags = WK_OP_NN, .expand = cosine_similarity_expand);

static wk_status pairwise_distance_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(pairwise_distance, args);
  WK_REQUIRE(!a->squared.flag || !(a->p.real < 2 || a->p.real > 2),
             "squared goes only with p = 2, got %g", a->p.real);
  wk_tensor *pair[2];
  wk_dtype dtype;
  WK_TRY(take_pair(s, args, pair, &dtype));
  wk_tensor *gap = wk_minus(s, pair[0], pair[1]);
  wk_tensor *distance = a->squared.flag ? sum_squares(s, gap, a->keepdim.flag)
                                        : norm_along(s, wk_plus(s, gap, wk_number(s, a->eps)), a->p,
                                                     -1, a->keepdim.flag);
  return wk_emit(s, op_to_dtype(s, distance, dtype));
}

WK_OP(pairwise_distance,
      "(Tensor x1, Tensor x2, float p = 2, float eps = 1e-6, bool keepdim = false, *, bool squared "
      "= false) -> Tensor",
      "The `p`-norm of `x1 - x2 + eps` along the last dim. `squared` gives the sum of squares of "
      "`x1 - x2`.",
      .flags = WK_OP_NN, .expand = pairwise_distance_expand);

static wk_tensor *apart(wk_scope *s, const wk_triplet_margin_loss_args *a, wk_tensor *x,
                        wk_tensor *y) {
  return op_pairwise_distance(s, x, y, a->p.real, a->eps.real, false, a->squared.flag);
}

static wk_status triplet_margin_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(triplet_margin_loss, args);
  WK_REQUIRE(!(a->margin.real < 0), "margin must not be negative, got %g", a->margin.real);
  WK_TRY(wk_take_operands(s, &loss, 3, args));
  wk_tensor *anchor = loss.operands[0], *positive = loss.operands[1], *negative = loss.operands[2];
  wk_tensor *near = apart(s, a, anchor, positive), *far = apart(s, a, anchor, negative);
  if (a->swap.flag) far = op_minimum(s, far, apart(s, a, positive, negative));
  wk_tensor *excess = wk_plus(s, wk_minus(s, near, far), wk_number(s, a->margin));
  return wk_emit_loss(s, &loss, op_clamp_min(s, excess, wk_constant(s, 0)), NULL);
}

WK_OP(triplet_margin_loss,
      "(Tensor anchor, Tensor positive, Tensor negative, float margin = 1, float p = 2, float eps "
      "= 1e-6, bool swap = false, *, {none|mean|sum} reduction = mean, bool squared = false, "
      "Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "How far the `pairwise_distance` from `anchor` to `negative` falls short of that to "
      "`positive` plus `margin`. With `swap`, the distance from `positive` to `negative` serves if "
      "it is shorter.",
      .flags = WK_OP_NN, .expand = triplet_margin_loss_expand);

static wk_status cosine_embedding_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(cosine_embedding_loss, args);
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *cosines = op_cosine_similarity(s, loss.operands[0], loss.operands[1], -1, 1e-6);
  wk_tensor *target = a->target.tensor, *one = wk_constant(s, 1), *zero = wk_constant(s, 0);
  WK_TRY(s->status);
  WK_REQUIRE(wk_broadcasts_to(target->ndim, target->shape, cosines->ndim, cosines->shape),
             "target must have shape %s, a label for each pair, got %s", WK_SHAPE_OF(cosines),
             WK_SHAPE_OF(target));
  wk_tensor *push = op_clamp_min(s, wk_minus(s, cosines, wk_number(s, a->margin)), zero);
  push = op_where(s, op_eq(s, target, wk_constant(s, -1)), push, zero);
  return wk_emit_loss(s, &loss, op_where(s, op_eq(s, target, one), wk_minus(s, one, cosines), push),
                      NULL);
}

WK_OP(cosine_embedding_loss,
      "(Tensor input1, Tensor input2, Tensor target, float margin = 0, *, {none|mean|sum} "
      "reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "For the cosine of each pair of rows: `1 - cosine` where `target` is 1, and `max(0, cosine - "
      "margin)` where it is -1.",
      .flags = WK_OP_NN, .expand = cosine_embedding_loss_expand);

static wk_status check_batch(const wk_tensor *x, const char *name, const wk_tensor *labels,
                             const char *labels_name) {
  WK_REQUIRE(x->ndim == 2, "%s must have shape [batch, features], got %s", name, WK_SHAPE_OF(x));
  WK_REQUIRE(labels->ndim == 1 && wk_sizes_agree(labels->shape[0], x->shape[0]),
             "%s must have shape %s, got %s", labels_name, wk_format_shape(1, x->shape).text,
             WK_SHAPE_OF(labels));
  return WK_OK;
}

static wk_status npair_loss_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(npair_loss, args);
  wk_loss loss = {.schema = &wk_schema_npair_loss,
                  .reduction = a->reduction,
                  .sample_weight = wk_none(),
                  .loss_weight = a->loss_weight};
  wk_tensor *labels = a->labels.tensor;
  WK_TRY(check_batch(a->anchor.tensor, "anchor", labels, "labels"));
  WK_TRY(check_batch(a->positive.tensor, "positive", labels, "labels"));
  WK_TRY(wk_take_operands(s, &loss, 2, args));
  wk_tensor *anchor = loss.operands[0], *positive = loss.operands[1];
  wk_tensor *alike = op_to_dtype(s, op_eq(s, op_unsqueeze(s, labels, 2), labels), loss.all.dtype);
  wk_tensor *shares = op_div(s, alike, op_sum(s, alike, wk_int(2), true, wk_none()), NULL);
  wk_tensor *losses =
      op_cross_entropy(s, op_matmul(s, anchor, op_t(s, positive)), shares, NULL, -100, "none", 0);
  wk_tensor *sizes = wk_plus(s, sum_squares(s, anchor, false), sum_squares(s, positive, false));
  return wk_emit_loss(s, &loss, op_add(s, losses, sizes, wk_real(a->l2_reg.real / 4)), NULL);
}

WK_OP(npair_loss,
      "(Tensor anchor, Tensor positive, Index labels, float l2_reg = 0.002, *, {none|mean|sum} "
      "reduction = mean, float loss_weight = 1) -> Tensor",
      "The cross-entropy of each anchor's products with all the positives, against those with its "
      "label, plus `l2_reg / 4` times the squared lengths of the pair.",
      .flags = WK_OP_NN, .expand = npair_loss_expand);

/* A centre moves by the sum of its samples' gaps, over one more than their number. */
static void move_centers(wk_scope *s, const wk_center_loss_args *a, wk_tensor *gaps) {
  wk_tensor *centers = op_detach(s, a->centers.tensor), *zero = wk_constant(s, 0);
  wk_value labels = wk_operands(1, &a->target.tensor);
  wk_tensor *shares = wk_constant(s, 1);
  if (wk_given(a->sample_weight)) {
    shares =
        wk_extend_rank(s, op_to_dtype(s, op_detach(s, a->sample_weight.tensor), gaps->dtype), 2);
    gaps = op_where(s, op_logical_not(s, shares), zero, op_mul(s, gaps, shares));
  }
  wk_tensor *counts = op_ones(s, WK_INTS_OF(a->centers.tensor->shape[0], 1), gaps->dtype, NULL);
  op_index_put_(s, counts, labels, shares, true);
  wk_tensor *steps =
      op_div(s, wk_scaled(s, gaps, a->alpha.real), op_index(s, counts, labels), NULL);
  op_index_put_(s, centers, labels, op_to_dtype(s, steps, centers->dtype), true);
}

static wk_status center_loss_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(center_loss, args);
  wk_tensor *x = a->input.tensor, *labels = a->target.tensor, *centers = a->centers.tensor;
  WK_TRY(check_batch(x, "input", labels, "target"));
  WK_REQUIRE(wk_is_integer(labels->dtype), "target must hold integer class labels, got %s",
             wk_dtype_name(labels->dtype));
  WK_REQUIRE(centers->ndim == 2 && wk_sizes_agree(centers->shape[1], x->shape[1]) &&
                 wk_is_float(centers->dtype),
             "centers must be floats of shape [classes, features] for an input of shape %s, got %s "
             "of shape %s",
             WK_SHAPE_OF(x), wk_dtype_name(centers->dtype), WK_SHAPE_OF(centers));
  WK_TRY(wk_check_sample_weight(a->sample_weight, &labels->layout));
  wk_tensor *own = wk_apply(s, &wk_op_embedding, 2, (wk_value[]){a->target, a->centers}, NULL);
  WK_TRY(s->status);
  WK_TRY(wk_take_operands(s, &loss, 2, (wk_value[]){a->input, wk_operand(own)}));
  wk_tensor *gaps = wk_minus(s, loss.operands[0], loss.operands[1]);
  if (a->training.flag) move_centers(s, a, op_detach(s, gaps));
  return wk_emit_loss(s, &loss, wk_scaled(s, sum_squares(s, gaps, false), 0.5), NULL);
}

WK_OP(center_loss,
      "(Tensor input, Index target, Tensor centers, float alpha = 0.5, bool training = false, *, "
      "{none|mean|sum} reduction = mean, Tensor? sample_weight, float loss_weight = 1) -> Tensor",
      "Half the squared distance from each row of `input` to its class's row of `centers`. With "
      "`training`, each centre then moves in place toward its samples, by `alpha` times the sum of "
      "the gaps over one more than their number.",
      .flags = WK_OP_NN | WK_OP_UPDATES, .dtypes = WK_FLOATS, .expand = center_loss_expand);
