/* JSON within limits, and exact forms for what JSON lacks. Jansson allocates with malloc, since
 * its allocator is the whole process's; the limits bound what it takes. */
#ifndef WK_IO_JSON_H
#define WK_IO_JSON_H

#include <jansson.h>

#include "base/heap.h"

enum {
  WK_JSON_MOST_BYTES = 100 * 1000 * 1000, /* the safetensors library's own limit */
  WK_JSON_MOST_VALUES = 4 * 1000 * 1000,
  WK_JSON_MOST_LEVELS = 256,
};

static inline wk_status wk_json_out_of_memory(void) {
  return wk_fail(WK_ERR_MEMORY, "out of memory");
}

/* Looks at a text before the parser does, whose tree is up to eighty times as large. */
wk_status wk_json_check_limits(const char *text, size_t size, const char *what);

/* `what` names the text in messages. Whatever wk_json_format gives, wk_json_parse accepts. */
wk_status wk_json_parse(const char *text, size_t size, const char *what, json_t **json);
wk_status wk_json_format(wk_heap *heap, const json_t *json, const char *what, char **text,
                         size_t *size);

/* Jansson's json_unpack, for which a key that `format` does not name is an error. */
wk_status wk_json_unpack(json_t *json, const char *format, ...);

/* These take over `value`, also on failure; NULL stands for a failure to make it. */
wk_status wk_json_set(json_t *object, const char *key, json_t *value);
wk_status wk_json_append(json_t *array, json_t *value);

/* {"tag": value}, which takes over `value`; and that value back, or NULL for anything else. */
json_t *wk_json_tag(const char *tag, json_t *value);
json_t *wk_json_tagged(const json_t *json, const char *tag);

/* Any double: a real, or {"float": "nan"}, "inf" or "-inf". */
json_t *wk_json_of_float(double number);
bool wk_json_to_float(const json_t *json, double *number);

/* Any bytes: a string if they are UTF-8, or {"bytes": "hex digits"}. */
json_t *wk_json_of_bytes(const char *bytes, size_t size);

/* The number of bytes, or -1 for another kind of value. Copies them unless `to` is NULL. */
int64_t wk_json_to_bytes(const json_t *json, char *to);

json_t *wk_json_of_integers(int count, const int64_t *items);

/* Copies an array of integers that are not negative; false for anything else. */
bool wk_json_to_counts(const json_t *array, int64_t *counts);

/* The text of a string without a zero byte, or NULL. */
const char *wk_json_to_name(const json_t *json);

bool wk_is_utf8(const char *bytes, size_t size);

#endif
