#include "io/mapping.h"

#include <sys/mman.h>

#include "io/messages.h"

static void unmap(void *owner) {
  const wk_storage *mapping = owner;
  munmap(mapping->data, mapping->bytes);
}

static void leave_whole(void *whole) { wk_storage_release(whole); }

static wk_status map_file(wk_heap *heap, const wk_source *source, wk_storage **mapping) {
  /* Few pages are ever written, so the file may be larger than memory and swap. */
  void *data = mmap(NULL, source->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                    source->file, 0);
  if (data == MAP_FAILED) return wk_system_error("cannot map it");
  if (wk_storage_new(heap, source->size, false, mapping) != WK_OK) {
    munmap(data, source->size);
    return WK_ERR_MEMORY;
  }
  (*mapping)->data = data;
  (*mapping)->release = unmap;
  (*mapping)->owner = *mapping;
  return WK_OK;
}

wk_status wk_tensor_within(wk_context *ctx, wk_storage *whole, char *start, const wk_layout *layout,
                           wk_tensor **tensor) {
  /* Not `borrowed`: nobody writes here without raising the version. */
  int64_t bytes = wk_layout_span(layout) * wk_dtype_size(layout->dtype);
  wk_storage *storage;
  WK_TRY(wk_storage_new(ctx->heap, bytes, false, &storage));
  storage->data = start;
  storage->release = leave_whole;
  storage->owner = wk_storage_retain(whole);
  wk_status status = wk_tensor_over(ctx, storage, layout, tensor);
  wk_storage_release(storage);
  return status;
}

wk_status wk_map_tensor(wk_context *ctx, const wk_source *source, wk_storage **mapping,
                        int64_t offset, const wk_layout *layout, wk_tensor **tensor) {
  WK_EXPECT(wk_layout_span(layout) * wk_dtype_size(layout->dtype) <= source->size - offset,
            "it is truncated");
  if (!*mapping) WK_TRY(map_file(ctx->heap, source, mapping));
  return wk_tensor_within(ctx, *mapping, (*mapping)->data + offset, layout, tensor);
}
