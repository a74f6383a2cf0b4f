#include "cpu/isa/tiles.h"

enum {
  TILE_ROWS = 6,
  TILE_VECTORS = VEC_LANES == 16 ? 4 : 2, /* AVX-512 has the registers for two panels at once */
  TILE_SUMS = TILE_VECTORS * TILE_ROWS,
  LONG_VECTORS = 8, /* a lone row needs this many sums to keep the multipliers busy */
  PREFETCH_AHEAD = 4 * PANEL,
  DOT_ROWS = 3,
  DOT_COLUMNS = 4,
  DOT_STRIPE = 8 * DOT_ROWS,
};

/* A very short last tile would wait on its own sums, so the last two share their rows. */
static inline int next_tile_rows(int64_t left) {
  if (left <= TILE_ROWS) return (int)left;
  return left < TILE_ROWS + 4 ? (int)(left + 1) / 2 : TILE_ROWS;
}

/* The micro-kernel's one step: sums += a column of `a` times a row of `b`. */
VEC_INLINE void add_outer_product(vec *sums, int rows, int vectors, const float *const *a,
                                  int64_t at, const float *b, int64_t b_next) {
  UNROLLED for (int r = 0; r < rows; r++) {
    vec factor = vec_splat(a[r][at]);
    UNROLLED for (int v = 0; v < vectors; v++) {
      vec row = vec_load(b + v / 2 * b_next + v % 2 * VEC_LANES);
      sums[r * vectors + v] = vec_fma(factor, row, sums[r * vectors + v]);
    }
  }
}

VEC_INLINE void finish(const wk_gemm_block *block, vec sum, int64_t i, int64_t j, int count) {
  float *c = block->c + i * block->c_row + j;
  sum *= block->alpha;
  if (block->beta != 0) sum = vec_fma(vec_splat(block->beta), load_some(c, count), sum);
  if (block->bias) sum += load_some(block->bias + j, count);
  vec_store_part(c, sum, count);
}

static __attribute__((noinline)) void finish_ragged(const wk_gemm_block *block, const vec *sums,
                                                    int rows, int vectors, int64_t i, int64_t j) {
  for (int v = 0; v < vectors; v++, j += VEC_LANES) {
    int count = (int)wk_min(VEC_LANES, block->columns - j);
    for (int r = 0; r < rows; r++) finish(block, sums[r * vectors + v], i + r, j, count);
  }
}

VEC_INLINE void multiply_tile(const wk_gemm_block *block, int rows, int vectors, int64_t i,
                              int64_t j) {
  const float *a[TILE_ROWS], *b = block->b + (uint64_t)j / PANEL * block->b_next;
  float *c = block->c + i * block->c_row + j;
  int64_t c_row = block->c_row, a_depth = block->a_depth, b_depth = block->b_depth;
  int count = rows * vectors;
  vec sums[TILE_SUMS];
  UNROLLED for (int s = 0; s < count; s++) sums[s] = vec_zero();
  UNROLLED for (int r = 0; r < rows; r++) {
    a[r] = block->a + (i + r) * block->a_row;
    __builtin_prefetch(c + r * c_row, 1);
  }
  int64_t left = block->depth, at = 0;
  if (rows >= TILE_ROWS - 2 && block->ahead) {
    int64_t step = block->ahead_step;
    const char *ahead = block->ahead + (b - block->b) * sizeof *b + i / TILE_ROWS * step * left;
#pragma GCC unroll 2
    for (; left > 0; left--, at += a_depth, b += b_depth, ahead += step) {
      UNROLLED for (int v = 0; v < vectors; v += 2) {
        __builtin_prefetch(ahead + v / 2 * block->b_next * sizeof *b, 0, 2);
      }
      add_outer_product(sums, rows, vectors, a, at, b, block->b_next);
    }
  }
#pragma GCC unroll 4
  for (; left > 0; left--, at += a_depth, b += b_depth) {
    /* A wide tile is faster with the processor's own prefetching alone. */
    if (rows > 1 && vectors <= 2) __builtin_prefetch(b + PREFETCH_AHEAD);
    add_outer_product(sums, rows, vectors, a, at, b, block->b_next);
  }

  if (j + vectors * VEC_LANES > block->columns) {
    vec spilled[TILE_SUMS];
    UNROLLED for (int s = 0; s < count; s++) spilled[s] = sums[s];
    finish_ragged(block, spilled, rows, vectors, i, j);
    return;
  }
  if (block->alpha != 1) {
    UNROLLED for (int s = 0; s < count; s++) sums[s] *= block->alpha;
  }
  if (block->beta != 0) {
    UNROLLED for (int s = 0; s < count; s++) {
      vec old = vec_load(c + s / vectors * c_row + s % vectors * VEC_LANES);
      sums[s] = vec_fma(vec_splat(block->beta), old, sums[s]);
    }
  }
  if (block->bias) {
    const float *bias = block->bias + j;
    UNROLLED for (int s = 0; s < count; s++) sums[s] += vec_load(bias + s % vectors * VEC_LANES);
  }
  UNROLLED for (int s = 0; s < count; s++) {
    vec_store(c + s / vectors * c_row + s % vectors * VEC_LANES, sums[s]);
  }
}

/* A lone row reads a packed panel straight through, with sums for four depths in turn. */
static void multiply_panel(const wk_gemm_block *block, int64_t i, int64_t j) {
  enum { TURNS = LONG_VECTORS / 2 };
  const float *a = block->a + i * block->a_row, *b = block->b + j / PANEL * block->b_next;
  vec sums[LONG_VECTORS] = {0};
  int64_t left = block->depth, at = 0, a_depth = block->a_depth;
  for (; left >= TURNS; left -= TURNS) {
    UNROLLED for (int turn = 0; turn < TURNS; turn++, at += a_depth, b += PANEL) {
      add_outer_product(sums + 2 * turn, 1, 2, &a, at, b, 0);
    }
  }
  for (; left > 0; left--, at += a_depth, b += PANEL) add_outer_product(sums, 1, 2, &a, at, b, 0);
  UNROLLED for (int v = 0; v < 2; v++) {
    vec sum = (sums[v] + sums[v + 2]) + (sums[v + 4] + sums[v + 6]);
    finish(block, sum, i, j + v * VEC_LANES, VEC_LANES);
  }
}

VEC_INLINE void multiply_rows(const wk_gemm_block *block, int rows, int64_t i) {
  int64_t j = 0, columns = block->columns;
  if (rows == 1 && !block->in_one_run)
    for (; j + LONG_VECTORS * VEC_LANES <= columns; j += LONG_VECTORS * VEC_LANES)
      multiply_tile(block, 1, LONG_VECTORS, i, j);
  if (rows == 1 && block->b_depth == PANEL)
    for (; j + PANEL <= columns; j += PANEL) multiply_panel(block, i, j);
  if (rows > 1 && TILE_VECTORS > 2)
    for (; j + TILE_VECTORS * VEC_LANES <= columns; j += TILE_VECTORS * VEC_LANES)
      multiply_tile(block, rows, TILE_VECTORS, i, j);
  for (; j + VEC_LANES < columns; j += PANEL) multiply_tile(block, rows, 2, i, j);
  if (j < columns) multiply_tile(block, rows, 1, i, j);
}

/* A few rows of `a` stay in the first cache while all of `b` streams by from the second. */
static void multiply(const wk_gemm_block *block) {
  for (int64_t i = 0, rows; i < block->rows; i += rows) {
    switch (rows = next_tile_rows(block->rows - i)) {
    case 1: multiply_rows(block, 1, i); break;
    case 2: multiply_rows(block, 2, i); break;
    case 3: multiply_rows(block, 3, i); break;
    case 4: multiply_rows(block, 4, i); break;
    case 5: multiply_rows(block, 5, i); break;
    default: multiply_rows(block, TILE_ROWS, i);
    }
  }
}

VEC_INLINE void gathered_tile(const wk_gather_block *block, int rows, int vectors, int64_t i) {
  const float *a[TILE_ROWS], *b = block->b;
  float *c = block->c + i * PANEL;
  int count = rows * vectors;
  vec sums[TILE_SUMS];
  UNROLLED for (int s = 0; s < count; s++) {
    sums[s] = block->bias ? vec_load(block->bias + s % vectors * VEC_LANES) : vec_zero();
  }
  UNROLLED for (int r = 0; r < rows; r++) a[r] = block->a + block->row_at[i + r];
#pragma GCC unroll 4
  for (const int32_t *at = block->depth_at, *end = at + block->depth; at < end; at++, b += PANEL)
    add_outer_product(sums, rows, vectors, a, *at, b, 0);
  if (block->accumulate) {
    UNROLLED for (int s = 0; s < count; s++) {
      sums[s] += vec_load(c + s / vectors * PANEL + s % vectors * VEC_LANES);
    }
  }
  UNROLLED for (int s = 0; s < count; s++) {
    vec_store(c + s / vectors * PANEL + s % vectors * VEC_LANES, sums[s]);
  }
}

VEC_INLINE void gathered_rows(const wk_gather_block *block, int vectors) {
  for (int64_t i = 0, rows; i < block->rows; i += rows) {
    switch (rows = next_tile_rows(block->rows - i)) {
    case 6: gathered_tile(block, 6, vectors, i); break;
    case 5: gathered_tile(block, 5, vectors, i); break;
    case 4: gathered_tile(block, 4, vectors, i); break;
    default: gathered_tile(block, 1, vectors, i); rows = 1;
    }
  }
}

static void multiply_gathered(const wk_gather_block *block) {
  if (block->columns > VEC_LANES)
    gathered_rows(block, 2);
  else
    gathered_rows(block, 1);
}

/* Neighbours within each four lanes, which is the cheap kind of shuffle. */
#define PICK_LEFT(i) ((i) / 4 * 4 + (i) % 2 * 2 + (i) / 2 % 2 * VEC_LANES)
#define PICK_RIGHT(i) (PICK_LEFT(i) + 1)

VEC_INLINE vec add_neighbours(vec a, vec b) {
  return VEC_SHUFFLE(a, b, PICK_LEFT) + VEC_SHUFFLE(a, b, PICK_RIGHT);
}

/* The first four lanes of the result are the totals of four vectors. */
VEC_INLINE vec sum_four(const vec *v) {
  vec sum = add_neighbours(add_neighbours(v[0], v[1]), add_neighbours(v[2], v[3]));
#if VEC_LANES > 8
  sum += VEC_SHUFFLE(sum, sum, VEC_PICK_SWAP_8);
#endif
#if VEC_LANES > 4
  sum += VEC_SHUFFLE(sum, sum, VEC_PICK_SWAP_4);
#endif
  return sum;
}

VEC_INLINE void add_dots(vec *sums, int rows, int columns, const float *const *a,
                         const float *const *b, int64_t at, int count) {
  vec left[DOT_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) left[r] = load_some(a[r] + at, count);
  UNROLLED for (int s = 0; s < columns; s++) {
    vec right = load_some(b[s] + at, count);
    KEEP_IN_REGISTER(right);
    UNROLLED for (int r = 0; r < rows; r++) {
      sums[r * columns + s] = vec_fma(left[r], right, sums[r * columns + s]);
    }
  }
}

/* Past the last column it repeats that one, and drops the results. */
VEC_INLINE void dot_tile(const wk_gemm_block *block, int rows, int columns, int64_t i, int64_t j) {
  const float *a[DOT_ROWS], *b[LONG_VECTORS];
  vec sums[DOT_ROWS * DOT_COLUMNS];
  UNROLLED for (int s = 0; s < rows * columns; s++) sums[s] = vec_zero();
  UNROLLED for (int r = 0; r < rows; r++) a[r] = block->a + (i + r) * block->a_row;
  UNROLLED for (int s = 0; s < columns; s++) {
    b[s] = block->b + wk_min(j + s, block->columns - 1) * block->b_next;
  }
  int64_t at = 0, depth = block->depth;
  for (; at + VEC_LANES <= depth; at += VEC_LANES)
    add_dots(sums, rows, columns, a, b, at, VEC_LANES);
  if (at < depth) add_dots(sums, rows, columns, a, b, at, (int)(depth % VEC_LANES));
  UNROLLED for (int s = 0; s < rows * columns; s += 4) {
    int64_t column = j + s % columns;
    finish(block, sum_four(sums + s), i + s / columns, column,
           (int)wk_min(4, block->columns - column));
  }
}

static void dot_alone(const wk_gemm_block *block) {
  const float *a = block->a, *b = block->b;
  vec sums[DOT_COLUMNS] = {0};
  int64_t at = 0, depth = block->depth;
  for (; at + DOT_COLUMNS * VEC_LANES <= depth; at += DOT_COLUMNS * VEC_LANES) {
    UNROLLED for (int s = 0; s < DOT_COLUMNS; s++) {
      add_dots(&sums[s], 1, 1, &a, &b, at + s * VEC_LANES, VEC_LANES);
    }
  }
  for (; at < depth; at += VEC_LANES)
    add_dots(sums, 1, 1, &a, &b, at, (int)wk_min(VEC_LANES, depth - at));
  float sum = vec_sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) * block->alpha;
  if (block->beta != 0) sum += block->beta * *block->c;
  *block->c = block->bias ? sum + *block->bias : sum;
}

static void dot(const wk_gemm_block *block) {
  if (block->rows == 1 && block->columns == 1) {
    dot_alone(block);
    return;
  }
  int64_t first = 0;
  if (block->rows == 1)
    for (; first + LONG_VECTORS <= block->columns; first += LONG_VECTORS)
      dot_tile(block, 1, LONG_VECTORS, 0, first);
  for (int64_t top = 0; top < block->rows; top += DOT_STRIPE) {
    int64_t end = wk_min(top + DOT_STRIPE, block->rows);
    for (int64_t j = first; j < block->columns; j += DOT_COLUMNS) {
      int64_t i = top;
      for (; end - i >= 3 && end - i != 4; i += 3) dot_tile(block, 3, DOT_COLUMNS, i, j);
      for (; end - i >= 2; i += 2) dot_tile(block, 2, DOT_COLUMNS, i, j);
      if (i < end) dot_tile(block, 1, DOT_COLUMNS, i, j);
    }
  }
}

const wk_gemm_kernels WK_ISA_SYMBOL(wk_gemm_kernels) = {
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_VECTORS * VEC_LANES,
    .panel = PANEL,
    .multiply = multiply,
    .dot = dot,
    .stream_columns = WK_ISA_SYMBOL(wk_stream_columns),
    .stream_rows = WK_ISA_SYMBOL(wk_stream_rows),
    .multiply_gathered = multiply_gathered,
    .copy = WK_ISA_SYMBOL(wk_copy_matrix),
    .pack = WK_ISA_SYMBOL(wk_pack_panels),
};
