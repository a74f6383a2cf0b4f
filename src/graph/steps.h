/* Adding kernel calls to a plan, and telling when two of them compute the same. */
#ifndef WK_GRAPH_STEPS_H
#define WK_GRAPH_STEPS_H

#include "graph/plan.h"

wk_status wk_add_buffer(wk_heap *heap, wk_plan *plan, wk_buffer buffer, int *index);

/* The buffer of a storage without data, or a new constant for one with. */
wk_status wk_buffer_for(wk_heap *heap, wk_plan *plan, wk_storage *storage, int *index);

/* Appends a prepared call, with the nodes and attributes of `origin`. */
wk_status wk_add_step(wk_heap *heap, wk_plan *plan, const wk_call *call, const wk_step *origin);

static inline wk_step_operand *wk_operands_of(const wk_plan *plan, const wk_step *step) {
  return &plan->operands.items[step->first_operand];
}

/* Those of the folds come after them. */
static inline int wk_run_operand_count(const wk_plan *plan) {
  return plan->folds.count > 0 ? plan->folds.items[0].first_operand : plan->operands.count;
}

/* All but the scratch. */
static inline int wk_value_count(const wk_step *step) {
  return step->operand_count - (step->scratch_bytes > 0);
}

/* A copy of a step's arguments in `room`, over `tensors`, which has one for each operand. */
wk_call wk_call_over(const wk_plan *plan, const wk_step *step, wk_tensor *tensors, void *room);

static inline size_t wk_args_size(const wk_step *step) {
  return wk_values_size(step->op->schema->param_count, step->args);
}

/* While planning, hands the steps to the context's printer. */
wk_status wk_print_steps(wk_context *ctx, const wk_plan *plan, const char *title);

typedef WK_ARRAY(int64_t) wk_key;

/* Fills `key` with all that a step's results depend on. `names` stand for the buffers that it
 * reads; without them, their numbers do. */
wk_status wk_step_key(wk_heap *heap, const wk_plan *plan, const wk_step *step, const int64_t *names,
                      wk_key *key);

uint64_t wk_key_hash(const wk_key *key);

#endif
