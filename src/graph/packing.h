/* Giving offsets in an arena to values whose lifetimes are known. */
#ifndef WK_GRAPH_PACKING_H
#define WK_GRAPH_PACKING_H

#include "graph/order.h"

/* A buffer, and those that take its place in turn. Another may have its memory only if the
 * timeline puts that one's `first` step after this one's `last`, so sharing never adds a wait. */
typedef struct wk_tenant {
  int64_t bytes, offset;
  int first, last;
} wk_tenant;

/* Sets the offsets, and the size of the whole. The tenants come in order of their first step, none
 * is empty, and their sizes have a sum that fits. It tries harder while above `least` bytes. */
wk_status wk_pack(wk_heap *heap, const wk_timeline *timeline, wk_tenant *tenants, int count,
                  int64_t least, int64_t *size);

/* The quick way, which looks no further ahead than the step in hand. It leaves out the tenants
 * that have an offset already, and starts the others at `*size`. */
wk_status wk_pack_in_order(wk_heap *heap, const wk_timeline *timeline, wk_tenant *tenants,
                           int count, int64_t *size);

#endif
