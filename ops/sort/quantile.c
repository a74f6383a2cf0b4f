/* Medians and quantiles. */
#include <math.h>

#include "generated/ops.h"
#include "ops/sort/ranking.h"

/* ---- Medians. The two ops have the same arguments. ---- */

static wk_ranking read_median(const wk_value *args) {
  WK_ARGS(median, args);
  return (wk_ranking){WK_RANK_MEDIAN, a->dim.integer, .keepdim = a->keepdim.flag};
}

static wk_ranking read_nanmedian(const wk_value *args) {
  wk_ranking ranking = read_median(args);
  ranking.rule = WK_RANK_MEDIAN_OF_NUMBERS;
  return ranking;
}

static wk_status median_infer(wk_inference *inf) {
  WK_ARGS(median, inf->args);
  return wk_given(a->dim) ? wk_ranking_infer(inf) : wk_decline(inf);
}

/* Here equal elements share the gradient, as they do in `amax`. */
static wk_status overall_median(wk_scope *s, const wk_op *op, const wk_value *args) {
  WK_ARGS(median, args);
  WK_REQUIRE(!a->keepdim.flag, "keepdim needs a dim");
  wk_tensor *x = op_flatten(s, a->input.tensor, 1, -1), *found[2];
  if (x->numel == 0 && wk_is_float(x->dtype)) {
    wk_emit(s, op_mean(s, x, wk_none(), false, wk_none()));
    return wk_emit(s, op_zeros(s, wk_ints(0, NULL), WK_INT64, NULL));
  }
  wk_apply_many(s, op, 2, (wk_value[]){wk_operand(op_detach(s, x)), wk_int(1)}, NULL, 2, found);
  if (wk_requires_grad(x)) {
    wk_tensor *both_nan = op_logical_and(s, op_isnan(s, x), op_isnan(s, found[0]));
    wk_tensor *hits = op_logical_or(s, op_eq(s, x, found[0]), both_nan);
    found[0] = op_amax(s, op_where(s, hits, x, wk_constant(s, -INFINITY)), wk_none(), false);
  }
  wk_emit(s, found[0]);
  return wk_emit(s, found[1]);
}

static wk_status median_expand(wk_scope *s, const wk_value *args) {
  return overall_median(s, &wk_op_median, args);
}

WK_OP(median, "(Tensor input, Dim? dim, bool keepdim = false) -> (Tensor values, Tensor indices)",
      "The lower median along `dim` or overall, or the first NaN, and its position.",
      .flags = WK_OP_INTERNAL, .infer = median_infer, .expand = median_expand,
      .grad = wk_ranking_grad, .reads = "input: indices", WK_RANKS(read_median));

static wk_status nanmedian_expand(wk_scope *s, const wk_value *args) {
  return overall_median(s, &wk_op_nanmedian, args);
}

WK_OP(nanmedian,
      "(Tensor input, Dim? dim, bool keepdim = false) -> (Tensor values, Tensor indices)",
      "`median` of the elements that are not NaN.", .flags = WK_OP_INTERNAL, .infer = median_infer,
      .expand = nanmedian_expand, .grad = wk_ranking_grad, .reads = "input: indices",
      WK_RANKS(read_nanmedian));

/* ---- Quantiles. The two ops have the same arguments. ---- */

static wk_status fractions_infer(wk_inference *inf) {
  const wk_tensor *q = inf->args[0].tensor;
  wk_need(inf, &inf->args[0], WK_FLOAT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_FLOAT64, q->ndim, q->shape);
  return WK_OK;
}

static wk_status fractions_kernel(const wk_call *call) {
  const double *q = call->args[0].tensor->data;
  double *checked = call->out[0]->data;
  for (int64_t i = 0; i < call->out[0]->numel; i++) {
    WK_REQUIRE(q[i] >= 0 && q[i] <= 1, "%s must be from 0 to 1, got %g", call->args[1].string,
               q[i]);
    checked[i] = q[i];
  }
  return WK_OK;
}

WK_OP(checked_fractions, "(Tensor input, str name) -> Tensor",
      "`input` in float64; an error that gives `name` unless it lies from 0 to 1.",
      .flags = WK_OP_INTERNAL | WK_OP_TAKES_NUMBERS, .infer = fractions_infer,
      .kernel = fractions_kernel, .grad = wk_pass_gradient);

/* For each line in the last dim and each fraction, a rank from 0 among the numbers in it. */
static wk_tensor *ranks_of(wk_scope *s, wk_tensor *q, wk_tensor *is_nan) {
  wk_tensor *numbers = op_sum(s, op_logical_not(s, is_nan), wk_int(-1), true, wk_none());
  wk_tensor *last = op_relu(s, op_sub(s, numbers, wk_number(s, wk_int(1)), wk_int(1)));
  wk_tensor *ranks = op_mul(s, op_flatten(s, op_checked_fractions(s, q, "q"), 1, -1), last);
  /* Rounding as `q` was rounded puts a tenth of ten at one, not just past it. */
  bool is_coarse = q->dtype != WK_FLOAT64 && wk_line_length(is_nan, -1) <= 1 << 24;
  return is_coarse ? op_to_dtype(s, op_to_dtype(s, ranks, WK_FLOAT32), WK_FLOAT64) : ranks;
}

static wk_tensor *at_ranks(wk_scope *s, wk_tensor *sorted, wk_tensor *ranks) {
  wk_tensor *positions = op_add(s, ranks, wk_constant(s, 1), wk_int(1));
  return op_to_dtype(s, op_gather(s, sorted, -1, op_to_dtype(s, positions, WK_INT64), NULL),
                     WK_FLOAT64);
}

static wk_tensor *interpolate(wk_scope *s, wk_tensor *sorted, wk_tensor *ranks, wk_value how) {
  wk_tensor *plain = op_detach(s, ranks), *floor = op_floor(s, plain);
  if (wk_is(how, "nearest")) return at_ranks(s, sorted, op_round(s, plain));
  if (wk_is(how, "lower")) return at_ranks(s, sorted, floor);
  wk_tensor *above = at_ranks(s, sorted, op_ceil(s, plain));
  if (wk_is(how, "higher")) return above;
  wk_tensor *below = at_ranks(s, sorted, floor);
  wk_tensor *weight = wk_is(how, "linear")
                          ? op_sub(s, ranks, floor, wk_int(1))
                          : op_full_like(s, floor, wk_constant(s, 0.5), wk_none(), NULL, NULL);
  wk_tensor *stays_infinite = op_logical_and(s, op_isinf(s, below), op_eq(s, below, above));
  return op_where(s, stays_infinite, below, op_lerp(s, below, above, weight));
}

static wk_status emit_quantiles(wk_scope *s, const wk_value *args, bool skips_nan) {
  WK_ARGS(quantile, args);
  wk_tensor *x = a->input.tensor, *q = a->q.tensor;
  int axis = 0;
  WK_REQUIRE(q->ndim <= 1, "q must be a number or a vector, got shape %s", WK_SHAPE_OF(q));
  if (wk_given(a->dim)) WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  bool is_overall = !wk_given(a->dim) || x->ndim == 0;
  wk_tensor *lines =
      is_overall ? op_flatten(s, x, 1, -1) : op_movedim(s, x, wk_int(axis + 1), wk_int(-1));
  WK_REQUIRE(wk_line_length(lines, -1) != 0, "there is nothing to pick from: input has shape %s",
             WK_SHAPE_OF(x));
  wk_tensor *is_nan = op_isnan(s, lines), *sorted = op_sort(s, lines, -1, false, false).values;
  wk_tensor *result = interpolate(s, sorted, ranks_of(s, q, is_nan), a->interpolation);
  if (!skips_nan)
    result = op_where(s, op_any(s, is_nan, wk_int(-1), true), wk_constant(s, NAN), result);
  result =
      q->ndim == 0 ? op_select(s, result, -1, 1) : op_movedim(s, result, wk_int(-1), wk_int(1));
  for (int i = 0; a->keepdim.flag && i < (is_overall ? x->ndim : 1); i++)
    result = op_unsqueeze(s, result, q->ndim + axis + 1);
  return wk_emit(s, op_contiguous(s, op_to_dtype(s, result, x->dtype), NULL));
}

static wk_status quantile_expand(wk_scope *s, const wk_value *args) {
  return emit_quantiles(s, args, false);
}

WK_OP(quantile,
      "(Tensor input, Tensor q, Dim? dim, bool keepdim = false, *, "
      "{linear|lower|higher|midpoint|nearest} interpolation = linear) -> Tensor",
      "The value at the fraction `q` of the way through the sorted elements, along `dim` or "
      "overall. A vector `q` gives the result a new first dim.",
      .flags = WK_OP_TAKES_NUMBERS, .dtypes = WK_FLOATS, .expand = quantile_expand);

static wk_status nanquantile_expand(wk_scope *s, const wk_value *args) {
  return emit_quantiles(s, args, true);
}

WK_OP(nanquantile,
      "(Tensor input, Tensor q, Dim? dim, bool keepdim = false, *, "
      "{linear|lower|higher|midpoint|nearest} interpolation = linear) -> Tensor",
      "`quantile` of the elements that are not NaN.", .flags = WK_OP_TAKES_NUMBERS,
      .dtypes = WK_FLOATS, .expand = nanquantile_expand);
