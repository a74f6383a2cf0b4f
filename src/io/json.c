#include "io/json.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/float_mode.h"
#include "io/characters.h"
#include "io/source.h"

static const char HEX_DIGITS[] = "0123456789abcdef";

wk_status wk_json_check_limits(const char *text, size_t size, const char *what) {
  WK_EXPECT(size <= WK_JSON_MOST_BYTES, "%s takes %zu bytes; the limit is %d", what, size,
            WK_JSON_MOST_BYTES);
  int values = 0, level = 0;
  bool in_string = false;
  for (size_t i = 0; i < size; i++) {
    char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      i += c == '\\';
      continue;
    }
    bool opens = c == '[' || c == '{';
    values += opens || c == ',';
    level += opens - (c == ']' || c == '}');
    WK_EXPECT(level <= WK_JSON_MOST_LEVELS, "%s is nested deeper than the limit of %d levels", what,
              WK_JSON_MOST_LEVELS);
  }
  WK_EXPECT(values <= WK_JSON_MOST_VALUES, "%s has %d values; the limit is %d", what, values,
            WK_JSON_MOST_VALUES);
  return WK_OK;
}

/* Jansson mends a decimal mark of one byte, but not a longer one, as Pashto's. Only then is the
 * locale put aside, since jansson asks localeconv, whose answer all threads share. */
static size_t dump(const json_t *json, char *text, size_t room) {
  const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS;
  locale_t plain = strlen(nl_langinfo(RADIXCHAR)) > 1 ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
  locale_t hosts = uselocale(plain);
  size_t size = WK_IN_PLAIN_MODE(json_dumpb(json, text, room, flags));
  uselocale(hosts);
  if (plain) freelocale(plain);
  return size;
}

wk_status wk_json_format(wk_heap *heap, const json_t *json, const char *what, char **text,
                         size_t *size) {
  *size = dump(json, NULL, 0);
  *text = wk_alloc(heap, *size);
  if (!*text) return WK_ERR_MEMORY;
  bool whole = *size > 0 && dump(json, *text, *size) == *size;
  wk_status status = whole ? wk_json_check_limits(*text, *size, what) : wk_json_out_of_memory();
  if (status == WK_OK) return WK_OK;
  wk_free(*text);
  *text = NULL;
  return status;
}

wk_status wk_json_unpack(json_t *json, const char *format, ...) {
  json_error_t error;
  va_list targets;
  va_start(targets, format);
  errno = 0;
  int result = json_vunpack_ex(json, &error, JSON_STRICT, format, targets);
  va_end(targets);
  if (result == 0) return WK_OK;
  /* Jansson takes a key that it had no memory to note for one that is not known. */
  if (errno == ENOMEM) return wk_json_out_of_memory();
  const char *unknown = strstr(error.text, "left unpacked: ");
  WK_EXPECT(!unknown, "wick %s does not know the field%s", wk_version(), strchr(unknown, ':') + 1);
  return wk_fail(WK_ERR_FORMAT, "%s", error.text);
}

wk_status wk_json_set(json_t *object, const char *key, json_t *value) {
  return json_object_set_new(object, key, value) == 0 ? WK_OK : wk_json_out_of_memory();
}

wk_status wk_json_append(json_t *array, json_t *value) {
  return json_array_append_new(array, value) == 0 ? WK_OK : wk_json_out_of_memory();
}

json_t *wk_json_tag(const char *tag, json_t *value) {
  json_t *object = json_object();
  if (json_object_set_new(object, tag, value) == 0) return object;
  json_decref(object);
  return NULL;
}

json_t *wk_json_tagged(const json_t *json, const char *tag) {
  return json_object_size(json) == 1 ? json_object_get(json, tag) : NULL;
}

json_t *wk_json_of_float(double number) {
  if (isfinite(number)) return json_real(number);
  return wk_json_tag("float", json_string(isnan(number) ? "nan" : number > 0 ? "inf" : "-inf"));
}

bool wk_json_to_float(const json_t *json, double *number) {
  *number = json_real_value(json);
  const char *name = wk_json_to_name(wk_json_tagged(json, "float"));
  if (!name) return json_is_real(json);
  if (strcmp(name, "nan") == 0) *number = NAN;
  if (strcmp(name, "inf") == 0) *number = INFINITY;
  if (strcmp(name, "-inf") == 0) *number = -INFINITY;
  return !isfinite(*number);
}

bool wk_is_utf8(const char *bytes, size_t size) {
  bool is_whole = true;
  for (size_t at = 0; is_whole && at < size;)
    at += wk_utf8_measure((const uint8_t *)bytes + at, (int64_t)(size - at), &is_whole);
  return is_whole;
}

json_t *wk_json_of_bytes(const char *bytes, size_t size) {
  if (wk_is_utf8(bytes, size)) return json_stringn_nocheck(bytes, size);
  json_malloc_t allocate;
  json_free_t release;
  json_get_alloc_funcs(&allocate, &release);
  char *digits = allocate(2 * size + 1);
  if (!digits) return NULL;
  for (size_t i = 0; i < size; i++) {
    digits[2 * i] = HEX_DIGITS[(unsigned char)bytes[i] >> 4];
    digits[2 * i + 1] = HEX_DIGITS[bytes[i] & 15];
  }
  json_t *text = json_stringn(digits, 2 * size);
  release(digits);
  return wk_json_tag("bytes", text);
}

static int hex_value(char digit) { return (int)(strchr(HEX_DIGITS, digit) - HEX_DIGITS); }

int64_t wk_json_to_bytes(const json_t *json, char *to) {
  if (json_is_string(json)) {
    if (to) memcpy(to, json_string_value(json), json_string_length(json));
    return (int64_t)json_string_length(json);
  }
  const char *digits = wk_json_to_name(wk_json_tagged(json, "bytes"));
  if (!digits) return -1;
  size_t count = strspn(digits, HEX_DIGITS);
  if (digits[count] != '\0' || count % 2 != 0) return -1;
  for (size_t i = 0; to && i < count; i += 2)
    *to++ = (char)(hex_value(digits[i]) << 4 | hex_value(digits[i + 1]));
  return (int64_t)count / 2;
}

json_t *wk_json_of_integers(int count, const int64_t *items) {
  json_t *array = json_array();
  for (int i = 0; i < count; i++) {
    if (json_array_append_new(array, json_integer(items[i])) == 0) continue;
    json_decref(array);
    return NULL;
  }
  return array;
}

bool wk_json_to_counts(const json_t *array, int64_t *counts) {
  for (size_t i = 0; i < json_array_size(array); i++) {
    const json_t *item = json_array_get(array, i);
    counts[i] = json_integer_value(item);
    if (!json_is_integer(item) || counts[i] < 0) return false;
  }
  return json_is_array(array);
}

const char *wk_json_to_name(const json_t *json) {
  const char *text = json_string_value(json);
  return text && strlen(text) == json_string_length(json) ? text : NULL;
}
