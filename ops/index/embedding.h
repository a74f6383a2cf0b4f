/* What lookups by id share. */
#ifndef WK_OPS_INDEX_EMBEDDING_H
#define WK_OPS_INDEX_EMBEDDING_H

#include "op/op.h"

/* Fails unless each of `ids`, which is packed int64, is from 1 to `count`. */
wk_status wk_check_ids(const wk_tensor *ids, int64_t count, const char *what);

/* Checks all but the ids' values. `*padding` is the id that `padding_idx` names, or 0. */
wk_status wk_check_lookup(const wk_tensor *ids, const wk_tensor *weight, wk_value padding_idx,
                          int64_t *padding);

/* Shrinks the rows that are looked up to `max_norm`, in `weight` itself and off the tape. */
wk_status wk_shrink_rows(wk_scope *s, wk_tensor *ids, wk_tensor *weight, double max_norm,
                         double norm_type);

/* The gradient of `weight`, from `rows`, which has that of each row that was looked up. */
wk_tensor *wk_lookup_gradient(wk_scope *s, wk_tensor *ids, const wk_tensor *weight, wk_tensor *rows,
                              wk_value padding_idx, bool scale_by_frequency);

#endif
