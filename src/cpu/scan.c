#include "cpu/scan.h"

#include "cpu/cpu.h"

enum { GRAIN = 1 << 15, FEWEST_COLUMNS = 2048 };

static void scan_part(void *job, int part, int parts) {
  const wk_scan *scan = job;
  const wk_scan_kernels *loops = wk_cpu_kernels()->scan;
  wk_scan_loop *loop = scan->dtype == WK_FLOAT32   ? loops->f32
                       : scan->dtype == WK_FLOAT64 ? loops->f64
                                                   : loops->i64;
  loop(scan, wk_share(scan->outer * scan->inner, part, parts));
}

void wk_scan_run(const wk_scan *scan, int threads) {
  int64_t lines = scan->outer * scan->inner;
  int parts = (int)wk_min(lines, wk_parts(threads, lines * scan->size, GRAIN));
  wk_parallel_in_slices(parts, scan->inner > 1 ? lines / FEWEST_COLUMNS : lines, lines * scan->size,
                        scan_part, (void *)scan);
}
