/* The diagonals of matrices. An offset of 0 is the main one, and 1 the next above. */
#include "generated/ops.h"

static wk_status two_axes(wk_value dim1, wk_value dim2, int ndim, int *rows, int *columns) {
  WK_REQUIRE(ndim >= 2, "input must have at least 2 dims, got %d", ndim);
  WK_TRY(wk_axis(dim1.integer, ndim, rows));
  WK_TRY(wk_axis(dim2.integer, ndim, columns));
  WK_REQUIRE(*rows != *columns, "dim1 and dim2 must differ, but both are %d", *rows + 1);
  return WK_OK;
}

static int64_t diagonal_length(int64_t rows, int64_t columns, int64_t offset) {
  if (offset == 0 && rows == columns) return rows;
  if (!wk_known(rows) || !wk_known(columns) || !wk_known(offset)) return WK_UNKNOWN;
  return wk_max(0, wk_min(rows + wk_min(offset, 0), columns - wk_max(offset, 0)));
}

static wk_status diagonal_infer(wk_inference *inf) {
  WK_ARGS(diagonal, inf->args);
  const wk_tensor *x = a->input.tensor;
  int rows, columns;
  WK_TRY(two_axes(a->dim1, a->dim2, x->ndim, &rows, &columns));
  int64_t offset = a->offset.integer;
  int64_t length = diagonal_length(x->shape[rows], x->shape[columns], offset);
  bool has_elements = length > 0 && x->numel > 0;
  wk_layout *out = &inf->out[0];
  *out = x->layout;
  if (has_elements)
    out->offset += offset > 0 ? offset * x->stride[columns] : -offset * x->stride[rows];
  wk_layout_remove_axis(out, (int)wk_max(rows, columns));
  wk_layout_remove_axis(out, (int)wk_min(rows, columns));
  wk_layout_insert_axis(out, out->ndim, length,
                        has_elements && length > 1 ? x->stride[rows] + x->stride[columns] : 1);
  return WK_OK;
}

static void diagonal_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(diagonal, b->args);
  wk_tensor *whole = op_zeros(s, wk_shape_of(a->input.tensor), a->input.tensor->dtype, NULL);
  op_copy_(s, op_diagonal(s, whole, a->offset.integer, a->dim1.integer, a->dim2.integer),
           b->grad[0]);
  wk_give(b, &a->input, whole);
}

WK_OP(diagonal, "(Tensor input, int offset = 0, Dim dim1 = 1, Dim dim2 = 2) -> Tensor",
      "A view in which a diagonal of two dims replaces them as the last dim. Offset 0 is the main "
      "one, and 1 the next above.",
      .flags = WK_OP_VIEW, .infer = diagonal_infer, .grad = diagonal_grad);

static wk_status diag_embed_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(diag_embed, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(x->ndim > 0, "input must have at least 1 dim, got a 0-d tensor");
  WK_TRY(wk_check_rank(x->ndim + 1));
  int rows, columns;
  WK_TRY(two_axes(a->dim1, a->dim2, x->ndim + 1, &rows, &columns));
  int64_t offset = a->offset.integer;
  int64_t side = wk_size_add(x->shape[x->ndim - 1], wk_known(offset) ? imaxabs(offset) : offset);
  if (!wk_known(offset)) side = WK_UNKNOWN;
  wk_layout square = x->layout;
  square.ndim--;
  wk_layout_insert_axis(&square, (int)wk_min(rows, columns), side, 0);
  wk_layout_insert_axis(&square, (int)wk_max(rows, columns), side, 0);
  wk_tensor *result = op_zeros(s, wk_ints(square.ndim, square.shape), x->dtype, NULL);
  op_copy_(s, op_diagonal(s, result, offset, rows + 1, columns + 1), x);
  return wk_emit(s, result);
}

WK_OP(diag_embed, "(Tensor input, int offset = 0, Dim dim1 = -2, Dim dim2 = -1) -> Tensor",
      "Square matrices in two dims of the result, with the last dim of `input` on a diagonal and "
      "zeros elsewhere.",
      .expand = diag_embed_expand);

static wk_status diag_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(diag, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(x->ndim == 1 || x->ndim == 2,
             "input must be a vector or a matrix, got %s; use diagonal or diag_embed",
             WK_SHAPE_OF(x));
  if (x->ndim == 1) return wk_emit(s, op_diag_embed(s, x, a->diagonal.integer, 1, 2));
  return wk_emit(s, op_clone(s, op_diagonal(s, x, a->diagonal.integer, 1, 2), "contiguous"));
}

WK_OP(diag, "(Tensor input, int diagonal = 0) -> Tensor",
      "A matrix with a vector on a diagonal, or a copy of that diagonal of a matrix.",
      .expand = diag_expand);

static wk_status diagflat_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(diagflat, args);
  return wk_emit(s, op_diag(s, op_flatten(s, a->input.tensor, 1, -1), a->offset.integer));
}

WK_OP(diagflat, "(Tensor input, int offset = 0) -> Tensor",
      "A matrix with all the elements of `input` on a diagonal.", .expand = diagflat_expand);

static wk_status diagonal_scatter_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(diagonal_scatter, args);
  wk_tensor *result = op_clone(s, a->input.tensor, "preserve"), *source = a->src.tensor;
  wk_tensor *place = op_diagonal(s, result, a->offset.integer, a->dim1.integer, a->dim2.integer);
  WK_TRY(s->status);
  WK_REQUIRE(wk_shapes_agree(&place->layout, &source->layout),
             "src must have the diagonal's shape %s, got %s", WK_SHAPE_OF(place),
             WK_SHAPE_OF(source));
  op_copy_(s, place, source);
  return wk_emit(s, result);
}

WK_OP(diagonal_scatter,
      "(Tensor input, Tensor src, int offset = 0, Dim dim1 = 1, Dim dim2 = 2) -> Tensor",
      "A copy of `input` with `src` where `diagonal` would read.",
      .expand = diagonal_scatter_expand);

static wk_status fill_diagonal_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(fill_diagonal_, args);
  wk_tensor *x = a->input.tensor, *value = a->fill_value.tensor;
  for (int i = 1; x->ndim > 2 && i < x->ndim; i++)
    WK_REQUIRE(wk_sizes_agree(x->shape[0], x->shape[i]),
               "with more than 2 dims, all must have one size, got %s", WK_SHAPE_OF(x));
  wk_tensor *line = op_diagonal(s, x, 0, 1, 2);
  for (int i = 2; i < x->ndim; i++) line = op_diagonal(s, line, 0, 1, 2);
  op_fill_(s, line, value);
  WK_TRY(s->status);
  if (!a->wrap.flag || x->ndim > 2 || x->numel <= 0) return wk_emit(s, x);
  /* Column j has the value in row j, and again after each square and one row more. */
  wk_tensor *rows = op_arange(s, wk_int(0), wk_int(x->shape[0]), wk_int(1), wk_none(), NULL);
  wk_tensor *columns = op_arange(s, wk_int(0), wk_int(x->shape[1]), wk_int(1), wk_none(), NULL);
  rows = op_remainder(s, op_unsqueeze(s, rows, 2), wk_number(s, wk_int(x->shape[1] + 1)));
  if (value->ndim > 0) value = op_reshape(s, value, wk_ints(0, NULL));
  return wk_emit(s, op_masked_fill_(s, x, op_eq(s, rows, columns), value));
}

WK_OP(fill_diagonal_, "(Tensor! input, Tensor fill_value, bool wrap = false) -> self",
      "Sets the elements whose positions are equal in all dims. With `wrap`, the diagonal of a "
      "tall matrix starts again one row below where it ends.",
      .flags = WK_OP_TAKES_NUMBERS, .expand = fill_diagonal_expand);

static wk_status trace_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(trace, args);
  wk_tensor *line =
      op_diagonal(s, a->input.tensor, a->offset.integer, a->dim1.integer, a->dim2.integer);
  return wk_emit(s, op_sum(s, line, WK_INTS_OF(-1), false, a->dtype));
}

WK_OP(trace,
      "(Tensor input, int offset = 0, Dim dim1 = 1, Dim dim2 = 2, *, Dtype? dtype) -> Tensor",
      "The sum along a diagonal of two dims.", .expand = trace_expand);
