#include "graph/attributes.h"

#include <stdio.h>
#include <stdlib.h>

#include "op/op.h"

typedef struct pair {
  wk_value key, value;
} pair;

wk_status wk_check_attribute(wk_value key, wk_value value) {
  static const char *const TEXTS[] = {"name", "scope", "stream", "device"};
  WK_REQUIRE(wk_is_number(value) || value.kind == WK_STRING,
             "an attribute must be a string, a number or a boolean");
  for (int i = 0; i < WK_LENGTH(TEXTS); i++)
    WK_REQUIRE(!wk_is(key, TEXTS[i]) || (value.kind == WK_STRING && value.string[0]),
               "%s must be a string that is not empty", TEXTS[i]);
  WK_REQUIRE(!wk_is(key, "priority") || value.kind == WK_INT, "priority must be an integer");
  return WK_OK;
}

static int by_key(const void *a, const void *b) {
  return strcmp(((const pair *)a)->key.string, ((const pair *)b)->key.string);
}

wk_status wk_attributes_new(wk_heap *heap, int count, const wk_value *pairs, wk_attributes **set) {
  *set = NULL;
  WK_REQUIRE(count <= WK_MOST_ATTRIBUTES, "there are over %d attributes", WK_MOST_ATTRIBUTES);
  if (count == 0) return WK_OK;
  for (int i = 0; i < 2 * count; i += 2) WK_TRY(wk_check_attribute(pairs[i], pairs[i + 1]));
  wk_attributes *made = wk_alloc(heap, sizeof *made + wk_values_size(2 * count, pairs));
  if (!made) return WK_ERR_MEMORY;
  *made = (wk_attributes){1, count, wk_values_copy(made + 1, 2 * count, pairs)};
  qsort(made->pairs, count, sizeof(pair), by_key);
  *set = made;
  return WK_OK;
}

wk_attributes *wk_attributes_retain(wk_attributes *set) {
  if (set) atomic_fetch_add(&set->refs, 1);
  return set;
}

void wk_attributes_release(wk_attributes *set) {
  if (set && atomic_fetch_sub(&set->refs, 1) == 1) wk_free(set);
}

wk_value wk_attribute(const wk_attributes *set, const char *key) {
  for (int i = 0; set && i < 2 * set->count; i += 2)
    if (wk_is(set->pairs[i], key)) return set->pairs[i + 1];
  return wk_none();
}

wk_status wk_attributes_nest(wk_heap *heap, const wk_attributes *outer, const wk_attributes *own,
                             wk_attributes **set) {
  wk_value above = wk_attribute(outer, "scope"), below = wk_attribute(own, "scope");
  bool joins = wk_given(above) && wk_given(below);
  int most = (outer ? outer->count : 0) + (own ? own->count : 0), count = 0;
  size_t scope_size = joins ? strlen(above.string) + strlen(below.string) + 2 : 0;
  pair *pairs = wk_alloc(heap, most * sizeof *pairs + scope_size);
  *set = NULL;
  if (!pairs) return WK_ERR_MEMORY;
  char *scope = (char *)(pairs + most);
  if (joins) snprintf(scope, scope_size, "%s/%s", above.string, below.string);
  for (int i = 0; outer && i < outer->count; i++) {
    pairs[count] = ((const pair *)outer->pairs)[i];
    count += !wk_given(wk_attribute(own, pairs[count].key.string));
  }
  for (int i = 0; own && i < own->count; i++) {
    pairs[count] = ((const pair *)own->pairs)[i];
    if (joins && wk_is(pairs[count].key, "scope")) pairs[count].value = wk_text(scope);
    count += !wk_is(pairs[count].key, "name");
  }
  wk_status status = wk_attributes_new(heap, count, (const wk_value *)pairs, set);
  wk_free(pairs);
  return status;
}
