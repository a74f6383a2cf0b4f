#include "graph/order.h"

/* ---- Dependencies ---- */

/* Both are WK_NOTHING at first. */
typedef struct access {
  int writer;
  int latest_read; /* since that write */
} access;

typedef struct read {
  int step, previous;
} read;

typedef struct finder {
  wk_heap *heap;
  const wk_plan *plan;
  wk_dependencies *found;
  access *accesses; /* for each buffer */
  read *reads;      /* for each operand */
} finder;

static wk_status depend(finder *f, int earlier, int later) {
  int first = later < f->plan->forward_steps ? 0 : f->plan->forward_steps;
  if (earlier < first || earlier == later) return WK_OK;
  return WK_PUSH(f->heap, *f->found, (wk_dependency){earlier, later});
}

static wk_status note_use(finder *f, int position, int index) {
  const wk_step_operand *operand = &f->plan->operands.items[index];
  if (operand->buffer == WK_NOTHING) return WK_OK;
  wk_buffer_kind kind = f->plan->buffers.items[operand->buffer].kind;
  access *a = &f->accesses[operand->buffer];
  WK_TRY(depend(f, a->writer, position));
  /* The first use brings a buffer into being, even if it reads what `empty` made. */
  bool creates = a->writer == WK_NOTHING && kind == WK_BUFFER_ARENA;
  if (!operand->is_written && !creates) {
    f->reads[index] = (read){position, a->latest_read};
    a->latest_read = index;
    return WK_OK;
  }
  for (int i = a->latest_read; i != WK_NOTHING; i = f->reads[i].previous)
    WK_TRY(depend(f, f->reads[i].step, position));
  *a = (access){position, WK_NOTHING};
  return WK_OK;
}

static wk_status note_steps(finder *f) {
  for (int i = 0, latest_effect = WK_NOTHING; i < f->plan->steps.count; i++) {
    const wk_step *step = &f->plan->steps.items[i];
    for (int j = 0; j < step->operand_count; j++) WK_TRY(note_use(f, i, step->first_operand + j));
    if (!(step->op->flags & WK_OP_EFFECT)) continue;
    WK_TRY(depend(f, latest_effect, i));
    latest_effect = i;
  }
  return WK_OK;
}

wk_status wk_find_dependencies(wk_heap *heap, const wk_plan *plan, wk_dependencies *found) {
  size_t size = plan->buffers.count * sizeof(access) + plan->operands.count * sizeof(read);
  finder f = {.heap = heap, .plan = plan, .found = found, .accesses = wk_alloc(heap, size)};
  if (!f.accesses) return WK_ERR_MEMORY;
  f.reads = (read *)(f.accesses + plan->buffers.count);
  for (int i = 0; i < plan->buffers.count; i++) f.accesses[i] = (access){WK_NOTHING, WK_NOTHING};
  wk_status status = note_steps(&f);
  wk_free(f.accesses);
  return status;
}

/* ---- Priorities ---- */

typedef struct candidate {
  wk_step step;
  int64_t priority;
  int unmet;       /* dependencies */
  int first_freed; /* of the dependencies that lead from it */
} candidate;

typedef struct sorter {
  candidate *candidates;
  int *next_freed; /* for each dependency */
  int *ready;      /* a heap, with the next to go on top */
  int ready_count;
} sorter;

int64_t wk_priority_of(const wk_step *step) {
  wk_value priority = step->attributes ? wk_attribute(step->attributes, "priority") : wk_none();
  return priority.kind == WK_INT ? priority.integer : 0;
}

static bool goes_before(const sorter *s, int a, int b) {
  int64_t of_a = s->candidates[a].priority, of_b = s->candidates[b].priority;
  return of_a != of_b ? of_a < of_b : a < b;
}

/* Puts a step in the heap, at the hole `at` or above it. */
static void lift(sorter *s, int at, int step) {
  for (; at > 0 && goes_before(s, step, s->ready[(at - 1) / 2]); at = (at - 1) / 2)
    s->ready[at] = s->ready[(at - 1) / 2];
  s->ready[at] = step;
}

static int take_next(sorter *s) {
  int next = s->ready[0], hole = 0;
  s->ready_count--;
  for (int child = 1; child < s->ready_count; hole = child, child = 2 * child + 1) {
    child += child + 1 < s->ready_count && goes_before(s, s->ready[child + 1], s->ready[child]);
    s->ready[hole] = s->ready[child];
  }
  lift(s, hole, s->ready[s->ready_count]);
  return next;
}

static void sort_steps(sorter *s, wk_plan *plan, const wk_dependency *all, int first, int end) {
  for (int i = first; i < end; i++)
    if (s->candidates[i].unmet == 0) lift(s, s->ready_count++, i);
  for (int position = first; position < end; position++) {
    const candidate *next = &s->candidates[take_next(s)];
    plan->steps.items[position] = next->step;
    for (int i = next->first_freed; i != WK_NOTHING; i = s->next_freed[i])
      if (--s->candidates[all[i].later].unmet == 0) lift(s, s->ready_count++, all[i].later);
  }
}

static wk_status sort_plan(wk_heap *heap, wk_plan *plan, const wk_dependencies *all) {
  size_t steps = plan->steps.count;
  sorter s = {.candidates =
                  wk_alloc(heap, steps * sizeof(candidate) + (steps + all->count) * sizeof(int))};
  if (!s.candidates) return WK_ERR_MEMORY;
  s.ready = (int *)(s.candidates + steps);
  s.next_freed = s.ready + steps;
  for (int i = 0; i < plan->steps.count; i++) {
    const wk_step *step = &plan->steps.items[i];
    s.candidates[i] = (candidate){*step, wk_priority_of(step), 0, WK_NOTHING};
  }
  for (int i = 0; i < all->count; i++) {
    s.candidates[all->items[i].later].unmet++;
    s.next_freed[i] = s.candidates[all->items[i].earlier].first_freed;
    s.candidates[all->items[i].earlier].first_freed = i;
  }
  sort_steps(&s, plan, all->items, 0, plan->forward_steps);
  sort_steps(&s, plan, all->items, plan->forward_steps, plan->steps.count);
  wk_free(s.candidates);
  return WK_OK;
}

wk_status wk_order_by_priority(wk_heap *heap, wk_plan *plan) {
  bool is_sorted = true;
  for (int i = 1; is_sorted && i < plan->steps.count; i++)
    is_sorted = wk_priority_of(&plan->steps.items[i - 1]) <= wk_priority_of(&plan->steps.items[i]);
  if (is_sorted) return WK_OK;
  wk_dependencies all = {0};
  wk_status status = wk_find_dependencies(heap, plan, &all);
  if (status == WK_OK) status = sort_plan(heap, plan, &all);
  wk_free(all.items);
  return status;
}
