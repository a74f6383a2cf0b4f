/* Rewrites of a plan's steps. */
#include "generated/ops.h"
#include "graph/plan.h"

static bool is_needed(const wk_plan *plan, const wk_step *step, const bool *live) {
  if (step->op->flags & WK_OP_EFFECT) return true;
  for (int i = 0; i < step->operand_count; i++) {
    const wk_step_operand *operand = &plan->operands.items[step->first_operand + i];
    if (operand->is_written && live[operand->buffer]) return true;
  }
  return false;
}

/* A step may write only part of a buffer, so no write makes an earlier one dead. */
static wk_status remove_dead_code(wk_heap *heap, wk_plan *plan) {
  bool *live = wk_alloc_zeroed(heap, plan->buffers.count, sizeof *live);
  if (!live) return WK_ERR_MEMORY;
  for (int i = 0; i < plan->buffers.count; i++)
    live[i] = plan->buffers.items[i].is_result || plan->buffers.items[i].kind == WK_BUFFER_BOUND;
  for (int i = plan->steps.count - 1; i >= 0; i--) {
    wk_step *step = &plan->steps.items[i];
    if (!is_needed(plan, step, live)) step->op = NULL;
    for (int j = 0; step->op && j < step->operand_count; j++) {
      int buffer = plan->operands.items[step->first_operand + j].buffer;
      if (buffer != WK_NOTHING) live[buffer] = true;
    }
  }
  wk_free(live);

  int kept = 0, forward_steps = 0;
  for (int i = 0; i < plan->steps.count; i++) {
    if (plan->steps.items[i].op)
      plan->steps.items[kept++] = plan->steps.items[i];
    else
      wk_free(plan->steps.items[i].block);
    if (i < plan->forward_steps) forward_steps = kept;
  }
  plan->steps.count = kept;
  plan->forward_steps = forward_steps;
  return WK_OK;
}

const wk_pass wk_passes[] = {
    {"dead_code", remove_dead_code},
};
const int wk_pass_count = WK_LENGTH(wk_passes);

/* ---- fast_math ---- */

/* Each approximate op takes the exact one's operands, and has the same kind of state. */
static const struct {
  const wk_op *exact, *approximate;
} APPROXIMATIONS[] = {
    {&wk_op_erf, &wk_op_fast_erf},         {&wk_op_exp, &wk_op_fast_exp},
    {&wk_op_gelu, &wk_op_fast_gelu},       {&wk_op_gelu_backward, &wk_op_fast_gelu_backward},
    {&wk_op_sigmoid, &wk_op_fast_sigmoid}, {&wk_op_silu, &wk_op_fast_silu},
    {&wk_op_tanh, &wk_op_fast_tanh},
};

/* For an op of tensors alone, with one result and no scratch. */
static wk_status replace_op(const wk_plan *plan, wk_step *step, const wk_op *op) {
  wk_tensor tensors[WK_MAX_ARGS + 1];
  wk_value args[WK_MAX_ARGS + 1];
  for (int i = 0; i < step->operand_count; i++) {
    const wk_step_operand *operand = &plan->operands.items[step->first_operand + i];
    tensors[i] = (wk_tensor){
        .layout = operand->layout, .numel = operand->numel, .is_number = operand->is_number};
    args[i] = wk_operand(&tensors[i]);
  }
  wk_call call = {
      op, args, {&tensors[step->operand_count - 1]}, plan->threads, .state = step->state};
  step->op = op;
  return op->prepare(&call);
}

wk_status wk_approximate(wk_plan *plan) {
  for (int i = 0; i < plan->steps.count; i++) {
    wk_step *step = &plan->steps.items[i];
    for (int j = 0; j < WK_LENGTH(APPROXIMATIONS); j++) {
      if (step->op != APPROXIMATIONS[j].exact) continue;
      int result = step->first_operand + step->operand_count - 1;
      if (plan->operands.items[result].layout.dtype == WK_FLOAT32)
        WK_TRY(replace_op(plan, step, APPROXIMATIONS[j].approximate));
    }
  }
  return WK_OK;
}
