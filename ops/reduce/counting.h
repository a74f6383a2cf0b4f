/* Shared by the ops that group elements by integer ids. */
#ifndef WK_OPS_REDUCE_COUNTING_H
#define WK_OPS_REDUCE_COUNTING_H

#include "op/op.h"

/* An argument for the number of groups: the largest of a vector of ids, or `least` if larger. */
wk_value wk_group_count(wk_scope *s, wk_tensor *ids, int64_t least);

/* Fails unless an id is from 1 to `count`. */
static inline wk_status wk_check_id(int64_t id, int64_t count, const char *what) {
  WK_REQUIRE(id >= 0, "%s must not be negative, got %" PRId64, what, id);
  return wk_position(id, count, what, &id);
}

#endif
