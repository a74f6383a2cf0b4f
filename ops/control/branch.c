/* Ops that run one block once. */
#include "generated/ops.h"
#include "ops/control/block.h"

/* While tracing, the second branch must not see what the first did to a .grad. */
static void swap_grads(wk_scope *s, wk_value operands, wk_tensor **grads) {
  for (int i = 0; i < operands.count; i++) {
    wk_tensor *own = operands.tensors[i]->grad;
    operands.tensors[i]->grad = wk_tensor_retain(grads[i]);
    grads[i] = own ? wk_hold(s, own) : NULL;
    if (s->status != WK_OK) return;
  }
}

/* Afterwards an operand has a .grad if either branch leaves it one. */
static wk_status trace_branches(wk_scope *s, const wk_cond_args *a, wk_tensor ***first,
                                wk_tensor ***second) {
  int count = a->operands.count;
  wk_tensor *const *operands = a->operands.tensors;
  wk_tensor **grads = wk_scope_alloc(s, count, sizeof(wk_tensor *));
  if (!grads) return s->status;
  for (int i = 0; i < count; i++)
    if (operands[i]->grad) grads[i] = wk_hold(s, wk_tensor_retain(operands[i]->grad));
  *first = wk_run_block(s, a->if_true.block, count, operands);
  WK_TRY(s->status);
  swap_grads(s, a->operands, grads);
  *second = wk_run_block(s, a->if_false.block, count, operands);
  WK_TRY(s->status);
  for (int i = 0; i < count; i++)
    if (!operands[i]->grad) operands[i]->grad = wk_tensor_retain(grads[i]);
  return WK_OK;
}

static wk_status trace_cond(wk_scope *s, const wk_cond_args *a) {
  wk_tensor **first = NULL, **second = NULL;
  WK_TRY(trace_branches(s, a, &first, &second));
  for (int i = 0; first && second && i < a->if_true.block->outputs.count; i++) {
    WK_REQUIRE(first[i]->dtype == second[i]->dtype && first[i]->ndim == second[i]->ndim,
               "the branches must give the same dtype and number of dims, but tensor %d is %s %s "
               "and %s %s",
               i + 1, wk_dtype_name(first[i]->dtype), WK_SHAPE_OF(first[i]),
               wk_dtype_name(second[i]->dtype), WK_SHAPE_OF(second[i]));
    wk_layout either = first[i]->layout;
    for (int j = 0; j < either.ndim; j++)
      if (either.shape[j] != second[i]->shape[j]) either.shape[j] = WK_UNKNOWN;
    bool differentiable = wk_requires_grad(first[i]) || wk_requires_grad(second[i]);
    WK_TRY(wk_emit_foreseen(s, &either, differentiable, a->operands));
  }
  return WK_OK;
}

static wk_status cond_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(cond, args);
  int count = a->if_true.block->outputs.count;
  WK_REQUIRE(a->if_false.block->outputs.count == count,
             "the branches give different numbers of tensors");
  bool holds;
  WK_TRY(wk_read_test(a->test.tensor, &holds));
  wk_run_unplanned(s);
  if (wk_only_shapes(s)) return trace_cond(s, a);
  wk_program *taken = holds ? a->if_true.block : a->if_false.block;
  wk_tensor **results = wk_run_block(s, taken, a->operands.count, a->operands.tensors);
  for (int i = 0; results && i < count; i++) wk_emit(s, results[i]);
  return s->status;
}

WK_OP(cond, "(Tensor test, Tensor[] operands, Block if_true, Block if_false) -> Tensor[]",
      "Runs one of two blocks.", .flags = WK_OP_INTERNAL, .expand = cond_expand);

static wk_status call_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(call, args);
  wk_run_unplanned(s);
  wk_tensor **results = wk_call_block(s, a->body.block, a->operands.count, a->operands.tensors);
  for (int i = 0; results && i < a->body.block->outputs.count; i++) wk_emit(s, results[i]);
  return s->status;
}

WK_OP(call, "(Tensor[] operands, Block body) -> Tensor[]", "Runs a block.", .flags = WK_OP_INTERNAL,
      .expand = call_expand);
