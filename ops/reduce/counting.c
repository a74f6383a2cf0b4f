/* Counting integers, and values in bins. Weights are totalled in float64. */
#include "ops/reduce/counting.h"

#include <math.h>

#include "generated/ops.h"
#include "ops/index/picking.h"
#include "tensor/convert.h"

enum { DEFAULT_BINS = 100, CHUNK = 256 };

wk_value wk_group_count(wk_scope *s, wk_tensor *ids, int64_t least) {
  wk_tensor *floor =
      op_full(s, WK_INTS_OF(1), wk_number(s, wk_int(least)), wk_type(WK_INT64), NULL);
  wk_tensor *parts[] = {op_to_dtype(s, ids, WK_INT64), floor};
  return wk_operand(op_amax(s, op_cat(s, wk_operands(2, parts), 1), wk_none(), false));
}

static wk_status check_weights(const wk_tensor *x, wk_value weights, const char *name) {
  WK_REQUIRE(!wk_given(weights) || wk_shapes_agree(&x->layout, &weights.tensor->layout),
             "%s must have the shape of input, %s, got %s", name, WK_SHAPE_OF(x),
             WK_SHAPE_OF(weights.tensor));
  return WK_OK;
}

/* ---- bincount ---- */

static wk_status bincount_infer(wk_inference *inf) {
  WK_ARGS(bincount, inf->args);
  const wk_tensor *x = a->input.tensor, *weights = wk_optional_tensor(a->weights);
  WK_TRY(wk_check_positions(x, "input"));
  WK_REQUIRE(x->ndim == 1, "input must be a vector, got shape %s", WK_SHAPE_OF(x));
  WK_TRY(check_weights(x, a->weights, "weights"));
  int64_t least = a->minlength.integer, length = wk_given(a->length) ? a->length.integer : least;
  WK_REQUIRE(!wk_known(least) || least >= 0, "minlength must not be negative, got %" PRId64, least);
  WK_REQUIRE(!wk_known(length) || length >= wk_max(0, least),
             "length must be at least minlength, got %" PRId64, length);
  WK_REQUIRE(!wk_given(a->length) || length != 0 || x->numel <= 0,
             "length is 0, but input has elements");
  if (!wk_given(a->length) || (weights && weights->dtype != WK_FLOAT64)) return wk_decline(inf);
  wk_need(inf, &a->input, WK_INT64, WK_CONTIGUOUS);
  wk_need(inf, &a->weights, WK_FLOAT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, weights ? WK_FLOAT64 : WK_INT64, 1, &length);
  return WK_OK;
}

static wk_status bincount_kernel(const wk_call *call) {
  WK_ARGS(bincount, call->args);
  const int64_t *ids = a->input.tensor->data;
  const double *weights = wk_data_of(a->weights);
  void *bins = call->out[0]->data;
  int64_t count = a->input.tensor->numel, length = call->out[0]->numel;
  memset(bins, 0, length * sizeof(int64_t));
  for (int64_t i = 0; i < count; i++) {
    WK_TRY(wk_check_id(ids[i], length, "value"));
    if (weights)
      ((double *)bins)[ids[i] - 1] += weights[i];
    else
      ((int64_t *)bins)[ids[i] - 1]++;
  }
  return WK_OK;
}

static wk_status bincount_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(bincount, args);
  wk_tensor *x = a->input.tensor, *weights = wk_optional_tensor(a->weights);
  /* A kernel without results would not run, and so not refuse a 0. */
  int64_t least = a->minlength.integer == 0 && x->numel != 0 ? 1 : a->minlength.integer;
  wk_value plain[] = {a->input, wk_operand(weights ? op_to_dtype(s, weights, WK_FLOAT64) : NULL),
                      wk_int(0), wk_given(a->length) ? a->length : wk_group_count(s, x, least)};
  wk_tensor *bins = wk_apply(s, &wk_op_bincount, WK_LENGTH(plain), plain, NULL);
  return wk_emit(s,
                 weights && weights->dtype == WK_FLOAT32 ? op_to_dtype(s, bins, WK_FLOAT32) : bins);
}

static void bincount_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(bincount, b->args);
  wk_give(b, &a->weights, op_index_select(s, b->grad[0], 1, a->input.tensor, NULL));
}

WK_OP(bincount, "(Index input, Tensor? weights, int minlength = 0, *, int? length) -> Tensor",
      "Element `i` is how often `i` occurs in a vector of positions, or the sum of its `weights`. "
      "`length` fixes the size of the result, which otherwise depends on the values.",
      .infer = bincount_infer, .kernel = bincount_kernel, .expand = bincount_expand,
      .grad = bincount_grad, .reads = "weights: input");

/* ---- Histograms ---- */

static wk_status edges_infer(wk_inference *inf) {
  WK_ARGS(bin_edges, inf->args);
  const wk_tensor *range = a->range.tensor;
  int64_t bins = a->bins.integer;
  WK_REQUIRE(range->ndim == 1 && wk_sizes_agree(range->numel, 2),
             "range must be two numbers, got shape %s", WK_SHAPE_OF(range));
  WK_REQUIRE(!wk_known(bins) || bins > 0, "bins must be positive, got %" PRId64, bins);
  wk_need(inf, &a->range, WK_FLOAT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_FLOAT64, 1, (int64_t[]){wk_size_add(bins, 1)});
  return WK_OK;
}

static wk_status edges_kernel(const wk_call *call) {
  WK_ARGS(bin_edges, call->args);
  const double *range = a->range.tensor->data;
  double low = range[0], high = range[1], *edges = call->out[0]->data;
  WK_REQUIRE(isfinite(low) && isfinite(high) && low <= high,
             "the range must be finite and ascending, got %g to %g", low, high);
  if (low == high) low -= a->margin.real, high += a->margin.real;
  int64_t bins = a->bins.integer;
  /* In halves, whose difference cannot overflow. */
  double step = (high / 2 - low / 2) / (double)bins;
  for (int64_t i = 0; i < bins; i++) edges[i] = 2 * (low / 2 + (double)i * step);
  edges[0] = low, edges[bins] = high;
  return WK_OK;
}

WK_OP(bin_edges, "(Tensor range, int bins, float margin) -> Tensor",
      "The edges of equal bins. A range without width gets `margin` on each side.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = edges_infer, .kernel = edges_kernel);

static wk_status totals_infer(wk_inference *inf) {
  WK_ARGS(bin_totals, inf->args);
  const wk_tensor *x = a->input.tensor, *edges = a->edges.tensor;
  WK_REQUIRE(edges->ndim == 1 && edges->numel != 0 && edges->numel != 1,
             "bins must be a count or a vector of two or more edges, got shape %s",
             WK_SHAPE_OF(edges));
  WK_TRY(check_weights(x, a->weight, "weight"));
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_need(inf, &a->edges, WK_FLOAT64, WK_CONTIGUOUS);
  wk_need(inf, &a->weight, WK_FLOAT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_FLOAT64, 1, (int64_t[]){wk_size_add(edges->shape[0], -1)});
  return WK_OK;
}

/* `x` lies within the edges. The guess is right for nearly every value if the bins are equal. */
static int64_t bin_of(double x, const double *edges, int64_t bins, double bins_per_unit) {
  double guess = (x - edges[0]) * bins_per_unit;
  int64_t bin = guess < (double)bins ? (int64_t)guess : bins - 1;
  if (edges[bin] <= x && x < edges[bin + 1]) return bin;
  for (bin = 0; bins > 1; bins -= bins / 2) bin += edges[bin + bins / 2] <= x ? bins / 2 : 0;
  return bin;
}

static wk_status totals_kernel(const wk_call *call) {
  WK_ARGS(bin_totals, call->args);
  const wk_tensor *x = a->input.tensor;
  const double *edges = a->edges.tensor->data, *weights = wk_data_of(a->weight);
  double *totals = call->out[0]->data, values[CHUNK];
  int64_t bins = call->out[0]->numel, size = wk_dtype_size(x->dtype);
  for (int64_t i = 0; i < bins; i++) {
    WK_REQUIRE(edges[i] <= edges[i + 1], "the edges of the bins must ascend, got %g before %g",
               edges[i], edges[i + 1]);
    totals[i] = 0;
  }
  double low = edges[0], high = edges[bins], bins_per_unit = (double)bins / fabs(high - low);
  for (int64_t first = 0; first < x->numel; first += CHUNK) {
    int64_t count = wk_min(CHUNK, x->numel - first);
    wk_convert(values, WK_FLOAT64, sizeof *values, (char *)x->data + first * size, x->dtype, size,
               count);
    for (int64_t i = 0; i < count; i++)
      if (values[i] >= low && values[i] <= high)
        totals[bin_of(values[i], edges, bins, bins_per_unit)] += weights ? weights[first + i] : 1;
  }
  return WK_OK;
}

WK_OP(bin_totals, "(Tensor input, Tensor edges, Tensor? weight) -> Tensor",
      "The count or weight of the elements in each bin.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = totals_infer, .kernel = totals_kernel);

static wk_dtype histogram_dtype(const wk_tensor *x) {
  return wk_is_float(x->dtype) ? x->dtype : WK_FLOAT64;
}

/* Without a `range`, that of the elements. Edges are rounded as the elements were. */
static wk_tensor *equal_bins(wk_scope *s, wk_tensor *x, wk_tensor *range, wk_value bins,
                             double margin) {
  if (!range && x->numel == 0) range = op_linspace(s, 0, 1, 2, WK_FLOAT64, NULL);
  if (!range) {
    wk_aminmax_results ends = op_aminmax(s, op_detach(s, x), wk_none(), false);
    range = op_stack(s, wk_operands(2, (wk_tensor *[]){ends.min, ends.max}), 1);
  }
  wk_value given[] = {wk_operand(range), bins, wk_real(margin)};
  wk_tensor *edges = wk_apply(s, &wk_op_bin_edges, WK_LENGTH(given), given, NULL);
  return op_to_dtype(s, edges, wk_compute_type(histogram_dtype(x)));
}

static wk_status histc_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(histc, args);
  wk_tensor *x = a->input.tensor, *range = NULL;
  if (a->min.real != a->max.real) {
    wk_tensor *ends[2];
    for (int i = 0; i < 2; i++)
      ends[i] =
          op_full(s, WK_INTS_OF(1), wk_number(s, i ? a->max : a->min), wk_type(WK_FLOAT64), NULL);
    range = op_cat(s, wk_operands(2, ends), 1);
  }
  wk_tensor *totals = op_bin_totals(s, x, equal_bins(s, x, range, a->bins, 1), NULL);
  return wk_emit(s, op_to_dtype(s, totals, histogram_dtype(x)));
}

WK_OP(histc, "(Tensor input, int bins = 100, float min = 0, float max = 0) -> Tensor",
      "The counts in equal bins from `min` to `max`, or over the elements' range if those are "
      "equal; float64 for integers. Elements outside, and NaN, are left out.",
      .flags = WK_OP_NO_GRADIENT, .expand = histc_expand);

static wk_tensor *as_density(wk_scope *s, wk_tensor *totals, wk_tensor *edges) {
  edges = op_to_dtype(s, edges, WK_FLOAT64);
  wk_tensor *widths =
      op_sub(s, op_slice(s, edges, 1, 2, -1, 1), op_slice(s, edges, 1, 1, -2, 1), wk_int(1));
  wk_tensor *shares = op_div(s, totals, op_sum(s, totals, wk_none(), false, wk_none()), NULL);
  return op_div(s, shares, widths, NULL);
}

static wk_status histogram_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(histogram, args);
  wk_tensor *x = a->input.tensor, *edges = wk_optional_tensor(a->bins);
  if (edges && edges->ndim > 0) {
    WK_REQUIRE(!wk_given(a->range), "range goes with a count of bins, not with their edges");
    edges = op_clone(s, op_detach(s, edges), NULL);
  } else {
    edges =
        equal_bins(s, x, wk_optional_tensor(a->range), edges ? a->bins : wk_int(DEFAULT_BINS), 0.5);
  }
  wk_tensor *totals = op_bin_totals(s, x, edges, wk_optional_tensor(a->weight));
  if (a->density.flag) totals = as_density(s, totals, edges);
  wk_emit(s, op_to_dtype(s, totals, histogram_dtype(x)));
  return wk_emit(s, op_to_dtype(s, edges, histogram_dtype(x)));
}

WK_OP(histogram,
      "(Tensor input, Tensor? bins, *, Tensor? range, Tensor? weight, bool density = false) -> "
      "(Tensor hist, Tensor bin_edges)",
      "The count or `weight` in each bin, and the edges. `bins` is the edges, or how many equal "
      "bins (100) cover `range`, which is that of the elements unless given. A bin has its lower "
      "edge, and the last has both. With `density`, the area is 1.",
      .flags = WK_OP_TAKES_NUMBERS | WK_OP_NO_GRADIENT, .expand = histogram_expand);
