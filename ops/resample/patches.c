/* The sliding patches of images as columns, and back. Each op is the other's gradient. */
#include "base/threads.h"
#include "generated/ops.h"
#include "ops/conv/sliding.h"
#include "tensor/convert.h"

enum { GRAIN = 1 << 16 };

/* Between packed [planes, height, width] and [planes, taps, windows]. */
typedef struct patches {
  wk_window y, x;
  wk_dtype dtype;
  int64_t planes;
  char *image, *columns;
} patches;

/* `options` are kernel_size, dilation, padding and stride. */
static wk_status read_windows(patches *p, const int64_t *image_size, const wk_value *options) {
  for (int i = 0; i < 2; i++) {
    wk_window *window = i ? &p->x : &p->y;
    *window = (wk_window){.input = image_size[i],
                          .kernel = options[0].ints[i],
                          .dilation = options[1].ints[i],
                          .padding = options[2].ints[i],
                          .stride = options[3].ints[i]};
    WK_TRY(wk_count_windows(window, window->padding, false));
  }
  return WK_OK;
}

/* The windows whose `tap` is inside the image, and where it is for the first of them. */
static wk_range inside(const wk_window *w, int64_t tap, int64_t *place) {
  int64_t start = tap * w->dilation - w->padding;
  wk_range windows = {wk_count_below(start, w->stride, w->output, 0),
                      wk_count_below(start, w->stride, w->output, w->input)};
  *place = start + windows.begin * w->stride;
  return windows;
}

static void add_run(char *to, int64_t step, const char *from, int64_t count, wk_dtype dtype) {
  if (dtype == WK_FLOAT32) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) ((float *)to)[i * step] += ((const float *)from)[i];
  } else {
    for (int64_t i = 0; i < count; i++) ((double *)to)[i * step] += ((const double *)from)[i];
  }
}

static void visit_tap(const patches *p, char *image, char *columns, int64_t tap, bool folds) {
  int64_t size = wk_dtype_size(p->dtype), top, left;
  wk_range rows = inside(&p->y, tap / p->x.kernel, &top);
  wk_range run = inside(&p->x, tap % p->x.kernel, &left);
  int64_t count = run.end - run.begin, step = count > 1 ? p->x.stride : 1;
  if (!folds && (count < p->x.output || rows.end - rows.begin < p->y.output))
    memset(columns, 0, p->y.output * p->x.output * size);
  for (int64_t row = rows.begin; count > 0 && row < rows.end; row++, top += p->y.stride) {
    char *pixels = image + (top * p->x.input + left) * size;
    char *entries = columns + (row * p->x.output + run.begin) * size;
    if (folds)
      add_run(pixels, step, entries, count, p->dtype);
    else if (step == 1)
      memcpy(entries, pixels, count * size);
    else
      wk_convert(entries, p->dtype, size, pixels, p->dtype, step * size, count);
  }
}

static void visit_planes(const patches *p, wk_range planes, bool folds) {
  int64_t size = wk_dtype_size(p->dtype), taps = p->y.kernel * p->x.kernel;
  int64_t image_bytes = p->y.input * p->x.input * size,
          tap_bytes = p->y.output * p->x.output * size;
  for (int64_t plane = planes.begin, unpolled = 0; plane < planes.end; plane++) {
    char *image = p->image + plane * image_bytes;
    if (folds) memset(image, 0, image_bytes);
    for (int64_t tap = 0; tap < taps; tap++) {
      visit_tap(p, image, p->columns + (plane * taps + tap) * tap_bytes, tap, folds);
      if (wk_stops_after(&unpolled, tap_bytes)) return;
    }
  }
}

static void unfold_part(void *job, int part, int parts) {
  visit_planes(job, wk_share(((patches *)job)->planes, part, parts), false);
}

static void fold_part(void *job, int part, int parts) {
  visit_planes(job, wk_share(((patches *)job)->planes, part, parts), true);
}

static wk_status patches_kernel(const wk_call *call) {
  bool folds = call->op == &wk_op_fold;
  const wk_tensor *image = folds ? call->out[0] : call->args[0].tensor;
  const wk_tensor *columns = folds ? call->args[0].tensor : call->out[0];
  patches p = {.dtype = image->dtype,
               .planes = wk_size_product(image->ndim - 2, image->shape),
               .image = image->data,
               .columns = columns->data};
  WK_TRY(read_windows(&p, image->shape + image->ndim - 2, call->args + 1 + folds));
  wk_parallel(wk_parts(call->threads, columns->numel, GRAIN), folds ? fold_part : unfold_part, &p);
  return WK_OK;
}

static wk_status unfold_infer(wk_inference *inf) {
  WK_ARGS(unfold, inf->args);
  const wk_tensor *x = a->input.tensor;
  patches p;
  WK_TRY(wk_check_image(&x->layout, 2));
  WK_TRY(read_windows(&p, x->shape + x->ndim - 2, &a->kernel_size));
  wk_layout columns = x->layout;
  int64_t *last = columns.shape + x->ndim - 3;
  last[0] = wk_size_mul(last[0], wk_size_mul(p.y.kernel, p.x.kernel));
  last[1] = wk_size_mul(p.y.output, p.x.output);
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, x->dtype, x->ndim - 1, columns.shape);
  return WK_OK;
}

static void unfold_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(unfold, b->args);
  const wk_tensor *x = a->input.tensor;
  wk_give(b, &a->input,
          op_fold(s, b->grad[0], wk_ints(2, x->shape + x->ndim - 2), a->kernel_size, a->dilation,
                  a->padding, a->stride));
}

WK_OP(unfold,
      "(Tensor input, int[2] kernel_size, int[2] dilation = 1, int[2] padding = 0, "
      "int[2] stride = 1) -> Tensor",
      "A column for each sliding patch of an image, with or without a batch: `[N, C, H, W]` gives "
      "`[N, C * kernel height * kernel width, patches]`.",
      .flags = WK_OP_NN, .infer = unfold_infer, .kernel = patches_kernel, .grad = unfold_grad);

static wk_status fold_infer(wk_inference *inf) {
  WK_ARGS(fold, inf->args);
  const wk_tensor *x = a->input.tensor;
  patches p;
  WK_REQUIRE(x->ndim == 2 || x->ndim == 3, "input must be columns, with or without a batch, got %s",
             WK_SHAPE_OF(x));
  for (int i = 0; i < 2; i++) WK_TRY(wk_check_at_least(a->output_size.ints[i], 1, "output_size"));
  WK_TRY(read_windows(&p, a->output_size.ints, &a->kernel_size));
  wk_layout image = x->layout;
  int64_t *last = image.shape + x->ndim - 2, taps = wk_size_mul(p.y.kernel, p.x.kernel);
  int64_t count = wk_size_mul(p.y.output, p.x.output);
  bool is_known = wk_known(last[0]) && wk_known(taps);
  WK_REQUIRE(!is_known || last[0] % taps == 0,
             "the length of a column must be a multiple of the kernel's %" PRId64
             " elements, got shape %s",
             taps, WK_SHAPE_OF(x));
  WK_REQUIRE(wk_sizes_agree(last[1], count),
             "input must have a column for each of the %" PRId64 " patches, got shape %s", count,
             WK_SHAPE_OF(x));
  last[0] = is_known ? last[0] / taps : WK_UNKNOWN, last[1] = p.y.input, last[2] = p.x.input;
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, x->dtype, x->ndim + 1, image.shape);
  return WK_OK;
}

static void fold_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(fold, b->args);
  wk_give(b, &a->input,
          op_unfold(s, b->grad[0], a->kernel_size, a->dilation, a->padding, a->stride));
}

WK_OP(fold,
      "(Tensor input, int[2] output_size, int[2] kernel_size, int[2] dilation = 1, "
      "int[2] padding = 0, int[2] stride = 1) -> Tensor",
      "Adds columns into an image of `output_size`, where `nn.unfold` would read them.",
      .flags = WK_OP_NN | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = fold_infer,
      .kernel = patches_kernel, .grad = fold_grad);
