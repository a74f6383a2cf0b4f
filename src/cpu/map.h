/* Runs one row of the elementwise table over tensors of any layouts and dtypes. */
#ifndef WK_CPU_MAP_H
#define WK_CPU_MAP_H

#include "tensor/loop.h"

enum { WK_MAP_OPERANDS = 3 };

/* Over packed elements of a compute type. `out` may be one of `in`. True on a fault. */
typedef bool wk_map_loop(void *out, const void *const *in, int64_t count);

typedef struct wk_map_loops {
  wk_map_loop *f32, *f64, *i64;
} wk_map_loops;

typedef struct wk_map_plan {
  wk_map_loop *function;
  wk_dtype compute, dtypes[1 + WK_MAP_OPERANDS];
  bool direct; /* one run, with everything packed and in the compute type */
  int parts;
  wk_loop loop;
} wk_map_plan;

/* In `layouts` and `data` the result comes first. */
void wk_map_prepare(wk_map_plan *plan, int row, wk_dtype compute, int count,
                    const wk_layout *const *layouts, int threads);
bool wk_map_run(const wk_map_plan *plan, void *const *data);

#endif
