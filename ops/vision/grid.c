/* Grids of points that run from -1 to 1 across an image, and sampling at them. */
#include "ops/vision/warp.h"

/* How many pixels make one unit of a grid. */
static double pixels_per_unit(int64_t size, bool align_corners) {
  return (double)(wk_size_as_constant(size) - align_corners) / 2;
}

static wk_status check_grid(const wk_tensor *x, const wk_tensor *grid) {
  WK_REQUIRE(x->ndim == 4 || x->ndim == 5, "input must be [N, C, H, W] or [N, C, D, H, W], got %s",
             WK_SHAPE_OF(x));
  WK_REQUIRE(grid->ndim == x->ndim && wk_sizes_agree(grid->shape[0], x->shape[0]) &&
                 wk_sizes_agree(grid->shape[x->ndim - 1], x->ndim - 2),
             "grid must be %s for an input of shape %s, got %s",
             x->ndim == 4 ? "[N, H, W, 2]" : "[N, D, H, W, 3]", WK_SHAPE_OF(x), WK_SHAPE_OF(grid));
  for (int axis = 2; axis < x->ndim; axis++)
    WK_REQUIRE(x->shape[axis] != 0, "input must have pixels, got shape %s", WK_SHAPE_OF(x));
  return WK_OK;
}

static wk_sampling sampling_of(const wk_grid_sample_args *a) {
  wk_sampling how = {.taps = 2, .align_corners = a->align_corners.flag};
  if (wk_is(a->mode, "nearest")) how.taps = 1;
  if (wk_is(a->mode, "bicubic")) how.taps = 4;
  if (wk_is(a->padding_mode, "border")) how.outside = WK_OUTSIDE_BORDER;
  if (wk_is(a->padding_mode, "reflection")) how.outside = WK_OUTSIDE_REFLECTION;
  return how;
}

static wk_status grid_sample_infer(wk_inference *inf) {
  WK_ARGS(grid_sample, inf->args);
  const wk_tensor *x = a->input.tensor, *grid = a->grid.tensor;
  WK_TRY(check_grid(x, grid));
  WK_TRY(wk_check_same_dtype(a->grid, x, "grid"));
  wk_sampling how = sampling_of(a);
  if (x->dtype != WK_FLOAT32 || x->ndim != 4 || how.taps != 2 ||
      how.outside == WK_OUTSIDE_REFLECTION)
    return wk_decline(inf);
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_need(inf, &a->grid, x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, x->dtype, 4,
                (int64_t[]){x->shape[0], x->shape[1], grid->shape[1], grid->shape[2]});
  return WK_OK;
}

static wk_status grid_sample_kernel(const wk_call *call) {
  WK_ARGS(grid_sample, call->args);
  wk_warp(a->input.tensor, a->grid.tensor, call->out[0], sampling_of(a), call->threads);
  return WK_OK;
}

static wk_status grid_sample_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(grid_sample, args);
  wk_tensor *x = a->input.tensor, *grid = a->grid.tensor, *coordinates[3];
  wk_sampling how = sampling_of(a);
  for (int axis = 2; axis < x->ndim; axis++) {
    wk_tensor *units = op_flatten(s, op_select(s, grid, -1, x->ndim - axis), 2, -1);
    coordinates[axis - 2] =
        wk_affine(s, op_add(s, units, wk_constant(s, 1), wk_int(1)),
                  pixels_per_unit(x->shape[axis], how.align_corners), how.align_corners ? 0 : -0.5);
  }
  wk_layout sampled = grid->layout;
  sampled.shape[x->ndim - 1] = x->shape[1];
  wk_tensor *y = wk_sample_points(s, x, coordinates, how);
  y = op_reshape(s, y, wk_ints(sampled.ndim, sampled.shape));
  return wk_emit(s,
                 op_contiguous(s, op_movedim(s, y, WK_INTS_OF(-1), WK_INTS_OF(2)), "contiguous"));
}

WK_OP(grid_sample,
      "(Tensor input, Tensor grid, {bilinear|nearest|bicubic} mode = bilinear, "
      "{zeros|border|reflection} padding_mode = zeros, bool align_corners = false) -> Tensor",
      "Images `[N, C, H, W]` or volumes at the points `(x, y)` or `(x, y, z)` in the last dim of "
      "`grid`. -1 and 1 are the outer edges of the corner pixels, or with `align_corners` their "
      "centres. A point with a NaN gives NaN.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = grid_sample_infer,
      .kernel = grid_sample_kernel, .expand = grid_sample_expand);

/* The centres of the pixels, [sizes..., dims], with x first. */
static wk_tensor *identity_grid(wk_scope *s, wk_value sizes, bool align_corners, wk_dtype dtype) {
  wk_tensor *parts[3];
  for (int axis = 0; axis < sizes.count; axis++) {
    int64_t size = sizes.ints[axis];
    double scale = size == 1 ? 1 : pixels_per_unit(size, align_corners);
    wk_tensor *line = wk_multiples(s, size, 1, dtype);
    line = op_sub(s, line, wk_constant(s, pixels_per_unit(size, true)), wk_int(1));
    line = op_div(s, line, wk_constant(s, scale), NULL);
    for (int later = axis + 1; later < sizes.count; later++) line = op_unsqueeze(s, line, -1);
    parts[sizes.count - 1 - axis] = op_expand(s, line, sizes);
  }
  return op_stack(s, wk_operands(sizes.count, parts), -1);
}

static wk_status affine_grid_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(affine_grid, args);
  wk_tensor *theta = a->theta.tensor;
  int dims = a->size.count - 2;
  WK_REQUIRE(dims == 2 || dims == 3, "size must have 4 or 5 items, got %d", a->size.count);
  const int64_t *size = a->size.ints;
  for (int i = 0; i < a->size.count; i++)
    WK_REQUIRE(size[i] >= 0 || !wk_known(size[i]), "size must not be negative, got %" PRId64,
               size[i]);
  WK_REQUIRE(theta->ndim == 3 && wk_sizes_agree(theta->shape[0], size[0]) &&
                 wk_sizes_agree(theta->shape[1], dims) && wk_sizes_agree(theta->shape[2], dims + 1),
             "theta must be [N, %d, %d] for the size %s, got %s", dims, dims + 1,
             wk_format_shape(a->size.count, size).text, WK_SHAPE_OF(theta));
  int64_t shape[5] = {size[0]};
  memcpy(shape + 1, size + 2, dims * sizeof *size);
  shape[dims + 1] = dims;
  wk_tensor *points =
      identity_grid(s, wk_ints(dims, size + 2), a->align_corners.flag, theta->dtype);
  points = op_pad(s, op_flatten(s, points, 1, -2), WK_INTS_OF(0, 1), "constant", wk_constant(s, 1));
  wk_tensor *moved = op_matmul(s, points, op_transpose(s, theta, 2, 3));
  return wk_emit(s, op_reshape(s, moved, wk_ints(dims + 2, shape)));
}

WK_OP(affine_grid, "(Tensor theta, int[] size, bool align_corners = false) -> Tensor",
      "The grid for `nn.grid_sample` that matrices `[N, 2, 3]` or `[N, 3, 4]` make of the pixels "
      "of a result whose shape is `size`.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = affine_grid_expand);

static wk_status flow_grid_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(vision_flow_grid, args);
  wk_tensor *flow = a->flow.tensor, *moves[2];
  bool align_corners = a->align_corners.flag;
  WK_REQUIRE(flow->ndim == 4 && wk_sizes_agree(flow->shape[1], 2),
             "flow must be [N, 2, H, W], got %s", WK_SHAPE_OF(flow));
  for (int i = 0; i < 2; i++) {
    double scale = pixels_per_unit(flow->shape[3 - i], align_corners);
    WK_REQUIRE(scale != 0 || flow->numel == 0,
               "align_corners needs 2 pixels each way, got shape %s", WK_SHAPE_OF(flow));
    moves[i] = op_div(s, op_select(s, flow, 2, i + 1), wk_constant(s, scale), NULL);
  }
  wk_tensor *points = identity_grid(s, wk_ints(2, flow->shape + 2), align_corners, flow->dtype);
  return wk_emit(s, op_add(s, op_stack(s, wk_operands(2, moves), -1), points, wk_int(1)));
}

WK_OP(vision_flow_grid, "(Tensor flow, bool align_corners = false) -> Tensor",
      "The grid for `nn.grid_sample` in which each pixel reads from its own place plus `flow`, "
      "which is `[N, 2, H, W]` in pixels, with x first.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = flow_grid_expand);
