#include "cpu/norm.h"

#include "cpu/cpu.h"
#include "tensor/convert.h"

enum { GRAIN = 1 << 15, CACHE_LINE = 16 /* floats */ };

typedef struct norm_job {
  const wk_norm *norm;
  const wk_norm_loops *loops;
  double *sums;
} norm_job;

/* Threads take whole cache lines of channels, where those lie side by side. */
static int64_t channel_group(const wk_norm *norm) { return norm->inner == 1 ? CACHE_LINE : 1; }

static int64_t sums_per_part(const wk_norm *norm) {
  return wk_round_up(4 * norm->channels, CACHE_LINE);
}

static bool has_rows(const wk_norm *norm) {
  return norm->kind == WK_NORM_LAYER || norm->kind == WK_NORM_RMS;
}

static int64_t row_count(const wk_norm *norm) {
  return norm->channels > 0 && norm->inner > 0 ? norm->outer * norm->groups : 0;
}

static int parts_for(const wk_norm *norm, int threads) {
  int64_t most =
      has_rows(norm) ? row_count(norm) : wk_ceil_div(norm->channels, channel_group(norm));
  return (int)wk_min(wk_max(1, most),
                     wk_parts(threads, norm->outer * norm->channels * norm->inner, GRAIN));
}

int64_t wk_norm_scratch(const wk_norm *norm, int threads) {
  return wk_size_mul(sums_per_part(norm), parts_for(norm, threads) * (int64_t)sizeof(double));
}

static void channels_part(void *argument, int part, int parts) {
  const norm_job *job = argument;
  int64_t channels = job->norm->channels, group = channel_group(job->norm);
  wk_range groups = wk_share(wk_ceil_div(channels, group), part, parts);
  job->loops->channels(job->norm,
                       (wk_range){groups.begin * group, wk_min(channels, groups.end * group)});
}

static void rows_part(void *argument, int part, int parts) {
  const norm_job *job = argument;
  int64_t count = sums_per_part(job->norm);
  double *sums = job->norm->grad ? memset(job->sums + part * count, 0, count * sizeof *sums) : NULL;
  job->loops->rows(job->norm, wk_share(row_count(job->norm), part, parts), sums);
}

static void store_sums(const wk_norm *norm, double *sums, int parts) {
  int64_t channels = norm->channels, size = wk_dtype_size(norm->dtype);
  for (int part = 1; part < parts; part++)
    for (int64_t i = 0; i < 2 * channels; i++) sums[i] += sums[part * sums_per_part(norm) + i];
  wk_convert(norm->grad_weight, norm->dtype, size, sums, WK_FLOAT64, sizeof *sums, channels);
  if (!norm->grad_bias) return;
  wk_convert(norm->grad_bias, norm->dtype, size, sums + channels, WK_FLOAT64, sizeof *sums,
             channels);
}

void wk_norm_run(const wk_norm *norm, int threads, void *scratch) {
  const wk_norm_kernels *kernels = wk_cpu_kernels()->norm;
  norm_job job = {norm, norm->dtype == WK_FLOAT32 ? &kernels->f32 : &kernels->f64, scratch};
  int parts = parts_for(norm, threads);
  if (has_rows(norm) && !norm->grad)
    wk_parallel_in_slices(parts, row_count(norm), norm->outer * norm->channels * norm->inner,
                          rows_part, &job);
  else
    wk_parallel(parts, has_rows(norm) ? rows_part : channels_part, &job);
  if (has_rows(norm) && norm->grad) store_sums(norm, scratch, parts);
}
