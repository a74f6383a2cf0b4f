/* What the tape knows of the calls that it has recorded. */
#ifndef WK_AUTOGRAD_RECORDED_H
#define WK_AUTOGRAD_RECORDED_H

#include "autograd/tape.h"

/* Tells a tensor without a history again later, without keeping its data. */
typedef struct wk_mark {
  uint64_t version;
  uint64_t identity; /* the bytes of a number, or the serial of a storage; else 0 */
  bool is_number;
} wk_mark;

static inline wk_mark wk_mark_of(const wk_tensor *t) {
  wk_mark mark = {.version = t->storage ? t->storage->version : 0};
  if (t->requires_grad || !t->data) return mark;
  mark.is_number = t->is_number || t->was_number;
  if (mark.is_number)
    memcpy(&mark.identity, t->data, wk_dtype_size(t->dtype));
  else
    mark.identity = wk_storage_serial(t->storage);
  return mark;
}

typedef struct wk_recorded_tensor {
  const wk_layout *layout; /* NULL for a hole */
  wk_mark mark;
  const wk_tensor *saved; /* if its data was kept */
} wk_recorded_tensor;

/* The op of a node, or NULL for another kind. The arguments' tensors are those behind its edges. */
const wk_op *wk_recorded_op(const wk_tape_node *node, const wk_value **args);

/* The node must not be spent. */
wk_recorded_tensor wk_recorded_operand(const wk_tape_node *node, int edge);

typedef struct wk_recorded_write {
  wk_recorded_tensor whole, source; /* behind the edges */
  const wk_layout *window;          /* NULL if all was written */
} wk_recorded_write;

/* False for another kind of node. */
bool wk_find_recorded_write(const wk_tape_node *node, wk_recorded_write *write);

#endif
