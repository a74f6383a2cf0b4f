#include "tensor/loop.h"

static int64_t byte_stride(const wk_layout *layout, int from_last) {
  int axis = layout->ndim - 1 - from_last;
  if (axis < 0 || layout->shape[axis] == 1) return 0;
  return layout->stride[axis] * wk_dtype_size(layout->dtype);
}

static void move_dim(wk_loop *loop, int to, int from) {
  loop->shape[to] = loop->shape[from];
  memcpy(loop->stride[to], loop->stride[from], sizeof loop->stride[to]);
}

static bool continues(const wk_loop *loop, int inner, int outer) {
  for (int i = 0; i < loop->operands; i++)
    if (loop->stride[outer][i] != loop->stride[inner][i] * loop->shape[inner]) return false;
  return true;
}

void wk_loop_init(wk_loop *loop, int operands, const wk_layout *const *layouts) {
  const wk_layout *first = layouts[0];
  int ndim = 0;
  loop->operands = operands;
  loop->total = 1;
  for (int from_last = 0; from_last < first->ndim; from_last++) {
    int64_t size = first->shape[first->ndim - 1 - from_last];
    loop->total *= size;
    if (size == 1) continue;
    int64_t key = byte_stride(first, from_last);
    int place = ndim++;
    for (; place > 0 && key > 0 && loop->stride[place - 1][0] > key; place--)
      move_dim(loop, place, place - 1);
    loop->shape[place] = size;
    for (int i = 0; i < operands; i++) loop->stride[place][i] = byte_stride(layouts[i], from_last);
  }
  loop->ndim = 1;
  if (loop->total <= 1) {
    loop->shape[0] = loop->total;
    for (int i = 0; i < operands; i++) loop->stride[0][i] = wk_dtype_size(layouts[i]->dtype);
    return;
  }
  for (int dim = 1; dim < ndim; dim++) {
    int last = loop->ndim - 1;
    if (continues(loop, last, dim))
      loop->shape[last] *= loop->shape[dim];
    else if (loop->ndim++ != dim)
      move_dim(loop, last + 1, dim);
  }
}

static void advance(wk_cursor *cursor, int dim, int64_t steps) {
  cursor->index[dim] += steps;
  for (int i = 0; i < cursor->loop->operands; i++)
    cursor->data[i] += steps * cursor->loop->stride[dim][i];
}

void wk_cursor_start(wk_cursor *cursor, const wk_loop *loop, void *const *data, int64_t begin,
                     int64_t end) {
  cursor->loop = loop;
  cursor->left = end - begin;
  cursor->count = 0;
  for (int i = 0; i < loop->operands; i++) cursor->data[i] = data[i];
  memset(cursor->index, 0, sizeof cursor->index);
  for (int dim = 0; begin > 0 && dim < loop->ndim; dim++) {
    advance(cursor, dim, begin % loop->shape[dim]);
    begin /= loop->shape[dim];
  }
}

bool wk_cursor_next(wk_cursor *cursor) {
  const wk_loop *loop = cursor->loop;
  if (cursor->left <= 0) return false;
  if (cursor->count > 0) {
    /* Elements are left, so the last run went to the end of its row. */
    int dim = 0;
    do {
      advance(cursor, dim, -cursor->index[dim]);
      dim++;
    } while (cursor->index[dim] + 1 == loop->shape[dim]);
    advance(cursor, dim, 1);
  }
  cursor->count = wk_min(cursor->left, loop->shape[0] - cursor->index[0]);
  cursor->left -= cursor->count;
  return true;
}
