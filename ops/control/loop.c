/* Loops. The body gives the next state, and then the outputs of the turn, which are stacked. */
#include "generated/ops.h"
#include "op/dispatch.h"
#include "ops/control/block.h"
#include "ops/control/empty_stack.h"

/* What a scan steps along. Where gradients are needed, one `unbind` has made all the slices: its
 * backward joins theirs once, whereas a `select` for each would fill a whole tensor for each. */
typedef struct sequence {
  wk_tensor *whole;
  wk_tensors slices;
} sequence;

typedef struct loop {
  wk_value operands, growing;
  wk_program *test, *body; /* a scan has no test */
  int state_count, stack_count;
  int64_t most_turns, turns;

  /* Their slices take the places of the operands after the state. */
  sequence *sequences;
  int sequence_count;
  bool reverse;

  wk_tensors values;  /* the operands of this turn */
  wk_tensors outputs; /* of all turns so far */
} loop;

static bool writes(const loop *l) { return l->body->writes || (l->test && l->test->writes); }

static void set_value(loop *l, int index, wk_tensor *value) {
  wk_tensor_retain(value);
  wk_tensor_release(l->values.items[index]);
  l->values.items[index] = value;
}

/* The layout that an item of the state must keep. */
static wk_layout state_layout(const loop *l, int index) {
  wk_layout layout = l->operands.tensors[index]->layout;
  for (int i = 0; wk_given(l->growing) && i < l->growing.count; i++)
    if (l->growing.ints[i] == index + 1 && layout.ndim > 0) layout.shape[0] = WK_UNKNOWN;
  return layout;
}

static wk_status check_kept(const char *what, int index, const wk_layout *old,
                            const wk_layout *new) {
  WK_REQUIRE(new->dtype == old->dtype &&wk_shapes_agree(new, old),
             "in a program %s must keep its dtype and shape, but item %d goes from %s %s to %s %s",
             what, index + 1, wk_dtype_name(old->dtype), WK_SHAPE_OF(old),
             wk_dtype_name(new->dtype), WK_SHAPE_OF(new));
  return WK_OK;
}

static wk_status run_test(wk_scope *s, const loop *l, bool *goes_on) {
  wk_tensor **verdict = wk_run_block(s, l->test, l->values.count, l->values.items);
  return verdict ? wk_read_test(verdict[0], goes_on) : s->status;
}

static wk_status run_body(wk_scope *s, loop *l) {
  wk_tensor **results = wk_run_block(s, l->body, l->values.count, l->values.items);
  if (!results) return s->status;
  for (int i = 0; i < l->state_count; i++) {
    wk_layout kept = state_layout(l, i);
    WK_TRY(check_kept("the state", i, &kept, &results[i]->layout));
    set_value(l, i, results[i]);
  }
  for (int i = 0; i < l->stack_count; i++) {
    wk_tensor *output = results[l->state_count + i];
    if (l->turns > 0)
      WK_TRY(check_kept("a step's output", i, &l->outputs.items[i]->layout, &output->layout));
    if (writes(l)) output = op_clone(s, output, "preserve"); /* or a later turn may change it */
    WK_TRY(s->status);
    WK_TRY(wk_tensors_add(s->ctx->heap, &l->outputs, wk_tensor_retain(output)));
  }
  l->turns++;
  return WK_OK;
}

/* ---- While tracing ---- */

static wk_status trace_loop(wk_scope *s, loop *l) {
  bool unused, differentiable = false;
  wk_value state = wk_operands(l->state_count, l->operands.tensors);
  uint64_t versions = wk_sum_versions(1, &state);
  if (l->test) WK_TRY(run_test(s, l, &unused));
  WK_TRY(run_body(s, l));
  /* A later turn writes to whatever this one has put in the state. */
  bool writes_state = wk_sum_versions(1, &state) != versions;
  for (int i = 0; writes_state && i < l->state_count; i++)
    if (!l->values.items[i]->is_number) l->values.items[i]->storage->version++;
  /* Later turns can carry a gradient from any item of the state to any result. */
  for (int i = 0; i < l->state_count; i++)
    differentiable |=
        wk_requires_grad(l->values.items[i]) || wk_requires_grad(l->operands.tensors[i]);
  for (int i = 0; i < l->state_count; i++) {
    wk_layout kept = state_layout(l, i);
    WK_TRY(wk_emit_foreseen(s, &kept, differentiable, l->operands));
  }
  for (int i = 0; i < l->stack_count; i++) {
    const wk_tensor *output = l->outputs.items[i];
    wk_layout stack;
    WK_TRY(wk_stack_layout(&output->layout, l->test ? WK_UNKNOWN : l->most_turns, &stack));
    WK_TRY(wk_emit_foreseen(s, &stack, differentiable || wk_requires_grad(output), l->operands));
  }
  return WK_OK;
}

/* ---- Running ---- */

/* Counts the turn, or the stacked output, from the end for a reversed scan. */
static int64_t place_of(const loop *l, int64_t turn) {
  return l->reverse ? l->most_turns - 1 - turn : turn;
}

/* With gradients it is a copy, since a view of a view would take its own from the whole. */
static wk_tensor *next_slice(wk_scope *s, const loop *l, const sequence *from) {
  int64_t index = place_of(l, l->turns);
  if (from->slices.count > 0) return op_clone(s, from->slices.items[index], "preserve");
  wk_tensor *view = op_detach(s, op_select(s, from->whole, 1, index + 1));
  return writes(l) ? op_clone(s, view, "preserve") : view;
}

static wk_status take_turn(wk_scope *s, loop *l, bool *goes_on) {
  for (int i = 0; i < l->sequence_count; i++) {
    wk_tensor *slice = next_slice(s, l, &l->sequences[i]);
    WK_TRY(s->status);
    set_value(l, l->state_count + i, slice);
  }
  if (l->test) WK_TRY(run_test(s, l, goes_on));
  return *goes_on ? run_body(s, l) : WK_OK;
}

static wk_status emit_stacks(wk_scope *s, const loop *l) {
  if (l->turns == 0) return wk_emit_empty_stacks(s, l->body, l->state_count, l->operands);
  if (l->stack_count == 0) return s->status;
  wk_tensor **items = wk_scope_alloc(s, l->turns, sizeof(wk_tensor *));
  for (int i = 0; items && i < l->stack_count; i++) {
    for (int64_t turn = 0; turn < l->turns; turn++)
      items[place_of(l, turn)] = l->outputs.items[turn * l->stack_count + i];
    wk_emit(s, op_stack(s, wk_operands((int)l->turns, items), 1));
  }
  return s->status;
}

static wk_status take_turns(wk_scope *s, loop *l) {
  for (bool goes_on = true; goes_on && l->turns < l->most_turns;) {
    WK_TRY(wk_check_interrupt(s->ctx));
    wk_scope turn;
    wk_scope_open(&turn, s->ctx, NULL);
    wk_scope_note(&turn, take_turn(&turn, l, &goes_on));
    WK_TRY(wk_scope_close(&turn));
  }
  for (int i = 0; i < l->state_count; i++) wk_emit(s, l->values.items[i]);
  return emit_stacks(s, l);
}

static wk_status run_loop(wk_scope *s, loop *l, int64_t stack_count) {
  int result_count = l->body->outputs.count;
  WK_REQUIRE(stack_count >= 0 && stack_count <= result_count,
             "the body gives fewer results than are stacked");
  l->stack_count = (int)stack_count;
  l->state_count = result_count - l->stack_count;
  WK_REQUIRE(l->state_count + l->sequence_count <= l->operands.count,
             "the body gives more than the state");
  wk_run_unplanned(s);
  wk_tensors_init(&l->values);
  wk_tensors_init(&l->outputs);
  for (int i = 0; s->status == WK_OK && i < l->operands.count; i++)
    s->status = wk_tensors_add(s->ctx->heap, &l->values, wk_tensor_retain(l->operands.tensors[i]));
  if (s->status == WK_OK) wk_scope_note(s, wk_only_shapes(s) ? trace_loop(s, l) : take_turns(s, l));
  wk_tensors_clear(&l->values);
  wk_tensors_clear(&l->outputs);
  return s->status;
}

/* ---- The ops ---- */

static wk_status while_loop_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(while_loop, args);
  WK_REQUIRE(a->test.block->outputs.count == 1, "the test must give one tensor");
  loop l = {.operands = a->operands,
            .growing = a->growing,
            .test = a->test.block,
            .body = a->body.block,
            .most_turns = wk_given(a->max_iterations) ? a->max_iterations.integer : INT64_MAX};
  WK_REQUIRE(l.most_turns >= 0 || !wk_known(l.most_turns),
             "max_iterations must not be negative, got %" PRId64, l.most_turns);
  return run_loop(s, &l, a->stacked.integer);
}

WK_OP(while_loop,
      "(Tensor[] operands, Block test, Block body, int? max_iterations, int stacked = 0, "
      "int[]? growing) -> Tensor[]",
      "Replaces the first operands with the results of `body` for as long as `test` holds. Its "
      "last `stacked` results are stacked instead. The operands at the positions in `growing` may "
      "change the size of their first dim.",
      .flags = WK_OP_INTERNAL, .expand = while_loop_expand);

static wk_status common_length(wk_value sequences, int64_t *length) {
  WK_REQUIRE(sequences.count > 0, "there must be a sequence");
  for (int i = 0; i < sequences.count; i++) {
    const wk_tensor *t = sequences.tensors[i];
    WK_REQUIRE(t->ndim > 0, "tensor %d of xs is 0-d and has no dim to step along", i + 1);
    WK_REQUIRE(i == 0 || wk_sizes_agree(t->shape[0], *length),
               "the tensors of xs must have one length, got %" PRId64 " and %" PRId64, *length,
               t->shape[0]);
    if (i == 0 || wk_known(t->shape[0])) *length = t->shape[0];
  }
  return WK_OK;
}

static wk_status open_sequence(wk_scope *s, const loop *l, wk_tensor *whole, sequence *opened) {
  opened->whole = writes(l) ? op_clone(s, whole, "preserve") : whole; /* the body may write to it */
  if (s->status != WK_OK || !s->ctx->modes.grad || !wk_requires_grad(whole)) return s->status;
  wk_value input = wk_operand(opened->whole);
  return wk_dispatch(s->ctx, &wk_op_unbind, 1, &input, NULL, &opened->slices);
}

static wk_status scan_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(scan, args);
  loop l = {.operands = a->operands,
            .growing = a->growing,
            .body = a->body.block,
            .sequence_count = a->sequences.count,
            .reverse = a->reverse.flag};
  WK_TRY(common_length(a->sequences, &l.most_turns));
  l.sequences = wk_scope_alloc(s, l.sequence_count, sizeof *l.sequences);
  if (!l.sequences) return s->status;
  for (int i = 0; i < l.sequence_count; i++) {
    wk_tensors_init(&l.sequences[i].slices);
    if (!wk_only_shapes(s))
      wk_scope_note(s, open_sequence(s, &l, a->sequences.tensors[i], &l.sequences[i]));
  }
  if (s->status == WK_OK) wk_scope_note(s, run_loop(s, &l, a->stacked.integer));
  for (int i = 0; i < l.sequence_count; i++) wk_tensors_clear(&l.sequences[i].slices);
  return s->status;
}

WK_OP(scan,
      "(Tensor[] sequences, Tensor[] operands, Block body, int stacked = 0, bool reverse = false, "
      "int[]? growing) -> Tensor[]",
      "A loop with a turn for each slice of the sequences. The operands after the state are like "
      "those slices, which take their places.",
      .flags = WK_OP_INTERNAL, .expand = scan_expand);

static wk_status forget_length_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *input = args[0].tensor;
  WK_REQUIRE(input->ndim > 0, "input must have a dim");
  wk_run_unplanned(s);
  if (!wk_only_shapes(s)) return wk_emit(s, input);
  wk_layout layout = input->layout;
  layout.shape[0] = WK_UNKNOWN;
  return wk_emit_foreseen(s, &layout, wk_requires_grad(input), wk_operands(1, &input));
}

WK_OP(forget_length, "(Tensor input) -> Tensor",
      "The tensor itself, traced as if the size of its first dim were unknown.",
      .flags = WK_OP_INTERNAL, .expand = forget_length_expand);
