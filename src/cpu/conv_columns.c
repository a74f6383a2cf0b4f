/* Convolution as a matrix product: each output pixel's inputs are copied to a column. */
#include <string.h>

#include "cpu/conv_methods.h"
#include "cpu/gemm_methods.h"

enum { BLOCK_ITEMS = 64 * 1024, FEWEST_PIXELS = 128 };

/* Of one group of one image. */
typedef struct {
  int64_t inputs, outputs; /* channels */
  int64_t depth, pixels, block, item, columns_bytes;
} sizes;

static sizes sizes_of(const wk_conv_shape *shape) {
  sizes s = {.inputs = shape->in_channels / shape->groups,
             .outputs = shape->out_channels / shape->groups,
             .item = wk_gemm_item_size(shape->dtype)};
  if (s.outputs == 0) return s;
  s.depth = s.inputs * shape->z.kernel * shape->y.kernel * shape->x.kernel;
  s.pixels = shape->batch ? shape->z.output * shape->y.output * shape->x.output : 0;
  int64_t block =
      wk_max(BLOCK_ITEMS / wk_max(s.depth, 1), s.depth > BLOCK_ITEMS ? 1 : FEWEST_PIXELS);
  s.block = wk_min(s.pixels, block);
  s.columns_bytes = wk_round_up(s.depth * s.block * s.item, WK_ALIGNMENT);
  return s;
}

static wk_status prepare_product(const wk_conv_plan *plan, const sizes *s, int64_t pixels,
                                 wk_gemm_plan *product) {
  wk_gemm_shape shape = {
      plan->shape.dtype, 0,         s->outputs,          pixels, s->depth, {s->depth, 1},
      {pixels, 1},       s->pixels, .b_is_packed = false};
  if (plan->pass == WK_CONV_INPUT_GRAD)
    shape = (wk_gemm_shape){shape.dtype,    0,          s->depth,
                            pixels,         s->outputs, {1, s->depth},
                            {s->pixels, 1}, pixels,     .b_is_packed = false};
  if (plan->pass == WK_CONV_WEIGHT_GRAD)
    shape = (wk_gemm_shape){shape.dtype, 0,        s->outputs,
                            s->depth,    pixels,   {s->pixels, 1},
                            {1, pixels}, s->depth, .b_is_packed = false};
  return wk_gemm_prepare(product, &shape, plan->options);
}

/* One for whole blocks of pixels, and one for the rest. */
static wk_status prepare_products(const wk_conv_plan *plan, const sizes *s,
                                  wk_gemm_plan *products) {
  WK_TRY(prepare_product(plan, s, s->block, &products[0]));
  return prepare_product(plan, s, s->block ? s->pixels % s->block : 0, &products[1]);
}

wk_status wk_conv_columns_prepare(wk_conv_plan *plan) {
  sizes s = sizes_of(&plan->shape);
  wk_gemm_plan products[2];
  WK_TRY(prepare_products(plan, &s, products));
  plan->scratch_bytes =
      s.columns_bytes + wk_max(products[0].scratch_bytes, products[1].scratch_bytes);
  return WK_OK;
}

static double load(const void *data, int64_t item, int64_t at) {
  return item == sizeof(float) ? ((const float *)data)[at] : ((const double *)data)[at];
}

static void store(void *data, int64_t item, int64_t at, double value) {
  if (item == sizeof(float))
    ((float *)data)[at] = (float)value;
  else
    ((double *)data)[at] = value;
}

/* Where a row of the input starts; negative for one in the padding. */
static inline int64_t row_start(const wk_conv_shape *shape, int64_t plane, int64_t slice,
                                int64_t row) {
  if (slice < 0 || slice >= shape->z.input || row < 0 || row >= shape->y.input) return -1;
  return ((plane * shape->z.input + slice) * shape->y.input + row) * shape->x.input;
}

static inline double source_value(const wk_conv_plan *plan, double value) {
  return plan->rectifies && value < 0 ? 0 : value;
}

/* Copies a group of the input to columns or, going backwards, adds columns to its gradient. */
static void move_columns(const wk_conv_plan *plan, const sizes *s, const wk_conv_data *data,
                         int64_t unit, wk_range pixels) {
  const wk_window z = plan->shape.z, y = plan->shape.y, x = plan->shape.x;
  bool backward = plan->pass == WK_CONV_INPUT_GRAD;
  int64_t at = 0, item = s->item;
  for (int64_t k = 0; k < s->depth; k++) {
    int64_t plane = unit * s->inputs + k / (z.kernel * y.kernel * x.kernel);
    int64_t front = k / (y.kernel * x.kernel) % z.kernel * z.dilation - z.padding;
    int64_t top = k / x.kernel % y.kernel * y.dilation - y.padding;
    int64_t left = k % x.kernel * x.dilation - x.padding;
    int64_t across = pixels.begin % x.output, down = pixels.begin / x.output % y.output;
    int64_t slice = front + pixels.begin / x.output / y.output * z.stride;
    int64_t start = row_start(&plan->shape, plane, slice, top + down * y.stride);
    for (int64_t p = pixels.begin; p < pixels.end; p++, at++) {
      int64_t column = left + across * x.stride;
      if (start >= 0 && column >= 0 && column < x.input) {
        int64_t i = start + column;
        if (backward)
          store(data->result, item, i, load(data->result, item, i) + load(data->scratch, item, at));
        else
          store(data->scratch, item, at, source_value(plan, load(data->source, item, i)));
      } else if (!backward) {
        store(data->scratch, item, at, 0);
      }
      if (++across < x.output) continue;
      across = 0;
      if (++down == y.output) {
        down = 0;
        slice += z.stride;
      }
      start = row_start(&plan->shape, plane, slice, top + down * y.stride);
    }
  }
}

void wk_conv_start_results(const wk_conv_plan *plan, const wk_conv_data *data) {
  const wk_conv_shape *shape = &plan->shape;
  sizes s = sizes_of(shape);
  if (plan->pass == WK_CONV_WEIGHT_GRAD) {
    if (s.depth > 0) memset(data->result, 0, shape->out_channels * s.depth * s.item);
    return;
  }
  bool forward = plan->pass == WK_CONV_FORWARD;
  int64_t channels = forward ? shape->out_channels : shape->in_channels;
  int64_t pixels = forward ? s.pixels : shape->z.input * shape->y.input * shape->x.input;
  if (!data->bias) {
    memset(data->result, 0, shape->batch * channels * pixels * s.item);
    return;
  }
  for (int64_t plane = 0; plane < shape->batch * channels; plane++) {
    double bias = load(data->bias, s.item, plane % channels);
    for (int64_t p = 0; p < pixels; p++) store(data->result, s.item, plane * pixels + p, bias);
  }
}

static void sum_bias_gradient(const wk_conv_shape *shape, const sizes *s,
                              const wk_conv_data *data) {
  int64_t channels = shape->out_channels, images = s->pixels ? shape->batch : 0;
  for (int64_t channel = 0; channel < channels; channel++) {
    double sum = 0;
    for (int64_t image = 0; image < images; image++)
      for (int64_t p = 0; p < s->pixels; p++)
        sum += load(data->target_grad, s->item, (image * channels + channel) * s->pixels + p);
    store(data->bias_grad, s->item, channel, sum);
  }
}

void wk_conv_columns_run(const wk_conv_plan *plan, const wk_conv_data *data) {
  const wk_conv_shape *shape = &plan->shape;
  sizes s = sizes_of(shape);
  wk_gemm_plan products[2];
  wk_conv_start_results(plan, data);
  if (data->bias_grad) sum_bias_gradient(shape, &s, data);
  if (s.depth == 0 || s.pixels == 0 || prepare_products(plan, &s, products) != WK_OK) return;
  char *columns = data->scratch, *result = data->result;
  const char *weight = data->weight, *source = data->source, *gradient = data->target_grad;
  for (int64_t unit = 0, unpolled = 0; unit < shape->batch * shape->groups; unit++) {
    int64_t weight_at = unit % shape->groups * s.outputs * s.depth * s.item;
    for (int64_t first = 0; first < s.pixels; first += s.block) {
      wk_range pixels = {first, wk_min(first + s.block, s.pixels)};
      int64_t output_at = (unit * s.outputs * s.pixels + first) * s.item;
      wk_gemm_args args;
      if (plan->pass == WK_CONV_FORWARD)
        args = (wk_gemm_args){weight + weight_at, columns,    NULL,
                              result + output_at, .alpha = 1, .beta = 1};
      else if (plan->pass == WK_CONV_INPUT_GRAD)
        args = (wk_gemm_args){weight + weight_at, source + output_at, NULL, columns, .alpha = 1};
      else
        args = (wk_gemm_args){gradient + output_at, columns,    NULL,
                              result + weight_at,   .alpha = 1, .beta = 1};
      if (plan->pass != WK_CONV_INPUT_GRAD) move_columns(plan, &s, data, unit, pixels);
      wk_gemm_run(&products[pixels.end - first < s.block], &args, columns + s.columns_bytes);
      if (plan->pass == WK_CONV_INPUT_GRAD) move_columns(plan, &s, data, unit, pixels);
      if (wk_stops_after(&unpolled, s.block * (s.depth + s.outputs))) return;
    }
  }
}
