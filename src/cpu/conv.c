#include "cpu/conv.h"

#include "cpu/conv_methods.h"

enum { NO_RESULT, DIRECT, WINOGRAD, COLUMNS };
enum { MOST_CORRELATIONS = 1 << 16 };

static wk_conv_axis forward_axis(const wk_window *w) {
  return (wk_conv_axis){.results = w->output,
                        .taps = w->kernel,
                        .source_size = w->input,
                        .step = w->stride,
                        .origin = -w->padding,
                        .dilation = w->dilation,
                        .tap_step = 1,
                        .target_size = w->output,
                        .target_step = 1};
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* The inputs phase, phase + stride... all lie under the same evenly spaced taps, or under none. */
static wk_conv_axis backward_axis(const wk_window *w, int64_t phase) {
  int64_t common = common_divisor(w->stride, w->dilation), spacing = w->stride / common;
  int64_t last = w->kernel - 1;
  while (last >= 0 && (phase + w->padding - last * w->dilation) % w->stride != 0) last--;
  return (wk_conv_axis){.results = wk_ceil_div(w->input - phase, w->stride),
                        .taps = last < 0 ? 0 : last / spacing + 1,
                        .source_size = w->output,
                        .step = 1,
                        .origin = (phase + w->padding - last * w->dilation) / w->stride,
                        .dilation = w->dilation / common,
                        .first_tap = last,
                        .tap_step = -spacing,
                        .target_size = w->input,
                        .target_step = w->stride,
                        .target_origin = phase};
}

static int64_t phases_of(const wk_window *w) { return wk_min(w->stride, w->input); }

static int64_t count_correlations(const wk_conv_plan *plan) {
  if (plan->pass != WK_CONV_INPUT_GRAD) return 1;
  return phases_of(&plan->shape.z) * phases_of(&plan->shape.y) * phases_of(&plan->shape.x);
}

static wk_correlation correlation_of(const wk_conv_plan *plan, int64_t index) {
  const wk_conv_shape *shape = &plan->shape;
  bool backward = plan->pass == WK_CONV_INPUT_GRAD;
  int64_t across = backward ? phases_of(&shape->x) : 1, down = backward ? phases_of(&shape->y) : 1;
  wk_correlation c = {
      .cpu = plan->options.cpu,
      .threads = plan->options.threads,
      .pass = plan->pass,
      .rectifies = plan->rectifies,
      .pools = plan->pools,
      .batch = shape->batch,
      .groups = shape->groups,
      .sources = (backward ? shape->out_channels : shape->in_channels) / shape->groups,
      .targets = (backward ? shape->in_channels : shape->out_channels) / shape->groups,
      .z = backward ? backward_axis(&shape->z, index / across / down) : forward_axis(&shape->z),
      .y = backward ? backward_axis(&shape->y, index / across % down) : forward_axis(&shape->y),
      .x = backward ? backward_axis(&shape->x, index % across) : forward_axis(&shape->x),
      .kernel_width = shape->x.kernel,
      .kernel_area = shape->y.kernel * shape->x.kernel,
  };
  c.kernel_volume = shape->z.kernel * c.kernel_area;
  c.planes = c.sources * c.z.taps;
  c.depth = c.planes * c.y.taps * c.x.taps;
  return c;
}

/* Gives false if only the column method can do the work. */
static bool prepare_correlations(wk_conv_plan *plan) {
  if (count_correlations(plan) > MOST_CORRELATIONS) return false;
  wk_correlation c = correlation_of(plan, 0);
  plan->method = WINOGRAD;
  plan->scratch_bytes = wk_conv_winograd_bytes(&c);
  if (plan->scratch_bytes >= 0) return true;
  plan->method = DIRECT;
  plan->scratch_bytes = 0;
  for (int64_t i = 0; i < count_correlations(plan); i++) {
    c = correlation_of(plan, i);
    int64_t bytes = c.depth ? wk_conv_direct_bytes(&c) : 0;
    if (bytes < 0) return false;
    plan->has_gaps |= c.depth == 0;
    plan->scratch_bytes = wk_max(plan->scratch_bytes, bytes);
  }
  return true;
}

wk_status wk_conv_prepare(wk_conv_plan *plan, const wk_conv_shape *shape, wk_conv_pass pass,
                          wk_gemm_options options) {
  WK_REQUIRE(shape->dtype == WK_FLOAT32 || shape->dtype == WK_FLOAT64,
             "convolutions are computed in float32 or float64");
  WK_REQUIRE(shape->groups > 0 && shape->in_channels % shape->groups == 0 &&
                 shape->out_channels % shape->groups == 0,
             "groups must divide both the input and the output channels");
  WK_TRY(wk_window_check(&shape->y));
  WK_TRY(wk_window_check(&shape->x));
  *plan = (wk_conv_plan){.shape = *shape, .options = options, .pass = pass, .method = NO_RESULT};
  wk_window *z = &plan->shape.z;
  if (z->kernel == 0) *z = (wk_window){1, 1, 1, 1, 0, 1};
  WK_TRY(wk_window_check(z));
  bool has_input =
      shape->batch && shape->in_channels && z->input && shape->y.input && shape->x.input;
  bool has_output =
      shape->batch && shape->out_channels && z->output && shape->y.output && shape->x.output;
  if (pass == WK_CONV_FORWARD      ? !has_output
      : pass == WK_CONV_INPUT_GRAD ? !has_input
                                   : !shape->out_channels)
    return WK_OK;
  bool ours = shape->dtype == WK_FLOAT32 && !options.openblas && has_input && has_output;
  if (ours && prepare_correlations(plan)) return WK_OK;
  plan->method = COLUMNS;
  return wk_conv_columns_prepare(plan);
}

bool wk_conv_add_pooling(wk_conv_plan *plan) {
  const wk_conv_shape *shape = &plan->shape;
  wk_conv_plan pooled = *plan;
  pooled.pools = true;
  if ((plan->method != DIRECT && plan->method != WINOGRAD) || shape->z.output != 1 ||
      shape->y.output % 2 != 0 || shape->x.output % 2 != 0 || !prepare_correlations(&pooled))
    return false;
  *plan = pooled;
  return true;
}

void wk_conv_run(const wk_conv_plan *plan, wk_conv_data data) {
  if (plan->method == NO_RESULT) return;
  if (plan->method == COLUMNS) {
    wk_conv_columns_run(plan, &data);
    return;
  }
  if (plan->has_gaps) wk_conv_start_results(plan, &data);
  for (int64_t i = 0; i < count_correlations(plan) && (i == 0 || !wk_should_stop()); i++) {
    wk_correlation c = correlation_of(plan, i);
    if (plan->method == WINOGRAD)
      wk_conv_winograd_run(&c, &data);
    else if (c.depth > 0)
      wk_conv_direct_run(&c, &data);
  }
}

void wk_conv_forward(const wk_conv_plan *plan, const void *input, const void *weight,
                     const void *bias, void *output, void *scratch) {
  wk_conv_run(
      plan,
      (wk_conv_data){
          .source = input, .weight = weight, .bias = bias, .result = output, .scratch = scratch});
}

void wk_conv_input_grad(const wk_conv_plan *plan, const void *output_grad, const void *weight,
                        const void *bias, void *input_grad, void *scratch) {
  wk_conv_run(plan, (wk_conv_data){.source = output_grad,
                                   .weight = weight,
                                   .bias = bias,
                                   .result = input_grad,
                                   .scratch = scratch});
}

void wk_conv_weight_grad(const wk_conv_plan *plan, const void *input, const void *output_grad,
                         void *weight_grad, void *bias_grad, void *scratch) {
  wk_conv_run(plan, (wk_conv_data){.source = input,
                                   .target_grad = output_grad,
                                   .result = weight_grad,
                                   .bias_grad = bias_grad,
                                   .scratch = scratch});
}
