/* The float32 loops under matrix products and convolution. Strides count elements. */
#ifndef WK_CPU_GEMM_KERNELS_H
#define WK_CPU_GEMM_KERNELS_H

#include "base/status.h"

/* c = alpha * a * b + beta * c + bias, for operands that fit the cache. */
typedef struct wk_gemm_block {
  int64_t rows, columns, depth;
  const float *a, *b;
  const float *bias; /* one for each column, or NULL */
  float *c;
  int64_t a_row, a_depth; /* strides of `a` */
  int64_t b_depth;        /* from one row of a panel to the next */
  int64_t b_next;         /* from one panel to the next; for `dot`, from one column to the next */
  int64_t c_row;
  float alpha, beta;
  bool in_one_run; /* a lone row takes packed panels one by one, which is faster if they miss the
                      cache */

  /* Optional: panels that lie like those of `b` and are needed next. They are fetched while this
   * block is multiplied, so many bytes of each at every step of a tile. */
  const char *ahead;
  int64_t ahead_step;
} wk_gemm_block;

/* c = a * b + bias, or c += a * b, where element (i, k) of `a` is a[row_at[i] + depth_at[k]].
 * `b` and `c` are single packed panels. */
typedef struct wk_gather_block {
  int64_t rows, columns, depth;
  const float *a, *b;
  const float *bias; /* a panel's width of them, or NULL */
  float *c;
  const int32_t *row_at, *depth_at;
  bool accumulate;
} wk_gather_block;

typedef struct wk_gemm_kernels {
  /* The micro-kernel keeps tile_rows by tile_columns results in registers: one panel or two. */
  int tile_rows, tile_columns, panel;

  /* `b` is cut into panels of `panel` adjacent columns, and the last is read in whole vectors. */
  void (*multiply)(const wk_gemm_block *block);

  /* For rows of `a` and columns of `b` that are contiguous. */
  void (*dot)(const wk_gemm_block *block);

  /* For one row of `a` and a large `b`: the first as `dot`, the second for contiguous rows of `b`.
   */
  void (*stream_columns)(const wk_gemm_block *block);
  void (*stream_rows)(const wk_gemm_block *block);

  void (*multiply_gathered)(const wk_gather_block *block);

  /* Copies a strided matrix to rows that are contiguous and `to_row` apart. */
  void (*copy)(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t from_column,
               int64_t rows, int64_t columns);

  /* Copies a strided matrix to panels of rows * panel floats, with zeros up to a whole vector. */
  void (*pack)(float *to, const float *from, int64_t from_row, int64_t from_column, int64_t rows,
               int64_t columns);
} wk_gemm_kernels;

#endif
