#include "cpu/distance.h"

#include "cpu/cpu.h"

enum { GRAIN = 1 << 16 };

typedef struct distance_job {
  const wk_distance *distance;
  double *sums;
} distance_job;

static void distance_part(void *argument, int part, int parts) {
  const distance_job *job = argument;
  const wk_distance_kernels *loops = wk_cpu_kernels()->distance;
  wk_distance_loop *loop = job->distance->dtype == WK_FLOAT32 ? loops->f32 : loops->f64;
  job->sums[part] = loop(job->distance, wk_share(job->distance->count, part, parts));
}

double wk_distance_run(const wk_distance *distance, int threads) {
  double sums[WK_MAX_THREADS], total = 0;
  int parts = wk_parts(threads, distance->count, GRAIN);
  wk_parallel(parts, distance_part, &(distance_job){distance, sums});
  for (int i = 0; i < parts; i++) total += sums[i];
  return total;
}
