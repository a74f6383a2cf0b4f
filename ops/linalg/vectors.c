/* Inner, cross and Kronecker products. */
#include "ops/linalg/matrices.h"

static wk_status check_one_dtype(const wk_tensor *a, const wk_tensor *b) {
  WK_REQUIRE(a->dtype == b->dtype, "cannot multiply %s by %s; convert one with :to(dtype)",
             wk_dtype_name(a->dtype), wk_dtype_name(b->dtype));
  return WK_OK;
}

static wk_status vecdot_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(linalg_vecdot, args);
  WK_TRY(check_one_dtype(a->x.tensor, a->y.tensor));
  wk_tensor *products = op_mul(s, a->x.tensor, a->y.tensor);
  return wk_emit(s,
                 op_sum(s, products, WK_INTS_OF(a->dim.integer), false, wk_type(products->dtype)));
}

WK_OP(linalg_vecdot, "(Tensor x, Tensor y, *, Dim dim = -1) -> Tensor",
      "The inner products along `dim` of two tensors that broadcast.", .flags = WK_OP_WIDENS,
      .dtypes = WK_NUMBERS, .expand = vecdot_expand);

static wk_status cross_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(cross, args);
  wk_tensor *x = a->input.tensor, *y = a->other.tensor, *of_x[3], *of_y[3], *parts[3];
  WK_TRY(check_one_dtype(x, y));
  WK_REQUIRE(x->ndim == y->ndim && x->ndim > 0,
             "expected equally many dims, at least one, got %s and %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(y));
  int axis = 0;
  if (wk_given(a->dim)) {
    WK_TRY(wk_axis(a->dim.integer, x->ndim, &axis));
  } else {
    while (axis < x->ndim - 1 && x->shape[axis] != 3) axis++;
    /* With no size known to be 3, it is a free one. */
    for (int i = axis; x->shape[axis] != 3 && i >= 0; i--) {
      if (!wk_sizes_agree(x->shape[i], 3) || !wk_sizes_agree(y->shape[i], 3)) continue;
      axis = i;
      break;
    }
  }
  WK_REQUIRE(wk_sizes_agree(x->shape[axis], 3) && wk_sizes_agree(y->shape[axis], 3),
             "dim %d of %s and %s must have size 3", axis + 1, WK_SHAPE_OF(x), WK_SHAPE_OF(y));
  for (int i = 0; i < 3; i++) {
    of_x[i] = op_select(s, x, axis + 1, i + 1);
    of_y[i] = op_select(s, y, axis + 1, i + 1);
  }
  for (int i = 0; i < 3; i++) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    parts[i] = wk_difference(s, op_mul(s, of_x[j], of_y[k]), op_mul(s, of_x[k], of_y[j]));
  }
  return wk_emit(s, op_stack(s, wk_operands(3, parts), axis + 1));
}

WK_OP(cross, "(Tensor input, Tensor other, Dim? dim) -> Tensor",
      "The cross products of the vectors along `dim`, or along the first dim of size 3.",
      .flags = WK_OP_WIDENS, .dtypes = WK_NUMBERS, .expand = cross_expand);

WK_OP(linalg_cross, "(Tensor input, Tensor other, *, Dim dim = -1) -> Tensor",
      "`wick.cross`, along the last dim unless told otherwise.", .flags = WK_OP_WIDENS,
      .dtypes = WK_NUMBERS, .expand = cross_expand);

/* Stretches a tensor to `shape`, by repeating either each element or each whole dim. */
static wk_tensor *stretch(wk_scope *s, wk_tensor *x, int ndim, const int64_t *shape,
                          const int64_t *times, bool each_element) {
  int64_t grown[WK_MAX_DIMS];
  memcpy(grown, shape, ndim * sizeof *grown);
  for (int d = ndim - 1; d >= 0; d--) {
    int64_t outer = wk_size_product(d + each_element, grown);
    int64_t inner = wk_size_product(ndim - d - each_element, grown + d + each_element);
    x = op_expand(s, op_reshape(s, x, WK_INTS_OF(outer, 1, inner)),
                  WK_INTS_OF(outer, times[d], inner));
    grown[d] = wk_size_mul(grown[d], times[d]);
  }
  return op_reshape(s, x, wk_ints(ndim, grown));
}

static wk_status kron_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *x = args[0].tensor, *y = args[1].tensor;
  wk_layout left = x->layout, right = y->layout;
  while (left.ndim < right.ndim) wk_layout_insert_axis(&left, 0, 1, 0);
  while (right.ndim < left.ndim) wk_layout_insert_axis(&right, 0, 1, 0);
  int ndim = left.ndim;
  if (2 * ndim > WK_MAX_DIMS)
    return wk_emit(s, op_mul(s, stretch(s, x, ndim, left.shape, right.shape, true),
                             stretch(s, y, ndim, right.shape, left.shape, false)));
  int64_t shape[WK_MAX_DIMS];
  for (int d = ndim - 1; d >= 0; d--) {
    shape[d] = wk_size_mul(left.shape[d], right.shape[d]);
    wk_layout_insert_axis(&left, d + 1, 1, 0);
    wk_layout_insert_axis(&right, d, 1, 0);
  }
  wk_tensor *product = op_mul(s, op_reshape(s, x, wk_ints(left.ndim, left.shape)),
                              op_reshape(s, y, wk_ints(right.ndim, right.shape)));
  return wk_emit(s, op_reshape(s, product, wk_ints(ndim, shape)));
}

WK_OP(kron, "(Tensor input, Tensor other) -> Tensor",
      "The Kronecker product: a block of `other` times each element of `input`. The one with fewer "
      "dims gets leading dims of size 1.",
      .expand = kron_expand);

static wk_status khatri_rao_expand(wk_scope *s, const wk_value *args) {
  wk_tensor *const *matrices = args[0].tensors, *product = NULL;
  WK_REQUIRE(args[0].count > 0, "needs at least one matrix");
  for (int i = 0; i < args[0].count; i++) {
    wk_tensor *x = matrices[i];
    WK_REQUIRE(x->ndim == 2 && wk_sizes_agree(x->shape[1], matrices[0]->shape[1]),
               "expected matrices with equally many columns, but number %d is %s", i + 1,
               WK_SHAPE_OF(x));
    product = i == 0 ? op_clone(s, x, "contiguous")
                     : op_flatten(s, op_mul(s, op_unsqueeze(s, product, 2), x), 1, 2);
  }
  return wk_emit(s, product);
}

WK_OP(linalg_khatri_rao, "(Tensor... matrices) -> Tensor",
      "The matrix in which each column is the Kronecker product of that column of each matrix.",
      .expand = khatri_rao_expand);
