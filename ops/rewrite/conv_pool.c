/* Has a convolution pool its own result, and its gradients spread the pooled one's as they read.
 *
 * The pooled convolution is put beside the plain one, which goes when the last gradient that needed
 * its result has been rewritten. */
#include "cpu/conv.h"
#include "cpu/pool.h"
#include "ops/rewrite/conv.h"

static bool can_pool(const wk_step *step) {
  wk_conv_plan plan = *(const wk_conv_plan *)step->state;
  return wk_conv_add_pooling(&plan);
}

static const wk_step_operand *pooled_input(const wk_rewriter *r, const wk_step *pool) {
  bool is_backward = pool->op == &wk_op_max_pool2d_backward;
  if (!is_backward && pool->op != &wk_op_max_pool2d_values) return NULL;
  if (!((const wk_pool_plan *)pool->state)->halves || !wk_is_pure(r, pool)) return NULL;
  return wk_arg_of(r, pool, is_backward ? pool->op->schema->param_count - 1 : 0);
}

/* The parameter that takes the gradient of a convolution's result, or -1. */
static int grad_param(const wk_step *step) {
  return step->op == &wk_op_conv2d_input_grad ? 0 : step->op == &wk_op_conv2d_weight_grad ? 1 : -1;
}

static bool only_feeds_gradients(const wk_rewriter *r, const wk_step *backward) {
  const wk_step_operand *grad = wk_result_of(r, backward, 0);
  int read = wk_use_of(r, grad)->latest_read;
  for (int id; (id = wk_next_reader(r, &read)) != WK_NOTHING;) {
    const wk_step *reader = wk_step_at(r, id);
    int param = grad_param(reader);
    if (param < 0 || !wk_same_view(wk_arg_of(r, reader, param), grad) || !can_pool(reader))
      return false;
  }
  return !wk_use_of(r, grad)->escapes;
}

static wk_status pool_forward(wk_rewriter *r, const wk_step *conv) {
  const wk_step_operand *x = wk_result_of(r, conv, 0);
  int pool = WK_NOTHING, read = wk_use_of(r, x)->latest_read;
  if (x->layout.ndim != 4 || wk_use_of(r, x)->escapes || !wk_is_pure(r, conv)) return WK_OK;
  for (int id; (id = wk_next_reader(r, &read)) != WK_NOTHING;) {
    const wk_step *reader = wk_step_at(r, id);
    const wk_step_operand *input = pooled_input(r, reader);
    if (!input || !wk_same_view(input, x)) return WK_OK;
    if (reader->op == &wk_op_max_pool2d_values && pool == WK_NOTHING)
      pool = id;
    else if (reader->op == &wk_op_max_pool2d_values || !only_feeds_gradients(r, reader))
      return WK_OK;
  }
  if (pool == WK_NOTHING || !can_pool(conv)) return WK_OK;
  const wk_step_operand *values = wk_result_of(r, wk_step_at(r, pool), 0);
  const int64_t *sizes = values->layout.shape;
  wk_tensor *out[] = {
      wk_tensor_of(r, values),
      op_empty(&r->scope, WK_INTS_OF(sizes[0], sizes[2], sizes[3], sizes[1]), WK_UINT8, NULL)};
  WK_TRY(wk_call_kernel(r, &wk_op_pooled_conv2d, wk_args_of(r, conv), out));
  wk_drop(r, pool);
  return WK_OK;
}

/* The pooled convolution that has the place of the one that made `x`; NULL if there is none. */
static const wk_step *pooled_twin(const wk_rewriter *r, const wk_step_operand *x) {
  int conv = wk_use_of(r, x)->writer;
  if (wk_use_of(r, x)->writes != 1 || wk_step_at(r, conv)->op != &wk_op_conv2d) return NULL;
  int read = wk_use_of(r, wk_arg_of(r, wk_step_at(r, conv), 1))->latest_read;
  for (int id; (id = wk_next_reader(r, &read)) != WK_NOTHING;)
    if (wk_step_at(r, id)->op == &wk_op_pooled_conv2d && wk_place_of(r, id) == conv)
      return wk_step_at(r, id);
  return NULL;
}

wk_status wk_fuse_conv_max_pool(wk_rewriter *r, const wk_step *step) {
  if (step->op == &wk_op_conv2d) return pool_forward(r, step);
  int param = grad_param(step), count = step->op->schema->param_count;
  const wk_step *backward =
      param < 0 ? NULL : wk_made_by(r, wk_arg_of(r, step, param), &wk_op_max_pool2d_backward);
  const wk_step_operand *x = backward ? pooled_input(r, backward) : NULL;
  const wk_step *twin = x ? pooled_twin(r, x) : NULL;
  const wk_value *given = twin && wk_is_pure(r, step) ? wk_args_of(r, step) : NULL;
  if (!given) return r->scope.status;
  wk_value args[WK_MAX_ARGS];
  memcpy(args, given, count * sizeof *args);
  args[param].tensor = wk_tensor_of(r, wk_arg_of(r, backward, 0));
  args[count] = wk_operand(wk_tensor_of(r, wk_result_of(r, twin, 1)));
  wk_tensor *results[2];
  wk_apply_many(&r->scope,
                param ? &wk_op_pooled_conv2d_weight_grad : &wk_op_pooled_conv2d_input_grad,
                count + 1, args, NULL, step->op->schema->result_count, results);
  return wk_replace(r, results);
}
