#include "cpu/pool.h"
#include "numbers.h"

static wk_window window(int64_t input, int64_t kernel, int64_t stride, int64_t padding,
                        int64_t dilation, bool ceil_mode) {
  int64_t room = input + 2 * padding - (kernel - 1) * dilation - 1;
  int64_t output = room < 0 ? 0 : (room + (ceil_mode ? stride - 1 : 0)) / stride + 1;
  return (wk_window){input, output, kernel, stride, padding, dilation};
}

/* How output `o` sees position `at`, which may be padding. */
static bool covers(wk_pool_kind kind, const wk_window *w, int64_t o, int64_t at) {
  if (kind == WK_POOL_ADAPTIVE_AVERAGE)
    return (at + 1) * w->output > o * w->input && at * w->output < (o + 1) * w->input;
  int64_t offset = at - (o * w->stride - w->padding);
  return offset >= 0 && offset % w->dilation == 0 && offset / w->dilation < w->kernel;
}

/* Lists the inputs under output `o`, and counts those that an average divides by. */
static int list_inputs(const wk_pool_shape *s, const wk_window *w, int64_t o, int64_t *inputs,
                       int *counted) {
  int count = 0;
  *counted = 0;
  for (int64_t at = -w->padding; at < w->input + w->padding; at++) {
    if (!covers(s->kind, w, o, at)) continue;
    bool inside = at >= 0 && at < w->input;
    if (inside) inputs[count++] = at;
    *counted += inside || s->count_include_pad;
  }
  return count;
}

typedef struct {
  void *input, *output_grad;
  double *output, *indices, *input_grad;
} example;

static void visit_output(const wk_pool_shape *s, example *e, int64_t o) {
  int64_t rows[64], columns[64],
      plane_at = o / (s->y.output * s->x.output) * s->y.input * s->x.input;
  int down, across;
  int height = list_inputs(s, &s->y, o / s->x.output % s->y.output, rows, &down);
  int width = list_inputs(s, &s->x, o % s->x.output, columns, &across);
  double divisor = s->divisor_override ? (double)s->divisor_override : down * across;
  double grad = get(s->dtype, e->output_grad, o);
  e->output[o] = s->kind == WK_POOL_MAX ? -INFINITY : 0;
  for (int i = 0; i < height * width; i++) {
    int64_t at = rows[i / width] * s->x.input + columns[i % width];
    double value = get(s->dtype, e->input, plane_at + at);
    if (s->kind != WK_POOL_MAX) {
      e->output[o] += value / divisor;
      e->input_grad[plane_at + at] += grad / divisor;
    } else if (i == 0 || value > e->output[o] || isnan(value)) {
      e->output[o] = value;
      e->indices[o] = (double)at + 1;
    }
  }
  if (e->indices[o] > 0) e->input_grad[plane_at + (int64_t)e->indices[o] - 1] += grad;
}

/* Also spoils the data again, for the next call. */
static void expect(wk_dtype dtype, void *data, const double *expected, int64_t count,
                   double error) {
  ck_assert_int_eq(first_difference(dtype, data, expected, count, error), -1);
  if (count) memset(data, 0xff, bytes_of(dtype, count));
}

static void check(wk_pool_shape s) {
  int64_t inputs = s.planes * s.y.input * s.x.input, outputs = s.planes * s.y.output * s.x.output;
  example e = {whole_numbers(s.dtype, inputs), whole_numbers(s.dtype, outputs),
               calloc(outputs, sizeof(double)), calloc(outputs, sizeof(double)),
               calloc(inputs, sizeof(double))};
  for (int64_t i = 0; s.kind == WK_POOL_MAX && i < inputs; i++)
    if (draw(0, 3) == 0) put(s.dtype, e.input, i, draw(0, 3) ? -INFINITY : NAN);
  for (int64_t o = 0; o < outputs; o++) visit_output(&s, &e, o);

  void *output = poisoned(bytes_of(s.dtype, outputs)), *grad = poisoned(bytes_of(s.dtype, inputs));
  int64_t *indices = poisoned(outputs * sizeof(int64_t));
  for (int isa = 0; wk_cpu_available(isa); isa++) {
    wk_pool_plan plan;
    ASSERT_OK(wk_pool_prepare(&plan, &s, wk_cpu_available(isa), (int)draw(2, 4)));
    if (s.kind != WK_POOL_MAX) {
      double error = s.dtype == WK_FLOAT32 ? 1e-5 : 1e-13;
      wk_average_pool(&plan, e.input, output);
      expect(s.dtype, output, e.output, outputs, error);
      wk_average_pool_grad(&plan, e.output_grad, grad);
      expect(s.dtype, grad, e.input_grad, inputs, error);
      continue;
    }
    wk_max_pool(&plan, e.input, output, NULL);
    expect(s.dtype, output, e.output, outputs, 0);
    wk_max_pool(&plan, e.input, output, indices);
    expect(s.dtype, output, e.output, outputs, 0);
    ASSERT_OK(wk_max_pool_grad_from_indices(&plan, indices, e.output_grad, grad));
    expect(s.dtype, grad, e.input_grad, inputs, 0);
    expect(WK_INT64, indices, e.indices, outputs, 0);
    wk_max_pool_grad(&plan, e.input, e.output_grad, grad);
    expect(s.dtype, grad, e.input_grad, inputs, 0);
  }
  void *buffers[] = {e.input,      e.output_grad, e.output, e.indices,
                     e.input_grad, output,        grad,     indices};
  for (int i = 0; i < WK_LENGTH(buffers); i++) free(buffers[i]);
}

static wk_window any_window(wk_pool_kind kind) {
  int64_t input = draw(0, 30), kernel = draw(1, 5), stride = draw(1, 4);
  if (kind == WK_POOL_ADAPTIVE_AVERAGE) return (wk_window){.input = input, .output = draw(0, 12)};
  int64_t padding = draw(0, kernel / 2), dilation = kind == WK_POOL_MAX ? draw(1, 3) : 1;
  return window(input, kernel, stride, padding, dilation, draw(0, 1));
}

START_TEST(pooling_matches_plain_loops) {
  for (int i = 0; i < 500; i++) {
    wk_pool_shape s = {.kind = _i, .dtype = i % 3 ? WK_FLOAT32 : WK_FLOAT64, .planes = draw(0, 3)};
    s.y = any_window(s.kind);
    s.x = any_window(s.kind);
    s.count_include_pad = s.kind == WK_POOL_AVERAGE && draw(0, 1);
    s.divisor_override = s.kind == WK_POOL_AVERAGE && draw(0, 3) == 0 ? 7 : 0;
    check(s);
  }
}

START_TEST(halving_matches_plain_loops_at_every_width) {
  for (int64_t width = 1; width <= 70; width++)
    check((wk_pool_shape){_i, WK_FLOAT32, 3, window(4, 2, 2, 0, 1, false),
                          window(width, 2, 2, 0, 1, false), false, 0});
}

START_TEST(long_rows_and_many_planes_match_plain_loops) {
  wk_window tall = window(4, 3, 1, 1, 1, false), wide = window(600, 3, 2, 1, 1, true);
  wk_window halved = window(14, 2, 2, 0, 1, false);
  check((wk_pool_shape){WK_POOL_MAX, WK_FLOAT32, 29, tall, wide, false, 0});
  check((wk_pool_shape){WK_POOL_AVERAGE, WK_FLOAT64, 29, tall, wide, true, 0});
  check((wk_pool_shape){WK_POOL_MAX, WK_FLOAT32, 701, halved, halved, false, 0});
}

START_TEST(bad_indices_and_options_are_refused) {
  wk_window w = window(2, 2, 2, 0, 1, false);
  wk_pool_shape shape = {WK_POOL_MAX, WK_FLOAT32, 1, w, w, false, 0};
  wk_pool_plan plan;
  ASSERT_OK(wk_pool_prepare(&plan, &shape, wk_cpu_kernels(), 1));
  float one = 1, grad[4];
  ck_assert_int_eq(wk_max_pool_grad_from_indices(&plan, &(int64_t){5}, &one, grad),
                   WK_ERR_ARGUMENT);
  ck_assert_int_eq(wk_max_pool_grad_from_indices(&plan, &(int64_t){-1}, &one, grad),
                   WK_ERR_ARGUMENT);
  ck_assert_ptr_nonnull(strstr(wk_last_error(), "outside the plane"));
  shape.x.stride = 0;
  ck_assert_int_eq(wk_pool_prepare(&plan, &shape, wk_cpu_kernels(), 1), WK_ERR_ARGUMENT);
}

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, pooling_matches_plain_loops, WK_POOL_MAX,
                      WK_POOL_ADAPTIVE_AVERAGE + 1);
  tcase_add_loop_test(tests, halving_matches_plain_loops_at_every_width, WK_POOL_MAX,
                      WK_POOL_AVERAGE + 1);
  tcase_add_test(tests, long_rows_and_many_planes_match_plain_loops);
  tcase_add_test(tests, bad_indices_and_options_are_refused);
}
