#include "cpu/softmax.h"

#include "cpu/cpu.h"

enum { GRAIN = 1 << 14, FEWEST_COLUMNS = 2048 };

static void softmax_part(void *argument, int part, int parts) {
  const wk_softmax *softmax = argument;
  const wk_softmax_kernels *loops = wk_cpu_kernels()->softmax;
  wk_softmax_loop *loop = softmax->dtype == WK_FLOAT32 ? loops->f32 : loops->f64;
  loop(softmax, wk_share(softmax->outer * softmax->inner, part, parts));
}

void wk_softmax_run(const wk_softmax *softmax, int threads) {
  int64_t lines = softmax->outer * softmax->inner;
  int parts = (int)wk_min(lines, wk_parts(threads, lines * softmax->size, GRAIN));
  wk_parallel_in_slices(parts, softmax->inner > 1 ? lines / FEWEST_COLUMNS : lines,
                        lines * softmax->size, softmax_part, (void *)softmax);
}
