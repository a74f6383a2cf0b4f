/* Putting maxima back where pooling found them. */
#include "generated/ops.h"
#include "ops/conv/sliding.h"
#include "ops/index/picking.h"

/* Turns `size` from the pooled size of an axis into the one before pooling. */
static wk_status unpooled_size(const wk_max_unpool2d_args *a, int axis, int64_t *size) {
  wk_window w = {
      .kernel = a->kernel_size.ints[axis], .padding = a->padding.ints[axis], .dilation = 1};
  w.stride = wk_given(a->stride) ? a->stride.ints[axis] : w.kernel;
  WK_TRY(wk_check_taps(&w));
  WK_TRY(wk_check_at_least(w.padding, 0, "padding"));
  int64_t strides = wk_size_mul(*size, w.stride), usual = WK_UNKNOWN;
  WK_REQUIRE(strides <= WK_LARGEST_SIZE, "the kernel size or stride is too large");
  if (wk_known(strides) && wk_known(w.kernel) && wk_known(w.padding))
    usual = strides - w.stride + w.kernel - 2 * w.padding;
  *size = usual;
  if (wk_given(a->output_size)) {
    const int64_t *sizes;
    WK_TRY(wk_spatial_sizes(a->output_size, a->kernel_size.count, &sizes));
    *size = sizes[axis];
    WK_REQUIRE(!wk_known(usual) || !wk_known(*size) ||
                   (*size > usual - w.stride && *size < usual + w.stride),
               "output_size must be from %" PRId64 " to %" PRId64 ", got %" PRId64,
               usual - w.stride + 1, usual + w.stride - 1, *size);
  }
  return wk_check_at_least(*size, 1, "the size of the output");
}

static wk_status expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(max_unpool2d, args);
  wk_tensor *x = a->input.tensor, *indices = a->indices.tensor;
  int dims = a->kernel_size.count;
  WK_TRY(wk_check_image(&x->layout, dims));
  WK_TRY(wk_check_positions(indices, "indices"));
  WK_REQUIRE(wk_shapes_agree(&indices->layout, &x->layout),
             "indices must have the shape %s of input, got %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(indices));
  wk_layout out = x->layout;
  for (int axis = 0; axis < dims; axis++)
    WK_TRY(unpooled_size(a, axis, &out.shape[x->ndim - dims + axis]));
  wk_value shape = wk_ints(out.ndim, out.shape);
  wk_tensor *planes = op_flatten(s, op_zeros(s, shape, x->dtype, NULL), -dims, -1);
  indices = op_flatten(s, indices, -dims, -1);
  planes = op_scatter(s, planes, -1, indices, op_flatten(s, x, -dims, -1), NULL);
  return wk_emit(s, op_reshape(s, planes, shape));
}

WK_OP(max_unpool1d,
      "(Tensor input, Index indices, int[1] kernel_size, int[1]? stride, int[1] padding = 0, "
      "int[]? output_size) -> Tensor",
      "`max_unpool2d` for sequences.", .flags = WK_OP_NN, .expand = expand);

WK_OP(max_unpool2d,
      "(Tensor input, Index indices, int[2] kernel_size, int[2]? stride, int[2] padding = 0, "
      "int[]? output_size) -> Tensor",
      "An image of zeros, with the results of `max_pool2d` back at their `indices`. `output_size` "
      "chooses among the sizes that pool to that of `input`. Of values with one index, the last "
      "stays "
      "and alone gets the gradient.",
      .flags = WK_OP_NN, .expand = expand);

WK_OP(max_unpool3d,
      "(Tensor input, Index indices, int[3] kernel_size, int[3]? stride, int[3] padding = 0, "
      "int[]? output_size) -> Tensor",
      "`max_unpool2d` for volumes.", .flags = WK_OP_NN, .expand = expand);
