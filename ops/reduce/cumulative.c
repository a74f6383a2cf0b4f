/* Running sums, products and extremes. No gradient divides, so zeros need no special case. */
#include <math.h>

#include "cpu/scan.h"
#include "generated/ops.h"

#define SCANS(scanner) .detail = (&(const wk_scanner){scanner})

static wk_status infer_along(wk_inference *inf, wk_dtype read_as, wk_dtype result) {
  const wk_tensor *x = inf->args[0].tensor;
  wk_need(inf, &inf->args[0], read_as, WK_CONTIGUOUS);
  wk_set_output(inf, 0, result, x->ndim, x->shape);
  return wk_axis(inf->args[1].integer, x->ndim, &(int){0});
}

/* Each op here starts with the input and the dim. */
static wk_status run(const wk_call *call, wk_scan scan) {
  const wk_tensor *x = call->args[0].tensor;
  int axis;
  WK_TRY(wk_axis(call->args[1].integer, x->ndim, &axis));
  scan.dtype = x->dtype;
  scan.outer = wk_size_product(axis, x->shape);
  scan.size = x->ndim > 0 ? x->shape[axis] : 1;
  scan.inner = x->numel / (scan.outer * scan.size);
  scan.input = x->data;
  scan.output = call->out[0]->data;
  wk_scan_run(&scan, call->threads);
  return WK_OK;
}

/* ---- The recurrence behind the gradients. Run the other way, it is its own transpose. ---- */

static wk_status linear_infer(wk_inference *inf) {
  WK_ARGS(linear_scan, inf->args);
  const wk_tensor *x = a->input.tensor;
  WK_REQUIRE(wk_shapes_agree(&x->layout, &a->factors.tensor->layout),
             "factors must have the shape of input");
  wk_need(inf, &a->factors, x->dtype, WK_CONTIGUOUS);
  return infer_along(inf, x->dtype, x->dtype);
}

static wk_status linear_kernel(const wk_call *call) {
  WK_ARGS(linear_scan, call->args);
  return run(call, (wk_scan){.scanner = WK_SCAN_LINEAR,
                             .exclusive = true,
                             .reverse = a->reverse.flag,
                             .factors = a->factors.tensor->data});
}

static void linear_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(linear_scan, b->args);
  wk_tensor *back =
      op_linear_scan(s, b->grad[0], a->dim.integer, a->factors.tensor, !a->reverse.flag);
  wk_give(b, &a->input, back);
  if (wk_wants(b, &a->factors)) wk_give(b, &a->factors, op_mul(s, back, b->out[0]));
}

WK_OP(linear_scan, "(Tensor input, Dim dim, Tensor factors, bool reverse = false) -> Tensor",
      "Along `dim`, the state before each step of `state = factors * state + input`, from 0.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = linear_infer,
      .kernel = linear_kernel, .grad = linear_grad,
      .reads = "input: factors, factors: factors result");

/* ---- Totals. The three ops have the same arguments. ---- */

static wk_dtype total_dtype(const wk_op *op, const wk_value *args) {
  WK_ARGS(cumsum, args);
  wk_dtype source = a->input.tensor->dtype;
  wk_dtype for_integers = op == &wk_op_logcumsumexp ? WK_FLOAT32 : WK_INT64;
  return wk_dtype_or(a->dtype, wk_is_float(source) ? source : for_integers);
}

static wk_status total_infer(wk_inference *inf) {
  WK_ARGS(cumsum, inf->args);
  wk_dtype dtype = total_dtype(inf->op, inf->args);
  WK_REQUIRE(inf->op != &wk_op_logcumsumexp || wk_is_float(dtype),
             "dtype must be floating-point, got %s", wk_dtype_name(dtype));
  if (!wk_given(a->dim) || dtype != a->input.tensor->dtype || dtype != wk_compute_type(dtype))
    return wk_decline(inf);
  return infer_along(inf, dtype, dtype);
}

static wk_status total_kernel(const wk_call *call) {
  WK_ARGS(cumsum, call->args);
  return run(call, (wk_scan){.scanner = *(const wk_scanner *)call->op->detail,
                             .exclusive = a->exclusive.flag,
                             .reverse = a->reverse.flag});
}

static wk_status expand_with_casts(wk_scope *s, const wk_op *op, const wk_value *args) {
  WK_ARGS(cumsum, args);
  wk_dtype dtype = total_dtype(op, args);
  wk_tensor *x = op_to_dtype(s, op_to_dtype(s, a->input.tensor, dtype), wk_compute_type(dtype));
  wk_value plain[] = {wk_operand(x), a->dim, wk_none(), a->exclusive, a->reverse};
  if (!wk_given(a->dim)) plain[0] = wk_operand(op_flatten(s, x, 1, -1)), plain[1] = wk_int(1);
  return wk_emit(s, op_to_dtype(s, wk_apply(s, op, WK_LENGTH(plain), plain, NULL), dtype));
}

static wk_status cumsum_expand(wk_scope *s, const wk_value *args) {
  return expand_with_casts(s, &wk_op_cumsum, args);
}

static void cumsum_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(cumsum, b->args);
  wk_give(b, &a->input,
          op_cumsum(s, b->grad[0], a->dim, wk_none(), a->exclusive.flag, !a->reverse.flag));
}

WK_OP(cumsum,
      "(Tensor input, Dim? dim, *, Dtype? dtype, bool exclusive = false, bool reverse = false) -> "
      "Tensor",
      "The running sum along `dim`, or of the flattened tensor; int64 for integers and bools. "
      "`exclusive` leaves each element out of its own sum, and `reverse` starts from the end.",
      .flags = WK_OP_IN_PLACE, .infer = total_infer, .kernel = total_kernel,
      .expand = cumsum_expand, .grad = cumsum_grad, SCANS(WK_SCAN_SUM));

/* The gradient of each inclusive total, where a step scales the total before it by `factors`. */
static wk_tensor *total_gradients(wk_scope *s, const wk_backward *b, wk_tensor *factors) {
  WK_ARGS(cumsum, b->args);
  wk_tensor *grad = op_to_dtype(s, b->grad[0], factors->dtype);
  wk_tensor *passed = a->exclusive.flag ? grad : op_mul(s, grad, factors);
  wk_tensor *later = op_linear_scan(s, passed, a->dim.integer, factors, !a->reverse.flag);
  return a->exclusive.flag ? later : op_add(s, grad, later, wk_int(1));
}

static wk_status cumprod_expand(wk_scope *s, const wk_value *args) {
  return expand_with_casts(s, &wk_op_cumprod, args);
}

/* In float64, since one of the two factors may overflow where their product does not. */
static void cumprod_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(cumprod, b->args);
  wk_tensor *x = op_to_dtype(s, a->input.tensor, WK_FLOAT64);
  wk_tensor *before = op_cumprod(s, x, a->dim, wk_none(), true, a->reverse.flag);
  wk_give(b, &a->input, op_mul(s, before, total_gradients(s, b, x)));
}

WK_OP(cumprod,
      "(Tensor input, Dim? dim, *, Dtype? dtype, bool exclusive = false, bool reverse = false) -> "
      "Tensor",
      "The running product, with the options of `cumsum`.", .flags = WK_OP_IN_PLACE,
      .infer = total_infer, .kernel = total_kernel, .expand = cumprod_expand, .grad = cumprod_grad,
      .reads = "input: input", SCANS(WK_SCAN_PRODUCT));

static wk_status logcumsumexp_expand(wk_scope *s, const wk_value *args) {
  return expand_with_casts(s, &wk_op_logcumsumexp, args);
}

static void logcumsumexp_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(logcumsumexp, b->args);
  wk_tensor *x = op_to_dtype(s, a->input.tensor, WK_FLOAT64);
  wk_tensor *before = op_logcumsumexp(s, x, a->dim, wk_none(), true, a->reverse.flag);
  wk_tensor *after = op_logcumsumexp(s, x, a->dim, wk_none(), false, a->reverse.flag);
  after = op_where(s, op_eq(s, after, wk_constant(s, -INFINITY)), wk_constant(s, 0), after);
  wk_tensor *old_share = op_exp(s, op_sub(s, before, after, wk_int(1)));
  wk_tensor *new_share = op_exp(s, op_sub(s, x, after, wk_int(1)));
  wk_give(b, &a->input, op_mul(s, new_share, total_gradients(s, b, old_share)));
}

WK_OP(logcumsumexp,
      "(Tensor input, Dim? dim, *, Dtype? dtype, bool exclusive = false, bool reverse = false) -> "
      "Tensor",
      "`log(cumsum(exp(input)))` without overflow on the way, with the options of `cumsum`.",
      .infer = total_infer, .kernel = total_kernel, .expand = logcumsumexp_expand,
      .grad = logcumsumexp_grad, .reads = "input: input", SCANS(WK_SCAN_LOG_SUM));

/* ---- Extremes ---- */

static wk_status leaders_infer(wk_inference *inf) {
  return infer_along(inf, wk_compute_type(inf->args[0].tensor->dtype), WK_INT64);
}

static wk_status leaders_kernel(const wk_call *call) {
  WK_ARGS(running_leaders, call->args);
  return run(call, (wk_scan){.scanner = a->largest.flag ? WK_SCAN_ARGMAX : WK_SCAN_ARGMIN});
}

WK_OP(running_leaders, "(Tensor input, Dim dim, bool largest) -> Tensor",
      "The position of the latest extreme so far along `dim`.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = leaders_infer,
      .kernel = leaders_kernel);

static wk_status emit_leaders(wk_scope *s, const wk_value *args, bool largest) {
  WK_ARGS(cummax, args);
  wk_tensor *indices = op_running_leaders(s, a->input.tensor, a->dim.integer, largest);
  wk_emit(s, op_gather(s, a->input.tensor, a->dim.integer, indices, "raise"));
  return wk_emit(s, indices);
}

static wk_status cummax_expand(wk_scope *s, const wk_value *args) {
  return emit_leaders(s, args, true);
}

WK_OP(cummax, "(Tensor input, Dim dim) -> (Tensor values, Tensor indices)",
      "The largest value so far along `dim`, and its latest position. NaN counts as largest.",
      .expand = cummax_expand);

static wk_status cummin_expand(wk_scope *s, const wk_value *args) {
  return emit_leaders(s, args, false);
}

WK_OP(cummin, "(Tensor input, Dim dim) -> (Tensor values, Tensor indices)",
      "The smallest value so far along `dim`, and its latest position. NaN counts as smallest.",
      .expand = cummin_expand);
