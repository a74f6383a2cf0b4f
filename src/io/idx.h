/* IDX, the format of MNIST: one big-endian array, gzipped or not. */
#ifndef WK_IO_IDX_H
#define WK_IO_IDX_H

#include "io/source.h"
#include "tensor/tensor.h"

#define WK_IDX_MOST_BYTES (INT64_C(16) << 30)

wk_status wk_idx_read(wk_context *ctx, const wk_source *source, wk_tensor **tensor);

#endif
