/* Turns convolutions with fixed weights into packed ones. */
#include "cpu/conv_packed.h"
#include "ops/rewrite/conv.h"

enum { FEW_CHANNELS = 8, MANY_PIXELS = 1024 };

static bool choose(wk_conv_shape shape, wk_packing *packing) {
  shape.z = (wk_window){0};
  return !wk_gemm_defaults(1).openblas && wk_choose_packing(&shape, wk_cpu_kernels(), packing);
}

static wk_tensor *batch_of(wk_rewriter *r, const wk_step_operand *input) {
  wk_step_operand batch = *input;
  if (batch.layout.ndim == 3) wk_layout_insert_axis(&batch.layout, 0, 1, 0);
  return wk_tensor_of(r, &batch);
}

/* Turning large planes around costs more than a few filters gain by it. */
static bool stays_planar(const wk_conv_shape *shape, const wk_step_operand *input) {
  return wk_layout_is_contiguous(&input->layout) && shape->out_channels <= FEW_CHANNELS &&
         input->numel / shape->in_channels >= MANY_PIXELS;
}

static wk_tensor *convolve(wk_rewriter *r, const wk_step *step, const wk_step_operand *input) {
  WK_ARGS(conv2d, step->args);
  wk_scope *s = &r->scope;
  wk_packing packing;
  const wk_conv_shape *shape = &((const wk_conv_plan *)step->state)->shape;
  if (stays_planar(shape, input) || !choose(*shape, &packing)) return NULL;
  wk_tensor *weight = wk_tensor_of(r, wk_arg_of(r, step, 1));
  if (s->status != WK_OK) return NULL;
  return op_packed_conv2d(s, batch_of(r, input),
                          op_pack_filters(s, weight, a->groups.integer, packing),
                          wk_tensor_of(r, wk_arg_of(r, step, 2)), a->stride, a->padding,
                          a->dilation, a->groups.integer, wk_shape_of(weight), packing);
}

/* ---- A transposed convolution is a plain one with filters for each place within a stride ---- */

static bool to_phases(const wk_window *w, wk_window *phases) {
  int64_t taps = w->kernel / w->stride;
  *phases = (wk_window){w->output, w->output + taps - 1, taps, 1, taps - 1, 1};
  return w->dilation == 1 && w->kernel % w->stride == 0 &&
         w->padding + w->input <= phases->output * w->stride;
}

static wk_tensor *spread(wk_rewriter *r, const wk_step *step, const wk_step_operand *input) {
  const wk_conv_shape *back = &((const wk_conv_plan *)step->state)->shape;
  int64_t down = back->y.stride, across = back->x.stride, channels = back->in_channels;
  wk_conv_shape plain = {.dtype = back->dtype, .batch = back->batch, .groups = 1};
  if (back->groups != 1 || !to_phases(&back->y, &plain.y) || !to_phases(&back->x, &plain.x))
    return NULL;
  plain.in_channels = back->out_channels;
  plain.out_channels = down * across * channels;
  wk_packing packing;
  if (!choose(plain, &packing)) return NULL;

  wk_scope *s = &r->scope;
  int64_t sizes[] = {plain.out_channels, plain.in_channels, plain.y.kernel, plain.x.kernel};
  wk_tensor *weight = op_view(s, wk_tensor_of(r, wk_arg_of(r, step, 1)),
                              WK_INTS_OF(sizes[1], channels, sizes[2], down, sizes[3], across));
  weight = op_permute(s, op_flip(s, weight, WK_INTS_OF(3, 5)), WK_INTS_OF(4, 6, 2, 1, 3, 5));
  wk_tensor *filters = op_pack_filters(s, op_reshape(s, weight, wk_ints(4, sizes)), 1, packing);
  wk_tensor *bias = NULL;
  if (step->op == &wk_op_biased_conv2d_input_grad) {
    bias = wk_tensor_of(r, wk_arg_of(r, step, step->op->schema->param_count - 1));
    bias = op_tile(s, bias, WK_INTS_OF(down * across));
  }
  wk_tensor *y = op_packed_conv2d(s, batch_of(r, input), filters, bias, WK_INTS_OF(1, 1),
                                  WK_INTS_OF(plain.y.padding, plain.x.padding), WK_INTS_OF(1, 1), 1,
                                  wk_ints(4, sizes), packing);

  int64_t rows = plain.y.output, columns = plain.x.output;
  y = op_view(s, y, WK_INTS_OF(plain.batch, down, across, channels, rows, columns));
  y = op_reshape(s, op_permute(s, y, WK_INTS_OF(1, 5, 2, 6, 3, 4)),
                 WK_INTS_OF(plain.batch, rows * down, columns * across, channels));
  y = op_narrow(s, y, 2, back->y.padding + 1, back->y.input);
  y = op_narrow(s, y, 3, back->x.padding + 1, back->x.input);
  return op_permute(s, op_contiguous(s, y, "contiguous"), WK_INTS_OF(1, 4, 2, 3));
}

wk_tensor *wk_convolve_packed(wk_rewriter *r, const wk_step *step, const wk_step_operand *input) {
  if (input->numel == 0 || !wk_is_fixed(r, wk_arg_of(r, step, 1))) return NULL;
  return (step->op == &wk_op_conv2d ? convolve : spread)(r, step, input);
}
