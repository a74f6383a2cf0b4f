/* An optimizer's steps for one parameter after another become one, whose threads share out the
 * parameters that are too small to split. */
#include "base/threads.h"
#include "ops/optim/update.h"
#include "ops/rewrite/group.h"

/* ---- The kernel. Each tensor argument of the single step is a list, empty if it is absent. ----
 */

static void update(const wk_call *all, int index, int threads) {
  const wk_op *op = all->op->detail;
  wk_value args[WK_MAX_ARGS];
  for (int i = 0; i < op->schema->param_count; i++) {
    wk_value given = all->args[i];
    args[i] =
        given.kind != WK_TENSORS ? given : wk_operand(given.count ? given.tensors[index] : NULL);
  }
  wk_update_plan plan;
  wk_call call = {op, args, .threads = threads, .state = &plan};
  if (op->prepare(&call) == WK_OK) op->kernel(&call); /* neither has a way to fail */
}

static bool is_small(const wk_tensor *param) {
  return wk_parts(2, param->numel, WK_UPDATE_GRAIN) == 1;
}

static void update_small(void *job, int part, int parts) {
  const wk_call *call = job;
  for (int i = 0, turn = 0; i < call->args[0].count; i++)
    if (is_small(call->args[0].tensors[i]) && turn++ % parts == part) update(call, i, 1);
}

static wk_status steps_kernel(const wk_call *call) {
  int64_t small = 0;
  for (int i = 0; i < call->args[0].count; i++) {
    if (is_small(call->args[0].tensors[i]))
      small += call->args[0].tensors[i]->numel;
    else
      update(call, i, call->threads);
  }
  wk_parallel(wk_parts(call->threads, small, WK_UPDATE_GRAIN), update_small, (void *)call);
  return WK_OK;
}

WK_OP(sgd_steps,
      "(Tensor![] param, Tensor[] grad, Tensor[] lr, Tensor![] step, Tensor![] momentum_buffer, "
      "float momentum, float dampening, float weight_decay, bool nesterov, bool maximize, "
      "Tensor[] live_momentum) -> ()",
      "`sgd_step` for several parameters.", .flags = WK_OP_INTERNAL,
      .infer = wk_infer_for_passes_only, .kernel = steps_kernel, .detail = &wk_op_sgd_step);

WK_OP(adam_steps,
      "(Tensor![] param, Tensor[] grad, Tensor[] lr, Tensor![] step, Tensor![] exp_avg, "
      "Tensor![] exp_avg_sq, Tensor![] max_exp_avg_sq, float beta1, float beta2, float eps, "
      "float weight_decay, bool decoupled, bool maximize, Tensor[] live_beta1, "
      "Tensor[] live_beta2) -> ()",
      "`adam_step` for several parameters.", .flags = WK_OP_INTERNAL,
      .infer = wk_infer_for_passes_only, .kernel = steps_kernel, .detail = &wk_op_adam_step);

/* ---- The pass ---- */

/* It has the settings of the first, and touches nothing that the others write. */
static bool can_join(const wk_rewriter *r, const wk_step *first, const wk_step *step) {
  if (step->op != first->op || !wk_same_schedule(first, step)) return false;
  for (int i = 0; i < step->op->schema->param_count; i++) {
    wk_value a = first->args[i], b = step->args[i];
    if (a.kind != b.kind || (wk_is_number(a) && wk_as_real(a) != wk_as_real(b))) return false;
  }
  const wk_step_operand *operands = wk_operands_of(r->plan, step);
  for (int i = 0; i < step->operand_count; i++) {
    const wk_buffer_use *use = wk_use_of(r, &operands[i]);
    if (operands[i].is_written ? use->writes > 1 : use->last_write >= r->current) return false;
  }
  return true;
}

wk_status wk_fuse_optimizer_steps(wk_rewriter *r, const wk_step *step) {
  const wk_op *single = step->op;
  if (single != &wk_op_sgd_step && single != &wk_op_adam_step) return WK_OK;
  int count = 0, end = r->current < r->plan->forward_steps ? r->plan->forward_steps : r->old_steps;
  while (r->current + count < end && can_join(r, step, wk_step_at(r, r->current + count))) count++;
  if (count < 2) return WK_OK;
  wk_value args[WK_MAX_ARGS];
  for (int i = 0; i < single->schema->param_count; i++) {
    args[i] = step->args[i];
    if (single->schema->params[i].type != WK_PARAM_TENSOR) continue;
    wk_tensor **list = wk_scope_alloc(&r->scope, count, sizeof(wk_tensor *));
    for (int j = 0; list && j < count; j++)
      list[j] = wk_tensor_of(r, wk_arg_of(r, wk_step_at(r, r->current + j), i));
    args[i] = wk_operands(wk_given(args[i]) ? count : 0, list);
  }
  for (int j = 0; j < count; j++) wk_drop(r, r->current + j);
  return wk_call_kernel(r, single == &wk_op_sgd_step ? &wk_op_sgd_steps : &wk_op_adam_steps, args,
                        NULL);
}
