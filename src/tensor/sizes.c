#include "tensor/sizes.h"

#include <stdio.h>

int64_t wk_size_add(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return a + b;
  return wk_known(a) && wk_known(b) ? wk_min(a + b, WK_LARGEST_SIZE + 1) : WK_UNKNOWN;
}

int64_t wk_size_mul(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (!wk_known(a) || !wk_known(b)) return WK_UNKNOWN;
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product) || product < -WK_LARGEST_SIZE)
    return WK_LARGEST_SIZE + 1;
  return wk_min(product, WK_LARGEST_SIZE + 1);
}

int64_t wk_size_product(int count, const int64_t *sizes) {
  int64_t product = 1;
  for (int i = 0; i < count; i++) product = wk_size_mul(product, sizes[i]);
  return product;
}

wk_status wk_bad_position(int64_t position, int64_t size, const char *what) {
  WK_REQUIRE(position != 0, "%s is 0, but positions start at 1; add 1 to one that counts from 0",
             what);
  WK_REQUIRE(size > 0, "%s %" PRId64 " is out of range: there is nothing to pick from", what,
             position);
  return wk_fail(WK_ERR_ARGUMENT,
                 "%s %" PRId64 " is out of range; expected 1 to %" PRId64 ", or -1 to -%" PRId64,
                 what, position, size, size);
}

wk_status wk_axes(int count, const int64_t *dims, int ndim, unsigned *axes) {
  *axes = 0;
  for (int i = 0; i < count; i++) {
    int axis;
    WK_TRY(wk_axis(dims[i], ndim, &axis));
    WK_REQUIRE(!(*axes >> axis & 1), "dim %d is given twice", axis + 1);
    *axes |= 1U << axis;
  }
  return WK_OK;
}

bool wk_broadcast(int *ndim, int64_t *shape, int other_ndim, const int64_t *other) {
  int added = other_ndim - *ndim;
  if (added > 0) {
    for (int i = other_ndim - 1; i >= 0; i--) shape[i] = i >= added ? shape[i - added] : 1;
    *ndim = other_ndim;
  }
  int64_t *size = shape + (*ndim - other_ndim);
  for (int i = 0; i < other_ndim; i++) {
    if (size[i] == other[i] || other[i] == 1) continue;
    if (size[i] == 1)
      size[i] = other[i];
    else if (!wk_known(size[i]))
      size[i] = wk_known(other[i]) ? other[i] : WK_UNKNOWN;
    else if (wk_known(other[i]))
      return false;
  }
  return true;
}

bool wk_broadcasts_to(int ndim, const int64_t *shape, int target_ndim, const int64_t *target) {
  if (ndim > target_ndim) return false;
  for (int i = 0; i < ndim; i++)
    if (shape[i] != 1 && !wk_sizes_agree(shape[i], target[target_ndim - ndim + i])) return false;
  return true;
}

wk_shape_text wk_format_shape(int ndim, const int64_t *shape) {
  wk_shape_text result;
  char *end = result.text;
  *end++ = '[';
  for (int i = 0; i < ndim && i < WK_MAX_DIMS; i++) {
    if (i > 0) end += sprintf(end, ", ");
    end += wk_known(shape[i]) ? sprintf(end, "%" PRId64, shape[i]) : sprintf(end, "?");
  }
  sprintf(end, ndim > WK_MAX_DIMS ? ", ...]" : "]");
  return result;
}
