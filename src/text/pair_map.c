#include "text/pair_map.h"

#include "base/context.h"

enum { LEAST_BITS = 6, MOST_BITS = 30 };

static wk_status grow(wk_heap *heap, wk_pair_map *map) {
  if (map->bits == MOST_BITS) return wk_fail(WK_ERR_MEMORY, "out of memory: a table is too large");
  wk_pair_map grown = {NULL, map->multiplier, map->slots ? map->bits + 1 : LEAST_BITS, map->count};
  if (!map->slots)
    grown.multiplier = UINT64_C(0x9e3779b97f4a7c15) * (2 * (uint64_t)wk_fresh_seed() + 1);
  grown.slots = wk_alloc_zeroed(heap, (size_t)1 << grown.bits, sizeof *grown.slots);
  if (!grown.slots) return WK_ERR_MEMORY;
  for (int i = 0; map->slots && i < 1 << map->bits; i++)
    if (map->slots[i].key) *wk_pair_slot_for(&grown, map->slots[i].key) = map->slots[i];
  wk_free(map->slots);
  *map = grown;
  return WK_OK;
}

wk_status wk_pair_add(wk_heap *heap, wk_pair_map *map, int32_t left, int32_t right,
                      wk_pair **value) {
  if (map->count >= (1 << map->bits) / 4 * 3) WK_TRY(grow(heap, map));
  uint64_t key = wk_pair_key(left, right);
  wk_pair_slot *slot = wk_pair_slot_for(map, key);
  if (!slot->key) {
    *slot = (wk_pair_slot){key, {-1, -1}};
    map->count++;
  }
  *value = &slot->value;
  return WK_OK;
}
