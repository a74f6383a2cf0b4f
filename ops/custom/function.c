/* The end of a call of a wick.autograd.Function, whose forward has already made the outputs.
 * Its backward is a Lua function eagerly, and a block in a program. */
#include "generated/ops.h"
#include "graph/program.h"
#include "ops/control/block.h"
#include "ops/custom/node.h"

static wk_status call_backward(wk_scope *s, const wk_custom_step *step, wk_tensors *gradients) {
  wk_value args[] = {wk_flag(s->ctx->modes.grad), step->grads, step->saved};
  return wk_call_host(s->ctx, step->details[0], WK_LENGTH(args), args, gradients);
}

static wk_status attach_backward_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(attach_backward, args);
  return wk_emit_custom_results(s, &(wk_custom_call){.name = a->name.string,
                                                     .inputs = a->inputs,
                                                     .outputs = a->outputs,
                                                     .saved = a->saved,
                                                     .checked_count = a->saved.count,
                                                     .constants = a->constants,
                                                     .leaves_holes = !a->materialize.flag,
                                                     .rule = call_backward,
                                                     .detail_count = 1,
                                                     .details = &a->backward});
}

WK_OP(attach_backward,
      "(str name, Tensor?[] inputs, Tensor[] outputs, Tensor?[] saved, int[] constants, "
      "bool materialize, Callback backward) -> Tensor[]",
      "The outputs, but for `constants` with gradients that `backward` turns into the inputs'.",
      .flags = WK_OP_INTERNAL, .expand = attach_backward_expand);

enum { BLOCK, TARGETS, FAILURE };

static wk_status replay_block(wk_context *ctx, const wk_custom_step *step, wk_tensors *results) {
  wk_program *block = step->details[BLOCK].block;
  bool is_planned = ctx->stage == WK_STAGE_PLAN, keeps_tape = ctx->keeps_tape;
  if (is_planned && !wk_can_plan_inline(block))
    return wk_fail(WK_ERR_UNSUPPORTED, "a plan cannot have this backward function");
  uint64_t versions = wk_sum_versions(1, &step->saved);
  /* Its ops join the plan in hand, or the tape of a second derivative, one by one. */
  ctx->keeps_tape = true;
  wk_status status = wk_run_program(ctx, block, step->grads.tensors, results);
  ctx->keeps_tape = keeps_tape;
  if (status == WK_OK && is_planned && wk_sum_versions(1, &step->saved) != versions)
    return wk_fail(WK_ERR_UNSUPPORTED, "a plan cannot have a backward function that writes");
  return status;
}

static wk_status run_backward_block(wk_scope *s, const wk_custom_step *step,
                                    wk_tensors *gradients) {
  const wk_value *targets = &step->details[TARGETS], *failure = &step->details[FAILURE];
  if (wk_given(*failure)) return wk_fail(WK_ERR_STATE, "%s", failure->string);
  for (int i = 0; i < step->wanted.count; i++)
    WK_TRY(wk_tensors_add(s->ctx->heap, gradients, NULL));
  wk_tensors results;
  wk_tensors_init(&results);
  wk_status status = replay_block(s->ctx, step, &results);
  for (int i = 0; status == WK_OK && i < targets->count; i++)
    gradients->items[targets->ints[i] - 1] = wk_tensor_retain(results.items[i]);
  wk_tensors_clear(&results);
  return status;
}

static wk_status check_block(const wk_attach_backward_block_args *a) {
  const wk_program *block = a->backward.block;
  int64_t outputs = a->output_count.integer, saved = a->saved_count.integer;
  WK_REQUIRE(outputs >= 0 && saved >= 0 && outputs + saved <= a->operands.count &&
                 block->inputs.count <= a->operands.count,
             "there are too few operands");
  WK_REQUIRE(block->outputs.count == a->targets.count, "each gradient needs one target");
  for (int i = 0; i < a->targets.count; i++)
    WK_REQUIRE(a->targets.ints[i] > (i > 0 ? a->targets.ints[i - 1] : 0) &&
                   a->targets.ints[i] <= a->inputs.count,
               "targets must be rising positions of inputs");
  return WK_OK;
}

static wk_status attach_backward_block_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(attach_backward_block, args);
  WK_TRY(check_block(a));
  int outputs = (int)a->output_count.integer;
  wk_value details[] = {[BLOCK] = a->backward, [TARGETS] = a->targets, [FAILURE] = a->failure};
  wk_custom_call call = {
      .name = a->name.string,
      .inputs = a->inputs,
      .outputs = wk_operands(outputs, a->operands.tensors),
      .saved = wk_operands(a->operands.count - outputs, a->operands.tensors + outputs),
      .checked_count = (int)a->saved_count.integer,
      .constants = a->constants,
      .rule = run_backward_block,
      .detail_count = WK_LENGTH(details),
      .details = details};
  return wk_emit_custom_results(s, &call);
}

WK_OP(attach_backward_block,
      "(str name, Tensor?[] inputs, Tensor[] operands, int output_count, int saved_count, "
      "int[] constants, Block backward, int[] targets, str? failure) -> Tensor[]",
      "The same for a block, which gives the gradients of the inputs at `targets`. The operands "
      "are the outputs, for whose gradients they stand, the saved tensors, and what else it uses. "
      "`failure` says why there is no such block.",
      .flags = WK_OP_INTERNAL, .expand = attach_backward_block_expand);
