/* Elementwise steps as the code of cpu/fused.h, for a kernel of its own or the end of another. */
#ifndef WK_OPS_REWRITE_GROUP_H
#define WK_OPS_REWRITE_GROUP_H

#include "cpu/fused.h"
#include "ops/rewrite/passes.h"

typedef struct wk_group {
  int call_count, input_count, output_count;
  wk_fused_call calls[WK_FUSED_CALLS];
  const wk_step_operand *inputs[WK_FUSED_INPUTS];
  const wk_step_operand *outputs[WK_FUSED_OUTPUTS]; /* the last call's is the last */
} wk_group;

/* Reads a step that is a group, or could be in one; false for any other. */
bool wk_read_group(const wk_rewriter *r, const wk_step *step, wk_group *group);

/* A list argument with tensors for these operands. */
wk_value wk_list_of(wk_rewriter *r, int count, const wk_step_operand *const *operands);

/* The calls as an argument. Kernels read it back with wk_add_calls. */
wk_value wk_code_of(wk_rewriter *r, const wk_group *group);

/* `room` holds WK_FUSED_CALLS. */
void wk_add_calls(wk_fused_code *code, wk_value calls, wk_fused_call *room);

/* The inference of an op that only a pass may add, since its kernel trusts its arguments. */
wk_status wk_infer_for_passes_only(wk_inference *inf);

#endif
