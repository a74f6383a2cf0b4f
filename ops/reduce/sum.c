/* Sums, means and products. */
#include "generated/ops.h"
#include "ops/reduce/reduction.h"

static wk_status sum_infer(wk_inference *inf) {
  WK_ARGS(sum, inf->args);
  wk_dtype source = a->input.tensor->dtype;
  wk_dtype dtype = wk_dtype_or(a->dtype, wk_is_float(source) ? source : WK_INT64);
  /* The kernel widens as it reads, but a cast that loses something must come first. */
  if (dtype != source && wk_promote(source, dtype) != dtype)
    wk_need(inf, &a->input, dtype, WK_ANY_STRIDES);
  return wk_reduction_infer(inf, a->keepdim, dtype);
}

static void spread(wk_scope *s, wk_backward *b, wk_tensor *share) {
  wk_give(b, &b->args[0], op_expand(s, wk_unreduce(s, b, share), wk_shape_of(b->args[0].tensor)));
}

static void sum_grad(wk_scope *s, wk_backward *b) { spread(s, b, b->grad[0]); }

WK_OP(sum, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The sum over all or the given dims; int64 for integers and bools.", .infer = sum_infer,
      .prepare = wk_reduction_prepare, .grad = sum_grad, WK_REDUCES(WK_REDUCE_SUM));

static wk_status mean_infer(wk_inference *inf) {
  WK_ARGS(mean, inf->args);
  wk_dtype dtype = wk_dtype_or(a->dtype, a->input.tensor->dtype);
  WK_REQUIRE(wk_is_float(dtype), "%s must be floating-point, got %s",
             wk_given(a->dtype) ? "dtype" : "input or dtype", wk_dtype_name(dtype));
  return sum_infer(inf);
}

static void mean_grad(wk_scope *s, wk_backward *b) {
  double count = (double)wk_reduced_count(b->op, b->args);
  spread(s, b, op_div(s, b->grad[0], wk_constant(s, count), NULL));
}

WK_OP(mean, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The mean over all or the given dims. Integers need a float `dtype`.", .infer = mean_infer,
      .prepare = wk_reduction_prepare, .grad = mean_grad, WK_REDUCES(WK_REDUCE_MEAN));

/* The product of the other elements: one dim at a time, those before times those after. Nothing is
 * divided out, so derivatives of every order are right at zeros. */
static void prod_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(prod, b->args);
  wk_tensor *x = op_to_dtype(s, op_to_dtype(s, a->input.tensor, b->grad[0]->dtype), WK_FLOAT64);
  wk_tensor *others = NULL;
  unsigned axes = wk_reduced_axes(b->op, b->args);
  for (int axis = x->ndim - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    wk_value dim = wk_int(axis + 1);
    wk_tensor *in_line = op_mul(s, op_cumprod(s, x, dim, wk_none(), true, false),
                                op_cumprod(s, x, dim, wk_none(), true, true));
    others = others ? op_mul(s, others, in_line) : in_line;
    x = op_prod(s, x, dim, true, wk_none());
  }
  wk_tensor *grad = wk_unreduce(s, b, b->grad[0]);
  wk_give(b, &a->input, others ? op_mul(s, grad, others) : grad);
}

WK_OP(prod, "(Tensor input, Dim[]? dim, bool keepdim = false, *, Dtype? dtype) -> Tensor",
      "The product over all or the given dims; int64 for integers and bools.", .infer = sum_infer,
      .prepare = wk_reduction_prepare, .grad = prod_grad, .reads = "input: input",
      WK_REDUCES(WK_REDUCE_PROD));

static wk_status logsumexp_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(logsumexp, args);
  wk_dtype dtype = wk_is_float(a->input.tensor->dtype) ? a->input.tensor->dtype : WK_FLOAT32;
  wk_tensor *x = op_to_dtype(s, a->input.tensor, wk_compute_type(dtype)), *peak = wk_constant(s, 0);
  if (x->numel != 0) {
    wk_tensor *largest = op_amax(s, op_detach(s, x), a->dim, true);
    peak = op_where(s, op_isinf(s, largest), peak, largest);
  }
  wk_tensor *sum = op_sum(s, op_exp(s, op_sub(s, x, peak, wk_int(1))), a->dim, true, wk_none());
  wk_tensor *result = op_add(s, op_log(s, sum), peak, wk_int(1));
  if (!a->keepdim.flag) result = op_squeeze(s, result, a->dim.count > 0 ? a->dim : wk_none());
  return wk_emit(s, op_to_dtype(s, result, dtype));
}

WK_OP(logsumexp, "(Tensor input, Dim[] dim, bool keepdim = false) -> Tensor",
      "`log(sum(exp(input)))` over the given dims, without overflow on the way.",
      .expand = logsumexp_expand);
