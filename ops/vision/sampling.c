/* A sample is a weighted sum of the rows of a table of pixels, whose first row is zeros. */
#include "ops/vision/sampling.h"

/* Each is [taps, N, P]. */
typedef struct taps {
  wk_tensor *indices, *is_inside, *weights;
} taps;

static wk_tensor *plus(wk_scope *s, wk_tensor *x, double offset) {
  return op_add(s, x, wk_constant(s, offset), wk_int(1));
}

static wk_tensor *reflect(wk_scope *s, wk_tensor *x, double low, double span) {
  x = op_fmod(s, op_abs(s, plus(s, x, -low)), wk_constant(s, 2 * span));
  x = op_where(s, op_gt(s, x, wk_constant(s, span)), wk_affine(s, x, -1, 2 * span), x);
  return plus(s, x, low);
}

static wk_tensor *bring_inside(wk_scope *s, wk_tensor *x, double size, wk_sampling how) {
  if (how.outside == WK_OUTSIDE_ZEROS) return x;
  if (how.outside == WK_OUTSIDE_REFLECTION && size > 1)
    x = how.align_corners ? reflect(s, x, 0, size - 1) : reflect(s, x, -0.5, size);
  return op_open_clamp(s, x, wk_constant(s, 0), wk_constant(s, size - 1));
}

/* Keys' kernel with a = -0.75, for a distance up to 1, and for one from 1 to 2. */
static wk_tensor *near_cubic(wk_scope *s, wk_tensor *d) {
  return plus(s, op_mul(s, wk_affine(s, d, 1.25, -2.25), op_square(s, d)), 1);
}

static wk_tensor *far_cubic(wk_scope *s, wk_tensor *d) {
  return op_mul(s, wk_affine(s, d, -0.75, 0.75), op_square(s, plus(s, d, -2)));
}

static wk_tensor *weights_at(wk_scope *s, wk_tensor *fraction, int count) {
  if (count == 1) return op_unsqueeze(s, wk_affine(s, fraction, 0, 1), 1); /* keeps NaN */
  wk_tensor *rest = wk_affine(s, fraction, -1, 1);
  if (count == 2) return op_stack(s, wk_operands(2, (wk_tensor *[]){rest, fraction}), 1);
  wk_tensor *weights[] = {far_cubic(s, plus(s, fraction, 1)), near_cubic(s, fraction),
                          near_cubic(s, rest), far_cubic(s, plus(s, rest, 1))};
  return op_stack(s, wk_operands(4, weights), 1);
}

static taps taps_along(wk_scope *s, wk_tensor *x, double size, wk_sampling how) {
  bool is_cubic = how.taps == 4;
  /* Further out nothing changes, and an infinity would have no fraction. */
  if (how.outside != WK_OUTSIDE_REFLECTION)
    x = op_clamp(s, x, wk_constant(s, -3), wk_constant(s, size + 2));
  if (!is_cubic) x = bring_inside(s, x, size, how);
  wk_tensor *whole = (how.taps == 1 ? op_round : op_floor)(s, op_detach(s, x));
  wk_tensor *steps = plus(s, wk_multiples(s, how.taps, 1, x->dtype), is_cubic ? -1 : 0);
  wk_tensor *places = op_add(s, whole, op_view(s, steps, WK_INTS_OF(how.taps, 1, 1)), wk_int(1));
  if (is_cubic) places = bring_inside(s, places, size, how);
  wk_tensor *is_inside = op_logical_and(s, op_ge(s, places, wk_constant(s, 0)),
                                        op_lt(s, places, wk_constant(s, size)));
  return (taps){op_to_dtype(s, op_where(s, is_inside, places, wk_constant(s, 0)), WK_INT64),
                is_inside, weights_at(s, op_sub(s, x, whole, wk_int(1)), how.taps)};
}

/* Each tap of the earlier dims with each of the next one. */
static taps combine(wk_scope *s, taps outer, taps inner, int64_t size) {
  wk_tensor *indices = op_add(s, inner.indices, op_unsqueeze(s, outer.indices, 2), wk_int(size));
  wk_tensor *is_inside = op_logical_and(s, inner.is_inside, op_unsqueeze(s, outer.is_inside, 2));
  wk_tensor *weights = op_mul(s, inner.weights, op_unsqueeze(s, outer.weights, 2));
  return (taps){op_flatten(s, indices, 1, 2), op_flatten(s, is_inside, 1, 2),
                op_flatten(s, weights, 1, 2)};
}

static wk_tensor *by_point(wk_scope *s, wk_tensor *x) {
  return op_flatten(s, op_permute(s, x, WK_INTS_OF(2, 3, 1)), 1, -1);
}

wk_tensor *wk_sample_points(wk_scope *s, wk_tensor *images, wk_tensor *const *coordinates,
                            wk_sampling how) {
  taps all = {0};
  int64_t count = 1, batch = images->shape[0];
  for (int axis = 2; axis < images->ndim; axis++, count *= how.taps) {
    int64_t size = wk_size_as_constant(images->shape[axis]);
    taps next = taps_along(s, coordinates[axis - 2], (double)size, how);
    all = axis == 2 ? next : combine(s, all, next, size);
  }
  int64_t area = wk_size_as_constant(wk_size_product(images->ndim - 2, images->shape + 2));
  wk_tensor *one = wk_number(s, wk_int(1));
  wk_tensor *firsts = op_add(s, wk_multiples(s, batch, area, WK_INT64), one, wk_int(2));
  wk_tensor *rows = op_add(s, all.indices, op_unsqueeze(s, firsts, 2), wk_int(1));
  rows = op_where(s, all.is_inside, rows, one);

  wk_tensor *pixels = op_flatten(s, op_movedim(s, images, WK_INTS_OF(2), WK_INTS_OF(-1)), 1, -2);
  wk_tensor *zeros = op_zeros(s, WK_INTS_OF(1, images->shape[1]), images->dtype, NULL);
  wk_tensor *table = op_cat(s, wk_operands(2, (wk_tensor *[]){zeros, pixels}), 1);
  wk_tensor *starts = wk_multiples(s, coordinates[0]->numel, count, WK_INT64);
  return op_bag_sum(s, by_point(s, rows), table, op_add(s, starts, one, wk_int(1)), false,
                    wk_none(), by_point(s, all.weights), false, false);
}
