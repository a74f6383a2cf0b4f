#include "cpu/bag.h"

#include "base/threads.h"
#include "cpu/cpu.h"
#include "tensor/convert.h"

enum { TILE = 512, GRAIN = 1 << 16 };

/* Some columns of one bag's result. */
typedef struct tile {
  int64_t column, width, unpolled;
  int64_t *winners;
  double totals[TILE];
} tile;

static void take_row(const wk_bag_job *job, const wk_bag_kernels *loops, int64_t index, tile *t) {
  const wk_tensor *table = job->table;
  int64_t id = job->bags.ids[index], size = wk_dtype_size(table->dtype);
  const void *row =
      (char *)table->data + ((id - 1) * table->stride[0] + t->column * table->stride[1]) * size;
  double scale = job->scales ? job->scales[index] : 1, staged[TILE];
  if (!t->winners && table->dtype == WK_FLOAT32 && table->stride[1] == 1) {
    loops->add_f32(t->totals, row, scale, t->width);
    return;
  }
  wk_convert(staged, WK_FLOAT64, sizeof *staged, row, table->dtype, table->stride[1] * size,
             t->width);
  if (t->winners)
    loops->keep_larger(t->totals, t->winners, staged, id, t->width);
  else
    loops->add_f64(t->totals, staged, scale, t->width);
}

/* Gives false if the kernel should stop. */
static bool pool_tile(const wk_bag_job *job, int64_t bag, tile *t) {
  const wk_bag_kernels *loops = wk_cpu_kernels()->bag;
  int64_t first = bag * job->table->shape[1] + t->column, taken = 0;
  t->winners = job->mode == WK_BAG_MAX ? job->winners + first : NULL;
  memset(t->totals, 0, t->width * sizeof *t->totals);
  if (t->winners) memset(t->winners, 0, t->width * sizeof *t->winners);
  for (int64_t i = job->bags.starts[bag] - 1, end = wk_bag_end(&job->bags, bag); i < end; i++) {
    if (job->bags.ids[i] == job->bags.padding) continue;
    take_row(job, loops, i, t);
    taken++;
    if (wk_stops_after(&t->unpolled, t->width)) return false;
  }
  if (job->mode == WK_BAG_MEAN && taken > 1)
    for (int64_t i = 0; i < t->width; i++) t->totals[i] /= (double)taken;
  int size = wk_dtype_size(job->table->dtype);
  wk_convert((char *)job->values + first * size, job->table->dtype, size, t->totals, WK_FLOAT64,
             sizeof *t->totals, t->width);
  return true;
}

static void pool_part(void *argument, int part, int parts) {
  const wk_bag_job *job = argument;
  int64_t columns = job->table->shape[1];
  wk_range share = wk_share(job->bags.count, part, parts);
  tile t;
  t.unpolled = 0;
  for (int64_t bag = share.begin; bag < share.end; bag++) {
    for (t.column = 0; t.column < columns; t.column += TILE) {
      t.width = wk_min(TILE, columns - t.column);
      if (!pool_tile(job, bag, &t)) return;
    }
  }
}

void wk_pool_bags(const wk_bag_job *job, int threads) {
  int64_t work = wk_size_mul(job->bags.end, job->table->shape[1]);
  wk_parallel(wk_parts(threads, work, GRAIN), pool_part, (void *)job);
}
