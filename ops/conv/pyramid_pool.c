/* Spatial pyramid pooling. */
#include <math.h>

#include "generated/ops.h"
#include "ops/conv/sliding.h"

enum { MOST_LEVELS = 16 };

/* Equal cells, centred on the image. False if some would hold no pixel, or a size is unknown. */
static bool lay_grid(const wk_tensor *x, int64_t bins, int64_t cell[2], int64_t margins[4]) {
  for (ptrdiff_t axis = 0; axis < 2; axis++) {
    int64_t size = x->shape[x->ndim - 2 + axis], *pair = margins + 2 * (1 - axis);
    if (!wk_known(size)) return false;
    cell[axis] = wk_ceil_div(size, bins);
    pair[1] = (cell[axis] * bins - size) / 2;
    pair[0] = cell[axis] * bins - size - pair[1];
    if (pair[0] >= cell[axis]) return false;
  }
  return true;
}

static wk_tensor *cell_means(wk_scope *s, wk_tensor *x, wk_value cell) {
  return op_avg_pool2d(s, x, cell, cell, WK_INTS_OF(0), false, true, wk_none());
}

static wk_tensor *pool_level(wk_scope *s, wk_tensor *x, int64_t bins, bool is_max) {
  int64_t sizes[2], amounts[4];
  bool fits = lay_grid(x, bins, sizes, amounts);
  /* Without margins, adaptive windows are those same cells. */
  if (!fits || (amounts[0] == 0 && amounts[2] == 0))
    return is_max ? op_adaptive_max_pool2d(s, x, WK_INTS_OF(bins), false).values
                  : op_adaptive_avg_pool2d(s, x, WK_INTS_OF(bins));
  wk_value cell = wk_ints(2, sizes), margins = wk_ints(4, amounts);
  wk_tensor *padded = op_pad(s, x, margins, "constant", wk_constant(s, is_max ? -INFINITY : 0));
  if (is_max) return op_adaptive_max_pool2d(s, padded, WK_INTS_OF(bins), false).values;
  wk_tensor *ones = op_full(s, WK_INTS_OF(1, x->shape[x->ndim - 2], x->shape[x->ndim - 1]),
                            wk_constant(s, 1), wk_type(x->dtype), NULL);
  wk_tensor *covered = cell_means(s, op_pad(s, ones, margins, "constant", NULL), cell);
  return op_div(s, cell_means(s, padded, cell), covered, NULL);
}

static wk_status expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(spatial_pyramid_pool, args);
  int64_t height = a->pyramid_height.integer;
  WK_TRY(wk_check_image(&a->input.tensor->layout, 2));
  WK_REQUIRE(wk_known(height), "pyramid_height cannot be free");
  WK_REQUIRE(height >= 1 && height <= MOST_LEVELS,
             "pyramid_height must be from 1 to %d, got %" PRId64, MOST_LEVELS, height);
  wk_tensor *x = wk_widened(s, a->input.tensor), *levels[MOST_LEVELS];
  WK_TRY(s->status);
  for (int i = 0; i < height; i++)
    levels[i] =
        op_flatten(s, pool_level(s, x, INT64_C(1) << i, wk_is(a->pool_type, "max")), -3, -1);
  wk_tensor *joined = op_cat(s, wk_operands((int)height, levels), -1);
  return wk_emit(s, op_to_dtype(s, joined, a->input.tensor->dtype));
}

WK_OP(spatial_pyramid_pool,
      "(Tensor input, int pyramid_height, {max|avg} pool_type = max) -> Tensor",
      "Pools each image over grids of 1, 2, 4... cells a side, and joins the flattened results in "
      "one "
      "vector. A grid has equal cells, centred on the image; if that would leave a cell empty, it "
      "has "
      "the windows of adaptive pooling.",
      .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = expand);
