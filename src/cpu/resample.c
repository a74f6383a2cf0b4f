#include "cpu/resample.h"

#include "base/threads.h"
#include "cpu/cpu.h"
#include "tensor/sizes.h"

enum { GRAIN = 1 << 15 };

typedef struct run {
  const wk_resample_job *job;
  wk_taps taps;
  void *to;
  const void *from;
  float *rooms;
} run;

static int64_t work_of(const wk_resample_job *job) {
  int64_t longer = wk_max(job->resampling.input, job->resampling.output);
  return wk_size_mul(longer, job->outer * job->inner);
}

static int parts_of(const wk_resample_job *job) {
  return wk_parts(job->threads, work_of(job), GRAIN);
}

/* Along the last dim, vectors run across rows. */
static bool blends_columns(const wk_resample_job *job) {
  return job->dtype == WK_FLOAT32 && job->inner == 1 && job->outer > 2;
}

static int64_t room_of(const wk_resample_job *job) {
  int64_t size = job->transposed ? job->resampling.output : job->resampling.input;
  return blends_columns(job) ? wk_size_mul(size, WK_RESAMPLE_ROWS) : 0;
}

int64_t wk_resample_scratch(const wk_resample_job *job) {
  return wk_size_add(wk_size_mul(room_of(job), parts_of(job) * (int64_t)sizeof(float)),
                     wk_taps_bytes(&job->resampling, job->transposed));
}

static void blend_rows_f64(const wk_taps *t, double *to, const double *from, int64_t inner,
                           int64_t first, int64_t end) {
  for (int64_t o = first; o < end; o++) {
    double *restrict sums = to + o * inner;
    double nothing =
        t->starts[o] < t->starts[o + 1] ? -0.0 : 0.0; /* a copied zero keeps its sign */
    for (int64_t i = 0; i < inner; i++) sums[i] = nothing;
    for (const wk_tap *tap = t->taps + t->starts[o]; tap < t->taps + t->starts[o + 1]; tap++)
      for (int64_t i = 0; i < inner; i++) sums[i] += tap->f64 * from[tap->source * inner + i];
  }
}

static void resample_part(void *argument, int part, int parts) {
  const run *r = argument;
  const wk_resample_job *job = r->job;
  const wk_resample_kernels *loops = wk_cpu_kernels()->resample;
  const wk_taps *t = &r->taps;
  if (blends_columns(job)) {
    wk_range rows = wk_share(job->outer, part, parts);
    int64_t most = wk_round_up(WK_WORK_PER_SLICE / (t->input + t->output) + 1, WK_RESAMPLE_ROWS);
    for (int64_t row = rows.begin; row < rows.end && !wk_should_stop(); row += most)
      loops->blend_columns(t, (float *)r->to + row * t->output,
                           (const float *)r->from + row * t->input, wk_min(most, rows.end - row),
                           r->rooms + part * room_of(job));
    return;
  }
  wk_range share = wk_share(job->outer * t->output, part, parts);
  for (int64_t matrix = share.begin / t->output; matrix * t->output < share.end; matrix++) {
    int64_t done = matrix * t->output, to = done * job->inner;
    int64_t from = matrix * t->input * job->inner;
    int64_t first = wk_max(share.begin - done, 0), end = wk_min(share.end - done, t->output);
    if (job->dtype == WK_FLOAT32)
      loops->blend_rows(t, (float *)r->to + to, (const float *)r->from + from, job->inner, first,
                        end);
    else
      blend_rows_f64(t, (double *)r->to + to, (const double *)r->from + from, job->inner, first,
                     end);
  }
}

void wk_resample(const wk_resample_job *job, void *to, const void *from, void *scratch) {
  int parts = parts_of(job);
  void *memory = (float *)scratch + parts * room_of(job);
  run r = {job, wk_make_taps(&job->resampling, job->transposed, job->dtype, memory), to, from,
           scratch};
  if (blends_columns(job))
    wk_parallel(parts, resample_part, &r);
  else
    wk_parallel_in_slices(parts, job->outer * r.taps.output, work_of(job), resample_part, &r);
}
