#include "cpu/conv_packed.h"
#include "numbers.h"

_Static_assert(sizeof(wk_conv_plan) <= 400, "a plan must fit an op's prepared state");

enum { INPUT, WEIGHT, BIAS, OUTPUT, TENSORS };

/* given[OUTPUT] is the output's gradient; expected[OUTPUT] is the output, and the rest of
 * `expected` are gradients. */
typedef struct {
  wk_conv_shape shape;
  int64_t count[TENSORS];
  void *given[TENSORS];
  double *expected[TENSORS];
  bool biased;
} example;

static wk_window window(int64_t input, int64_t kernel, int64_t stride, int64_t padding,
                        int64_t dilation) {
  int64_t room = input + 2 * padding - (kernel - 1) * dilation - 1;
  return (wk_window){input, room < 0 ? 0 : room / stride + 1, kernel, stride, padding, dilation};
}

static const wk_window FLAT = {1, 1, 1, 1, 0, 1};

/* The input under a tap of an output; negative in the padding. */
static int64_t input_under(const wk_window *w, int64_t output, int64_t tap) {
  int64_t at = output * w->stride - w->padding + tap * w->dilation;
  return at < w->input ? at : -1;
}

static void visit_output(example *e, int64_t o) {
  const wk_conv_shape *s = &e->shape;
  int64_t column = o % s->x.output, row = o / s->x.output % s->y.output;
  int64_t slices = o / s->x.output / s->y.output, plane = slices / s->z.output;
  int64_t image = plane / s->out_channels, channel = plane % s->out_channels;
  int64_t inputs = s->in_channels / s->groups, group = channel / (s->out_channels / s->groups);
  double gradient = get(s->dtype, e->given[OUTPUT], o);
  double sum = e->biased ? get(s->dtype, e->given[BIAS], channel) : 0;
  int64_t w = channel * inputs * s->z.kernel * s->y.kernel * s->x.kernel;
  for (int64_t tap = 0; tap < inputs * s->z.kernel; tap++) {
    int64_t c = image * s->in_channels + group * inputs + tap / s->z.kernel;
    int64_t z = input_under(&s->z, slices % s->z.output, tap % s->z.kernel);
    for (int64_t p = 0; p < s->y.kernel; p++) {
      for (int64_t q = 0; q < s->x.kernel; q++, w++) {
        int64_t y = input_under(&s->y, row, p), x = input_under(&s->x, column, q);
        if (z < 0 || y < 0 || x < 0) continue;
        int64_t i = ((c * s->z.input + z) * s->y.input + y) * s->x.input + x;
        double input = get(s->dtype, e->given[INPUT], i),
               weight = get(s->dtype, e->given[WEIGHT], w);
        sum += input * weight;
        e->expected[INPUT][i] += gradient * weight;
        e->expected[WEIGHT][w] += gradient * input;
      }
    }
  }
  e->expected[OUTPUT][o] = sum;
  e->expected[BIAS][channel] += gradient;
}

static void check_pass(const example *e, wk_conv_pass pass, wk_gemm_options options, double error) {
  const wk_conv_shape *s = &e->shape;
  int made = pass == WK_CONV_FORWARD ? OUTPUT : pass == WK_CONV_INPUT_GRAD ? INPUT : WEIGHT;
  wk_conv_plan plan;
  ASSERT_OK(wk_conv_prepare(&plan, s, pass, options));
  void *scratch = poisoned(plan.scratch_bytes), *const *given = e->given;
  void *result = poisoned(bytes_of(s->dtype, e->count[made]));
  void *bias_grad =
      e->biased && made == WEIGHT ? poisoned(bytes_of(s->dtype, e->count[BIAS])) : NULL;
  if (made == OUTPUT)
    wk_conv_forward(&plan, given[INPUT], given[WEIGHT], e->biased ? given[BIAS] : NULL, result,
                    scratch);
  if (made == INPUT) wk_conv_input_grad(&plan, given[OUTPUT], given[WEIGHT], NULL, result, scratch);
  if (made == WEIGHT)
    wk_conv_weight_grad(&plan, given[INPUT], given[OUTPUT], result, bias_grad, scratch);
  double largest = 0;
  for (int64_t i = 0; i < e->count[made]; i++) largest = fmax(largest, fabs(e->expected[made][i]));
  int64_t wrong =
      first_difference(s->dtype, result, e->expected[made], e->count[made], error * largest);
  ck_assert_msg(wrong < 0, "pass %d, %d to %d channels of %dx%d, %s, %d threads: %g for %g at %d",
                pass, (int)s->in_channels, (int)s->out_channels, (int)s->y.input, (int)s->x.input,
                options.cpu->name, options.threads, get(s->dtype, result, wrong),
                e->expected[made][wrong], (int)wrong);
  if (bias_grad)
    ck_assert_int_eq(first_difference(s->dtype, bias_grad, e->expected[BIAS], e->count[BIAS], 0),
                     -1);
  free(scratch);
  free(result);
  free(bias_grad);
}

/* Planes as pixels that are `pitch` apart, with NaN in the gaps. */
static float *channels_last(const float *planes, int64_t batch, int64_t channels, int64_t area,
                            int64_t pitch) {
  float *pixels = poisoned(((batch * area - 1) * pitch + channels) * sizeof(float));
  for (int64_t i = 0; planes && i < batch * channels * area; i++)
    pixels[(i / area / channels * area + i % area) * pitch + i / area % channels] = planes[i];
  return pixels;
}

static bool add_numbers(void *out, const void *const *in, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    ((float *)out)[i] = ((const float *)in[0])[i] + ((const float *)in[1])[i];
  return false;
}

/* The residual is the output's gradient, which has the right shape. */
static void compare_packed(const example *e, const wk_packed_conv *conv,
                           const wk_packed_conv_data *data, double error) {
  const wk_conv_activation *activation = &conv->activation;
  int64_t channels = e->shape.out_channels, area = e->shape.y.output * e->shape.x.output;
  double largest = 0;
  for (int64_t i = 0; i < e->count[OUTPUT]; i++)
    largest = fmax(largest, fabs(e->expected[OUTPUT][i]));
  for (int64_t i = 0; i < e->count[OUTPUT]; i++) {
    double sum =
        e->expected[OUTPUT][i] + (data->residual ? get(WK_FLOAT32, e->given[OUTPUT], i) : 0);
    sum = fmin(fmax(sum, activation->low), activation->high);
    sum += activation->numbers[0] + (activation->gate ? sum : 0);
    int64_t pixel = i / area / channels * area + i % area;
    const float *results = data->target + pixel * conv->target_pitch;
    bool spilled = pixel > 0 && conv->target_pitch > channels && !isnan(results[-1]);
    if (spilled || !(fabs(results[i / area % channels] - sum) <= error * largest))
      ck_abort_msg("packing %d, %d to %d channels, %s: wrong at %d", conv->packing,
                   (int)e->shape.in_channels, (int)channels, conv->cpu->name, (int)i);
  }
}

static void check_packed(const example *e, const wk_cpu *cpu, wk_packing packing) {
  const wk_conv_shape *s = &e->shape;
  int64_t area = s->y.input * s->x.input, pitch = s->in_channels + draw(0, 1);
  bool planar = draw(0, 3) == 0, clamps = draw(0, 1), loops = draw(0, 1);
  wk_packed_conv conv = {*s,
                         packing,
                         {area * pitch, 1, s->x.input * pitch, pitch},
                         s->out_channels + draw(0, 1),
                         s->out_channels + draw(0, 1),
                         {clamps ? -7 : -INFINITY, clamps ? 30 : INFINITY, NULL, {0}, NULL},
                         cpu,
                         (int)draw(1, 4)};
  if (planar) conv.source = (wk_image_strides){area * s->in_channels, area, s->x.input, 1};
  if (loops) conv.activation.loop = add_numbers, conv.activation.numbers[0] = 3;
  if (loops && draw(0, 1)) conv.activation.gate = add_numbers;
  int64_t bytes, results = s->y.output * s->x.output;
  if (wk_packed_conv_prepare(&conv, &bytes) != WK_OK) {
    ck_assert(packing != WK_PACK_DIRECT || s->x.stride > INT32_MAX);
    return;
  }
  wk_filter_shape shape = {
      packing,     s->groups,  s->out_channels / s->groups, s->in_channels / s->groups,
      s->y.kernel, s->x.kernel};
  float *filters = poisoned(wk_packed_filter_floats(&shape, cpu) * sizeof(float));
  wk_pack_filters(&shape, cpu, e->given[WEIGHT], filters, conv.threads);
  float *source = channels_last(e->given[INPUT], s->batch, s->in_channels, area, pitch);
  float *residual =
      channels_last(e->given[OUTPUT], s->batch, s->out_channels, results, conv.residual_pitch);
  wk_packed_conv_data data = {
      planar ? e->given[INPUT] : source,
      filters,
      e->biased ? e->given[BIAS] : NULL,
      draw(0, 1) ? residual : NULL,
      channels_last(NULL, s->batch, s->out_channels, results, conv.target_pitch),
      poisoned(bytes)};
  wk_packed_conv_run(&conv, &data);
  compare_packed(e, &conv, &data, packing >= WK_PACK_WINOGRAD_2 ? 1e-5 : 0);
  void *buffers[] = {filters, source, residual, data.target, data.scratch};
  for (int i = 0; i < WK_LENGTH(buffers); i++) free(buffers[i]);
}

/* Checks every pass and packing on every instruction set, and through OpenBLAS. `error` is relative
 * to the largest result. */
static void check(wk_conv_shape s, double error) {
  example e = {.shape = s, .biased = draw(0, 3)};
  e.count[INPUT] = s.batch * s.in_channels * s.z.input * s.y.input * s.x.input;
  e.count[WEIGHT] =
      s.out_channels * s.in_channels / s.groups * s.z.kernel * s.y.kernel * s.x.kernel;
  e.count[BIAS] = s.out_channels;
  e.count[OUTPUT] = s.batch * s.out_channels * s.z.output * s.y.output * s.x.output;
  for (int t = 0; t < TENSORS; t++) {
    e.given[t] = whole_numbers(s.dtype, e.count[t]);
    e.expected[t] = calloc(e.count[t], sizeof(double));
  }
  for (int64_t o = 0; o < e.count[OUTPUT]; o++) visit_output(&e, o);
  for (int isa = -1; isa < 0 || wk_cpu_available(isa); isa++) {
    for (wk_conv_pass pass = WK_CONV_FORWARD; pass <= WK_CONV_WEIGHT_GRAD; pass++) {
      wk_gemm_options options = {wk_cpu_available(isa < 0 ? 0 : isa), (int)draw(1, 4), isa < 0};
      check_pass(&e, pass, options, error);
    }
    bool packs = isa >= 0 && s.dtype == WK_FLOAT32 && memcmp(&s.z, &FLAT, sizeof FLAT) == 0 &&
                 e.count[INPUT] && e.count[OUTPUT];
    for (wk_packing packing = 0; packs && packing < WK_PACKINGS; packing++)
      check_packed(&e, wk_cpu_available(isa), packing);
  }
  for (int t = 0; t < TENSORS; t++) {
    free(e.given[t]);
    free(e.expected[t]);
  }
}

static wk_window any_window(int longest) {
  int64_t input = draw(1, longest), kernel = draw(1, 4), stride = draw(1, 4), padding = draw(0, 4);
  wk_window w = window(input, kernel, stride, padding, draw(1, 3));
  w.output += draw(0, 4) == 0; /* more padding at the far end */
  return w;
}

START_TEST(small_convolutions_match_plain_loops) {
  for (int i = 0; i < 250; i++) {
    wk_conv_shape s = {.dtype = _i ? WK_FLOAT32 : WK_FLOAT64, .groups = draw(1, 3)};
    s.batch = draw(1, 2);
    s.in_channels = s.groups * draw(1, i % 2 ? 3 : 18);
    s.out_channels = s.groups * draw(1, i % 3 ? 18 : 3);
    bool is_volume = i % 7 == 0;
    s.z = is_volume ? any_window(5) : FLAT;
    s.y = any_window(is_volume ? 7 : 19);
    s.x = any_window(is_volume ? 7 : 19);
    check(s, 0);
  }
}

typedef struct {
  int64_t batch, in_channels, out_channels, groups, height, width, kernel, stride, padding,
      dilation;
} layer;

static void check_layer(layer l, double error) {
  check((wk_conv_shape){WK_FLOAT32, l.batch, l.in_channels, l.out_channels, l.groups,
                        window(l.height, l.kernel, l.stride, l.padding, l.dilation),
                        window(l.width, l.kernel, l.stride, l.padding, l.dilation), FLAT},
        error);
}

static const layer layers[] = {
    {9, 1, 32, 1, 28, 28, 3, 1, 1, 1},      {1, 3, 20, 1, 111, 97, 7, 2, 3, 1},
    {3, 40, 40, 40, 61, 50, 3, 1, 1, 1},    {1, 24, 48, 24, 101, 99, 5, 2, 2, 1},
    {1, 350, 210, 1, 9, 11, 1, 1, 0, 1},    {2, 70, 33, 1, 30, 30, 1, 2, 0, 1},
    {1, 45, 19, 1, 43, 37, 3, 1, 2, 2},     {2, 90, 90, 1, 9, 9, 3, 2, 1, 1},
    {2, 3, 17, 1, 33, 33, 8, 8, 0, 1},      {1, 2, 5, 1, 1, 3000, 1, 1, 2, 1},
    {1, 2, 5, 1, 4, 4, 3, 1, 90000, 90000}, {1, 2, 2, 1, 4, 4, 2, 1LL << 40, 1LL << 40, 1},
    {0, 2, 3, 1, 4, 4, 3, 1, 1, 1},         {2, 0, 3, 1, 4, 4, 3, 1, 1, 1},
    {2, 3, 0, 1, 4, 4, 3, 1, 1, 1},         {2, 3, 4, 1, 0, 4, 1, 1, 1, 1},
    {2, 36, 36, 36, 17, 23, 3, 2, 1, 1},    {1, 20, 20, 20, 15, 16, 5, 1, 2, 1},
    {1, 33, 33, 33, 19, 30, 5, 2, 2, 1},    {1, 16, 16, 16, 9, 20, 7, 1, 3, 1},
    {2, 40, 40, 10, 12, 15, 3, 1, 1, 1},    {1, 48, 48, 24, 12, 19, 3, 2, 1, 1},
    {1, 20, 20, 5, 12, 15, 3, 1, 2, 2},     {1, 700, 150, 1, 3, 3, 3, 2, 1, 1},
};

START_TEST(large_and_empty_convolutions_match_plain_loops) { check_layer(layers[_i], 0); }

static const layer winograd_layers[] = {
    {5, 32, 24, 1, 14, 14, 3, 1, 1, 1},  {1, 24, 40, 1, 45, 39, 3, 1, 0, 1},
    {2, 16, 32, 1, 23, 30, 3, 1, 5, 1},  {9, 128, 16, 1, 5, 6, 3, 1, 1, 1},
    {1, 16, 136, 1, 2, 250, 3, 1, 1, 1}, {3, 32, 32, 1, 16, 16, 3, 1, 1, 1},
    {1, 352, 160, 2, 7, 7, 3, 1, 1, 1},
};

START_TEST(winograd_stays_close_to_plain_loops) { check_layer(winograd_layers[_i], 1e-5); }

/* Several bands in a slice, several blocks of columns, and what only looks like an image. */
START_TEST(large_volumes_match_plain_loops) {
  wk_window wide = window(50, 3, 1, 1, 1), side = window(14, 3, 1, 1, 1);
  check((wk_conv_shape){WK_FLOAT32, 1, 3, 17, 1, wide, wide, window(3, 3, 2, 1, 1)}, 0);
  check((wk_conv_shape){WK_FLOAT32, 2, 4, 4, 4, wide, wide, window(4, 2, 1, 2, 2)}, 0);
  check((wk_conv_shape){WK_FLOAT32, 3, 32, 32, 1, side, side, window(1, 3, 2, 1, 1)}, 1e-5);
  check((wk_conv_shape){WK_FLOAT32, 3, 32, 32, 1, side, side, window(1, 1, 3, 1, 1)}, 1e-5);
}

/* The weight's gradient is the one result that threads add up together. */
START_TEST(threaded_weight_gradients_repeat_bit_for_bit) {
  enum { BATCH = 8, CHANNELS = 32, SIDE = 16, IMAGES = BATCH * CHANNELS * SIDE * SIDE };
  wk_window w = window(SIDE, _i ? 3 : 5, 1, _i ? 1 : 2, 1);
  wk_conv_shape shape = {WK_FLOAT32, BATCH, CHANNELS, CHANNELS, 1, w, w, FLAT};
  wk_conv_plan plan;
  ASSERT_OK(wk_conv_prepare(&plan, &shape, WK_CONV_WEIGHT_GRAD, wk_gemm_defaults(4)));
  size_t bytes = bytes_of(WK_FLOAT32, w.kernel * w.kernel * CHANNELS * CHANNELS);
  void *input = fractions(IMAGES), *gradient = fractions(IMAGES);
  void *first = poisoned(bytes), *again = poisoned(bytes), *scratch = poisoned(plan.scratch_bytes);
  for (int i = 0; i < 5; i++) {
    wk_conv_weight_grad(&plan, input, gradient, i ? again : first, NULL, scratch);
    if (i) ck_assert_mem_eq(again, first, bytes);
  }
  void *buffers[] = {input, gradient, first, again, scratch};
  for (int i = 0; i < WK_LENGTH(buffers); i++) free(buffers[i]);
}

START_TEST(impossible_options_are_refused) {
  wk_conv_shape good = {WK_FLOAT32, 1, 4, 6, 2, window(5, 3, 1, 0, 1), window(5, 3, 1, 0, 1), FLAT};
  wk_conv_shape bad[] = {good, good, good, good, good};
  const char *causes[] = {"float32", "groups", "positive", "negative", "too large"};
  bad[0].dtype = WK_INT64;
  bad[1].groups = 4;
  bad[2].x.stride = 0;
  bad[3].y.padding = -1;
  bad[4].y.dilation = INT64_MAX;
  for (int i = 0; i < WK_LENGTH(bad); i++) {
    wk_conv_plan plan;
    ck_assert_int_eq(wk_conv_prepare(&plan, &bad[i], WK_CONV_FORWARD, wk_gemm_defaults(1)),
                     WK_ERR_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(wk_last_error(), causes[i]));
  }
}

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, small_convolutions_match_plain_loops, 0, 5);
  tcase_add_loop_test(tests, large_and_empty_convolutions_match_plain_loops, 0, WK_LENGTH(layers));
  tcase_add_loop_test(tests, winograd_stays_close_to_plain_loops, 0, WK_LENGTH(winograd_layers));
  tcase_add_loop_test(tests, threaded_weight_gradients_repeat_bit_for_bit, 0, 2);
  tcase_add_test(tests, large_volumes_match_plain_loops);
  tcase_add_test(tests, impossible_options_are_refused);
}
