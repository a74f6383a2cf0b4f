/* Good fit in the order of the steps, with freed neighbours merged, in constant time a tenant. */
#include "graph/packing.h"

enum { BINS = 64, TRIES_PER_BIN = 24 };

/* Links are indices, and 0 is none. */
typedef struct block {
  int64_t offset, bytes;
  int below, above;
  int newer, older; /* in its bin while it is free; in use, `older` links those that end together */
  int last;         /* the step after which it is free */
  bool is_free;
} block;

typedef struct arena {
  const wk_timeline *timeline;
  block *blocks;
  int block_count, top;
  int bins[BINS]; /* the free blocks, by the highest bit of their size */
  uint64_t filled_bins;
  int64_t size;
} arena;

static int bin_of(int64_t bytes) { return BINS - 1 - __builtin_clzll(bytes); }

static void enter_bin(arena *a, int index) {
  block *b = &a->blocks[index];
  int bin = bin_of(b->bytes);
  b->is_free = true;
  b->newer = 0;
  b->older = a->bins[bin];
  a->blocks[b->older].newer = a->bins[bin] = index;
  a->filled_bins |= UINT64_C(1) << bin;
}

static void leave_bin(arena *a, int index) {
  block *b = &a->blocks[index];
  int bin = bin_of(b->bytes);
  b->is_free = false;
  a->blocks[b->older].newer = b->newer;
  *(b->newer ? &a->blocks[b->newer].older : &a->bins[bin]) = b->older;
  if (!a->bins[bin]) a->filled_bins &= ~(UINT64_C(1) << bin);
}

static bool is_free_at(const arena *a, int index, int step) {
  return a->blocks[index].is_free && wk_precedes(a->timeline, a->blocks[index].last, step);
}

static int find_block(const arena *a, const wk_tenant *t) {
  int best = 0;
  uint64_t bins = a->filled_bins & UINT64_MAX << bin_of(t->bytes);
  for (; bins && !best; bins &= bins - 1) {
    int index = a->bins[__builtin_ctzll(bins)];
    for (int tries = 0; index && tries < TRIES_PER_BIN; tries++, index = a->blocks[index].older) {
      int64_t bytes = a->blocks[index].bytes;
      if (bytes < t->bytes || !is_free_at(a, index, t->first)) continue;
      if (bytes == t->bytes) return index;
      if (!best || bytes < a->blocks[best].bytes) best = index;
    }
  }
  /* The top one may be too small, but it can grow. */
  return !best && is_free_at(a, a->top, t->first) ? a->top : best;
}

static void put_above(arena *a, int below, int index) {
  a->blocks[below].above = index;
  *(index ? &a->blocks[index].below : &a->top) = below;
}

static int add_block(arena *a, int below, int64_t offset, int64_t bytes) {
  int index = ++a->block_count;
  a->blocks[index] = (block){.offset = offset, .bytes = bytes, .last = a->blocks[below].last};
  put_above(a, index, below ? a->blocks[below].above : 0);
  put_above(a, below, index);
  return index;
}

static int take(arena *a, const wk_tenant *t) {
  int index = find_block(a, t);
  if (index)
    leave_bin(a, index);
  else
    index = add_block(a, a->top, a->size, t->bytes);
  block *b = &a->blocks[index];
  if (b->bytes > t->bytes)
    enter_bin(a, add_block(a, index, b->offset + t->bytes, b->bytes - t->bytes));
  b->bytes = t->bytes;
  b->last = t->last;
  a->size = wk_max(a->size, b->offset + b->bytes);
  return index;
}

/* A neighbour that another stream freed stays apart, unless that is known to have happened. */
static bool can_merge(const arena *a, int neighbour, int step) {
  return is_free_at(a, neighbour, step) ||
         (a->blocks[neighbour].is_free && a->blocks[neighbour].last == step);
}

static void give_back(arena *a, int index) {
  block *b = &a->blocks[index];
  while (can_merge(a, b->above, b->last)) {
    leave_bin(a, b->above);
    b->bytes += a->blocks[b->above].bytes;
    put_above(a, index, a->blocks[b->above].above);
  }
  while (can_merge(a, b->below, b->last)) {
    leave_bin(a, b->below);
    b->offset = a->blocks[b->below].offset;
    b->bytes += a->blocks[b->below].bytes;
    put_above(a, a->blocks[b->below].below, index);
  }
  enter_bin(a, index);
}

wk_status wk_pack_in_order(wk_heap *heap, const wk_timeline *timeline, wk_tenant *tenants,
                           int count, int64_t *size) {
  size_t blocks = (size_t)count + 1, steps = timeline->plan->steps.count + 1;
  arena a = {.timeline = timeline, .size = *size};
  a.blocks = wk_alloc_zeroed(heap, blocks * sizeof(block) + steps * sizeof(int), 1);
  if (!a.blocks) return WK_ERR_MEMORY;
  int *ending = (int *)(a.blocks + blocks); /* for each step, a list of blocks */
  for (int i = 0, step = 0; i < count; i++) {
    if (tenants[i].offset != WK_NOTHING) continue;
    for (; step < tenants[i].first; step++) {
      while (ending[step]) {
        int index = ending[step];
        ending[step] = a.blocks[index].older;
        give_back(&a, index);
      }
    }
    int index = take(&a, &tenants[i]);
    tenants[i].offset = a.blocks[index].offset;
    a.blocks[index].older = ending[tenants[i].last];
    ending[tenants[i].last] = index;
  }
  *size = a.size;
  wk_free(a.blocks);
  return WK_OK;
}
