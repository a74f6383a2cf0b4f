/* Marks go from the last node to the first, from each result to the operands that it may alias.
 * Only an expansion knows what it aliases, writes and draws, so each node is tried on shapes. */
#include "graph/effects.h"

#include <math.h>

#include "generated/ops.h"
#include "graph/schedule.h"
#include "op/dispatch.h"
#include "op/pending.h"
#include "op/registry.h"

enum { OF_ELEMENTS = WK_MAY_WRITE | WK_MAY_RETURN };

typedef struct survey {
  wk_pending hook;
  wk_context ctx;
  const wk_program *program;
  wk_effects *effects;
  uint8_t *marks; /* by symbol */
} survey;

static unsigned marks_of(const survey *v, int symbol) {
  return symbol == WK_NO_SYMBOL ? 0 : v->marks[symbol];
}

static void mark(survey *v, int symbol, unsigned marks) {
  if (symbol != WK_NO_SYMBOL) v->marks[symbol] |= marks;
}

static void mark_operands(survey *v, const wk_program_node *node, unsigned marks) {
  for (int i = 0; i < node->operand_count; i++) mark(v, node->operands[i], marks);
}

static unsigned marks_of_results(const survey *v, const wk_program_node *node) {
  unsigned marks = 0;
  for (int i = 0; i < node->result_count; i++) marks |= marks_of(v, node->results[i]);
  return marks;
}

/* ---- Ordinary ops ---- */

static wk_status note_access(wk_context *ctx, wk_access access, const void *object) {
  (void)object;
  ((survey *)ctx->pending)->effects->draws |= access == WK_DRAWS;
  return WK_OK;
}

static wk_tensor *stand_in(survey *v, wk_scope *s, int number) {
  if (number == WK_NO_SYMBOL) return NULL;
  const wk_symbol *symbol = &v->program->symbols.items[number];
  if (symbol->is_number && symbol->dtype == WK_BOOL) return wk_number(s, wk_flag(false));
  if (symbol->is_number)
    return wk_number(s, symbol->dtype == WK_INT64 ? wk_int(WK_UNKNOWN) : wk_real(NAN));
  wk_tensor *t = NULL;
  wk_scope_note(s, wk_tensor_new(s->ctx, symbol->dtype, symbol->ndim, symbol->shape, &t));
  return wk_hold(s, t);
}

static wk_status try_on_shapes(survey *v, wk_scope *s, const wk_program_node *node) {
  void *memory = wk_scope_alloc(s, wk_values_size(node->arg_count, node->args), 1);
  wk_tensor **operands = wk_scope_alloc(s, node->operand_count, sizeof(wk_tensor *));
  if (!memory || !operands) return s->status;
  wk_value *args = wk_values_copy(memory, node->arg_count, node->args);
  for (int i = 0, next = 0; i < node->arg_count; i++)
    for (int j = 0; j < wk_tensor_count(&args[i]); j++, next++)
      *wk_tensor_slot(&args[i], j) = operands[next] = stand_in(v, s, node->operands[next]);
  WK_TRY(s->status);
  WK_TRY(wk_dispatch(s->ctx, node->op, node->arg_count, args, NULL, s->results));
  for (int i = 0; i < node->operand_count; i++) {
    if (!operands[i]) continue;
    if (operands[i]->storage->version > 0) mark(v, node->operands[i], WK_MAY_WRITE);
    for (int j = 0; j < s->results->count && j < node->result_count; j++) {
      const wk_tensor *result = s->results->items[j];
      if (!result || result->storage != operands[i]->storage) continue;
      unsigned marks = marks_of(v, node->results[j]);
      mark(v, node->operands[i], result == operands[i] ? marks : marks & OF_ELEMENTS);
    }
  }
  return WK_OK;
}

/* Whether an expansion draws can turn on a number, such as a probability, that only a run knows. */
static bool has_unknown_rate(const wk_program_node *node) {
  for (int i = 0; node->op->expand && i < node->arg_count; i++)
    if (node->op->schema->params[i].type == WK_PARAM_FLOAT && node->args[i].kind == WK_TENSOR)
      return true;
  return false;
}

static wk_status survey_op(survey *v, const wk_program_node *node) {
  wk_tensors results;
  wk_tensors_init(&results);
  wk_scope s;
  wk_scope_open(&s, &v->ctx, &results);
  wk_scope_note(&s, try_on_shapes(v, &s, node));
  wk_tensors_clear(&results);
  wk_status status = wk_scope_close(&s);
  if (status == WK_ERR_MEMORY) return status;
  if (status != WK_OK)
    mark_operands(v, node, marks_of_results(v, node) | (node->writes ? WK_MAY_WRITE : 0));
  v->effects->draws |= status != WK_OK || has_unknown_rate(node);
  return WK_OK;
}

/* ---- Gradients and blocks ---- */

static void survey_autograd(survey *v, const wk_program_node *node) {
  if (node->op != &wk_op_get_grad) mark_operands(v, node, marks_of_results(v, node) & OF_ELEMENTS);
  v->effects->changes_hooks |= node->op == &wk_op_register_hook || node->op == &wk_op_remove_hook;
  if (node->operand_count == 0) return;
  if (node->op == &wk_op_requires_grad_) mark(v, node->operands[0], WK_MAY_SET_REQUIRES_GRAD);
  if (node->op == &wk_op_get_grad || node->op == &wk_op_set_grad)
    mark(v, node->operands[0], WK_MAY_NAME_GRAD);
  /* Gradients are summed in place. */
  if (node->op == &wk_op_set_grad && node->operand_count > 1)
    mark(v, node->operands[1], WK_MAY_WRITE);
}

static wk_status survey_block(survey *v, const wk_program_node *node, wk_program *block) {
  const wk_effects *inner;
  WK_TRY(wk_program_effects(block, &inner));
  v->effects->draws |= inner->draws;
  v->effects->turns_grad_on |= inner->turns_grad_on;
  v->effects->changes_hooks |= inner->changes_hooks;
  int first = wk_count_tensors(wk_find_param(node->op, "operands"), node->args);
  int count = (int)wk_min(block->inputs.count, node->operand_count - first);
  /* A loop feeds a block's results back to it as the first operands, or gives those as they are. */
  int carried = node->op == &wk_op_cond ? 0 : block->outputs.count;
  unsigned later = marks_of_results(v, node);
  for (int i = 0; i < count && i < carried; i++) later |= inner->marks[i] & ~WK_MAY_RETURN;
  for (int i = 0; i < count; i++) {
    bool goes_on = i < carried || inner->marks[i] & WK_MAY_RETURN;
    mark(v, node->operands[first + i], (inner->marks[i] & ~WK_MAY_RETURN) | (goes_on ? later : 0));
  }
  return WK_OK;
}

static wk_status survey_node(survey *v, const wk_program_node *node) {
  v->effects->turns_grad_on |= node->grad == WK_GRAD_ON;
  mark(v, node->dest, WK_MAY_WRITE);
  bool has_blocks = false;
  for (int i = 0; i < node->arg_count; i++) {
    if (node->args[i].kind != WK_BLOCK) continue;
    has_blocks = true;
    WK_TRY(survey_block(v, node, node->args[i].block));
  }
  /* A block that is only for the gradient says nothing of what the results alias. */
  if (has_blocks && node->op != &wk_op_attach_backward_block) return WK_OK;
  if (!(node->op->flags & WK_OP_AUTOGRAD)) return survey_op(v, node);
  survey_autograd(v, node);
  return WK_OK;
}

/* The caller frees the marks. */
static wk_status begin_survey(survey *v, const wk_program *p, wk_effects *effects) {
  *v = (survey){.hook.await = note_access,
                .ctx = {.heap = p->heap, .threads = 1, .stage = WK_STAGE_SHAPES},
                .program = p,
                .effects = effects,
                .marks = wk_alloc_zeroed(p->heap, p->symbols.count, 1)};
  v->ctx.pending = &v->hook;
  return v->marks ? WK_OK : WK_ERR_MEMORY;
}

wk_status wk_node_draws(const wk_program *program, const wk_program_node *node, bool *draws) {
  survey v;
  wk_effects effects = {.draws = false};
  WK_TRY(begin_survey(&v, program, &effects));
  wk_status status = survey_node(&v, node);
  wk_free(v.marks);
  *draws = effects.draws;
  return status;
}

static wk_status find_effects(const wk_program *p, wk_effects *effects) {
  survey v;
  WK_TRY(begin_survey(&v, p, effects));
  for (int i = 0; i < p->outputs.count; i++) mark(&v, p->outputs.items[i].symbol, WK_MAY_RETURN);
  wk_status status = WK_OK;
  for (int i = p->nodes.count - 1; status == WK_OK && i >= 0; i--)
    status = survey_node(&v, p->nodes.items[i]);
  uint8_t *marks = effects->marks;
  for (int i = 0; i < p->inputs.count; i++) *marks++ = v.marks[p->inputs.items[i].symbol];
  for (int i = 0; i < p->captures.count; i++) *marks++ = v.marks[p->captures.items[i].symbol];
  wk_free(v.marks);
  return status;
}

wk_status wk_program_effects(wk_program *program, const wk_effects **effects) {
  *effects = program->schedule->effects;
  if (*effects) return WK_OK;
  size_t size = sizeof(wk_effects) + program->inputs.count + program->captures.count;
  wk_effects *found = wk_alloc_zeroed(program->heap, size, 1), *none = NULL;
  if (!found) return WK_ERR_MEMORY;
  wk_status status = find_effects(program, found);
  if (status != WK_OK || !atomic_compare_exchange_strong(&program->schedule->effects, &none, found))
    wk_free(found);
  *effects = program->schedule->effects;
  return status;
}

wk_status wk_await_program(wk_context *ctx, wk_program *program, wk_tensor *const *inputs) {
  if (!ctx->pending || ctx->tracer || ctx->stage != WK_STAGE_RUN) return WK_OK;
  const wk_effects *effects;
  WK_TRY(wk_program_effects(program, &effects));
  for (int i = 0; i < program->inputs.count + program->captures.count; i++) {
    const wk_tensor *t = wk_given_tensor(program, inputs, i);
    WK_TRY(wk_await(ctx, effects->marks[i] & WK_MAY_WRITE ? WK_WRITES : WK_READS, t->storage));
    if (!wk_may_use_grad(program, t, effects->marks[i])) continue;
    WK_TRY(wk_await(ctx, WK_USES_GRAD, t));
    if (t->grad) WK_TRY(wk_await(ctx, WK_WRITES, t->grad->storage));
  }
  return effects->draws ? wk_await(ctx, WK_DRAWS, NULL) : WK_OK;
}
