#include "base/pointer_map.h"

static struct wk_pointer_entry *place_of(const wk_pointer_map *map, const void *key) {
  size_t at = (uint64_t)(uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15) >> 32;
  for (;; at++) {
    struct wk_pointer_entry *entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->key || entry->key == key) return entry;
  }
}

int wk_pointer_map_get(const wk_pointer_map *map, const void *key) {
  const struct wk_pointer_entry *entry = map->count ? place_of(map, key) : NULL;
  return entry && entry->key ? entry->value : -1;
}

wk_status wk_pointer_map_put(wk_heap *heap, wk_pointer_map *map, const void *key, int value) {
  if (2 * map->count >= map->capacity) {
    wk_pointer_map grown = {.count = map->count,
                            .capacity = map->capacity ? 2 * map->capacity : 32};
    grown.entries = wk_alloc_zeroed(heap, grown.capacity, sizeof *grown.entries);
    if (!grown.entries) return WK_ERR_MEMORY;
    for (size_t i = 0; i < map->capacity; i++)
      if (map->entries[i].key) *place_of(&grown, map->entries[i].key) = map->entries[i];
    wk_free(map->entries);
    *map = grown;
  }
  *place_of(map, key) = (struct wk_pointer_entry){key, value};
  map->count++;
  return WK_OK;
}
