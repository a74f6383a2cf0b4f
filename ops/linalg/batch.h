/* Kernels that treat each matrix of a batch alone, in column-major scratch for LAPACK. */
#ifndef WK_OPS_LINALG_BATCH_H
#define WK_OPS_LINALG_BATCH_H

#include "cpu/lapack.h"
#include "op/op.h"

/* Steps count elements. A vector is one column. */
typedef struct wk_matrix {
  void *data;
  wk_dtype dtype;
  int rows, columns;
  int64_t down, across;
} wk_matrix;

static inline double wk_matrix_get(wk_matrix m, int i, int j) {
  int64_t at = i * m.down + j * m.across;
  return m.dtype == WK_FLOAT32 ? ((float *)m.data)[at] : ((double *)m.data)[at];
}

static inline void wk_matrix_set(wk_matrix m, int i, int j, double value) {
  int64_t at = i * m.down + j * m.across;
  if (m.dtype == WK_FLOAT32)
    ((float *)m.data)[at] = (float)value;
  else
    ((double *)m.data)[at] = value;
}

static inline wk_matrix wk_matrix_transposed(wk_matrix m) {
  return (wk_matrix){m.data, m.dtype, m.columns, m.rows, m.across, m.down};
}

typedef enum wk_matrix_part { WK_WHOLE, WK_LOWER, WK_UPPER } wk_matrix_part;

/* Fills `to` from that part of `from`, and with zeros elsewhere. Says whether all was finite. */
bool wk_matrix_copy(wk_matrix to, wk_matrix from, wk_matrix_part part);

void wk_matrix_fill(wk_matrix to, double diagonal, double elsewhere);

typedef struct wk_item wk_item;

/* A kernel's state. `prepare` gives the first group, and wk_batch_prepare the rest. */
typedef struct wk_batch {
  wk_status (*run)(wk_item *item);
  int ndim;             /* the first result's dims that are the batch */
  int64_t floats, ints; /* the scratch that an item takes, in at most 8 pieces */
  int work_floats, work_ints;

  const wk_lapack *lapack;
  int64_t count, part_bytes;
  int parts;
} wk_batch;

struct wk_item {
  const wk_call *call;
  const wk_batch *batch;
  int64_t index[WK_MAX_DIMS];
  char *room;
};

/* Fails for matrices whose sizes, or whose work arrays' sizes, would overflow LAPACK's integers. */
wk_status wk_check_lapack_size(int64_t rows, int64_t columns);

/* Shares the batch among the threads, and asks for their scratch. */
wk_status wk_batch_prepare(wk_call *call, wk_batch batch);

/* A failure is that of the first item that fails, which the message names. */
wk_status wk_batch_kernel(const wk_call *call);

#define WK_BATCHED .state_size = WK_STATE_OF(wk_batch), .kernel = wk_batch_kernel

/* The item's share of a tensor whose last 2, 1 or 0 dims are not the batch, which broadcasts. */
wk_matrix wk_item_of(const wk_item *item, const wk_tensor *t, int own_dims);

/* Scratch: a column-major matrix of the first argument's dtype, and integers. */
wk_matrix wk_item_matrix(wk_item *item, int rows, int columns);
int *wk_item_ints(wk_item *item, int64_t count);

/* LAPACK answers a query for the size of a work array with a float, which may be rounded down. */
typedef union wk_work_query {
  float narrow;
  double wide;
} wk_work_query;

static inline int wk_work_size(wk_work_query query, wk_dtype dtype) {
  return (int)(dtype == WK_FLOAT32 ? query.narrow * (1 + 0x1p-22) : query.wide) + 1;
}

#endif
