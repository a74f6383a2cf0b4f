/* The memory planner: best fit in the order of the steps, with freed neighbours merged. */
#include "graph/plan.h"

typedef struct gap {
  int64_t offset, bytes;
} gap;

typedef struct arena {
  wk_heap *heap;
  WK_ARRAY(gap) gaps; /* by offset */
  int64_t size;
} arena;

static void remove_gap(arena *a, int index) {
  a->gaps.count--;
  memmove(&a->gaps.items[index], &a->gaps.items[index + 1], (a->gaps.count - index) * sizeof(gap));
}

static int64_t take(arena *a, int64_t bytes) {
  int best = -1, last = a->gaps.count - 1;
  for (int i = 0; i <= last; i++)
    if (a->gaps.items[i].bytes >= bytes &&
        (best < 0 || a->gaps.items[i].bytes < a->gaps.items[best].bytes))
      best = i;
  if (best < 0 && last >= 0 && a->gaps.items[last].offset + a->gaps.items[last].bytes == a->size)
    best = last; /* too small, but it can grow */
  int64_t offset = best < 0 ? a->size : a->gaps.items[best].offset;
  a->size = wk_max(a->size, wk_size_add(offset, bytes));
  if (best < 0) return offset;
  a->gaps.items[best].offset += bytes;
  a->gaps.items[best].bytes -= bytes;
  if (a->gaps.items[best].bytes <= 0) remove_gap(a, best);
  return offset;
}

static void merge_with_next(arena *a, int index) {
  if (index < 0 || index + 1 >= a->gaps.count) return;
  gap *first = &a->gaps.items[index];
  if (first->offset + first->bytes != first[1].offset) return;
  first->bytes += first[1].bytes;
  remove_gap(a, index + 1);
}

static wk_status give_back(arena *a, gap freed) {
  if (freed.bytes == 0) return WK_OK;
  WK_TRY(WK_PUSH(a->heap, a->gaps, freed));
  int at = a->gaps.count - 1;
  for (; at > 0 && a->gaps.items[at - 1].offset > freed.offset; at--)
    a->gaps.items[at] = a->gaps.items[at - 1];
  a->gaps.items[at] = freed;
  merge_with_next(a, at);
  merge_with_next(a, at - 1);
  return WK_OK;
}

static void find_lifetimes(wk_plan *plan) {
  for (int i = 0; i < plan->steps.count; i++) {
    const wk_step *step = &plan->steps.items[i];
    for (int j = 0; j < step->operand_count; j++) {
      const wk_step_operand *operand = &plan->operands.items[step->first_operand + j];
      if (operand->buffer == WK_NOTHING) continue;
      wk_buffer *buffer = &plan->buffers.items[operand->buffer];
      if (buffer->first_step == WK_NOTHING) buffer->first_step = i;
      buffer->last_step = i;
      buffer->is_written |= operand->is_written;
    }
  }
}

static void choose_homes(wk_plan *plan, bool plan_memory) {
  for (int i = 0; i < plan->buffers.count; i++) {
    wk_buffer *buffer = &plan->buffers.items[i];
    bool is_binding = i < plan->binding_count;
    bool is_filled_early = is_binding || buffer->first_step < plan->forward_steps;
    buffer->is_saved = buffer->kind != WK_BUFFER_CONSTANT && is_filled_early &&
                       buffer->last_step >= plan->forward_steps;
    plan->writes_bindings |= is_binding && buffer->is_written;
    if (buffer->kind != WK_BUFFER_ARENA) continue;
    if (buffer->is_result || buffer->is_saved || !plan_memory) {
      buffer->kind = WK_BUFFER_OWNED;
    } else if (buffer->first_step != WK_NOTHING) {
      buffer->bytes = wk_round_up(wk_min(buffer->bytes, WK_LARGEST_SIZE), WK_ALIGNMENT);
      plan->unshared_bytes = wk_size_add(plan->unshared_bytes, buffer->bytes);
    }
  }
}

static bool lies_like(const wk_step_operand *a, const wk_step_operand *b) {
  return a->layout.offset == b->layout.offset && wk_same_strides(&a->layout, &b->layout) &&
         wk_dtype_size(a->layout.dtype) == wk_dtype_size(b->layout.dtype);
}

/* A buffer that dies in an elementwise step, and whose every use there lies like the result. */
static wk_buffer *find_donor(wk_plan *plan, int position) {
  const wk_step *step = &plan->steps.items[position];
  if (!(step->op->flags & WK_OP_ELEMENTWISE) || step->scratch_bytes > 0) return NULL;
  const wk_step_operand *operands = &plan->operands.items[step->first_operand];
  const wk_step_operand *result = &operands[step->operand_count - 1];
  const wk_buffer *wanted = &plan->buffers.items[result->buffer];
  if (wanted->kind != WK_BUFFER_ARENA || wanted->first_step != position) return NULL;
  for (const wk_step_operand *candidate = operands; candidate < result; candidate++) {
    wk_buffer *buffer = &plan->buffers.items[candidate->buffer];
    bool serves = buffer->kind == WK_BUFFER_ARENA && buffer->first_step < position &&
                  buffer->last_step == position && buffer->bytes == wanted->bytes;
    for (const wk_step_operand *use = operands; serves && use < result; use++)
      serves = use->buffer != candidate->buffer || lies_like(use, result);
    if (serves) return buffer;
  }
  return NULL;
}

typedef enum tenancy { UNPLACED, PLACED, GONE } tenancy;

static wk_status place_step(arena *a, wk_plan *plan, int position, bool reuse, tenancy *tenancies) {
  const wk_step *step = &plan->steps.items[position];
  const wk_step_operand *operands = &plan->operands.items[step->first_operand];
  const wk_buffer *donor = reuse ? find_donor(plan, position) : NULL;
  if (donor) {
    int result = operands[step->operand_count - 1].buffer;
    plan->buffers.items[result].offset = donor->offset;
    tenancies[result] = PLACED;
    tenancies[donor - plan->buffers.items] = GONE;
  }
  for (int i = 0; i < step->operand_count; i++) {
    int index = operands[i].buffer;
    if (index == WK_NOTHING || plan->buffers.items[index].kind != WK_BUFFER_ARENA ||
        tenancies[index] != UNPLACED)
      continue;
    plan->buffers.items[index].offset = take(a, plan->buffers.items[index].bytes);
    tenancies[index] = PLACED;
  }
  for (int i = 0; reuse && i < step->operand_count; i++) {
    int index = operands[i].buffer;
    if (index == WK_NOTHING || tenancies[index] != PLACED ||
        plan->buffers.items[index].last_step != position)
      continue;
    WK_TRY(
        give_back(a, (gap){plan->buffers.items[index].offset, plan->buffers.items[index].bytes}));
    tenancies[index] = GONE;
  }
  return WK_OK;
}

wk_status wk_plan_memory(wk_heap *heap, wk_plan *plan, const wk_program_options *options) {
  find_lifetimes(plan);
  choose_homes(plan, options->plan_memory);
  tenancy *tenancies = wk_alloc_zeroed(heap, plan->buffers.count, sizeof *tenancies);
  if (!tenancies) return WK_ERR_MEMORY;
  arena a = {.heap = heap};
  wk_status status = WK_OK;
  for (int i = 0; status == WK_OK && i < plan->steps.count; i++)
    status = place_step(&a, plan, i, options->reuse_memory, tenancies);
  plan->arena_bytes = a.size;
  wk_free(a.gaps.items);
  wk_free(tenancies);
  return status;
}
