/* One row times a matrix that comes from memory. A few runs that lie far apart, each fetched well
 * ahead, keep more reads in flight than one run or many near ones. */
#include "base/threads.h"
#include "cpu/isa/tiles.h"

enum { RUNS = 4, AHEAD = 256 };

static float finished(const wk_gemm_block *block, float sum, int64_t j) {
  sum *= block->alpha;
  if (block->beta != 0) sum += block->beta * block->c[j];
  return block->bias ? sum + block->bias[j] : sum;
}

/* Past the last column it repeats that one. */
void WK_ISA_SYMBOL(wk_stream_columns)(const wk_gemm_block *block) {
  int64_t apart = wk_ceil_div(block->columns, RUNS), depth = block->depth;
  for (int64_t j = 0; j < apart; j++) {
    const float *b[RUNS];
    vec sums[RUNS];
    UNROLLED for (int s = 0; s < RUNS; s++) {
      b[s] = block->b + wk_min(j + s * apart, block->columns - 1) * block->b_next;
      sums[s] = vec_zero();
    }
    int64_t at = 0;
    for (; at + VEC_LANES <= depth; at += VEC_LANES) {
      vec a = vec_load(block->a + at);
      UNROLLED for (int s = 0; s < RUNS; s++) {
        __builtin_prefetch(b[s] + at + AHEAD);
        sums[s] = vec_fma(a, vec_load(b[s] + at), sums[s]);
      }
    }
    UNROLLED for (int s = 0; s < RUNS; s++) {
      int left = (int)(depth - at);
      int64_t column = j + s * apart;
      if (left) sums[s] += vec_load_part(block->a + at, left) * vec_load_part(b[s] + at, left);
      if (column < block->columns)
        block->c[column] = finished(block, vec_sum_lanes(sums[s]), column);
    }
  }
}

VEC_INLINE void add_rows(const wk_gemm_block *block, int rows, int64_t first, int64_t apart) {
  const float *b[RUNS];
  vec a[RUNS];
  UNROLLED for (int s = 0; s < rows; s++) {
    b[s] = block->b + (first + s * apart) * block->b_depth;
    a[s] = vec_splat(block->a[(first + s * apart) * block->a_depth] * block->alpha);
  }
  float *c = block->c;
  int64_t j = 0, columns = block->columns, gap = block->b_depth - columns;
  for (; j + VEC_LANES <= columns; j += VEC_LANES) {
    int64_t ahead = j + AHEAD + (j + AHEAD < columns ? 0 : gap);
    vec sum = vec_zero();
    UNROLLED for (int s = 0; s < rows; s++) {
      __builtin_prefetch(b[s] + ahead);
      sum = vec_fma(a[s], vec_load(b[s] + j), sum);
    }
    vec_store(c + j, vec_load(c + j) + sum);
  }
  for (; j < columns; j++) {
    float sum = 0;
    UNROLLED for (int s = 0; s < rows; s++) sum += a[s][0] * b[s][j];
    c[j] += sum;
  }
}

void WK_ISA_SYMBOL(wk_stream_rows)(const wk_gemm_block *block) {
  int64_t apart = block->depth / RUNS;
  for (int64_t j = 0; j < block->columns; j++) block->c[j] = finished(block, 0, j);
  for (int64_t p = 0, unpolled = 0; p < apart; p++) {
    add_rows(block, RUNS, p, apart);
    if (wk_stops_after(&unpolled, block->columns)) return;
  }
  for (int64_t p = RUNS * apart; p < block->depth; p++) add_rows(block, 1, p, 0);
}
