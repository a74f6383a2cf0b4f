/* Products through OpenBLAS, which takes only some strides and only 32-bit sizes. */
#include <limits.h>
#include <string.h>

#include "base/fork.h"
#include "base/heap.h"
#include "base/threads.h"
#include "cpu/gemm_methods.h"
#include "cpu/openblas.h"

enum {
  COPIED_BLOCK = 256,
  LARGEST_BLOCK = 1 << 30,
  MOST_CALLERS = 32, /* OpenBLAS has a fixed number of work buffers */

  /* Multiples of its tiles, and of its blocks of depth on x86-64, so that cuts change no sum. */
  SIDE_UNIT = 96,
  DEPTH_UNIT = 768,
};

/* The multiplications above which a call is cut. A cut in depth is free, but one in the rows or
 * columns has an operand packed twice, which only a long call hides. */
static const double DEEP_CALL = 0x1p30, WIDE_CALL = 0x1p34;

typedef struct {
  const void *data;
  bool transposed;
  blasint lead; /* 0 for strides that BLAS cannot take */
} operand;

int wk_gemm_blas_threads(const wk_openblas *blas, int threads) {
  return blas->threads() > 1 ? 1 : (int)wk_min(threads, MOST_CALLERS);
}

static blasint lead_of(int64_t runs, int64_t run_stride, int64_t length, int64_t step) {
  if (length > 1 && step != 1) return 0;
  int64_t lead = runs == 1 ? length : run_stride;
  return lead >= length && lead <= INT_MAX ? (blasint)lead : 0;
}

static operand describe(const void *data, int64_t rows, int64_t columns, wk_gemm_strides strides) {
  blasint lead = lead_of(rows, strides.row, columns, strides.column);
  if (lead) return (operand){data, false, lead};
  return (operand){data, true, lead_of(columns, strides.column, rows, strides.row)};
}

void wk_gemm_blas_prepare(wk_gemm_plan *plan, int64_t m, int64_t n) {
  const wk_gemm_shape *shape = &plan->shape;
  int64_t k = shape->k, item = wk_gemm_item_size(shape->dtype);
  plan->method = WK_GEMM_OPENBLAS;
  plan->copy_a = !describe(NULL, m, k, shape->a).lead;
  plan->copy_b = !describe(NULL, k, n, shape->b).lead;
  plan->block_m = wk_min(m, plan->copy_a ? COPIED_BLOCK : LARGEST_BLOCK);
  plan->block_n = wk_min(n, plan->copy_b ? COPIED_BLOCK : LARGEST_BLOCK);
  plan->block_k = wk_min(k, plan->copy_a || plan->copy_b ? COPIED_BLOCK : LARGEST_BLOCK);
  if (!lead_of(m, shape->c_row, n, 1)) plan->block_m = 1;
  int64_t a_bytes = plan->copy_a ? plan->block_m * plan->block_k * item : 0;
  int64_t b_bytes = plan->copy_b ? plan->block_k * plan->block_n * item : 0;
  plan->a_scratch_at = wk_round_up(b_bytes, WK_ALIGNMENT);
  plan->part_bytes = plan->a_scratch_at + wk_round_up(a_bytes, WK_ALIGNMENT);
}

/* The block at (top, left), copied if `room` is given. */
static operand take_block(const char *data, wk_gemm_strides strides, int64_t item, int64_t top,
                          int64_t left, int64_t rows, int64_t columns, char *room) {
  data += (top * strides.row + left * strides.column) * item;
  if (!room) return describe(data, rows, columns, strides);
  char *to = room;
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j++, to += item) {
      const char *from = data + (i * strides.row + j * strides.column) * item;
      if (item == sizeof(float))
        memcpy(to, from, sizeof(float));
      else
        memcpy(to, from, sizeof(double));
    }
  }
  return (operand){room, false, (blasint)columns};
}

/* C = beta * C + bias. What OpenBLAS makes of NaN times a zero beta varies by routine. */
static void start_output(const wk_gemm_shape *shape, const wk_gemm_args *args, int64_t m,
                         int64_t n) {
  double beta = args->beta;
  if (beta == 1 && !args->bias) return;
  for (int64_t i = 0, unpolled = 0; i < m && !wk_stops_after(&unpolled, n); i++) {
    if (shape->dtype == WK_FLOAT32) {
      float *c = (float *)args->c + i * shape->c_row;
      const float *bias = args->bias;
      for (int64_t j = 0; j < n; j++)
        c[j] = (beta != 0 ? (float)beta * c[j] : 0) + (bias ? bias[j] : 0);
    } else {
      double *c = (double *)args->c + i * shape->c_row;
      const double *bias = args->bias;
      for (int64_t j = 0; j < n; j++) c[j] = (beta != 0 ? beta * c[j] : 0) + (bias ? bias[j] : 0);
    }
  }
}

static enum CBLAS_TRANSPOSE order_of(operand matrix) {
  return matrix.transposed ? CblasTrans : CblasNoTrans;
}

/* y += alpha * matrix * x, where the matrix is rows by k. */
static void add_matrix_vector(const wk_gemm_plan *plan, blasint rows, blasint k, double alpha,
                              operand matrix, const void *x, blasint x_step, void *y,
                              blasint y_step) {
  blasint runs = matrix.transposed ? k : rows, length = matrix.transposed ? rows : k;
  if (plan->shape.dtype == WK_FLOAT32)
    plan->blas->sgemv(CblasRowMajor, order_of(matrix), runs, length, (float)alpha, matrix.data,
                      matrix.lead, x, x_step, 1, y, y_step);
  else
    plan->blas->dgemv(CblasRowMajor, order_of(matrix), runs, length, alpha, matrix.data,
                      matrix.lead, x, x_step, 1, y, y_step);
}

static void add_product(const wk_gemm_plan *plan, blasint m, blasint n, blasint k, double alpha,
                        operand a, operand b, void *c) {
  blasint c_lead = m == 1 ? n : (blasint)plan->shape.c_row;
  wk_delay_forks(); /* OpenBLAS has a lock around its work buffers */
  if (m == 1) {
    b.transposed = !b.transposed;
    add_matrix_vector(plan, n, k, alpha, b, a.data, a.transposed ? a.lead : 1, c, 1);
  } else if (n == 1) {
    add_matrix_vector(plan, m, k, alpha, a, b.data, b.transposed ? 1 : b.lead, c, c_lead);
  } else if (plan->shape.dtype == WK_FLOAT32) {
    plan->blas->sgemm(CblasRowMajor, order_of(a), order_of(b), m, n, k, (float)alpha, a.data,
                      a.lead, b.data, b.lead, 1, c, c_lead);
  } else {
    plan->blas->dgemm(CblasRowMajor, order_of(a), order_of(b), m, n, k, alpha, a.data, a.lead,
                      b.data, b.lead, 1, c, c_lead);
  }
  wk_allow_forks();
}

static operand moved(operand matrix, int64_t item, int64_t down, int64_t across) {
  int64_t step = matrix.transposed ? across * matrix.lead + down : down * matrix.lead + across;
  matrix.data = (const char *)matrix.data + step * item;
  return matrix;
}

static bool may_cut_depth(int64_t k) {
#ifdef __x86_64__
  return k >= DEPTH_UNIT + DEPTH_UNIT / 2;
#else
  return (void)k, false;
#endif
}

/* Halves a long product, since no call can be stopped. */
static void add_in_halves(const wk_gemm_plan *plan, blasint m, blasint n, blasint k, double alpha,
                          operand a, operand b, char *c) {
  bool can_cut = m > 1 && n > 1 && (may_cut_depth(k) || wk_max(m, n) >= 4 * SIDE_UNIT);
  if (!can_cut || (double)m * n * k <= (may_cut_depth(k) ? DEEP_CALL : WIDE_CALL)) {
    add_product(plan, m, n, k, alpha, a, b, c);
    return;
  }
  int64_t item = wk_gemm_item_size(plan->shape.dtype);
  blasint down = 0, across = 0, deep = 0;
  if (may_cut_depth(k))
    deep = (blasint)wk_max(k / 2 / DEPTH_UNIT, 1) * DEPTH_UNIT;
  else
    *(m > n ? &down : &across) = (blasint)wk_round_up(wk_max(m, n) / 2, SIDE_UNIT);
  add_in_halves(plan, down ? down : m, across ? across : n, deep ? deep : k, alpha, a, b, c);
  if (wk_should_stop()) return;
  add_in_halves(plan, m - down, n - across, k - deep, alpha, moved(a, item, down, deep),
                moved(b, item, deep, across), c + (down * plan->shape.c_row + across) * item);
}

void wk_gemm_blas_run(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m, int64_t n,
                      void *scratch) {
  const wk_gemm_shape *shape = &plan->shape;
  int64_t item = wk_gemm_item_size(shape->dtype);
  start_output(shape, args, m, n);
  for (int64_t p = 0; p < shape->k; p += plan->block_k) {
    int64_t depth = wk_min(plan->block_k, shape->k - p);
    for (int64_t j = 0; j < n; j += plan->block_n) {
      int64_t columns = wk_min(plan->block_n, n - j);
      operand b =
          take_block(args->b, shape->b, item, p, j, depth, columns, plan->copy_b ? scratch : NULL);
      for (int64_t i = 0; i < m; i += plan->block_m) {
        int64_t rows = wk_min(plan->block_m, m - i);
        operand a = take_block(args->a, shape->a, item, i, p, rows, depth,
                               plan->copy_a ? (char *)scratch + plan->a_scratch_at : NULL);
        if (wk_stops_amid(m * n + shape->k)) return;
        add_in_halves(plan, (blasint)rows, (blasint)columns, (blasint)depth, args->alpha, a, b,
                      (char *)args->c + (i * shape->c_row + j) * item);
      }
    }
  }
}
