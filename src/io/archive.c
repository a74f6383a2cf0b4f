#include "io/archive.h"

#include <stdio.h>
#include <stdlib.h>

#include "io/messages.h"

enum { SUFFIX_SIZE = 16 };

const char *const wk_safetensors_dtypes[WK_DTYPE_COUNT] = {
    [WK_BOOL] = "BOOL",   [WK_UINT8] = "U8",    [WK_INT8] = "I8",     [WK_INT16] = "I16",
    [WK_INT32] = "I32",   [WK_INT64] = "I64",   [WK_FLOAT16] = "F16", [WK_BFLOAT16] = "BF16",
    [WK_FLOAT32] = "F32", [WK_FLOAT64] = "F64",
};

void wk_archive_clear(wk_archive *archive) {
  for (int i = 0; i < archive->entries.count; i++) {
    wk_free(archive->entries.items[i].name);
    wk_tensor_release(archive->entries.items[i].tensor);
  }
  wk_free(archive->entries.items);
  json_decref(archive->places);
  json_decref(archive->metadata);
  *archive = (wk_archive){0};
}

bool wk_is_tensor_name(const char *name, size_t size) {
  return strlen(name) == size && strcmp(name, WK_METADATA_KEY) != 0 && wk_is_utf8(name, size);
}

wk_status wk_archive_add(wk_heap *heap, wk_archive *archive, const char *wish, wk_tensor *tensor,
                         const char **name) {
  int index = archive->entries.count;
  WK_REQUIRE(index < WK_MOST_TENSORS, "a file holds at most %d tensors", WK_MOST_TENSORS);
  if (!wk_is_tensor_name(wish, strlen(wish))) wish = "tensor";
  WK_TRY(WK_RESERVE(heap, archive->entries, 1));
  size_t room = strlen(wish) + SUFFIX_SIZE;
  char *chosen = wk_alloc(heap, room);
  if (!chosen) return WK_ERR_MEMORY;
  snprintf(chosen, room, "%s", wish);
  for (int suffix = index + 1; wk_archive_find(archive, chosen); suffix++)
    snprintf(chosen, room, "%s#%d", wish, suffix);
  archive->entries.items[archive->entries.count++] = (wk_entry){chosen, wk_tensor_retain(tensor)};
  if (name) *name = chosen;
  if (!archive->places) archive->places = json_object();
  return wk_json_set(archive->places, chosen, json_integer(index));
}

wk_tensor *wk_archive_find(const wk_archive *archive, const char *name) {
  const json_t *place = json_object_get(archive->places, name);
  return place ? archive->entries.items[json_integer_value(place)].tensor : NULL;
}

wk_status wk_archive_set_structure(wk_heap *heap, wk_archive *archive, const char *key,
                                   const json_t *structure) {
  if (!archive->metadata) archive->metadata = json_object();
  WK_TRY(wk_json_set(archive->metadata, WK_VERSION_KEY, json_sprintf("%d", WK_FORMAT_VERSION)));
  char *text;
  size_t size;
  WK_TRY(wk_json_format(heap, structure, "the structure", &text, &size));
  wk_status status = wk_json_set(archive->metadata, key, json_stringn(text, size));
  wk_free(text);
  return status;
}

wk_status wk_archive_get_structure(const wk_archive *archive, const char *key, json_t **structure) {
  const json_t *text = json_object_get(archive->metadata, key);
  *structure = NULL;
  if (!text) return WK_OK;
  return wk_json_parse(json_string_value(text), json_string_length(text), "its structure",
                       structure);
}

wk_status wk_archive_check_version(const wk_archive *archive) {
  const json_t *stated = json_object_get(archive->metadata, WK_VERSION_KEY);
  int structures = (json_object_get(archive->metadata, WK_VALUE_KEY) != NULL) +
                   (json_object_get(archive->metadata, WK_PROGRAM_KEY) != NULL);
  if (!stated && structures == 0) return WK_OK;
  const char *version = wk_json_to_name(stated);
  WK_EXPECT(version && version[0] > '0' && version[strspn(version, "0123456789")] == '\0',
            "its format version is missing or damaged");
  if (strtoll(version, NULL, 10) > WK_FORMAT_VERSION)
    return wk_fail(WK_ERR_UNSUPPORTED,
                   "it has format version %s, and wick %s reads up to version %d; use a newer wick",
                   WK_SHOWN(version), wk_version(), WK_FORMAT_VERSION);
  WK_EXPECT(structures == 1, "its metadata must hold either a value or a program");
  return WK_OK;
}
