#include "base/context.h"

#include <sys/random.h>
#include <time.h>

#include "base/threads.h"

uint32_t wk_fresh_seed(void) {
  uint32_t seed;
  return getentropy(&seed, sizeof seed) == 0 ? seed : (uint32_t)time(NULL);
}

wk_status wk_context_new(wk_context **ctx) { return wk_context_new_with(NULL, ctx); }

wk_status wk_context_new_with(const wk_allocator *allocator, wk_context **ctx) {
  *ctx = NULL;
  WK_REQUIRE(!allocator || (allocator->allocate && allocator->release),
             "an allocator needs both its functions");
  wk_heap *heap = wk_heap_new_with(allocator);
  if (!heap) return WK_ERR_MEMORY;
  *ctx = wk_alloc_zeroed(heap, 1, sizeof **ctx);
  if (!*ctx) {
    wk_heap_close(heap);
    return WK_ERR_MEMORY;
  }
  (*ctx)->heap = heap;
  (*ctx)->modes.grad = true;
  (*ctx)->generator.seed = wk_fresh_seed();
  (*ctx)->threads = wk_default_threads();
  return WK_OK;
}

void wk_context_limit_memory(wk_context *ctx, size_t bytes) {
  wk_heap_set_ceiling(ctx->heap, bytes > INT64_MAX ? INT64_MAX : (int64_t)bytes);
}

size_t wk_context_memory(const wk_context *ctx) { return wk_heap_measure(ctx->heap).taken_bytes; }

void wk_context_limit_threads(wk_context *ctx, int count) {
  /* A count at the old cap may have been cut down to it. One below it is a script's own choice. */
  bool was_capped = ctx->threads == ctx->most_threads;
  int wanted = was_capped ? (int)wk_max(ctx->threads, wk_default_threads()) : ctx->threads;
  ctx->most_threads = count;
  ctx->threads = wk_allowed_threads(ctx, wanted);
}

void wk_context_set_printer(wk_context *ctx, wk_printer printer, void *data) {
  ctx->printer = printer;
  ctx->printer_data = data;
}

void wk_context_interrupt(wk_context *ctx) { atomic_store(&ctx->interrupted, true); }

bool wk_context_clear_interrupt(wk_context *ctx) {
  return atomic_exchange(&ctx->interrupted, false);
}

void wk_context_free(wk_context *ctx) {
  if (!ctx) return;
  wk_heap *heap = ctx->heap;
  wk_free(ctx);
  wk_heap_close(heap);
}
