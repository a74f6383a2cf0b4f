#include "graph/plan.h"

#include "autograd/engine.h"
#include "generated/ops.h"
#include "graph/execute.h"
#include "op/dispatch.h"

typedef struct builder {
  wk_planner hook;
  wk_scope scope; /* holds the stand-ins, and keeps every product's tensor alive */
  wk_plan *plan;
  const wk_segment *segment;
  const wk_program_node *node;
  wk_tensor **stand_ins;
} builder;

static wk_status only_eagerly(const char *what) {
  return wk_fail(WK_ERR_UNSUPPORTED, "a plan cannot %s", what);
}

/* ---- Steps ---- */

static wk_status add_buffer(builder *b, wk_buffer buffer, int *index) {
  *index = b->plan->buffers.count;
  buffer.first_step = buffer.last_step = WK_NOTHING;
  WK_TRY(WK_PUSH(b->scope.ctx->heap, b->plan->buffers, buffer));
  wk_storage_retain(buffer.constant);
  return WK_OK;
}

static wk_status buffer_of(builder *b, wk_storage *storage, int *index) {
  if (storage->data)
    return add_buffer(b, (wk_buffer){.kind = WK_BUFFER_CONSTANT, .constant = storage}, index);
  *index = storage->buffer - 1;
  if (*index >= 0) return WK_OK;
  WK_TRY(add_buffer(b, (wk_buffer){.kind = WK_BUFFER_ARENA, .bytes = storage->bytes}, index));
  storage->buffer = *index + 1;
  return WK_OK;
}

static wk_status add_operand(builder *b, const wk_tensor *t, bool is_written) {
  wk_step_operand operand = {.buffer = WK_NOTHING};
  if (t) {
    if (is_written && t->data) return only_eagerly("write to a constant");
    operand = (wk_step_operand){t->layout, t->numel, WK_NOTHING, t->is_number, is_written};
    WK_TRY(buffer_of(b, t->storage, &operand.buffer));
  }
  return WK_PUSH(b->scope.ctx->heap, b->plan->operands, operand);
}

static wk_status add_operands(builder *b, const wk_call *call) {
  const wk_schema *schema = call->op->schema;
  for (int i = 0; i < schema->param_count; i++)
    for (int j = 0; j < wk_tensor_count(&call->args[i]); j++)
      WK_TRY(add_operand(b, wk_tensor_at(&call->args[i], j), schema->params[i].written));
  for (int i = 0; i < schema->result_count; i++) WK_TRY(add_operand(b, call->out[i], true));
  if (call->scratch_bytes == 0) return WK_OK;
  wk_step_operand scratch = {.layout.dtype = WK_UINT8};
  WK_TRY(add_buffer(b, (wk_buffer){.kind = WK_BUFFER_ARENA, .bytes = call->scratch_bytes},
                    &scratch.buffer));
  return WK_PUSH(b->scope.ctx->heap, b->plan->operands, scratch);
}

static wk_status add_step(wk_context *ctx, const wk_call *call) {
  builder *b = (builder *)ctx->planner;
  wk_plan *plan = b->plan;
  const wk_op *op = call->op;
  wk_step step = {.op = op,
                  .node = b->node,
                  .first_operand = plan->operands.count,
                  .scratch_bytes = call->scratch_bytes,
                  .draw = plan->draws};
  WK_TRY(add_operands(b, call));
  WK_TRY(WK_RESERVE(ctx->heap, plan->steps, 1));
  step.operand_count = plan->operands.count - step.first_operand;
  size_t state_size = wk_round_up((int64_t)op->state_size, 16);
  step.block =
      wk_alloc(ctx->heap, state_size + wk_values_size(op->schema->param_count, call->args));
  if (!step.block) return WK_ERR_MEMORY;
  step.state = memcpy(step.block, call->state, op->state_size);
  step.args = wk_values_copy((char *)step.block + state_size, op->schema->param_count, call->args);
  plan->steps.items[plan->steps.count++] = step;
  plan->draws += (op->flags & WK_OP_RANDOM) != 0;
  return WK_OK;
}

/* ---- Bindings ---- */

static wk_guard guard_for(const wk_tensor *t) {
  if (!t) return (wk_guard){0};
  wk_guard guard = {true, wk_requires_grad(t), wk_is_leaf(t), t->is_number, 0, t->layout};
  if (t->is_number) memcpy(&guard.number_bits, t->data, wk_dtype_size(t->dtype));
  return guard;
}

static bool passes_guard(const wk_guard *guard, const wk_tensor *t) {
  if (!t || !guard->is_present) return !t && !guard->is_present;
  return t->dtype == guard->layout.dtype && wk_same_strides(&t->layout, &guard->layout) &&
         wk_requires_grad(t) == guard->requires_grad && wk_is_leaf(t) == guard->is_leaf &&
         t->is_number == guard->is_number &&
         (!t->is_number || memcmp(&guard->number_bits, t->data, wk_dtype_size(t->dtype)) == 0);
}

bool wk_plan_fits(const wk_plan *plan, const wk_context *ctx, wk_tensor *const *bindings) {
  if (plan->grad_mode != ctx->modes.grad || plan->threads != ctx->threads) return false;
  for (int i = 0; i < plan->binding_count; i++)
    if (!passes_guard(&plan->guards[i], bindings[i])) return false;
  return true;
}

/* While planning, a tensor's `symbol` is its value plus one. */
static wk_status bind(builder *b, wk_tensor *const *bindings) {
  int inputs = b->segment->inputs.count;
  for (int i = 0, buffer; i < b->plan->binding_count; i++) {
    WK_TRY(add_buffer(b, (wk_buffer){.kind = WK_BUFFER_BOUND}, &buffer));
    if (!bindings[i]) continue;
    wk_tensor *stand_in;
    WK_TRY(wk_tape_stand_in(b->scope.ctx, bindings[i], &stand_in));
    b->stand_ins[i] = wk_hold(&b->scope, stand_in);
    WK_TRY(b->scope.status);
    stand_in->symbol = i + 1;
    if (!stand_in->data) stand_in->storage->buffer = i + 1;
    if (i >= inputs) b->stand_ins[i - inputs]->grad = wk_tensor_retain(stand_in);
  }
  return WK_OK;
}

/* ---- What the caller gets ---- */

static wk_status add_root(builder *b, wk_tensor *t, wk_product *product, int value) {
  if (wk_is_leaf(t)) return only_eagerly("give a new leaf");
  bool spent;
  WK_TRY(wk_history_is_spent(b->scope.ctx, t, &spent));
  product->requires_grad = !spent;
  return spent ? WK_OK : WK_PUSH(b->scope.ctx->heap, b->plan->roots, (wk_root){.value = value});
}

static wk_status value_of(builder *b, wk_tensor *t, int *value) {
  wk_plan *plan = b->plan;
  *value = t ? t->symbol - 1 : WK_NOTHING;
  if (!t || *value >= 0) return WK_OK;
  if (t->grad || (t->data && !t->is_number)) return only_eagerly("give this tensor");
  wk_product product = {t->layout,    WK_NOTHING,   WK_NOTHING,
                        t->is_number, t->untracked, wk_requires_grad(t)};
  WK_TRY(value_of(b, t->base, &product.base));
  if (product.base >= plan->binding_count) /* which may have come out detached */
    product.requires_grad &= plan->products.items[product.base - plan->binding_count].requires_grad;
  WK_TRY(buffer_of(b, t->storage, &product.buffer));
  plan->buffers.items[product.buffer].is_result = true;
  *value = plan->binding_count + plan->products.count;
  if (product.requires_grad && !t->base) WK_TRY(add_root(b, t, &product, *value));
  WK_TRY(WK_PUSH(b->scope.ctx->heap, plan->products, product));
  t->symbol = *value + 1;
  wk_hold(&b->scope, wk_tensor_retain(t));
  return b->scope.status;
}

static wk_status note_changes_to_bindings(builder *b) {
  wk_plan *plan = b->plan;
  int inputs = b->segment->inputs.count;
  for (int i = 0; i < plan->binding_count; i++) {
    const wk_tensor *t = b->stand_ins[i];
    if (!t) continue;
    if (t->epoch > 0 || t->requires_grad != plan->guards[i].requires_grad)
      return only_eagerly("change the history of an input");
    if (!b->segment->uses_grads || i >= inputs || t->grad == b->stand_ins[inputs + i]) continue;
    wk_grad_update update = {.binding = i};
    WK_TRY(value_of(b, t->grad, &update.value));
    WK_TRY(WK_PUSH(b->scope.ctx->heap, plan->grad_updates, update));
  }
  return WK_OK;
}

static wk_status plan_forward(builder *b) {
  wk_scope *s = &b->scope;
  int count = b->segment->outputs.count;
  wk_tensor **outputs = wk_scope_alloc(s, count, sizeof(wk_tensor *));
  if (!outputs) return s->status;
  WK_TRY(wk_replay(s->ctx, b->segment, b->stand_ins, outputs, &b->node));
  for (int i = 0; i < count; i++) wk_hold(s, outputs[i]);
  WK_TRY(s->status);
  for (int i = 0, value; i < count; i++) {
    WK_TRY(value_of(b, outputs[i], &value));
    WK_TRY(WK_PUSH(s->ctx->heap, b->plan->outputs, value));
  }
  return note_changes_to_bindings(b);
}

/* ---- The backward steps, for results that eager code may differentiate ---- */

static wk_tensor *tensor_of(const builder *b, int value) {
  for (int i = b->scope.held.count - 1;; i--)
    if (b->scope.held.items[i]->symbol == value + 1) return b->scope.held.items[i];
}

static wk_status make_seeds(builder *b, wk_tensor **roots, wk_tensor **seeds) {
  wk_scope *s = &b->scope;
  for (int i = 0; i < b->plan->roots.count; i++)
    roots[i] = tensor_of(b, b->plan->roots.items[i].value);
  for (int i = 0; i < b->plan->roots.count; i++) {
    wk_root *root = &b->plan->roots.items[i];
    seeds[i] = op_empty_like(s, roots[i], wk_none(), NULL, "preserve");
    WK_TRY(s->status);
    WK_TRY(add_buffer(b, (wk_buffer){.kind = WK_BUFFER_BOUND}, &root->seed_buffer));
    seeds[i]->storage->buffer = root->seed_buffer + 1;
    root->seed_layout = seeds[i]->layout;
  }
  return WK_OK;
}

/* Each gradient gets a buffer of its own, since the tape may adopt it or add to it. */
static wk_status add_gradients(builder *b, const wk_tensors *found) {
  wk_scope *s = &b->scope;
  for (int i = 0, next = 0; i < b->plan->binding_count; i++) {
    wk_tensor *gradient = b->plan->guards[i].requires_grad ? found->items[next++] : NULL;
    int value;
    if (gradient && !wk_is_unshared(s->ctx, gradient)) gradient = op_clone(s, gradient, "preserve");
    if (gradient) gradient = op_detach(s, gradient);
    WK_TRY(s->status);
    WK_TRY(value_of(b, gradient, &value));
    WK_TRY(WK_PUSH(s->ctx->heap, b->plan->gradients, value));
  }
  return WK_OK;
}

static wk_status plan_backward(builder *b) {
  wk_scope *s = &b->scope;
  int count = b->plan->roots.count;
  wk_tensor **roots =
      wk_scope_alloc(s, 2 * (size_t)count + b->plan->binding_count, sizeof(wk_tensor *));
  if (!roots) return s->status;
  wk_tensor **seeds = roots + count, **targets = seeds + count;
  wk_backward_request request = {.root_count = count,
                                 .roots = roots,
                                 .seeds = seeds,
                                 .targets = targets,
                                 .retain_graph = true,
                                 .stops_at_inputs = true};
  for (int i = 0; i < b->plan->binding_count; i++)
    if (b->plan->guards[i].requires_grad) targets[request.target_count++] = b->stand_ins[i];
  if (request.target_count == 0) return only_eagerly("differentiate for a leaf of its own");
  b->node = NULL;
  s->ctx->modes.grad = false;
  WK_TRY(make_seeds(b, roots, seeds));
  wk_tensors found;
  wk_tensors_init(&found);
  wk_status status = wk_run_backward(s->ctx, &request, &found);
  if (status == WK_OK) status = add_gradients(b, &found);
  wk_tensors_clear(&found);
  /* Eagerly, a fault in the backward pass shows only if there is one. */
  return status == WK_OK || status == WK_ERR_MEMORY ? status : WK_ERR_UNSUPPORTED;
}

/* ---- The whole ---- */

static wk_status build(builder *b, const wk_program_options *options, wk_tensor *const *bindings) {
  wk_plan *plan = b->plan;
  wk_heap *heap = b->scope.ctx->heap;
  b->stand_ins = wk_scope_alloc(&b->scope, plan->binding_count, sizeof(wk_tensor *));
  if (!b->stand_ins) return b->scope.status;
  WK_TRY(bind(b, bindings));
  WK_TRY(plan_forward(b));
  plan->forward_steps = plan->steps.count;
  plan->forward_draws = plan->draws;
  plan->forward_products = plan->products.count;
  if (plan->roots.count > 0) WK_TRY(plan_backward(b));
  for (int i = 0; i < wk_pass_count; i++)
    if (options->passes >> i & 1) WK_TRY(wk_passes[i].run(heap, plan));
  return wk_plan_memory(heap, plan, options);
}

wk_status wk_plan_new(wk_context *ctx, const wk_program_options *options, const wk_segment *segment,
                      int binding_count, wk_tensor *const *bindings, wk_plan **plan) {
  wk_plan *made = wk_alloc_zeroed(ctx->heap, sizeof *made + binding_count * sizeof(wk_guard), 1);
  if (!made) return WK_ERR_MEMORY;
  atomic_init(&made->refs, 1);
  made->grad_mode = ctx->modes.grad;
  made->threads = ctx->threads;
  made->binding_count = binding_count;
  made->guards = (wk_guard *)(made + 1);
  for (int i = 0; i < binding_count; i++) made->guards[i] = guard_for(bindings[i]);

  builder b = {.hook.add_step = add_step, .plan = made, .segment = segment};
  wk_scope_open(&b.scope, ctx, NULL);
  ctx->stage = WK_STAGE_PLAN;
  ctx->planner = &b.hook;
  wk_scope_note(&b.scope, build(&b, options, bindings));
  ctx->stage = WK_STAGE_RUN;
  ctx->planner = NULL;
  ctx->modes.grad = made->grad_mode;
  wk_status status = wk_scope_close(&b.scope);
  made->runs_eagerly = status == WK_ERR_UNSUPPORTED;
  if (status != WK_OK && !made->runs_eagerly) {
    wk_plan_release(made);
    return status;
  }
  *plan = made;
  return WK_OK;
}

void wk_plan_release(wk_plan *plan) {
  if (!plan || atomic_fetch_sub(&plan->refs, 1) != 1) return;
  wk_free_run_states(plan);
  for (int i = 0; i < plan->buffers.count; i++) wk_storage_release(plan->buffers.items[i].constant);
  for (int i = 0; i < plan->steps.count; i++) wk_free(plan->steps.items[i].block);
  void *arrays[] = {plan->buffers.items,  plan->operands.items, plan->steps.items,
                    plan->products.items, plan->outputs.items,  plan->grad_updates.items,
                    plan->roots.items,    plan->gradients.items};
  for (int i = 0; i < WK_LENGTH(arrays); i++) wk_free(arrays[i]);
  wk_free(plan);
}
