/* Copying a matrix whose source runs along one dim, and its destination along the other. */
#ifndef WK_TENSOR_TRANSPOSE_H
#define WK_TENSOR_TRANSPOSE_H

#include <stdint.h>

enum { WK_TRANSPOSED_TILE = 64 };

/* Element j of run i of `to` is element i of run j of `from`. Steps are in bytes, between runs. */
typedef struct wk_transposition {
  char *to;
  const char *from;
  int64_t to_step, from_step;
  int64_t to_runs, from_runs;
  int size; /* of an element: 1, 2, 4 or 8 */
} wk_transposition;

void wk_transpose(const wk_transposition *whole);

#endif
