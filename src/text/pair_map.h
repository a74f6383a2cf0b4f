/* A hash table from pairs of numbers that are not negative to pairs of numbers. */
#ifndef WK_TEXT_PAIR_MAP_H
#define WK_TEXT_PAIR_MAP_H

#include "base/heap.h"

typedef struct wk_pair {
  int32_t first, second;
} wk_pair;

typedef struct wk_pair_slot {
  uint64_t key; /* 0 while it is empty */
  wk_pair value;
} wk_pair_slot;

/* A zeroed one is empty; wk_free(slots) ends it. */
typedef struct wk_pair_map {
  wk_pair_slot *slots;
  uint64_t multiplier; /* random, so that a file cannot choose keys that collide */
  int bits, count;
} wk_pair_map;

static inline uint64_t wk_pair_key(int32_t left, int32_t right) {
  return ((uint64_t)left << 32 | (uint32_t)right) + 1;
}

/* The slot that has the key, or the empty one where it belongs. */
static inline wk_pair_slot *wk_pair_slot_for(const wk_pair_map *map, uint64_t key) {
  uint64_t mixed = key * map->multiplier, mask = (UINT64_C(1) << map->bits) - 1;
  uint64_t at = (mixed ^ mixed >> 32) * map->multiplier >> (64 - map->bits);
  while (map->slots[at].key != key && map->slots[at].key != 0) at = (at + 1) & mask;
  return &map->slots[at];
}

static inline wk_pair *wk_pair_find(const wk_pair_map *map, int32_t left, int32_t right) {
  if (map->count == 0) return NULL;
  wk_pair_slot *slot = wk_pair_slot_for(map, wk_pair_key(left, right));
  return slot->key ? &slot->value : NULL;
}

/* Gives the key's value, which starts as {-1, -1} and moves when another key is added. */
wk_status wk_pair_add(wk_heap *heap, wk_pair_map *map, int32_t left, int32_t right,
                      wk_pair **value);

#endif
