#include "graph/draft.h"

#include <stdio.h>

wk_status wk_draft_open(wk_context *ctx, const wk_program_options *options, wk_locator *locate,
                        wk_trace **draft) {
  WK_TRY(wk_trace_new(ctx, options, draft));
  (*draft)->hook.locate = locate;
  (*draft)->hook.next_draft = ctx->drafts;
  ctx->drafts = &(*draft)->hook;
  return WK_OK;
}

void wk_draft_close(wk_trace *draft) {
  if (!draft) return;
  wk_tracer **link = &draft->ctx->drafts;
  while (*link != &draft->hook) link = &(*link)->next_draft;
  *link = draft->hook.next_draft;
  wk_trace_release(draft);
}

wk_tracer *wk_draft_enter(wk_trace *draft) {
  wk_tracer *outer = draft->ctx->tracer;
  draft->ctx->tracer = &draft->hook;
  draft->users++;
  return outer;
}

void wk_draft_leave(wk_trace *draft, wk_tracer *outer) {
  draft->ctx->tracer = outer;
  wk_trace_release(draft);
}

static wk_status keep_attributes(wk_trace *trace, const wk_program *source,
                                 const wk_program_node *node, const wk_tensors *results) {
  if (node->dest != WK_NO_SYMBOL || node->op->schema->returns == WK_RETURNS_SELF) return WK_OK;
  WK_REQUIRE(results->count == node->result_count, "gives %d results here, but gave %d when traced",
             results->count, node->result_count);
  for (int i = 0; i < results->count; i++) {
    const wk_tensor *result = results->items[i];
    WK_REQUIRE(!result == (node->results[i] == WK_NO_SYMBOL),
               "a gradient is %s, unlike when this was recorded", result ? "present" : "absent");
    if (result)
      trace->program->symbols.items[result->symbol].attributes =
          wk_attributes_retain(source->symbols.items[node->results[i]].attributes);
  }
  return WK_OK;
}

wk_status wk_draft_copy_node(wk_context *ctx, const wk_program *source, const wk_program_node *node,
                             const wk_value *args, wk_tensor *dest, wk_tensors *results) {
  wk_trace *trace = (wk_trace *)ctx->tracer;
  WK_REQUIRE(trace, "a node can be copied only into a trace");
  wk_attributes *attributes = ctx->modes.attributes;
  ctx->modes.attributes = node->attributes;
  snprintf(trace->hook.place, sizeof trace->hook.place, "%s", node->place);
  wk_status status = wk_dispatch(ctx, node->op, node->op->schema->param_count, args, dest, results);
  ctx->modes.attributes = attributes;
  if (status == WK_OK) status = keep_attributes(trace, source, node, results);
  if (status != WK_OK) wk_blame_node(node);
  return status;
}

static wk_status borrow(wk_trace *draft, wk_tensor *tensor, const int *symbols) {
  bool is_new = wk_pointer_map_get(&draft->captured, tensor) < 0;
  if (!is_new || symbols[tensor->symbol] == WK_NO_SYMBOL) return WK_OK;
  wk_heap *heap = draft->program->heap;
  WK_TRY(wk_tensors_add(heap, &draft->inherited, wk_tensor_retain(tensor)));
  return wk_pointer_map_put(heap, &draft->captured, tensor, symbols[tensor->symbol]);
}

wk_status wk_draft_borrow_tensors(wk_trace *draft, const wk_trace *old, const int *symbols) {
  draft->predecessor = old->hook.id;
  for (int i = 0; i < old->values.count; i++)
    WK_TRY(borrow(draft, old->values.items[i].tensor, symbols));
  for (int i = 0; i < old->inherited.count; i++)
    if (old->inherited.items[i]->refs > 1) WK_TRY(borrow(draft, old->inherited.items[i], symbols));
  return WK_OK;
}

void wk_draft_take_over(wk_trace *draft) {
  for (int i = 0; i < draft->inherited.count; i++) {
    wk_tensor *tensor = draft->inherited.items[i];
    tensor->trace = draft->hook.id;
    tensor->symbol = wk_pointer_map_get(&draft->captured, tensor);
    tensor->layout = draft->values.items[tensor->symbol].tensor->layout;
    tensor->numel = draft->values.items[tensor->symbol].tensor->numel;
    tensor->requires_grad = wk_requires_grad(draft->values.items[tensor->symbol].tensor);
  }
  draft->predecessor = 0;
  draft->grad_depth = 0;
}
