/* Where packing in order leaves holes, the largest tenants are placed first, each among those that
 * it meets. That takes quadratic time, so beyond a number the rest go on top of them, in order. */
#include "graph/packing.h"

#include <stdlib.h>

enum { MOST_BY_SIZE = 1024, TOLERATED_PART = 50 /* 2% */ };

static int larger_first(const void *a, const void *b) {
  const wk_tenant *x = *(wk_tenant *const *)a, *y = *(wk_tenant *const *)b;
  if (x->bytes != y->bytes) return x->bytes > y->bytes ? -1 : 1;
  return (x > y) - (x < y);
}

static bool meet(const wk_timeline *timeline, const wk_tenant *a, const wk_tenant *b) {
  return !wk_precedes(timeline, a->last, b->first) && !wk_precedes(timeline, b->last, a->first);
}

/* The smallest hole that holds it, or else the top. `placed` is by offset, and stays so. */
static void place(const wk_timeline *timeline, wk_tenant *t, wk_tenant *placed, int count) {
  int64_t free_from = 0, smallest = INT64_MAX;
  for (int i = 0; i < count; i++) {
    if (!meet(timeline, t, &placed[i])) continue;
    int64_t hole = placed[i].offset - free_from;
    if (hole >= t->bytes && hole < smallest) {
      smallest = hole;
      t->offset = free_from;
    }
    free_from = wk_max(free_from, placed[i].offset + placed[i].bytes);
  }
  if (smallest == INT64_MAX) t->offset = free_from;
  for (; count > 0 && placed[count - 1].offset > t->offset; count--)
    placed[count] = placed[count - 1];
  placed[count] = *t;
}

static wk_status pack_by_size(wk_heap *heap, const wk_timeline *timeline, wk_tenant *tenants,
                              int count, int64_t *size) {
  int large = (int)wk_min(count, MOST_BY_SIZE);
  wk_tenant *placed = wk_alloc(heap, large * sizeof(wk_tenant) + count * sizeof(wk_tenant *));
  if (!placed) return WK_ERR_MEMORY;
  wk_tenant **sorted = (wk_tenant **)(placed + large);
  for (int i = 0; i < count; i++) {
    sorted[i] = &tenants[i];
    tenants[i].offset = WK_NOTHING;
  }
  qsort(sorted, count, sizeof(wk_tenant *), larger_first);
  *size = 0;
  for (int i = 0; i < large; i++) {
    place(timeline, sorted[i], placed, i);
    *size = wk_max(*size, sorted[i]->offset + sorted[i]->bytes);
  }
  wk_free(placed);
  return large < count ? wk_pack_in_order(heap, timeline, tenants, count, size) : WK_OK;
}

wk_status wk_pack(wk_heap *heap, const wk_timeline *timeline, wk_tenant *tenants, int count,
                  int64_t least, int64_t *size) {
  *size = 0;
  if (count == 0) return WK_OK;
  for (int i = 0; i < count; i++) tenants[i].offset = WK_NOTHING;
  WK_TRY(wk_pack_in_order(heap, timeline, tenants, count, size));
  if (*size <= least + least / TOLERATED_PART) return WK_OK;
  wk_tenant *trial = wk_alloc(heap, count * sizeof *trial);
  if (!trial) return WK_ERR_MEMORY;
  int64_t trial_size;
  memcpy(trial, tenants, count * sizeof *trial);
  wk_status status = pack_by_size(heap, timeline, trial, count, &trial_size);
  if (status == WK_OK && trial_size < *size) {
    memcpy(tenants, trial, count * sizeof *trial);
    *size = trial_size;
  }
  wk_free(trial);
  return status;
}
