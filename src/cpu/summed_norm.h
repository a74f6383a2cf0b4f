/* The layer norm of a sum of float32 rows, each of which is made while it is in the cache. */
#ifndef WK_CPU_SUMMED_NORM_H
#define WK_CPU_SUMMED_NORM_H

#include "cpu/norm.h"

enum { WK_MOST_NORM_TERMS = 6 };

/* Contiguous rows, or those that `ids` pick, which repeat after `period` rows of the sum. */
typedef struct wk_norm_term {
  const float *rows;
  const int64_t *ids; /* may be NULL; valid positions among `count` rows, from 1 or back from -1 */
  int64_t count, period;
} wk_norm_term;

/* The norm is a forward pass with rows, no groups and no input. At least two terms are added, in
 * their order. */
typedef struct wk_summed_norm {
  wk_norm norm;
  int term_count;
  wk_norm_term terms[WK_MOST_NORM_TERMS];
} wk_summed_norm;

void wk_summed_norm_run(const wk_summed_norm *summed, int threads);

#endif
