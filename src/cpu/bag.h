/* Pools runs of looked-up rows without writing the rows out. Sums are taken in float64. */
#ifndef WK_CPU_BAG_H
#define WK_CPU_BAG_H

#include "tensor/tensor.h"

typedef enum wk_bag_mode { WK_BAG_SUM, WK_BAG_MEAN, WK_BAG_MAX } wk_bag_mode;

/* Ids and starts count from 1, and must have been checked. */
typedef struct wk_bags {
  const int64_t *ids, *starts;
  int64_t count;
  int64_t end;     /* the index past the last bag's ids */
  int64_t padding; /* the id that is left out, or 0 */
} wk_bags;

/* The index past a bag's ids. */
static inline int64_t wk_bag_end(const wk_bags *bags, int64_t bag) {
  return bag + 1 < bags->count ? bags->starts[bag + 1] - 1 : bags->end;
}

typedef struct wk_bag_job {
  wk_bags bags;
  wk_bag_mode mode;
  const wk_tensor *table; /* a float matrix with any strides */
  const double *scales;   /* one for each id, or NULL */
  void *values;           /* packed, in the table's dtype; zeros for an empty bag */
  int64_t *winners;       /* for max: the id that gave each value, or 0 */
} wk_bag_job;

void wk_pool_bags(const wk_bag_job *job, int threads);

typedef struct wk_bag_kernels {
  void (*add_f32)(double *totals, const float *row, double scale, int64_t count);
  void (*add_f64)(double *totals, const double *row, double scale, int64_t count);

  /* A winner of 0 is always replaced. The first NaN wins. */
  void (*keep_larger)(double *peaks, int64_t *winners, const double *row, int64_t id,
                      int64_t count);
} wk_bag_kernels;

#endif
