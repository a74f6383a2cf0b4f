#include "cpu/indexed.h"

#include <math.h>

#include "base/threads.h"
#include "tensor/convert.h"

#define INLINE static inline __attribute__((always_inline))

enum { GRAIN = 1 << 15 };
enum { ORDER, INDEX, TABLE, VALUES, OPERANDS };

typedef struct job {
  wk_indexed_action action;
  wk_dtype dtype;
  wk_layout layouts[OPERANDS]; /* all in the shape of the index */
  char *data[OPERANDS];
  int64_t size, step; /* of the table's indexed dim; the step is in bytes */
  int shared_axis;    /* each part takes a range of it */
  atomic_bool failed;
} job;

INLINE double combine_reals(wk_indexed_action action, double old, double value) {
  if (action == WK_INDEXED_MULTIPLY) return old * value;
  bool wins = action == WK_INDEXED_MAX ? value > old : value < old;
  return wins || isnan(value) ? value : old;
}

INLINE int64_t combine_integers(wk_indexed_action action, int64_t old, int64_t value) {
  if (action == WK_INDEXED_ADD) return (int64_t)((uint64_t)old + (uint64_t)value);
  if (action == WK_INDEXED_MULTIPLY) return (int64_t)((uint64_t)old * (uint64_t)value);
  return action == WK_INDEXED_MAX ? wk_max(old, value) : wk_min(old, value);
}

INLINE void visit(wk_indexed_action action, wk_dtype dtype, void *element, void *value) {
  if (action == WK_INDEXED_READ) {
    memcpy(value, element, wk_dtype_size(dtype));
  } else if (action == WK_INDEXED_WRITE) {
    memcpy(element, value, wk_dtype_size(dtype));
  } else if (dtype == WK_FLOAT32) {
    float *to = element, x = *(float *)value;
    *to = action == WK_INDEXED_ADD ? *to + x : (float)combine_reals(action, *to, x);
  } else if (dtype == WK_FLOAT64) {
    double *to = element, x = *(double *)value;
    *to = action == WK_INDEXED_ADD ? *to + x : combine_reals(action, *to, x);
  } else if (dtype == WK_INT64) {
    *(int64_t *)element = combine_integers(action, *(int64_t *)element, *(int64_t *)value);
  } else {
    int64_t result =
        combine_integers(action, wk_read_integer(element, dtype), wk_read_integer(value, dtype));
    wk_write_value(element, dtype, (wk_value){.kind = WK_INT, .integer = result});
  }
}

/* One comparison passes a position that counts from the front. */
INLINE bool find_place(int64_t position, uint64_t size, uint64_t *place) {
  *place = (uint64_t)position - 1;
  if (__builtin_expect(*place < size, 1)) return true;
  *place = (uint64_t)position + size;
  return *place < size;
}

/* Inlined, so that each constant action and dtype gets loops of its own. */
INLINE bool visit_run(const job *j, const wk_cursor *at, wk_indexed_action action, wk_dtype dtype) {
  const int64_t *steps = at->loop->stride[0];
  int64_t index_step = steps[INDEX], table_step = steps[TABLE], value_step = steps[VALUES];
  int64_t step = j->step, bytes = wk_dtype_size(dtype), count = at->count;
  uint64_t size = j->size, place;
  char *index = at->data[INDEX], *table = at->data[TABLE], *values = at->data[VALUES];
  if (index_step == sizeof(int64_t) && table_step == 0 && value_step == bytes && step == bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
      if (!find_place(((int64_t *)index)[i], size, &place)) return false;
      visit(action, dtype, table + place * bytes, values + i * bytes);
    }
  } else if (index_step == 0 && table_step == bytes && value_step == bytes) {
    if (!find_place(*(int64_t *)index, size, &place)) return false;
    table += place * step;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) visit(action, dtype, table + i * bytes, values + i * bytes);
  } else {
    for (int64_t i = 0; i < count; i++) {
      if (!find_place(*(int64_t *)(index + i * index_step), size, &place)) return false;
      visit(action, dtype, table + i * table_step + place * step, values + i * value_step);
    }
  }
  return true;
}

INLINE bool move_run(const job *j, const wk_cursor *at, wk_indexed_action action) {
  switch (wk_dtype_size(j->dtype)) {
  case 1: return visit_run(j, at, action, WK_INT8);
  case 2: return visit_run(j, at, action, WK_INT16);
  case 4: return visit_run(j, at, action, WK_INT32);
  default: return visit_run(j, at, action, WK_INT64);
  }
}

INLINE bool combine_run(const job *j, const wk_cursor *at, wk_indexed_action action) {
  switch (j->dtype) {
  case WK_FLOAT32: return visit_run(j, at, action, WK_FLOAT32);
  case WK_FLOAT64: return visit_run(j, at, action, WK_FLOAT64);
  default: return visit_run(j, at, action, j->dtype);
  }
}

static bool any_run(const job *j, const wk_cursor *at) {
  switch (j->action) {
  case WK_INDEXED_READ: return move_run(j, at, WK_INDEXED_READ);
  case WK_INDEXED_WRITE: return move_run(j, at, WK_INDEXED_WRITE);
  case WK_INDEXED_ADD: return combine_run(j, at, WK_INDEXED_ADD);
  default: return combine_run(j, at, j->action);
  }
}

static void visit_part(void *argument, int part, int parts) {
  job *j = argument;
  int axis = j->shared_axis;
  wk_range share = wk_share(j->layouts[INDEX].shape[axis], part, parts);
  wk_layout mine[OPERANDS];
  void *data[OPERANDS];
  for (int i = 0; i < OPERANDS; i++) {
    mine[i] = j->layouts[i];
    mine[i].shape[axis] = share.end - share.begin;
    data[i] = j->data[i] + share.begin * mine[i].stride[axis] * wk_dtype_size(mine[i].dtype);
  }
  wk_loop loop;
  wk_cursor at;
  wk_loop_init(&loop, OPERANDS, (const wk_layout *[]){mine, mine + 1, mine + 2, mine + 3});
  for (wk_range slice = {0}; wk_next_slice(&slice, loop.total);) {
    wk_cursor_start(&at, &loop, data, slice.begin, slice.end);
    while (wk_cursor_next(&at)) {
      if (any_run(j, &at)) continue;
      j->failed = true;
      return;
    }
  }
}

/* The outermost axis with enough positions for all parts, or else the longest. */
static int axis_to_share(const wk_tensor *index, int barred, int parts) {
  int best = -1;
  for (int axis = 0; axis < index->ndim; axis++) {
    if (axis == barred) continue;
    if (index->shape[axis] >= 4 * (int64_t)parts) return axis;
    if (best < 0 || index->shape[axis] > index->shape[best]) best = axis;
  }
  return best;
}

wk_status wk_visit_indexed(wk_indexed_action action, const wk_tensor *table, int axis,
                           const wk_tensor *index, const wk_tensor *values, int threads) {
  if (index->numel == 0) return WK_OK;
  if (table->numel == 0) return wk_check_index(index, 0);
  job j = {action, table->dtype, .size = table->shape[axis],
           .step = table->stride[axis] * wk_dtype_size(table->dtype),
           .data = {index->data, index->data, table->data, values->data}};
  /* With no strides in the first operand, the loop keeps row order. */
  for (int i = 0; i < OPERANDS; i++) j.layouts[i] = index->layout;
  j.layouts[TABLE].dtype = j.layouts[VALUES].dtype = table->dtype;
  for (int i = 0, own = values->ndim - index->ndim; i < index->ndim; i++, own++) {
    j.layouts[ORDER].stride[i] = 0;
    j.layouts[TABLE].stride[i] = i == axis ? 0 : table->stride[i];
    j.layouts[VALUES].stride[i] = own >= 0 && values->shape[own] > 1 ? values->stride[own] : 0;
  }
  /* Writes meet only along the indexed dim, so parts that share out another never do. */
  int parts = wk_parts(threads, index->numel, GRAIN);
  int shared = axis_to_share(index, action == WK_INDEXED_READ ? -1 : axis, parts);
  j.shared_axis = shared < 0 ? axis : shared;
  wk_parallel(shared < 0 ? 1 : (int)wk_min(parts, index->shape[shared]), visit_part, &j);
  return j.failed ? wk_check_index(index, j.size) : WK_OK;
}

wk_status wk_check_index(const wk_tensor *index, int64_t size) {
  wk_layout distinct = index->layout;
  for (int i = 0; i < distinct.ndim; i++)
    if (distinct.stride[i] == 0) distinct.shape[i] = wk_min(distinct.shape[i], 1);
  wk_loop loop;
  wk_cursor at;
  wk_loop_init(&loop, 1, (const wk_layout *[]){&distinct});
  wk_cursor_start(&at, &loop, (void *[]){index->data}, 0, loop.total);
  uint64_t place;
  while (wk_cursor_next(&at)) {
    for (int64_t i = 0; i < at.count; i++) {
      int64_t position = *(const int64_t *)(at.data[0] + i * loop.stride[0][0]);
      if (!find_place(position, size, &place)) return wk_bad_position(position, size, "index");
    }
  }
  return WK_OK;
}
