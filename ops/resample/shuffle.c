/* Moving elements between the channels and the pixels of images. */
#include "generated/ops.h"
#include "ops/shape/format.h"

/* Views `x` as `parts`, of which the first is the batch, and takes them in another order. The first
 * `channel_parts` after the batch become the channels of `result`. */
static wk_status emit_regrouped(wk_scope *s, wk_tensor *x, wk_value parts, wk_value order,
                                int channel_parts, const wk_layout *result) {
  wk_layout shape = *result;
  int64_t dims[WK_MAX_DIMS] = {1};
  bool last = wk_is_channels_last(s->ctx->stage, x);
  for (int i = 0, count = order.count - 1; i < count; i++)
    dims[i + 1] = order.ints[(i + (last ? channel_parts : 0)) % count + 1];
  if (last) {
    wk_layout_remove_axis(&shape, 1);
    wk_layout_insert_axis(&shape, shape.ndim, result->shape[1], 0);
  }
  x = op_clone(s, op_permute(s, op_reshape(s, x, parts), wk_ints(order.count, dims)), "contiguous");
  x = op_view(s, x, wk_ints(shape.ndim, shape.shape));
  return wk_emit(s, last ? op_movedim(s, x, WK_INTS_OF(-1), WK_INTS_OF(2)) : x);
}

static wk_status divide(int64_t size, int64_t divisor, const char *what, int64_t *quotient) {
  bool is_known = wk_known(size) && wk_known(divisor);
  WK_REQUIRE(!is_known || size % divisor == 0, "%s must be a multiple of %" PRId64 ", got %" PRId64,
             what, divisor, size);
  *quotient = is_known ? size / divisor : WK_UNKNOWN;
  return WK_OK;
}

static wk_status check_factor(const wk_op *op, const wk_value *args) {
  int64_t factor = args[1].integer;
  WK_REQUIRE(args[0].tensor->ndim >= 3, "input must have at least 3 dims, got %s",
             WK_SHAPE_OF(args[0].tensor));
  WK_REQUIRE(factor > 0 || !wk_known(factor), "%s must be positive, got %" PRId64,
             op->schema->params[1].name, factor);
  return WK_OK;
}

/* The place within a block changes fastest along the channels, or with `block_major`, slowest. */
static wk_status spread_channels(wk_scope *s, const wk_op *op, const wk_value *args,
                                 bool block_major) {
  WK_TRY(check_factor(op, args));
  wk_tensor *x = args[0].tensor;
  wk_layout result = x->layout;
  int64_t *image = result.shape + x->ndim - 3, r = args[1].integer, c;
  int64_t n = wk_size_product(x->ndim - 3, x->shape), h = image[1], w = image[2];
  WK_TRY(divide(image[0], wk_size_mul(r, r), "the number of channels", &c));
  image[0] = c, image[1] = wk_size_mul(h, r), image[2] = wk_size_mul(w, r);
  if (x->ndim > 4) x = op_contiguous(s, x, "contiguous"); /* its second dim is not the channels */
  if (block_major)
    return emit_regrouped(s, x, WK_INTS_OF(n, r, r, c, h, w), WK_INTS_OF(1, 4, 5, 2, 6, 3), 1,
                          &result);
  return emit_regrouped(s, x, WK_INTS_OF(n, c, r, r, h, w), WK_INTS_OF(1, 2, 5, 3, 6, 4), 1,
                        &result);
}

static wk_status gather_blocks(wk_scope *s, const wk_op *op, const wk_value *args,
                               bool block_major) {
  WK_TRY(check_factor(op, args));
  wk_tensor *x = args[0].tensor;
  wk_layout result = x->layout;
  int64_t *image = result.shape + x->ndim - 3, r = args[1].integer, c = image[0];
  WK_TRY(divide(image[1], r, "the height", &image[1]));
  WK_TRY(divide(image[2], r, "the width", &image[2]));
  image[0] = wk_size_mul(c, wk_size_mul(r, r));
  int64_t n = wk_size_product(x->ndim - 3, x->shape);
  if (x->ndim > 4) x = op_contiguous(s, x, "contiguous");
  return emit_regrouped(s, x, WK_INTS_OF(n, c, image[1], r, image[2], r),
                        block_major ? WK_INTS_OF(1, 4, 6, 2, 3, 5) : WK_INTS_OF(1, 2, 4, 6, 3, 5),
                        3, &result);
}

static wk_status pixel_shuffle_expand(wk_scope *s, const wk_value *args) {
  return spread_channels(s, &wk_op_pixel_shuffle, args, false);
}

WK_OP(pixel_shuffle, "(Tensor input, int upscale_factor) -> Tensor",
      "Turns `[..., C * r * r, H, W]` into `[..., C, H * r, W * r]`: each run of `r * r` channels "
      "becomes a block of pixels.",
      .flags = WK_OP_NN, .expand = pixel_shuffle_expand);

static wk_status pixel_unshuffle_expand(wk_scope *s, const wk_value *args) {
  return gather_blocks(s, &wk_op_pixel_unshuffle, args, false);
}

WK_OP(pixel_unshuffle, "(Tensor input, int downscale_factor) -> Tensor", "Undoes `pixel_shuffle`.",
      .flags = WK_OP_NN, .expand = pixel_unshuffle_expand);

static wk_status space_to_depth_expand(wk_scope *s, const wk_value *args) {
  return gather_blocks(s, &wk_op_space_to_depth, args, true);
}

WK_OP(space_to_depth, "(Tensor input, int block_size) -> Tensor",
      "Turns `[..., C, H * b, W * b]` into `[..., b * b * C, H, W]`, with all the channels of a "
      "block's first pixel before those of its second.",
      .flags = WK_OP_NN, .expand = space_to_depth_expand);

static wk_status depth_to_space_expand(wk_scope *s, const wk_value *args) {
  return spread_channels(s, &wk_op_depth_to_space, args, true);
}

WK_OP(depth_to_space, "(Tensor input, int block_size) -> Tensor", "Undoes `space_to_depth`.",
      .flags = WK_OP_NN, .expand = depth_to_space_expand);

static wk_status channel_shuffle_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(channel_shuffle, args);
  WK_TRY(check_factor(&wk_op_channel_shuffle, args));
  wk_tensor *x = a->input.tensor;
  int64_t each, pixels = wk_size_product(x->ndim - 2, x->shape + 2);
  WK_TRY(divide(x->shape[1], a->groups.integer, "the number of channels", &each));
  return emit_regrouped(s, x, WK_INTS_OF(x->shape[0], a->groups.integer, each, pixels),
                        WK_INTS_OF(1, 3, 2, 4), 2, &x->layout);
}

WK_OP(channel_shuffle, "(Tensor input, int groups) -> Tensor",
      "Cuts dim 2 into `groups`, and takes one channel from each in turn.", .flags = WK_OP_NN,
      .expand = channel_shuffle_expand);
