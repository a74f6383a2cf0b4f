/* Tensors over a private mapping of a file: writes to them never reach the file. */
#ifndef WK_IO_MAPPING_H
#define WK_IO_MAPPING_H

#include "io/source.h"
#include "tensor/tensor.h"

/* Whether elements at this place can be used as they lie. Bools must first be made 0 or 1. */
static inline bool wk_can_map(const wk_source *source, int64_t offset, const wk_layout *layout) {
  return source->file >= 0 && layout->dtype != WK_BOOL && wk_layout_span(layout) > 0 &&
         offset % wk_dtype_size(layout->dtype) == 0;
}

/* A tensor over a part of `whole`, which it keeps alive. No two may overlap: each has its own
 * storage and so its own version. */
wk_status wk_tensor_within(wk_context *ctx, wk_storage *whole, char *start, const wk_layout *layout,
                           wk_tensor **tensor);

/* The same in `*mapping`, the whole file, which the first call makes and the caller releases. */
wk_status wk_map_tensor(wk_context *ctx, const wk_source *source, wk_storage **mapping,
                        int64_t offset, const wk_layout *layout, wk_tensor **tensor);

#endif
