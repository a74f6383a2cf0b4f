#include "cpu/pool.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/threads.h"
#include "cpu/pool_kernels.h"

enum { GRAIN = 1 << 15, RUN_LENGTH = 256, FEWEST_LANES = 3, LONGEST_FLOAT_SUM = 128 };

enum {
  QUICK_RUN = 1 << 13, /* taps in all */
  SHORT_RUN = 16,      /* whole vectors, of windows so large that a usual run takes long */
};

typedef struct {
  const wk_pool_plan *plan;
  const void *input, *output_grad;
  const int64_t *given_indices;
  int64_t *indices;
  void *result;
  bool backward;
  atomic_bool bad_index;
} pool_job;

/* The inputs under one average, and how many its divisor counts. */
typedef struct {
  int64_t first, length, counted;
} extent;

static inline bool is_adaptive(wk_pool_kind kind) {
  return kind == WK_POOL_ADAPTIVE_AVERAGE || kind == WK_POOL_ADAPTIVE_MAX;
}

static inline bool is_max(wk_pool_kind kind) {
  return kind == WK_POOL_MAX || kind == WK_POOL_ADAPTIVE_MAX;
}

static inline wk_pool_taps adaptive_taps(const wk_window *window, int64_t output) {
  return (wk_pool_taps){output * window->input / window->output,
                        wk_ceil_div((output + 1) * window->input, window->output)};
}

static inline extent extent_of(const wk_pool_shape *shape, const wk_window *window,
                               int64_t output) {
  if (shape->kind == WK_POOL_ADAPTIVE_AVERAGE) {
    wk_pool_taps taps = adaptive_taps(window, output);
    return (extent){taps.first, taps.end - taps.first, taps.end - taps.first};
  }
  int64_t start = output * window->stride - window->padding;
  int64_t end = wk_min(start + window->kernel, window->input + window->padding);
  int64_t first = wk_min(wk_max(start, 0), window->input);
  int64_t length = wk_max(wk_min(end, window->input) - first, 0);
  return (extent){first, length, shape->count_include_pad ? end - start : length};
}

/* A window of padding alone has a sum of zero, whatever divides it. */
static inline double divisor_of(const wk_pool_shape *shape, extent rows, extent columns) {
  if (shape->divisor_override) return (double)shape->divisor_override;
  return rows.length && columns.length ? (double)rows.counted * (double)columns.counted : 1;
}

#define REAL float
#define TYPED(name) name##_float
#include "cpu/pool_typed.h"

#define REAL double
#define TYPED(name) name##_double
#include "cpu/pool_typed.h"

static wk_status check_window(wk_pool_kind kind, const wk_window *window) {
  if (is_adaptive(kind)) {
    WK_REQUIRE(window->input >= 0 && window->output >= 0, "sizes must not be negative");
    WK_REQUIRE((double)window->input * (double)window->output < 0x1p60,
               "the output size is too large");
    return WK_OK;
  }
  WK_REQUIRE(kind == WK_POOL_MAX || window->dilation == 1, "average pooling has no dilation");
  return wk_window_check(window);
}

static bool is_halving(const wk_window *w) {
  return w->kernel == 2 && w->stride == 2 && w->padding == 0 && w->dilation == 1 &&
         w->input == 2 * w->output;
}

/* Long kernels are left to the plain loops, which skip the padding instead of masking it,
 * and sum in float64. */
static bool suits_vectors(const wk_pool_shape *shape) {
  const wk_window *x = &shape->x;
  double reach = (double)x->padding + (double)(x->output + 64) * (double)x->stride +
                 (double)x->kernel * (double)x->dilation;
  /* The vectors sum each column, and then the columns. */
  if (shape->kind == WK_POOL_AVERAGE && wk_max(x->kernel, shape->y.kernel) > LONGEST_FLOAT_SUM)
    return false;
  return shape->dtype == WK_FLOAT32 && !is_adaptive(shape->kind) && x->output >= FEWEST_LANES &&
         x->kernel <= 2 * x->input && (double)shape->y.input * (double)x->input + reach < 0x1p30;
}

static int64_t most_taps(wk_pool_kind kind, const wk_window *window) {
  return is_adaptive(kind) ? window->input / wk_max(window->output, 1) + 1
                           : wk_min(window->kernel, window->input);
}

wk_status wk_pool_prepare(wk_pool_plan *plan, const wk_pool_shape *shape, const wk_cpu *cpu,
                          int threads) {
  WK_REQUIRE(shape->dtype == WK_FLOAT32 || shape->dtype == WK_FLOAT64,
             "pooling is computed in float32 or float64");
  WK_TRY(check_window(shape->kind, &shape->y));
  WK_TRY(check_window(shape->kind, &shape->x));
  *plan = (wk_pool_plan){.shape = *shape, .kernels = suits_vectors(shape) ? cpu->pool : NULL};
  if (shape->kind != WK_POOL_AVERAGE) plan->shape.divisor_override = 0;
  if (is_adaptive(shape->kind)) plan->shape.y.dilation = plan->shape.x.dilation = 1;
  plan->halves = plan->kernels && is_halving(&shape->y) && is_halving(&shape->x) &&
                 !plan->shape.divisor_override;
  if (shape->planes == 0) return WK_OK;
  plan->taps = most_taps(shape->kind, &shape->y) * most_taps(shape->kind, &shape->x);
  int64_t area = wk_max(shape->y.input * shape->x.input, shape->y.output * shape->x.output);
  plan->parts =
      (int)wk_min(wk_parts(threads, shape->planes * area, GRAIN), area ? shape->planes : 0);
  return WK_OK;
}

static void halve_planes(const pool_job *job, wk_range planes) {
  const wk_pool_plan *plan = job->plan;
  int64_t width = plan->shape.x.output, at = planes.begin * plan->shape.y.output * width;
  int64_t pairs = (planes.end - planes.begin) * plan->shape.y.output;
  const float *input = job->input, *output_grad = job->output_grad;
  float *result = job->result;
  if (pairs == 0) return;
  if (!job->backward)
    plan->kernels->halve(plan->shape.kind, input + 4 * at, pairs, width, result + at);
  else if (plan->shape.kind == WK_POOL_MAX)
    plan->kernels->halve_max_grad(input + 4 * at, output_grad + at, pairs, width, result + 4 * at);
  else
    plan->kernels->halve_average_grad(output_grad + at, pairs, width, result + 4 * at);
}

static inline void pool_run(pool_job *job, wk_pool_run run, const extent *columns) {
  const wk_pool_shape *shape = &job->plan->shape;
  int64_t at = (run.plane * shape->y.output + run.row) * shape->x.output + run.first;
  if (!(shape->dtype == WK_FLOAT32 ? pool_run_float : pool_run_double)(job, run, at, columns))
    atomic_store(&job->bad_index, true);
}

/* Gives false if the kernel should stop. */
static bool pool_slow_run(pool_job *job, wk_pool_run run, const extent *columns) {
  int64_t most = run.count * job->plan->taps < WK_WORK_PER_SLICE ? run.count : SHORT_RUN;
  for (int64_t left = run.count; left > 0; left -= most) {
    if (wk_should_stop()) return false;
    run.count = wk_min(left, most);
    pool_run(job, run, columns);
    run.first += run.count, columns += run.count;
  }
  return true;
}

/* The same run of every row of every plane. */
static void pool_stripe(pool_job *job, wk_range planes, int64_t first, int64_t count) {
  const wk_pool_shape *shape = &job->plan->shape;
  bool single = shape->dtype == WK_FLOAT32;
  int64_t bytes = shape->y.input * shape->x.input * (single ? 4 : 8);
  extent columns[RUN_LENGTH];
  for (int64_t o = 0; !is_max(shape->kind) && o < count; o++)
    columns[o] = extent_of(shape, &shape->x, first + o);
  int64_t work = count * job->plan->taps, unpolled = 0;
  for (int64_t plane = planes.begin; plane < planes.end; plane++) {
    if (job->backward && first == 0 && bytes) memset((char *)job->result + plane * bytes, 0, bytes);
    for (int64_t row = 0; count > 0 && row < shape->y.output; row++) {
      wk_pool_run run = {plane, row, first, count};
      if (work < QUICK_RUN)
        pool_run(job, run, columns);
      else if (!pool_slow_run(job, run, columns))
        return;
    }
    if (wk_stops_after(&unpolled, wk_min(work, QUICK_RUN) * shape->y.output)) return;
  }
}

static void pool_part(void *data, int part, int parts) {
  pool_job *job = data;
  const wk_pool_shape *shape = &job->plan->shape;
  wk_range planes = wk_share(shape->planes, part, parts);
  if (job->plan->halves && !job->indices && !job->given_indices) {
    halve_planes(job, planes);
    return;
  }
  /* An empty output still has a gradient to clear. */
  int64_t width = shape->y.output ? shape->x.output : 0;
  for (int64_t first = 0; first == 0 || (first < width && !wk_should_stop()); first += RUN_LENGTH)
    pool_stripe(job, planes, first, wk_min(RUN_LENGTH, width - first));
}

static void pool(pool_job *job) { wk_parallel(job->plan->parts, pool_part, job); }

void wk_max_pool(const wk_pool_plan *plan, const void *input, void *output, int64_t *indices) {
  pool(&(pool_job){.plan = plan, .input = input, .indices = indices, .result = output});
}

void wk_max_pool_grad(const wk_pool_plan *plan, const void *input, const void *output_grad,
                      void *input_grad) {
  pool(&(pool_job){.plan = plan,
                   .input = input,
                   .output_grad = output_grad,
                   .result = input_grad,
                   .backward = true});
}

wk_status wk_max_pool_grad_from_indices(const wk_pool_plan *plan, const int64_t *indices,
                                        const void *output_grad, void *input_grad) {
  pool_job job = {.plan = plan,
                  .output_grad = output_grad,
                  .given_indices = indices,
                  .result = input_grad,
                  .backward = true};
  pool(&job);
  WK_REQUIRE(!atomic_load(&job.bad_index), "an index lies outside the plane of %lld by %lld",
             (long long)plan->shape.y.input, (long long)plan->shape.x.input);
  return WK_OK;
}

void wk_average_pool(const wk_pool_plan *plan, const void *input, void *output) {
  pool(&(pool_job){.plan = plan, .input = input, .result = output});
}

void wk_average_pool_grad(const wk_pool_plan *plan, const void *output_grad, void *input_grad) {
  pool(&(pool_job){
      .plan = plan, .output_grad = output_grad, .result = input_grad, .backward = true});
}

/* ---- Channels last ---- */

typedef struct {
  const wk_pool_shape *shape;
  const wk_pool_kernels *kernels;
  wk_pool_pixels pixels;
} pixels_job;

/* For maxima, `length` counts taps. */
static inline extent taps_or_extent(const wk_pool_shape *shape, const wk_window *window,
                                    int64_t output) {
  if (!is_max(shape->kind)) return extent_of(shape, window, output);
  wk_pool_taps taps = (is_adaptive(shape->kind) ? adaptive_taps : wk_pool_taps_of)(window, output);
  int64_t span = taps.end - taps.first;
  if (span <= 0) return (extent){0};
  return (extent){taps.first, window->dilation == 1 ? span : wk_ceil_div(span, window->dilation),
                  0};
}

static void pool_pixel_rows(void *data, int part, int parts) {
  const pixels_job *job = data;
  const wk_pool_shape *shape = job->shape;
  const wk_pool_pixels *p = &job->pixels;
  int64_t width = shape->x.input, height = shape->y.input;
  wk_pool_window window = {.channels = p->channels,
                           .row_step = wk_min(shape->y.dilation, height) * width * p->input_pitch,
                           .column_step = wk_min(shape->x.dilation, width) * p->input_pitch};
  wk_range share = wk_share(shape->planes / p->channels * shape->y.output, part, parts);
  for (int64_t row = share.begin, unpolled = 0; row < share.end; row++) {
    extent rows = taps_or_extent(shape, &shape->y, row % shape->y.output);
    int64_t top = (row / shape->y.output * height + rows.first) * width;
    for (int64_t x = 0; x < shape->x.output; x++) {
      extent columns = taps_or_extent(shape, &shape->x, x);
      window.rows = columns.length ? rows.length : 0;
      window.columns = columns.length;
      window.first = p->input + (window.rows ? (top + columns.first) * p->input_pitch : 0);
      float *output = p->output + (row * shape->x.output + x) * p->channels;
      if (is_max(shape->kind))
        job->kernels->max_pixels(&window, output);
      else
        job->kernels->average_pixels(&window, divisor_of(shape, rows, columns), output);
      if (wk_stops_after(&unpolled, window.rows * window.columns)) return;
    }
  }
}

void wk_pool_channels_last(const wk_pool_plan *plan, const wk_cpu *cpu, wk_pool_pixels pixels) {
  wk_parallel(plan->parts, pool_pixel_rows, &(pixels_job){&plan->shape, cpu->pool, pixels});
}
