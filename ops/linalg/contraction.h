/* Sums of products over labelled dims, which einsum and tensordot share. */
#ifndef WK_OPS_LINALG_CONTRACTION_H
#define WK_OPS_LINALG_CONTRACTION_H

#include "op/op.h"

enum { WK_LABELS = 64, WK_MOST_TERMS = 64 };

/* A tensor with a label below WK_LABELS for each dim. */
typedef struct wk_term {
  wk_tensor *tensor;
  int ndim;
  unsigned char label[WK_MAX_DIMS];
} wk_term;

/* Emits the product of the terms, with the dims of `output` and summed over all others. The sizes
 * of a label must agree or be 1, and `output` has only labels of the terms. It uses up `terms`. */
wk_status wk_emit_contraction(wk_scope *s, int count, wk_term *terms, const wk_term *output);

#endif
