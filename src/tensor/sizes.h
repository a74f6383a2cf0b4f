/* Arithmetic on sizes that may be unknown, and the one conversion from positions to indices. */
#ifndef WK_TENSOR_SIZES_H
#define WK_TENSOR_SIZES_H

#include <inttypes.h>

#include "base/status.h"

/* While tracing, a size or an integer argument may be unknown. Values below WK_UNKNOWN name a free
 * dimension, so copying a size keeps its name. Known integers stay within WK_LARGEST_SIZE either
 * way, which lets a few of them be added without overflow. */
#define WK_UNKNOWN (-(INT64_C(1) << 62))
#define WK_LARGEST_SIZE (INT64_C(1) << 59)

static inline bool wk_known(int64_t size) { return size > WK_UNKNOWN; }
static inline int64_t wk_free_size(int number) { return WK_UNKNOWN - 1 - number; }

/* The inverse of wk_free_size; negative for any other size. */
static inline int wk_free_number(int64_t size) {
  return size < WK_UNKNOWN ? (int)(WK_UNKNOWN - 1 - size) : -1;
}

/* Whether two sizes can turn out equal. */
static inline bool wk_sizes_agree(int64_t a, int64_t b) {
  return a == b || !wk_known(a) || !wk_known(b);
}

/* These saturate just past WK_LARGEST_SIZE, where making a tensor fails. */
int64_t wk_size_add(int64_t a, int64_t b);
int64_t wk_size_mul(int64_t a, int64_t b);
int64_t wk_size_product(int count, const int64_t *sizes);

static inline wk_status wk_check_rank(int ndim) {
  WK_REQUIRE(ndim >= 0 && ndim <= WK_MAX_DIMS, "a tensor has at most %d dims, got %d", WK_MAX_DIMS,
             ndim);
  return WK_OK;
}

wk_status wk_bad_position(int64_t position, int64_t size, const char *what);

/* Turns a position, counted from 1 or back from -1, into an index from 0. `what` names it. */
static inline wk_status wk_position(int64_t position, int64_t size, const char *what,
                                    int64_t *index) {
  *index = position > 0 ? position - 1 : position + size;
  return *index >= 0 && *index < size ? WK_OK : wk_bad_position(position, size, what);
}

/* The same for a dim. A 0-d tensor answers to dims 1 and -1. */
static inline wk_status wk_axis(int64_t dim, int ndim, int *axis) {
  int64_t index;
  wk_status status = wk_position(dim, ndim > 0 ? ndim : 1, "dim", &index);
  *axis = (int)index;
  return status;
}

/* A list of dims as a bit for each axis. A repeated dim is an error. */
wk_status wk_axes(int count, const int64_t *dims, int ndim, unsigned *axes);

/* Widens a shape so that another broadcasts to it; false if they clash. */
bool wk_broadcast(int *ndim, int64_t *shape, int other_ndim, const int64_t *other);

/* Whether the first shape can be stretched to the second. */
bool wk_broadcasts_to(int ndim, const int64_t *shape, int target_ndim, const int64_t *target);

typedef struct wk_shape_text {
  char text[22 * WK_MAX_DIMS + 8];
} wk_shape_text;

wk_shape_text wk_format_shape(int ndim, const int64_t *shape);

/* "[2, 3]" for a message, from anything with `ndim` and `shape`. */
#define WK_SHAPE_OF(tensor) (wk_format_shape((tensor)->ndim, (tensor)->shape).text)

#endif
