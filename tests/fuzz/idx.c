/* IDX files, gzipped or not. */
#include "io/idx.h"

#include <stdlib.h>

#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  wk_context *ctx;
  if (wk_context_new(&ctx) != WK_OK) abort();
  wk_heap_set_limit(ctx->heap, FUZZ_MEMORY_LIMIT);
  int64_t before = wk_heap_total_bytes(ctx->heap);
  wk_source source = wk_source_of_bytes(data, size);
  wk_tensor *tensor;
  if (wk_idx_read(ctx, &source, &tensor) != WK_OK && strchr(wk_last_error(), '\n')) abort();
  wk_tensor_release(tensor);
  if (wk_heap_total_bytes(ctx->heap) != before) abort();
  wk_context_free(ctx);
  return 0;
}
