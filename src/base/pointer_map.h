/* A table from addresses to small numbers. A zeroed one is empty; wk_free(entries) ends it. */
#ifndef WK_BASE_POINTER_MAP_H
#define WK_BASE_POINTER_MAP_H

#include "base/heap.h"

typedef struct wk_pointer_map {
  struct wk_pointer_entry {
    const void *key;
    int value;
  } * entries;
  size_t count, capacity;
} wk_pointer_map;

/* -1 if the key is absent. */
int wk_pointer_map_get(const wk_pointer_map *map, const void *key);

/* The key must be new, and not NULL. */
wk_status wk_pointer_map_put(wk_heap *heap, wk_pointer_map *map, const void *key, int value);

#endif
