/* Reduces any axes of a tensor of any layout and dtype. Floats are totalled in float64. */
#ifndef WK_CPU_REDUCE_H
#define WK_CPU_REDUCE_H

#include "cpu/reduce_kernels.h"
#include "tensor/loop.h"

typedef enum wk_reducer {
  WK_REDUCE_SUM,
  WK_REDUCE_MEAN,
  WK_REDUCE_PROD,
  WK_REDUCE_MAX,
  WK_REDUCE_MIN,
  WK_REDUCE_ALL,
  WK_REDUCE_ANY,
  WK_REDUCE_VAR,
  WK_REDUCE_STD,
  WK_REDUCE_NORM, /* Euclidean; for floats only */
} wk_reducer;

typedef struct wk_reduction {
  wk_reducer reducer;
  unsigned axes;     /* a bit for each one that is reduced */
  wk_dtype compute;  /* float32, float64 or int64: what elements are read as */
  wk_dtype result;   /* of the values, or of positions that come alone; others are int64 */
  double correction; /* var and std divide by the count less this */
} wk_reduction;

typedef struct wk_reduce_plan {
  wk_reduction what;
  wk_dtype source;
  bool by_columns; /* neighbours in memory go to different results */
  int width;       /* how many results are made together */
  int parts;       /* among which the results are shared */
  int splits;      /* among which the elements of each result are shared */
  wk_loop kept;    /* over the input and the index of the result */
  wk_loop reduced;
} wk_reduce_plan;

/* Returns the bytes of scratch that a run needs. */
int64_t wk_reduce_prepare(wk_reduce_plan *plan, const wk_reduction *what, const wk_layout *input,
                          int threads);

/* The results are contiguous, and either may be NULL. `positions` is for max and min: where the
 * first extreme lies among the reduced elements, counted from 1 in memory order. */
void wk_reduce_run(const wk_reduce_plan *plan, void *input, void *values, void *positions,
                   void *scratch);

/* The sum, product, max or min of each column of a packed matrix, on the calling thread. The totals
 * are double for floats, and int64_t for integers. */
void wk_fold_columns(wk_fold fold, wk_dtype compute, const void *elements, int64_t rows,
                     int64_t columns, void *totals);

#endif
