/* Named flags, numbers and strings on nodes, values and programs. They never change a result.
 *
 * A set is immutable and shared. NULL is the empty one. */
#ifndef WK_GRAPH_ATTRIBUTES_H
#define WK_GRAPH_ATTRIBUTES_H

#include "op/value.h"

enum { WK_MOST_ATTRIBUTES = 256 };

typedef struct wk_attributes {
  atomic_int refs;
  int count;
  wk_value *pairs; /* a key and its value, `count` times, in order of key */
} wk_attributes;

/* Those that wick itself reads must be of the right kind. */
wk_status wk_check_attribute(wk_value key, wk_value value);

/* Copies and checks `count` pairs with distinct keys. */
wk_status wk_attributes_new(wk_heap *heap, int count, const wk_value *pairs, wk_attributes **set);

wk_attributes *wk_attributes_retain(wk_attributes *set);
void wk_attributes_release(wk_attributes *set);

/* Of kind WK_NONE if there is none. */
wk_value wk_attribute(const wk_attributes *set, const char *key);

/* Those of a node that is recorded anew where `outer` is in force. Its own win and the scopes nest.
 * It loses its name, since it may be recorded many times. */
wk_status wk_attributes_nest(wk_heap *heap, const wk_attributes *outer, const wk_attributes *own,
                             wk_attributes **set);

#endif
