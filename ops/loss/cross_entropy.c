/* Cross-entropy against class labels or class probabilities. */
#include "ops/loss/loss.h"

enum { DEFAULT_IGNORE_INDEX = -100 };

/* What cross_entropy and nll_loss compare. */
typedef struct guess {
  wk_tensor *scores, *target;
  wk_value weight;
  int64_t ignored;
  double smoothing;
  bool is_probability; /* the scores are not yet logarithms */
} guess;

/* Checks a guess, and cuts off its samples of no weight. */
static wk_status take_guess(wk_scope *s, const wk_loss *loss, guess *g) {
  wk_tensor *x = g->scores, *target = g->target;
  WK_TRY(wk_check_scores(x->ndim, x->shape, g->weight));
  bool is_soft = wk_is_float(target->dtype);
  WK_REQUIRE(!is_soft || wk_shapes_agree(&target->layout, &x->layout),
             "target must be integer class labels, or probabilities of shape %s, got floats of "
             "shape %s",
             WK_SHAPE_OF(x), WK_SHAPE_OF(target));
  WK_REQUIRE(!is_soft || wk_sizes_agree(g->ignored, DEFAULT_IGNORE_INDEX),
             "ignore_index needs class labels, but target holds probabilities");
  wk_layout samples = x->layout;
  wk_layout_remove_axis(&samples, wk_class_axis(x->ndim));
  WK_TRY(wk_check_sample_weight(loss->sample_weight, &samples));
  g->scores = wk_cut_weightless_scores(s, x, loss->sample_weight);
  if (is_soft)
    g->target = wk_cut_weightless_scores(s, op_to_dtype(s, target, x->dtype), loss->sample_weight);
  return s->status;
}

/* Minus the sum over the classes of the logarithms, each by its share and its weight. */
static wk_tensor *sum_classes(wk_scope *s, const guess *g, wk_tensor *shares) {
  wk_tensor *x = g->scores;
  int axis = wk_class_axis(x->ndim);
  if (wk_given(g->weight)) {
    wk_tensor *weight = op_to_dtype(s, g->weight.tensor, x->dtype);
    shares = op_mul(s, shares, wk_extend_rank(s, weight, x->ndim - axis));
  }
  wk_tensor *terms = g->is_probability   ? op_xlogy(s, shares, x)
                     : shares->is_number ? op_mul(s, shares, x)
                                         : wk_share_of(s, shares, x);
  return op_neg(s, wk_sum_along(s, terms, axis + 1));
}

/* What smoothing gives to each class. */
static wk_tensor *even_share(wk_scope *s, const guess *g) {
  int64_t classes = g->scores->shape[wk_class_axis(g->scores->ndim)];
  return wk_constant(s, g->smoothing / (double)wk_max(1, classes));
}

static wk_status against_probabilities(wk_scope *s, const wk_loss *loss, const guess *g) {
  wk_tensor *shares = g->target;
  if (g->smoothing != 0)
    shares = wk_plus(s, wk_scaled(s, shares, 1 - g->smoothing), even_share(s, g));
  return wk_emit_loss(s, loss, sum_classes(s, g, shares), NULL);
}

static wk_status against_labels(wk_scope *s, const wk_loss *loss, const guess *g) {
  wk_tensor *x = g->scores, *target = g->target, *weight = wk_optional_tensor(g->weight);
  if (g->smoothing == 0 && !g->is_probability && !wk_given(loss->sample_weight)) {
    wk_tensor *plain = op_nll_loss(s, x, target, weight, g->ignored, loss->reduction.string);
    return wk_emit(s, wk_scaled(s, plain, loss->loss_weight.real));
  }
  wk_tensor *minus_one = op_full(s, wk_ints(0, NULL), wk_constant(s, -1), wk_type(x->dtype), NULL);
  wk_tensor *weights =
      op_nll_loss(s, op_expand_as(s, minus_one, x), target, weight, g->ignored, "none");
  wk_tensor *losses =
      op_nll_loss(s, x, target, g->is_probability ? NULL : weight, g->ignored, "none");
  if (g->is_probability) losses = op_neg(s, op_xlogy(s, weights, op_neg(s, losses)));
  if (g->smoothing != 0) {
    wk_tensor *counts =
        op_ne(s, op_to_dtype(s, target, WK_INT64), wk_number(s, wk_int(g->ignored)));
    wk_tensor *even = op_where(s, counts, sum_classes(s, g, even_share(s, g)), wk_constant(s, 0));
    losses = op_add(s, even, losses, wk_real(1 - g->smoothing));
  }
  return wk_emit_loss(s, loss, losses, wk_sum_all(s, weights));
}

static wk_status judge(wk_scope *s, const wk_loss *loss, const guess *g) {
  WK_TRY(s->status);
  return wk_is_float(g->target->dtype) ? against_probabilities(s, loss, g)
                                       : against_labels(s, loss, g);
}

wk_status wk_expand_nll_loss(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(nll_loss, args);
  guess g = {a->input.tensor,           a->target.tensor, a->weight, a->ignore_index.integer, 0,
             a->from_probabilities.flag};
  WK_TRY(take_guess(s, &loss, &g));
  return judge(s, &loss, &g);
}

/* Moves the classes from `dim` to where the losses expect them. */
static wk_status move_classes(wk_scope *s, guess *g, wk_value dim) {
  int axis;
  WK_TRY(wk_axis(dim.integer, g->scores->ndim, &axis));
  if (g->scores->ndim < 2) return WK_OK;
  if (wk_is_float(g->target->dtype) && g->target->ndim == g->scores->ndim)
    g->target = op_movedim(s, g->target, dim, wk_int(2));
  g->scores = op_movedim(s, g->scores, dim, wk_int(2));
  return s->status;
}

/* Classes that came last are left there for softmax, which then needs no copy. */
static wk_tensor *log_probabilities(wk_scope *s, wk_tensor *x, wk_value dim) {
  if (!wk_given(dim) || x->ndim < 3)
    return op_log_softmax(s, x, wk_class_axis(x->ndim) + 1, wk_none());
  wk_tensor *log_p = op_log_softmax(s, op_movedim(s, x, wk_int(2), dim), dim.integer, wk_none());
  return op_movedim(s, log_p, dim, wk_int(2));
}

static wk_status cross_entropy_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(cross_entropy, args);
  guess g = {a->input.tensor,         a->target.tensor,        a->weight,
             a->ignore_index.integer, a->label_smoothing.real, false};
  WK_REQUIRE(!(g.smoothing < 0 || g.smoothing > 1), "label_smoothing must be from 0 to 1, got %g",
             g.smoothing);
  if (wk_given(a->dim)) WK_TRY(move_classes(s, &g, a->dim));
  WK_TRY(take_guess(s, &loss, &g));
  g.scores = log_probabilities(s, g.scores, a->dim);
  return judge(s, &loss, &g);
}

WK_OP(
    cross_entropy,
    "(Tensor input, Index target, Tensor? weight, *, int ignore_index = -100, "
    "{none|mean|sum} reduction = mean, float label_smoothing = 0, **, Dim? dim, Tensor? "
    "sample_weight, float loss_weight = 1) -> Tensor",
    "`nll_loss` of the `log_softmax` of the scores in `input`. `target` holds class labels, which "
    "count from 1, or probabilities in the shape of `input`. The classes lie along `dim`, which is "
    "2 unless `input` is a vector.",
    .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = cross_entropy_expand);

/* At 1 and -1 the angle has an infinite slope, so those cosines get no gradient. */
static wk_tensor *with_margins(wk_scope *s, const wk_margin_cross_entropy_args *a,
                               wk_tensor *cosines) {
  if (a->margin1.real != 1 || a->margin2.real != 0) {
    wk_tensor *inside = op_open_clamp(s, cosines, wk_constant(s, -1), wk_constant(s, 1));
    wk_tensor *angles = wk_scaled(s, op_acos(s, inside), a->margin1.real);
    cosines = op_cos(s, wk_plus(s, angles, wk_number(s, a->margin2)));
  }
  return wk_minus(s, cosines, wk_number(s, a->margin3));
}

static wk_status margin_cross_entropy_expand(wk_scope *s, const wk_value *args) {
  WK_LOSS_ARGS(margin_cross_entropy, args);
  WK_TRY(wk_take_scores(s, &loss, args, wk_none()));
  wk_tensor *x = loss.operands[0], *one = wk_number(s, wk_int(1));
  int dim = wk_class_axis(x->ndim) + 1;
  /* Labels below 1 change nothing here, and the loss then ignores or refuses them. */
  wk_tensor *labels = op_unsqueeze(s, loss.operands[1], dim),
            *places = op_clamp_min(s, labels, one);
  wk_tensor *own = op_gather(s, x, dim, places, "raise");
  own = op_where(s, op_ge(s, labels, one), with_margins(s, a, own), own);
  x = wk_scaled(s, op_scatter(s, x, dim, places, own, NULL), a->scale.real);
  guess g = {op_log_softmax(s, x, dim, wk_none()),
             loss.operands[1],
             wk_none(),
             DEFAULT_IGNORE_INDEX,
             0,
             false};
  WK_TRY(judge(s, &loss, &g));
  return a->return_softmax.flag ? wk_emit(s, op_exp(s, g.scores)) : WK_OK;
}

WK_OP(margin_cross_entropy,
      "(Tensor input, Index target, float margin1 = 1, float margin2 = 0.5, float margin3 = 0, "
      "float scale = 64, *, bool return_softmax = false, {none|mean|sum} reduction = mean, Tensor? "
      "sample_weight, float loss_weight = 1) -> (Tensor loss, Tensor softmax)",
      "`cross_entropy` of `scale` times the cosines in `input`, where that of the right class "
      "becomes `cos(margin1 * angle + margin2) - margin3`, as in SphereFace, ArcFace and CosFace. "
      "The probabilities follow if asked for.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = margin_cross_entropy_expand);

static wk_status label_smooth_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(label_smooth, args);
  wk_tensor *x = a->input.tensor, *prior = wk_optional_tensor(a->prior_dist);
  double epsilon = a->epsilon.real;
  WK_REQUIRE(!(epsilon < 0 || epsilon > 1), "epsilon must be from 0 to 1, got %g", epsilon);
  WK_REQUIRE(x->ndim > 0, "input must have a dim of classes, got shape []");
  WK_REQUIRE(!prior || wk_broadcasts_to(prior->ndim, prior->shape, x->ndim, x->shape),
             "prior_dist must broadcast to %s, got shape %s", WK_SHAPE_OF(x), WK_SHAPE_OF(prior));
  if (!wk_is_float(x->dtype)) x = op_to_dtype(s, x, WK_FLOAT32);
  WK_TRY(s->status);
  prior = prior ? op_to_dtype(s, prior, x->dtype)
                : wk_constant(s, 1 / (double)wk_max(1, x->shape[x->ndim - 1]));
  return wk_emit(s, op_lerp(s, x, prior, wk_number(s, a->epsilon)));
}

WK_OP(label_smooth, "(Tensor input, Tensor? prior_dist, float epsilon = 0.1) -> Tensor",
      "Mixes `epsilon` of a prior into one-hot labels. Unless given, it is even over the last dim.",
      .flags = WK_OP_NN, .expand = label_smooth_expand);
