/* float32 products: blocks for the caches, around the loops of isa/gemm.c. */
#include "base/heap.h"
#include "base/threads.h"
#include "cpu/gemm_kernels.h"
#include "cpu/gemm_methods.h"

/* Sizes count floats, and suit a first cache of 32 KB and a second of 512 KB or more. */
enum {
  LINE = WK_ALIGNMENT / sizeof(float),
  DEPTH = 512,
  PACKED_B = 64 * 1024, /* half of it if the next block is fetched meanwhile */
  SMALL = 6 * 1024,     /* a matrix that spans no more is read where it lies */
  FEW_ROWS = 12,        /* do not repay packing B */
  STREAMED_ROWS = 16,   /* of a large unpacked B, read side by side */
  STREAMED_WIDTH = 2048,
  STREAMED_LEAST = 128, /* a shorter run ends before its prefetches arrive */
  DOT_DEPTH = 2048,
  LONGEST_RUN = 3072,    /* rows, or columns of dots, between chances to stop; whole tiles */
  FINISHED_ROWS = 24,    /* are handed on together */
  MANY_ROWS = 1024,      /* make packing B each time cost next to nothing */
  CACHED_B = 128 * 1024, /* a larger B comes from memory, as fast in any layout */
};

static bool is_small(int64_t runs, int64_t stride) {
  return runs <= SMALL && stride >= 0 && stride <= SMALL && runs * stride <= SMALL;
}

/* Dot products need no packing and waste few lanes, but each ends in a sum across lanes. */
static bool dots_are_faster(const wk_gemm_plan *plan, int64_t m, int64_t n) {
  const wk_gemm_shape *shape = &plan->shape;
  if (shape->a.column != 1 || shape->b.row != 1) return false;
  double k = (double)shape->k, rows = (double)wk_max(m, 4);
  int64_t lanes = plan->kernels->panel / 2, padded = (n + lanes - 1) & -lanes;
  double dots = (double)m * (double)wk_round_up(n, 4) * (1.15 * k + 48);
  double panels = (double)padded * k * (rows * (padded == lanes ? 1.4 : 1) + 8);
  return dots < panels;
}

/* Rows of A that are copied together: whole tiles and whole vectors. */
static int64_t copied_rows(int64_t panel) { return wk_max(24, 3 * (panel / 2)); }

/* An odd number of cache lines, so that copied rows do not compete for the same sets. */
static int64_t copied_row_stride(int64_t depth) { return wk_round_up(depth, LINE) | LINE; }

bool wk_gemm_gains_by_packing(int64_t m, int64_t n, int64_t k) {
  wk_gemm_options options = wk_gemm_defaults(1);
  return !options.openblas && k > 0 && n >= options.cpu->gemm->panel && m < MANY_ROWS &&
         (m > 1 || n * k <= CACHED_B);
}

void wk_gemm_float_prepare(wk_gemm_plan *plan, int64_t m, int64_t n) {
  const wk_gemm_shape *shape = &plan->shape;
  int64_t k = shape->k, panel = plan->kernels->panel;
  bool streams = m == 1 && !shape->b_is_packed && n >= STREAMED_LEAST && k >= STREAMED_LEAST &&
                 n * k > CACHED_B;
  if (streams && shape->b.column == 1) {
    plan->method = WK_GEMM_STREAMED_ROWS;
    plan->block_k = k;
    plan->block_n = wk_even_block(n, 2 * STREAMED_WIDTH, LINE);
    return;
  }
  if (!shape->b_is_packed && dots_are_faster(plan, m, n)) {
    plan->method = streams ? WK_GEMM_STREAMED_DOTS : WK_GEMM_DOTS;
    plan->block_k = wk_even_block(k, m == 1 ? 8 * DOT_DEPTH : DOT_DEPTH, LINE);
    return;
  }
  plan->method = WK_GEMM_PANELS;
  bool small_b = is_small(k, shape->b.row);
  plan->copy_b = !shape->b_is_packed && (shape->b.column != 1 || (m > FEW_ROWS && !small_b));
  plan->copy_a = shape->a.column != 1 && n > 2 * panel && !is_small(k, shape->a.column);
  plan->block_m = plan->copy_a ? wk_min(m, copied_rows(panel)) : m;
  bool in_panels = plan->copy_b || shape->b_is_packed, streamed = !in_panels && !small_b;
  plan->block_k = wk_even_block(k, streamed ? STREAMED_ROWS : DEPTH + DEPTH / 4, 8);
  if (!in_panels || (shape->b_is_packed && m == 1))
    plan->block_n = wk_even_block(n, STREAMED_WIDTH, LINE * 8);
  else if (m <= FEW_ROWS && plan->copy_b)
    plan->block_n = wk_min(n, 2 * panel);
  else if (plan->copy_b && n <= PACKED_B / DEPTH)
    plan->block_n = n;
  else
    plan->block_n = wk_even_block(n, (PACKED_B >> shape->b_is_packed) / wk_max(plan->block_k, 32),
                                  plan->kernels->tile_columns);

  /* Even when B is read in place, its last columns are packed unless they fill their vectors. */
  int64_t width = plan->copy_b                               ? (plan->block_n + panel - 1) & -panel
                  : !in_panels && shape->n & (panel / 2 - 1) ? panel
                                                             : 0;
  plan->a_scratch_at = wk_round_up(width * plan->block_k, LINE);
  int64_t a_floats = plan->copy_a ? plan->block_m * copied_row_stride(plan->block_k) : 0;
  plan->part_bytes = (plan->a_scratch_at + a_floats) * (int64_t)sizeof(float);
}

/* The last run takes the remainder, since a very short one would be summed in another order. */
static int64_t next_run(int64_t left, int64_t usual) {
  return left > usual + usual / 2 ? usual : left;
}

/* `block` holds the operands as the caller laid them out. `last` is given if it ends the sums. */
static void multiply_block(const wk_gemm_plan *plan, wk_gemm_block block, bool pack,
                           const wk_gemm_args *last, float *scratch) {
  const wk_gemm_kernels *kernels = plan->kernels;
  const wk_gemm_shape *shape = &plan->shape;
  if (pack) {
    kernels->pack(scratch, block.b, shape->b.row, shape->b.column, block.depth, block.columns);
    block.b = scratch;
    block.b_depth = kernels->panel;
    block.b_next = block.depth * kernels->panel;
  }
  const float *a = block.a;
  float *c = block.c, *copied = plan->copy_a ? scratch + plan->a_scratch_at : NULL;
  if (copied) {
    block.a_row = copied_row_stride(plan->block_k);
    block.a_depth = 1;
  }
  int64_t height = last ? FINISHED_ROWS : LONGEST_RUN;
  for (int64_t i = 0, m = block.rows, unpolled = 0; i < m; i += block.rows) {
    if (i > 0 && wk_stops_after(&unpolled, block.rows * block.columns)) return;
    block.rows = copied ? wk_min(plan->block_m, m - i) : next_run(m - i, height);
    block.a = copied ? copied : a + i * shape->a.row;
    block.c = c + i * block.c_row;
    if (copied)
      kernels->copy(copied, block.a_row, a + i * shape->a.row, shape->a.row, shape->a.column,
                    block.rows, block.depth);
    kernels->multiply(&block);
    if (block.ahead)
      block.ahead += block.rows / kernels->tile_rows * block.ahead_step * block.depth;
    if (last) last->finish(last->finish_data, block.c, block.rows, block.columns);
  }
}

static __attribute__((noinline)) void multiply_many_dots(const wk_gemm_block *whole,
                                                         void (*dot)(const wk_gemm_block *)) {
  wk_gemm_block block = *whole;
  for (int64_t i = 0; i < whole->rows; i += block.rows) {
    block.rows = next_run(whole->rows - i, LONGEST_RUN);
    block.a = whole->a + i * whole->a_row;
    for (int64_t j = 0; j < whole->columns; j += block.columns) {
      if (wk_should_stop()) return;
      block.columns = next_run(whole->columns - j, LONGEST_RUN);
      block.b = whole->b + j * whole->b_next;
      block.bias = whole->bias ? whole->bias + j : NULL;
      block.c = whole->c + i * whole->c_row + j;
      dot(&block);
    }
  }
}

static bool finishes_early(const wk_gemm_plan *plan, const wk_gemm_args *args) {
  return args->finish && plan->method == WK_GEMM_PANELS && !plan->flipped;
}

/* Packed weights mostly come from memory, so each block fetches the next. */
static void look_ahead(const wk_gemm_plan *plan, wk_gemm_block *block, int64_t p,
                       int64_t columns_left) {
  int64_t k = plan->shape.k, panel = plan->kernels->panel;
  bool ends_stripe = p + block->depth == k;
  if (ends_stripe && columns_left <= 0) return;
  int64_t distance = ends_stripe ? block->columns * k - p * panel : block->depth * panel;
  int64_t tiles = wk_ceil_div(block->rows, plan->kernels->tile_rows);
  block->ahead = (const char *)(block->b + distance);
  block->ahead_step = wk_min(wk_ceil_div(panel * (int64_t)sizeof(float), tiles), WK_ALIGNMENT);
}

/* Adds up a stripe of columns, one block of depth after another. */
static void multiply_stripe(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m,
                            int64_t n, int64_t j, int64_t columns, bool pack, float *scratch) {
  const wk_gemm_shape *shape = &plan->shape;
  bool dots = plan->method == WK_GEMM_DOTS || plan->method == WK_GEMM_STREAMED_DOTS;
  for (int64_t p = 0, unpolled = 0; p < shape->k; p += plan->block_k) {
    if (p > 0 && wk_stops_after(&unpolled, m * columns + plan->block_k)) return;
    wk_gemm_block block = {
        .rows = m,
        .columns = columns,
        .depth = wk_min(plan->block_k, shape->k - p),
        .a = (const float *)args->a + p * shape->a.column,
        .b = (const float *)args->b + p * shape->b.row + j * shape->b.column,
        .bias = p == 0 && args->bias && !plan->flipped ? (const float *)args->bias + j : NULL,
        .c = (float *)args->c + j,
        .a_row = shape->a.row,
        .a_depth = shape->a.column,
        .b_depth = shape->b.row,
        .b_next =
            dots ? shape->b.column : plan->kernels->panel * (shape->b_is_packed ? shape->k : 1),
        .c_row = shape->c_row,
        .alpha = (float)args->alpha,
        .beta = p == 0 ? (float)args->beta : 1,
    };
    if (shape->b_is_packed) look_ahead(plan, &block, p, n - j - columns);
    bool finishes = finishes_early(plan, args) && p + block.depth == shape->k;
    if (plan->method == WK_GEMM_STREAMED_ROWS)
      plan->kernels->stream_rows(&block);
    else if (dots && m + columns > LONGEST_RUN)
      multiply_many_dots(&block, plan->method == WK_GEMM_DOTS ? plan->kernels->dot
                                                              : plan->kernels->stream_columns);
    else if (plan->method == WK_GEMM_STREAMED_DOTS)
      plan->kernels->stream_columns(&block);
    else if (dots)
      plan->kernels->dot(&block);
    else if (pack || plan->copy_a || finishes || m > LONGEST_RUN)
      multiply_block(plan, block, pack, finishes ? args : NULL, scratch);
    else
      plan->kernels->multiply(&block);
  }
}

static void scale_and_add(const wk_gemm_plan *plan, const wk_gemm_args *args, float beta, int64_t m,
                          int64_t n) {
  const float *bias = args->bias;
  for (int64_t i = 0; i < m; i++) {
    float *c = (float *)args->c + i * plan->shape.c_row;
    for (int64_t j = 0; j < n; j++)
      c[j] = (beta != 0 ? beta * c[j] : 0) + (bias ? bias[plan->flipped ? 0 : j] : 0);
  }
}

bool wk_gemm_float_run(const wk_gemm_plan *plan, const wk_gemm_args *args, int64_t m, int64_t n,
                       void *scratch) {
  if (plan->shape.k == 0) {
    scale_and_add(plan, args, (float)args->beta, m, n);
    return false;
  }
  if (plan->method == WK_GEMM_STREAMED_ROWS) {
    for (int64_t j = 0; j < n && (j == 0 || !wk_should_stop()); j += plan->block_n)
      multiply_stripe(plan, args, m, n, j, wk_min(plan->block_n, n - j), false, NULL);
  } else if (plan->method != WK_GEMM_PANELS) {
    multiply_stripe(plan, args, m, n, 0, n, false, NULL);
  } else {
    int64_t panel = plan->kernels->panel;
    int64_t body =
        plan->copy_b || plan->shape.b_is_packed || (n & (panel / 2 - 1)) == 0 ? n : n & -panel;
    for (int64_t j = 0; j < body && (j == 0 || !wk_should_stop()); j += plan->block_n)
      multiply_stripe(plan, args, m, n, j, wk_min(plan->block_n, body - j), plan->copy_b, scratch);
    if (body < n) multiply_stripe(plan, args, m, n, body, n - body, true, scratch);
  }
  if (plan->flipped && args->bias) scale_and_add(plan, args, 1, m, n);
  return finishes_early(plan, args);
}
