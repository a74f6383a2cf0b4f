/* Branches and loops. Their blocks are programs, each of which takes the first so many operands.
 *
 * A block's run is differentiable like any program's, so gradients need no rule here. */
#include "autograd/tape.h"
#include "generated/ops.h"
#include "graph/program.h"
#include "tensor/convert.h"

/* The results belong to the scope. NULL after a failure. */
static wk_tensor **run_block(wk_scope *s, wk_value block, int count, wk_tensor *const *operands) {
  wk_program *program = block.block;
  if (program->inputs.count > count)
    wk_scope_note(s, wk_fail(WK_ERR_ARGUMENT, "a block takes more operands than there are"));
  wk_tensor **outputs = wk_scope_alloc(s, program->outputs.count, sizeof(wk_tensor *));
  if (!outputs) return NULL;
  wk_tensors results;
  wk_tensors_init(&results);
  wk_scope_note(s, wk_run_program(s->ctx, program, operands, &results));
  for (int i = 0; s->status == WK_OK && i < results.count; i++) {
    if (!results.items[i])
      wk_scope_note(s, wk_fail(WK_ERR_STATE, "result %d is an absent gradient", i + 1));
    outputs[i] = wk_hold(s, wk_tensor_retain(results.items[i]));
  }
  wk_tensors_clear(&results);
  return s->status == WK_OK ? outputs : NULL;
}

static wk_status read_test(const wk_tensor *test, bool *holds) {
  WK_REQUIRE(wk_sizes_agree(test->numel, 1), "the test must have one element, got shape %s",
             WK_SHAPE_OF(test));
  *holds = test->data && wk_read_real(test->data, test->dtype) != 0;
  return WK_OK;
}

/* While tracing: a result that may be either of two, and may depend on any operand. */
static wk_status emit_either(wk_scope *s, const wk_tensor *a, const wk_tensor *b,
                             wk_value operands) {
  wk_layout layout = a->layout;
  for (int i = 0; i < layout.ndim; i++)
    if (layout.shape[i] != b->shape[i]) layout.shape[i] = WK_UNKNOWN;
  wk_tensor *result;
  WK_TRY(wk_tensor_make(s->ctx, &layout, &result));
  result = wk_hold(s, result);
  WK_TRY(s->status);
  if (wk_requires_grad(a) || wk_requires_grad(b))
    WK_TRY(wk_tape_foresee(s->ctx, result, operands.count, operands.tensors));
  s->ctx->needed_data = true;
  return wk_emit(s, result);
}

/* A size would promote otherwise than the tensor that tracing took it for. */
static wk_tensor *as_tensor(wk_scope *s, wk_tensor *t) {
  return t->is_number ? op_cast(s, t, t->dtype, "preserve") : t;
}

static wk_status trace_cond(wk_scope *s, const wk_cond_args *a) {
  wk_tensor **first = run_block(s, a->if_true, a->operands.count, a->operands.tensors);
  wk_tensor **second = run_block(s, a->if_false, a->operands.count, a->operands.tensors);
  WK_TRY(s->status);
  for (int i = 0; i < a->if_true.block->outputs.count; i++) {
    WK_REQUIRE(first[i]->dtype == second[i]->dtype && first[i]->ndim == second[i]->ndim,
               "the branches must give the same dtype and number of dims, but tensor %d is %s %s "
               "and %s %s",
               i + 1, wk_dtype_name(first[i]->dtype), WK_SHAPE_OF(first[i]),
               wk_dtype_name(second[i]->dtype), WK_SHAPE_OF(second[i]));
    WK_TRY(emit_either(s, first[i], second[i], a->operands));
  }
  s->ctx->needed_data = true;
  return WK_OK;
}

static wk_status cond_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(cond, args);
  int count = a->if_true.block->outputs.count;
  WK_REQUIRE(a->if_false.block->outputs.count == count,
             "the branches give different numbers of tensors");
  bool holds;
  WK_TRY(read_test(a->test.tensor, &holds));
  if (s->ctx->stage == WK_STAGE_SHAPES) return trace_cond(s, a);
  wk_tensor **results =
      run_block(s, holds ? a->if_true : a->if_false, a->operands.count, a->operands.tensors);
  for (int i = 0; results && i < count; i++) wk_emit(s, as_tensor(s, results[i]));
  return s->status;
}

WK_OP(cond, "(Tensor test, Tensor[] operands, Block if_true, Block if_false) -> Tensor[]",
      "Runs one of two blocks.", .flags = WK_OP_INTERNAL, .expand = cond_expand);

/* One turn of a loop. `values` owns the state, which comes first, and the other operands. */
static wk_status take_turn(wk_scope *s, const wk_while_loop_args *a, wk_tensors *values,
                           bool *goes_on) {
  wk_tensor **verdict = run_block(s, a->test, values->count, values->items);
  if (!verdict) return s->status;
  WK_TRY(read_test(verdict[0], goes_on));
  if (!*goes_on && s->ctx->stage != WK_STAGE_SHAPES) return WK_OK;
  wk_tensor **next = run_block(s, a->body, values->count, values->items);
  if (!next) return s->status;
  for (int i = 0; i < a->body.block->outputs.count; i++) {
    wk_tensor *old = values->items[i], *new = as_tensor(s, next[i]);
    WK_TRY(s->status);
    WK_REQUIRE(new->dtype == old->dtype &&wk_shapes_agree(&new->layout, &old->layout),
               "in a program the state must keep its dtype and shape, but item %d goes from %s %s "
               "to %s %s",
               i + 1, wk_dtype_name(old->dtype), WK_SHAPE_OF(old), wk_dtype_name(new->dtype),
               WK_SHAPE_OF(new));
    values->items[i] = wk_tensor_retain(new);
    wk_tensor_release(old);
  }
  return WK_OK;
}

static wk_status run_loop(wk_scope *s, const wk_while_loop_args *a, wk_tensors *values) {
  int state_count = a->body.block->outputs.count;
  bool is_traced = s->ctx->stage == WK_STAGE_SHAPES, goes_on = true;
  for (int i = 0; i < a->operands.count; i++)
    WK_TRY(wk_tensors_add(s->ctx->heap, values, wk_tensor_retain(a->operands.tensors[i])));
  do {
    WK_TRY(wk_check_interrupt(s->ctx));
    wk_scope turn;
    wk_scope_open(&turn, s->ctx, NULL);
    wk_scope_note(&turn, take_turn(&turn, a, values, &goes_on));
    WK_TRY(wk_scope_close(&turn));
  } while (goes_on && !is_traced);
  if (!is_traced) {
    for (int i = 0; i < state_count; i++) wk_emit(s, values->items[i]);
    return s->status;
  }
  /* Later turns can carry a gradient from any item of the state to any other. */
  wk_tensor like = {0};
  for (int i = 0; i < state_count; i++) like.requires_grad |= wk_requires_grad(values->items[i]);
  for (int i = 0; i < state_count; i++) {
    like.layout = a->operands.tensors[i]->layout;
    WK_TRY(emit_either(s, a->operands.tensors[i], &like, a->operands));
  }
  s->ctx->needed_data = true;
  return WK_OK;
}

static wk_status while_loop_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(while_loop, args);
  WK_REQUIRE(a->test.block->outputs.count == 1, "the test must give one tensor");
  WK_REQUIRE(a->body.block->outputs.count <= a->operands.count,
             "the body gives more than the state");
  wk_tensors values;
  wk_tensors_init(&values);
  wk_status status = run_loop(s, a, &values);
  wk_tensors_clear(&values);
  return status;
}

WK_OP(while_loop, "(Tensor[] operands, Block test, Block body) -> Tensor[]",
      "Replaces the first operands with the results of `body` for as long as `test` holds.",
      .flags = WK_OP_INTERNAL, .expand = while_loop_expand);
