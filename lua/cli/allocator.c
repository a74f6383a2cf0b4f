/* The collector frees tensors' userdata by the hundred, which is more than malloc keeps at hand. */
#include "lua/cli/allocator.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/sanitizer.h"

enum { LARGEST_KEPT = 96, MOST_KEPT = 2048 };

typedef struct spare {
  struct spare *next;
} spare;

/* By exact size, so that blocks which Lua got before this allocator are as good as any. */
static struct {
  spare *first;
  int count;
} spares[LARGEST_KEPT + 1];

static bool is_kept(size_t size) { return size >= sizeof(spare) && size <= LARGEST_KEPT; }

static void *take(size_t size) {
  spare *block = is_kept(size) ? spares[size].first : NULL;
  if (!block) return malloc(size);
  spares[size].first = block->next;
  spares[size].count--;
  return block;
}

static void give_back(spare *block, size_t size) {
  if (!is_kept(size) || spares[size].count == MOST_KEPT) {
    free(block);
    return;
  }
  block->next = spares[size].first;
  spares[size].first = block;
  spares[size].count++;
}

static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
  (void)unused;
  if (size > 0) return block ? realloc(block, size) : take(size);
  if (block) give_back(block, old_size);
  return NULL;
}

void wk_keep_small_blocks(lua_State *L) {
  if (!WK_CHECKS_ADDRESSES) lua_setallocf(L, allocate, NULL);
}
