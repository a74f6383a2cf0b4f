/* Moving elements between dtypes and layouts. Steps are in bytes. */
#ifndef WK_TENSOR_CONVERT_H
#define WK_TENSOR_CONVERT_H

#include "tensor/loop.h"

/* Converts a run of elements. Floats become integers by truncation, with NaN as 0; integers that
 * do not fit wrap around. The two runs must be the same memory or apart. */
void wk_convert(void *to, wk_dtype to_dtype, int64_t to_step, const void *from, wk_dtype from_dtype,
                int64_t from_step, int64_t count);

double wk_read_real(const void *element, wk_dtype dtype);
int64_t wk_read_integer(const void *element, wk_dtype dtype);

/* One element as a value of kind flag, int or float. */
wk_value wk_read_value(const void *element, wk_dtype dtype);
void wk_write_value(void *element, wk_dtype dtype, wk_value number);

/* Fails unless `dtype` can hold a number that a user typed: floats round, and nothing wraps. */
wk_status wk_check_fits(wk_value number, wk_dtype dtype);

/* A copy between layouts, with the source broadcast. */
typedef struct wk_copy_plan {
  wk_loop loop;
  wk_dtype to_dtype, from_dtype;
  bool tiled;
  bool transposes; /* the two innermost dims, which are long and have no gaps */
  int parts;
} wk_copy_plan;

void wk_copy_prepare(wk_copy_plan *plan, const wk_layout *to, const wk_layout *from, int threads);
void wk_copy_run(const wk_copy_plan *plan, void *to, const void *from);

/* Both at once, on the calling thread. */
void wk_copy_elements(const wk_layout *to_layout, void *to, const wk_layout *from_layout,
                      const void *from);

#endif
