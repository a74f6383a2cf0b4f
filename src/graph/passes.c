/* Rewrites of a plan's steps. */
#include "graph/plan.h"

static bool is_needed(const wk_plan *plan, const wk_step *step, const bool *live) {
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
