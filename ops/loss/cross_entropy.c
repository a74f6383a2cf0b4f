/* Softmax cross-entropy, against class labels or class probabilities. */
#include "ops/loss/loss.h"

enum { DEFAULT_IGNORE_INDEX = -100 };

/* The sum over the classes, each with its weight, and times `factor`. */
static wk_tensor *sum_classes(wk_scope *s, wk_tensor *terms, wk_value weight, double factor) {
  int axis = wk_class_axis(terms->ndim);
  if (wk_given(weight)) {
    wk_tensor *column = op_to_dtype(s, weight.tensor, terms->dtype);
    for (int i = axis + 1; i < terms->ndim; i++) column = op_unsqueeze(s, column, -1);
    terms = op_mul(s, terms, column);
  }
  return op_mul(s, op_sum(s, terms, wk_int(axis + 1), false, wk_none()), wk_constant(s, factor));
}

/* What smoothing gives to each class. */
static double even_share(const wk_cross_entropy_args *a) {
  const wk_tensor *x = a->input.tensor;
  return a->label_smoothing.real / (double)wk_max(1, x->shape[wk_class_axis(x->ndim)]);
}

static wk_tensor *against_probabilities(wk_scope *s, const wk_cross_entropy_args *a,
                                        wk_tensor *log_p) {
  wk_tensor *target = op_to_dtype(s, a->target.tensor, log_p->dtype);
  if (a->label_smoothing.real != 0) {
    target = op_mul(s, target, wk_constant(s, 1 - a->label_smoothing.real));
    target = op_add(s, target, wk_constant(s, even_share(a)), wk_int(1));
  }
  wk_tensor *losses = sum_classes(s, op_mul(s, log_p, target), a->weight, -1);
  return wk_reduce_losses(s, losses, a->reduction, NULL);
}

static wk_tensor *against_labels(wk_scope *s, const wk_cross_entropy_args *a, wk_tensor *log_p) {
  wk_tensor *target = a->target.tensor, *weight = wk_optional_tensor(a->weight);
  int64_t ignored = a->ignore_index.integer;
  wk_tensor *loss = op_nll_loss(s, log_p, target, weight, ignored, a->reduction.string);
  if (a->label_smoothing.real == 0) return loss;

  target = op_to_dtype(s, target, WK_INT64);
  wk_tensor *counts = op_ne(s, target, wk_number(s, a->ignore_index)), *total_weight = NULL;
  wk_tensor *even = sum_classes(s, log_p, a->weight, -even_share(a));
  even = op_where(s, counts, even, wk_constant(s, 0));
  if (wk_is(a->reduction, "mean")) {
    wk_tensor *minus_one =
        op_full(s, wk_ints(0, NULL), wk_constant(s, -1), wk_type(log_p->dtype), NULL);
    total_weight =
        op_nll_loss(s, op_expand_as(s, minus_one, log_p), target, weight, ignored, "sum");
  }
  even = wk_reduce_losses(s, even, a->reduction, total_weight);
  return op_add(s, even, loss, wk_real(1 - a->label_smoothing.real));
}

static wk_status cross_entropy_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(cross_entropy, args);
  wk_tensor *x = a->input.tensor, *target = a->target.tensor;
  double smoothing = a->label_smoothing.real;
  WK_REQUIRE(!(smoothing < 0 || smoothing > 1), "label_smoothing must be from 0 to 1, got %g",
             smoothing);
  WK_TRY(wk_check_scores(x->ndim, x->shape, a->weight));
  bool is_soft = wk_is_float(target->dtype);
  WK_REQUIRE(!is_soft || wk_shapes_agree(&target->layout, &x->layout),
             "target must be integer class labels, or probabilities of shape %s, got floats of "
             "shape %s",
             WK_SHAPE_OF(x), WK_SHAPE_OF(target));
  WK_REQUIRE(!is_soft || wk_sizes_agree(a->ignore_index.integer, DEFAULT_IGNORE_INDEX),
             "ignore_index needs class labels, but target holds probabilities");
  wk_tensor *log_p = op_log_softmax(s, x, wk_class_axis(x->ndim) + 1, wk_none());
  WK_TRY(s->status);
  return wk_emit(s, is_soft ? against_probabilities(s, a, log_p) : against_labels(s, a, log_p));
}

WK_OP(
    cross_entropy,
    "(Tensor input, Index target, Tensor? weight, *, int ignore_index = -100, "
    "{none|mean|sum} reduction = mean, float label_smoothing = 0) -> Tensor",
    "`nll_loss` of the `log_softmax` of the scores in `input`. `target` holds class labels, which "
    "count from 1, or probabilities in the shape of `input`.",
    .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = cross_entropy_expand);
