/* The hot loops of reductions. */
#ifndef WK_CPU_REDUCE_KERNELS_H
#define WK_CPU_REDUCE_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

/* The last two compare each element with a centre that an earlier fold found. */
typedef enum wk_fold {
  WK_FOLD_SUM,
  WK_FOLD_PRODUCT,
  WK_FOLD_MAX,
  WK_FOLD_MIN,
  WK_FOLD_NONZERO, /* counts them */
  WK_FOLD_FIND,    /* the lowest position of the centre */
  WK_FOLD_SQUARES, /* sums (x - centre)^2; for floats only */
} wk_fold;

/* A matrix of one compute type with packed rows. It is folded into a total for each row, or for
 * each column. Totals and centres are double for floats, and int64_t for integers. */
typedef struct wk_fold_block {
  const void *elements;
  int64_t rows, columns, stride;
  bool by_columns;
  int64_t position; /* of the first element of each total */
  void *totals;
  const void *centres;
} wk_fold_block;

typedef void wk_fold_loop(wk_fold fold, const wk_fold_block *block);

typedef struct wk_reduce_kernels {
  wk_fold_loop *f32, *f64, *i64;
} wk_reduce_kernels;

#endif
