#include "cpu/gemm.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "cpu/gemm_kernels.h"
#include "cpu/gemm_methods.h"
#include "cpu/openblas.h"
#include "tensor/sizes.h"

enum {
  GRAIN = 1 << 19,  /* multiplications that are worth a thread */
  READ_COST = 8,    /* of an element of A or B, in multiplications */
  COLUMN_UNIT = 32, /* threads share out whole cache lines of C, and whole panels of B */
};

wk_gemm_options wk_gemm_defaults(int threads) {
  enum { UNREAD, OURS, OPENBLAS };
  static atomic_int setting;
  int choice = atomic_load_explicit(&setting, memory_order_relaxed);
  if (choice == UNREAD) {
    const char *name = getenv("WICK_GEMM");
    choice = name && strcmp(name, "openblas") == 0 ? OPENBLAS : OURS;
    atomic_store_explicit(&setting, choice, memory_order_relaxed);
  }
  return (wk_gemm_options){wk_cpu_kernels(), threads, choice == OPENBLAS};
}

static void flip(wk_gemm_shape *shape) {
  wk_gemm_strides a = shape->a;
  shape->a = (wk_gemm_strides){shape->b.column, shape->b.row};
  shape->b = (wk_gemm_strides){a.column, a.row};
  shape->c_row = shape->n = shape->m;
  shape->m = 1;
  for (int d = 0; d < shape->batch_dims; d++) {
    wk_gemm_batch old = shape->batch[d];
    shape->batch[d] = (wk_gemm_batch){old.size, old.b, old.a, old.c};
  }
}

/* Products that share B, and whose rows follow on in A and C, are one taller product. */
static void fold_batch_into_rows(wk_gemm_shape *shape) {
  for (; shape->batch_dims > 0; shape->batch_dims--) {
    wk_gemm_batch last = shape->batch[shape->batch_dims - 1];
    if (last.size == 1) continue;
    if (last.b != 0) return;
    if (shape->m == 1) {
      shape->a.row = last.a;
      shape->c_row = last.c;
    }
    if (last.a != shape->m * shape->a.row || last.c != shape->m * shape->c_row) return;
    shape->m *= last.size;
  }
}

static double piece_cost(double m, double n) { return m * n + READ_COST * (m + n); }

/* Cuts each product into a grid of pieces, unless whole products already share out well. */
static void cut_for_threads(wk_gemm_plan *plan, int threads) {
  const wk_gemm_shape *shape = &plan->shape;
  plan->parts = plan->row_cuts = plan->column_cuts = 1;
  if (threads <= 1) return;
  double work = piece_cost(shape->m, shape->n) * (double)shape->k * (double)plan->products;
  int parts = plan->parts = wk_parts(threads, work < 1e18 ? (int64_t)work : INT64_MAX, GRAIN);
  if (parts == 1 || plan->products % parts == 0 || plan->products > 8 * parts) return;
  double best = 0;
  for (int row_cuts = 1; row_cuts <= parts; row_cuts++) {
    if (parts % row_cuts) continue;
    int64_t units = wk_ceil_div(wk_ceil_div(shape->n, COLUMN_UNIT), parts / row_cuts);
    double cost = piece_cost(wk_ceil_div(shape->m, row_cuts), units * COLUMN_UNIT);
    if (row_cuts > 1 && cost >= best) continue;
    best = cost;
    plan->row_cuts = row_cuts;
    plan->column_cuts = parts / row_cuts;
  }
}

static wk_range column_share(int64_t n, int cut, int cuts) {
  wk_range units = wk_share(wk_ceil_div(n, COLUMN_UNIT), cut, cuts);
  return (wk_range){units.begin * COLUMN_UNIT, wk_min(units.end * COLUMN_UNIT, n)};
}

wk_status wk_gemm_prepare(wk_gemm_plan *plan, const wk_gemm_shape *given, wk_gemm_options options) {
  wk_dtype dtype = given->dtype;
  WK_REQUIRE(dtype == WK_FLOAT32 || dtype == WK_FLOAT64 || dtype == WK_INT64,
             "matrix products are computed in float32, float64 or int64");
  wk_gemm_shape *shape = &plan->shape;
  memcpy(shape, given, offsetof(wk_gemm_shape, batch));
  plan->products = given->m > 0 && given->n > 0;
  for (int d = 0; d < given->batch_dims; d++) {
    shape->batch[d] = given->batch[d];
    WK_REQUIRE(!__builtin_mul_overflow(plan->products, given->batch[d].size, &plan->products),
               "the batch of matrix products is too large");
  }
  plan->scratch_bytes = plan->part_bytes = 0;
  if (plan->products == 0) return WK_OK;
  if (shape->batch_dims > 0) {
    fold_batch_into_rows(shape);
    plan->products /= shape->m / given->m;
  }
  plan->flipped = dtype == WK_FLOAT32 && !options.openblas && shape->n == 1 && shape->m > 1 &&
                  shape->c_row == 1 && !shape->b_is_packed;
  if (plan->flipped) flip(shape);

  plan->kernels = options.cpu->gemm;
  if (shape->b_is_packed) shape->b = (wk_gemm_strides){plan->kernels->panel, shape->k};
  bool blas = dtype == WK_FLOAT64 || (dtype == WK_FLOAT32 && options.openblas);
  if (blas) {
    WK_TRY(wk_openblas_load(&plan->blas));
    options.threads = wk_gemm_blas_threads(plan->blas, options.threads);
  }
  cut_for_threads(plan, options.threads);
  int64_t m = wk_share(shape->m, 0, plan->row_cuts).end;
  int64_t n = column_share(shape->n, 0, plan->column_cuts).end;
  if (blas)
    wk_gemm_blas_prepare(plan, m, n);
  else if (dtype == WK_FLOAT32)
    wk_gemm_float_prepare(plan, m, n);
  else
    plan->method = WK_GEMM_INTEGER;
  plan->scratch_bytes = plan->parts * plan->part_bytes;
  return WK_OK;
}

/* Unsigned, so that overflow wraps. */
static void multiply_integers(const wk_gemm_shape *shape, const wk_gemm_args *args, int64_t m,
                              int64_t n) {
  const uint64_t *a = args->a, *b = args->b, *bias = args->bias;
  int64_t unpolled = 0;
  for (int64_t i = 0; i < m; i++) {
    uint64_t *c = (uint64_t *)args->c + i * shape->c_row;
    for (int64_t j = 0; j < n; j++) c[j] = (args->beta != 0 ? c[j] : 0) + (bias ? bias[j] : 0);
    for (int64_t p = 0; p < shape->k; p++) {
      uint64_t factor = a[i * shape->a.row + p * shape->a.column];
      for (int64_t j = 0; j < n; j++) c[j] += factor * b[p * shape->b.row + j * shape->b.column];
      if (wk_stops_after(&unpolled, n)) return;
    }
  }
}

static void run_piece(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m, int64_t n,
                      void *scratch) {
  if (plan->method == WK_GEMM_INTEGER) {
    multiply_integers(&plan->shape, args, m, n);
  } else if (plan->method == WK_GEMM_OPENBLAS) {
    wk_gemm_blas_run(plan, args, m, n, scratch);
  } else if (wk_gemm_float_run(plan, args, m, n, scratch)) {
    return;
  }
  if (args->finish && !wk_stops_amid(m * n)) args->finish(args->finish_data, args->c, m, n);
}

typedef struct {
  const wk_gemm_plan *plan;
  const wk_gemm_args *args;
  char *scratch;
} gemm_job;

static void run_part(void *data, int part, int parts) {
  const gemm_job *job = data;
  const wk_gemm_plan *plan = job->plan;
  const wk_gemm_shape *shape = &plan->shape;
  void *scratch = plan->part_bytes ? job->scratch + part * plan->part_bytes : NULL;
  int64_t item = wk_gemm_item_size(shape->dtype);
  wk_range products = {0, plan->products}, rows = {0, shape->m}, columns = {0, shape->n};
  if (plan->row_cuts * plan->column_cuts == 1) {
    products = wk_share(plan->products, part, parts);
  } else {
    rows = wk_share(shape->m, part / plan->column_cuts, plan->row_cuts);
    columns = column_share(shape->n, part % plan->column_cuts, plan->column_cuts);
    if (rows.begin >= rows.end || columns.begin >= columns.end) return;
  }
  int64_t unpolled = 0, work = wk_size_mul(shape->m * shape->n, shape->k + 1);
  for (int64_t product = products.begin; product < products.end; product++) {
    int64_t a = rows.begin * shape->a.row, b = columns.begin * shape->b.column;
    int64_t c = rows.begin * shape->c_row + columns.begin, rest = product;
    for (int d = shape->batch_dims - 1; rest > 0; rest /= shape->batch[d--].size) {
      int64_t index = rest % shape->batch[d].size;
      a += index * shape->batch[d].a;
      b += index * shape->batch[d].b;
      c += index * shape->batch[d].c;
    }
    wk_gemm_args args = *job->args;
    if (shape->k > 0) {
      args.a = (const char *)args.a + a * item;
      args.b = (const char *)args.b + b * item;
    }
    args.c = (char *)args.c + c * item;
    if (args.bias && !plan->flipped) args.bias = (const char *)args.bias + columns.begin * item;
    run_piece(plan, &args, rows.end - rows.begin, columns.end - columns.begin, scratch);
    if (wk_stops_after(&unpolled, work)) return;
  }
}

void wk_gemm_run(const wk_gemm_plan *plan, const wk_gemm_args *args, void *scratch) {
  if (plan->products == 0) return;
  wk_gemm_args flipped;
  if (plan->flipped) {
    flipped = *args;
    flipped.a = args->b;
    flipped.b = args->a;
    args = &flipped;
  }
  if (plan->products == 1 && plan->parts == 1)
    run_piece(plan, args, plan->shape.m, plan->shape.n, scratch);
  else
    wk_parallel(plan->parts, run_part, &(gemm_job){plan, args, scratch});
}
