/* Reading and writing elements whose position in one dim comes from an index tensor, and in the
 * others from their own place in that tensor. */
#ifndef WK_CPU_INDEXED_H
#define WK_CPU_INDEXED_H

#include "tensor/tensor.h"

typedef enum wk_indexed_action {
  WK_INDEXED_READ,
  WK_INDEXED_WRITE,
  WK_INDEXED_ADD, /* from here on, not for 16-bit floats */
  WK_INDEXED_MULTIPLY,
  WK_INDEXED_MAX,
  WK_INDEXED_MIN,
} wk_indexed_action;

/* `index` is int64 and has the dims of `table`. `values` has the table's dtype, broadcasts to
 * `index`, and is the destination of a read. Writes to one element come in the order of `axis`.
 * A bad position is an error, before which other elements may have been written. */
wk_status wk_visit_indexed(wk_indexed_action action, const wk_tensor *table, int axis,
                           const wk_tensor *index, const wk_tensor *values, int threads);

/* Fails unless all of an int64 tensor are positions in a dim of that size. */
wk_status wk_check_index(const wk_tensor *index, int64_t size);

#endif
