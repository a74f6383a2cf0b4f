/* Normalisation of groups of channels, and of single ones, in each sample. */
#include "ops/nn/norm.h"

/* The op and its backward pass start with the input, num_groups and the weight. */
static wk_status check_groups(const wk_value *args, wk_value dim, wk_value eps, int *axis) {
  WK_ARGS(group_norm, args);
  const wk_tensor *x = a->input.tensor;
  WK_TRY(wk_channel_axis(x, dim, axis));
  WK_REQUIRE(*axis > 0, "dim must not be 1, which has the samples");
  int64_t groups = a->num_groups.integer, channels = x->shape[*axis];
  WK_REQUIRE(!wk_known(groups) || groups > 0, "num_groups must be positive, got %" PRId64, groups);
  WK_REQUIRE(!wk_known(groups) || !wk_known(channels) || channels % groups == 0,
             "the %" PRId64 " channels of input, %s, do not make %" PRId64 " equal groups",
             channels, WK_SHAPE_OF(x), groups);
  WK_TRY(wk_check_per_channel("weight", a->weight, 1, &x->shape[*axis]));
  return wk_check_eps(eps);
}

static wk_norm norm_of(const wk_call *call, double eps) {
  WK_ARGS(group_norm, call->args);
  const wk_tensor *x = a->input.tensor;
  return (wk_norm){.kind = WK_NORM_LAYER,
                   .dtype = x->dtype,
                   .outer = x->shape[0],
                   .channels = x->shape[1],
                   .inner = wk_size_product(x->ndim - 2, x->shape + 2),
                   .groups = a->num_groups.integer,
                   .eps = eps,
                   .input = x->data,
                   .weight = wk_data_of(a->weight),
                   .output = call->out[0]->data};
}

static wk_status group_norm_infer(wk_inference *inf) {
  WK_ARGS(group_norm, inf->args);
  const wk_tensor *x = a->input.tensor;
  int axis;
  WK_TRY(check_groups(inf->args, a->dim, a->eps, &axis));
  WK_TRY(wk_check_per_channel("bias", a->bias, 1, &x->shape[axis]));
  if (axis != 1) return wk_decline(inf);
  wk_need_alike(inf);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static wk_status group_norm_kernel(const wk_call *call) {
  WK_ARGS(group_norm, call->args);
  wk_norm norm = norm_of(call, a->eps.real);
  norm.bias = wk_data_of(a->bias);
  wk_norm_run(&norm, call->threads, NULL);
  return WK_OK;
}

static wk_status group_norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(group_norm, args);
  wk_tensor *x = wk_move_dim(s, a->input.tensor, a->dim.integer, 2);
  wk_tensor *y = op_group_norm(s, x, a->num_groups.integer, wk_optional_tensor(a->weight),
                               wk_optional_tensor(a->bias), a->eps.real, 2);
  return wk_emit(s, wk_move_dim(s, y, 2, a->dim.integer));
}

static void group_norm_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(group_norm, b->args);
  wk_group_norm_backward_results grads =
      op_group_norm_backward(s, a->input.tensor, a->num_groups.integer,
                             wk_optional_tensor(a->weight), b->grad[0], a->eps.real);
  wk_give(b, &a->input, grads.grad_input);
  if (wk_wants(b, &a->weight)) wk_give(b, &a->weight, grads.grad_weight);
  if (wk_wants(b, &a->bias)) wk_give(b, &a->bias, grads.grad_bias);
}

WK_OP(group_norm,
      "(Tensor input, int num_groups, Tensor? weight, Tensor? bias, float eps = 1e-5, *, "
      "Dim dim = 2) -> Tensor",
      "Cuts each sample's channels (along `dim`) into `num_groups`, gives each group mean 0 and "
      "variance 1, and then applies each channel's `weight` and `bias`.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = group_norm_infer,
      .kernel = group_norm_kernel, .expand = group_norm_expand, .grad = group_norm_grad,
      .reads = "input weight bias: input weight");

static wk_status backward_infer(wk_inference *inf) {
  WK_ARGS(group_norm_backward, inf->args);
  int axis;
  WK_TRY(check_groups(inf->args, wk_int(2), a->eps, &axis));
  return wk_infer_norm_backward(inf, a->grad, 1, &a->input.tensor->shape[1]);
}

static wk_status backward_prepare(wk_call *call) {
  return wk_prepare_rows_backward(call, norm_of(call, 0));
}

static wk_status backward_kernel(const wk_call *call) {
  WK_ARGS(group_norm_backward, call->args);
  return wk_run_rows_backward(call, norm_of(call, a->eps.real), a->grad);
}

/* As [samples, groups, the rest]. */
static wk_tensor *in_groups(wk_scope *s, wk_tensor *x, int64_t groups) {
  int64_t size = wk_size_product(x->ndim - 1, x->shape + 1);
  size = wk_known(size) && wk_known(groups) ? size / groups : WK_UNKNOWN;
  return op_reshape(s, x, WK_INTS_OF(x->shape[0], groups, size));
}

static wk_tensor *sum_by_channel(wk_scope *s, wk_tensor *x) {
  int64_t others[WK_MAX_DIMS] = {1, 3, 4, 5, 6, 7, 8};
  return op_sum(s, x, wk_ints(x->ndim - 1, others), false, wk_none());
}

static wk_status backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(group_norm_backward, args);
  wk_tensor *x = a->input.tensor, *grad = a->grad.tensor;
  int64_t groups = a->num_groups.integer;
  wk_standardised z = wk_standardise_over(s, in_groups(s, x, groups), WK_INTS_OF(3), a->eps);
  wk_tensor *scaled =
      wk_given(a->weight) ? op_mul(s, grad, wk_along_axis(s, a->weight, 1, x->ndim)) : grad;
  WK_TRY(s->status);
  wk_tensor *grad_input =
      wk_standardise_backward(s, z, in_groups(s, scaled, groups), WK_INTS_OF(3));
  wk_emit(s, op_reshape_as(s, grad_input, x));
  wk_tensor *products = op_mul(s, grad, op_reshape_as(s, z.values, x));
  WK_TRY(s->status);
  wk_emit(s, sum_by_channel(s, products));
  return wk_emit(s, sum_by_channel(s, grad));
}

WK_OP(group_norm_backward,
      "(Tensor input, int num_groups, Tensor? weight, Tensor grad, float eps) -> "
      "(Tensor grad_input, Tensor grad_weight, Tensor grad_bias)",
      "The gradients of group_norm.", .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS,
      .infer = backward_infer, .prepare = backward_prepare, .kernel = backward_kernel,
      .expand = backward_expand);

/* ---- A group for each channel ---- */

static void move_running(wk_scope *s, const wk_instance_norm_args *a, int64_t count) {
  wk_tensor *x = op_detach(s, a->input.tensor);
  x = op_flatten(s, op_to_dtype(s, x, wk_compute_type(x->dtype)), 3, -1);
  wk_tensor *var = op_var(s, x, WK_INTS_OF(3), wk_flag(false), false, wk_none());
  wk_move_running(s, a->running_mean, a->running_var, a->momentum,
                  op_mean(s, x, WK_INTS_OF(1, 3), false, wk_none()),
                  op_mean(s, var, WK_INTS_OF(1), false, wk_none()), (double)count);
}

static wk_status instance_norm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(instance_norm, args);
  wk_tensor *x = a->input.tensor;
  wk_tensor *weight = wk_optional_tensor(a->weight), *bias = wk_optional_tensor(a->bias);
  WK_REQUIRE(x->ndim >= 3, "input must have shape [batch, channels, length, ...], got %s",
             WK_SHAPE_OF(x));
  WK_TRY(wk_check_running(a->running_mean, a->running_var, &x->shape[1],
                          a->use_input_stats.flag ? NULL : "unless use_input_stats is true"));
  bool has_running = wk_given(a->running_mean);
  if (!a->use_input_stats.flag || (has_running && !a->training.flag))
    return wk_emit(s, op_batch_norm(s, x, a->running_mean.tensor, a->running_var.tensor, weight,
                                    bias, false, 0, a->eps.real, 2));
  int64_t count = wk_size_product(x->ndim - 2, x->shape + 2);
  WK_REQUIRE(count != 1, "each channel needs more than one value, but input has shape %s",
             WK_SHAPE_OF(x));
  wk_tensor *y =
      op_group_norm(s, x, x->shape[1] == 0 ? 1 : x->shape[1], weight, bias, a->eps.real, 2);
  if (has_running && count != 0 && x->shape[0] != 0) move_running(s, a, count);
  return wk_emit(s, y);
}

WK_OP(instance_norm,
      "(Tensor input, Tensor? running_mean, Tensor? running_var, Tensor? weight, Tensor? bias, "
      "bool use_input_stats = true, float momentum = 0.1, float eps = 1e-5, *, "
      "bool training = true) -> Tensor",
      "Gives each channel of each sample mean 0 and variance 1, applies `weight` and `bias`, and "
      "moves any running moments by `momentum`, in place. If `use_input_stats` or `training` is "
      "false, it normalises with the running moments instead.",
      .flags = WK_OP_NN | WK_OP_UPDATES, .dtypes = WK_FLOATS, .expand = instance_norm_expand);
