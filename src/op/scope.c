#include "op/scope.h"

#include "op/dispatch.h"

/* Stands in for results after a failure. The first reference is never given up. */
static wk_tensor placeholder = {.dtype = WK_FLOAT32, .numel = 1, .refs = 1};

typedef struct scope_block {
  _Alignas(16) struct scope_block *next;
} scope_block;

wk_status wk_scope_close(wk_scope *s) {
  if (s->held.count > 0) wk_tensors_clear(&s->held);
  while (s->blocks) {
    scope_block *block = s->blocks;
    s->blocks = block->next;
    wk_free(block);
  }
  return s->status;
}

wk_tensor *wk_hold(wk_scope *s, wk_tensor *tensor) {
  if (!tensor) return &placeholder;
  return wk_scope_note(s, wk_tensors_add(s->ctx->heap, &s->held, tensor)) ? tensor : &placeholder;
}

void *wk_scope_alloc(wk_scope *s, size_t count, size_t item_size) {
  if (s->status != WK_OK) return NULL;
  scope_block *block =
      wk_alloc_zeroed(s->ctx->heap, count + sizeof *block / item_size + 1, item_size);
  if (!block) {
    s->status = WK_ERR_MEMORY;
    return NULL;
  }
  block->next = s->blocks;
  s->blocks = block;
  return block + 1;
}

wk_tensor *wk_number(wk_scope *s, wk_value number) {
  wk_tensor *tensor = NULL;
  if (s->status == WK_OK) s->status = wk_number_new(s->ctx, number, &tensor);
  return wk_hold(s, tensor);
}

wk_status wk_emit(wk_scope *s, wk_tensor *result) {
  if (s->status == WK_OK)
    s->status = wk_tensors_add(s->ctx->heap, s->results, wk_tensor_retain(result));
  return s->status;
}

void wk_apply_many(wk_scope *s, const wk_op *op, int count, const wk_value *args, wk_tensor *dest,
                   int result_count, wk_tensor **results) {
  wk_tensors made;
  wk_tensors_init(&made);
  if (s->status == WK_OK) s->status = wk_dispatch(s->ctx, op, count, args, dest, &made);
  for (int i = 0; i < result_count; i++) {
    wk_tensor *result = i < made.count ? made.items[i] : NULL;
    if (result) made.items[i] = NULL;
    results[i] = result || s->status != WK_OK ? wk_hold(s, result) : NULL;
  }
  wk_tensors_clear(&made);
}

wk_tensor *wk_apply(wk_scope *s, const wk_op *op, int count, const wk_value *args,
                    wk_tensor *dest) {
  wk_tensor *result;
  wk_apply_many(s, op, count, args, dest, 1, &result);
  return result;
}
