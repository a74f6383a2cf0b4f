#include "ops/linalg/batch.h"

#include <limits.h>
#include <math.h>

#include "base/fork.h"
#include "base/threads.h"
#include "cpu/gemm_methods.h"

enum { TILE = 32, LONGEST_SIDE = 1 << 24, MOST_PIECES = 8, GRAIN = 1 << 12, ITEM_COST = 16 };

bool wk_matrix_copy(wk_matrix to, wk_matrix from, wk_matrix_part part) {
  bool finite = true;
  /* In tiles, since one of the two is usually read across its rows. */
  for (int top = 0; top < to.rows; top += TILE) {
    int bottom = (int)wk_min(top + TILE, to.rows);
    for (int j = 0; j < to.columns; j++) {
      int first = part == WK_LOWER ? j : 0, last = part == WK_UPPER ? j : INT_MAX;
      for (int i = top; i < bottom; i++) {
        double value = i >= first && i <= last ? wk_matrix_get(from, i, j) : 0;
        finite &= isfinite(value) != 0;
        wk_matrix_set(to, i, j, value);
      }
    }
  }
  return finite;
}

void wk_matrix_fill(wk_matrix to, double diagonal, double elsewhere) {
  for (int i = 0; i < to.rows; i++)
    for (int j = 0; j < to.columns; j++) wk_matrix_set(to, i, j, i == j ? diagonal : elsewhere);
}

wk_status wk_check_lapack_size(int64_t rows, int64_t columns) {
  WK_REQUIRE(rows <= LONGEST_SIDE && columns <= LONGEST_SIDE && rows * columns <= INT_MAX,
             "a matrix of [%" PRId64 ", %" PRId64 "] is too large for LAPACK", rows, columns);
  return WK_OK;
}

wk_status wk_batch_prepare(wk_call *call, wk_batch batch) {
  wk_dtype dtype = call->args[0].tensor->dtype;
  WK_TRY(wk_lapack_load(dtype, &batch.lapack));
  batch.count = wk_size_product(batch.ndim, call->out[0]->shape);
  int64_t bytes = (batch.floats + batch.work_floats) * wk_dtype_size(dtype) +
                  (batch.ints + batch.work_ints) * (int64_t)sizeof(int);
  batch.part_bytes = wk_round_up(bytes, WK_ALIGNMENT) + (int64_t)MOST_PIECES * WK_ALIGNMENT;
  int threads = wk_gemm_blas_threads(batch.lapack->blas, call->threads);
  batch.parts = wk_parts(threads, wk_size_mul(batch.count, batch.floats), GRAIN);
  batch.parts = (int)wk_min(batch.parts, batch.count);
  call->scratch_bytes = batch.parts * batch.part_bytes;
  *(wk_batch *)call->state = batch;
  return WK_OK;
}

wk_matrix wk_item_of(const wk_item *item, const wk_tensor *t, int own_dims) {
  int first = t->ndim - own_dims, skipped = item->batch->ndim - first;
  int64_t offset = 0;
  for (int d = 0; d < first; d++)
    if (t->shape[d] > 1) offset += item->index[d + skipped] * t->stride[d];
  char *data = t->numel > 0 ? (char *)t->data + offset * wk_dtype_size(t->dtype) : NULL;
  wk_matrix m = {data, t->dtype, 1, 1, 0, 0};
  if (own_dims > 0) m.rows = (int)t->shape[first], m.down = t->stride[first];
  if (own_dims > 1) m.columns = (int)t->shape[first + 1], m.across = t->stride[first + 1];
  return m;
}

static void *take(wk_item *item, int64_t bytes) {
  void *taken = item->room;
  item->room += wk_round_up(bytes, WK_ALIGNMENT);
  return taken;
}

wk_matrix wk_item_matrix(wk_item *item, int rows, int columns) {
  wk_dtype dtype = item->call->args[0].tensor->dtype;
  void *data = take(item, (int64_t)rows * columns * wk_dtype_size(dtype));
  return (wk_matrix){data, dtype, rows, columns, 1, rows};
}

int *wk_item_ints(wk_item *item, int64_t count) { return take(item, count * (int64_t)sizeof(int)); }

static wk_item item_at(const wk_call *call, int64_t number, int part) {
  const wk_batch *batch = call->state;
  wk_item item = {call, batch, {0}, (char *)call->scratch + part * batch->part_bytes};
  for (int d = batch->ndim - 1; d >= 0; d--) {
    item.index[d] = number % call->out[0]->shape[d];
    number /= call->out[0]->shape[d];
  }
  return item;
}

typedef struct job {
  const wk_call *call;
  int64_t failed[WK_MAX_THREADS]; /* each part's first item that failed, counted from 1 */
} job;

/* OpenBLAS has a lock around its work buffers. */
static wk_status run_item(wk_item *item) {
  wk_delay_forks();
  wk_status status = item->batch->run(item);
  wk_allow_forks();
  return status;
}

static void run_part(void *argument, int part, int parts) {
  job *work = argument;
  const wk_batch *batch = work->call->state;
  wk_range share = wk_share(batch->count, part, parts);
  work->failed[part] = 0;
  for (int64_t i = share.begin, unpolled = 0; i < share.end && !work->failed[part]; i++) {
    wk_item item = item_at(work->call, i, part);
    if (run_item(&item) != WK_OK) work->failed[part] = i + 1;
    if (wk_stops_after(&unpolled, ITEM_COST * (batch->floats + 1))) return;
  }
}

wk_status wk_batch_kernel(const wk_call *call) {
  const wk_batch *batch = call->state;
  job work;
  work.call = call;
  wk_parallel(batch->parts, run_part, &work);
  for (int part = 0; part < batch->parts; part++) {
    if (!work.failed[part]) continue;
    /* A message belongs to its thread, so the item fails once more on this one. */
    wk_item item = item_at(call, work.failed[part] - 1, part);
    wk_status status = run_item(&item);
    for (int d = 0; d < batch->ndim; d++) item.index[d]++;
    if (batch->ndim > 0)
      wk_prefix_error("batch item %s: ", wk_format_shape(batch->ndim, item.index).text);
    return status;
  }
  return WK_OK;
}
