/* Text into jansson's values. Its own parser goes on when malloc fails, and then drops characters
 * from names and numbers or reads past its buffer. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "io/characters.h"
#include "io/json.h"
#include "io/messages.h"
#include "io/source.h"

typedef struct parser {
  const char *what;
  const uint8_t *start, *next, *end;
  char *spare; /* room for the rest of the text, after the keys of the objects that are open */
  locale_t plain_locale;
} parser;

static wk_status damaged(const parser *p, const char *cause) {
  return wk_fail(WK_ERR_FORMAT, "%s is damaged at byte %td: %s", p->what, p->next - p->start,
                 p->next < p->end ? cause : "it ends early");
}

static int peek(const parser *p) { return p->next < p->end ? *p->next : -1; }

static bool take(parser *p, char wanted) {
  bool is_there = peek(p) == wanted;
  p->next += is_there;
  return is_there;
}

static void skip_space(parser *p) {
  while (take(p, ' ') || take(p, '\n') || take(p, '\r') || take(p, '\t')) continue;
}

static bool take_mark(parser *p, char wanted) {
  skip_space(p);
  return take(p, wanted);
}

static bool take_word(parser *p, const char *word) {
  size_t size = strlen(word);
  bool is_there = size <= (size_t)(p->end - p->next) && memcmp(p->next, word, size) == 0;
  if (is_there) p->next += size;
  return is_there;
}

static bool take_digits(parser *p) {
  const uint8_t *first = p->next;
  while (peek(p) >= '0' && peek(p) <= '9') p->next++;
  return p->next > first;
}

/* Four hexadecimal digits, or -1. */
static int32_t take_unit(parser *p) {
  char digits[5] = "";
  memcpy(digits, p->next, wk_min(p->end - p->next, 4));
  if (strspn(digits, "0123456789abcdefABCDEF") < 4) return -1;
  p->next += 4;
  return (int32_t)strtol(digits, NULL, 16);
}

/* The character that a backslash has begun, or -1. */
static int32_t take_escape(parser *p) {
  enum { HIGH = 0xd800, LOW = 0xdc00, PAST_LOW = 0xe000 };
  static const char LETTERS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
  for (int i = 0; LETTERS[i]; i++)
    if (take(p, LETTERS[i])) return MEANINGS[i];
  int32_t first = take(p, 'u') ? take_unit(p) : -1;
  if (first < HIGH || first >= PAST_LOW) return first;
  int32_t second = first < LOW && take_word(p, "\\u") ? take_unit(p) : -1;
  return second >= LOW && second < PAST_LOW ? 0x10000 + ((first - HIGH) << 10) + second - LOW : -1;
}

/* Leaves what follows an opening quote in `spare`, with a zero after it. */
static wk_status read_string(parser *p, size_t *size) {
  uint8_t *to = (uint8_t *)p->spare;
  while (!take(p, '"')) {
    if (peek(p) < ' ') return damaged(p, "a string has a control character");
    if (take(p, '\\')) {
      int32_t point = take_escape(p);
      if (point < 0) return damaged(p, "a string has an invalid escape");
      to += wk_utf8_put(to, point);
      continue;
    }
    bool is_whole;
    int width = wk_utf8_measure(p->next, p->end - p->next, &is_whole);
    if (!is_whole) return damaged(p, "a string is not UTF-8");
    while (width-- > 0) *to++ = *p->next++;
  }
  *to = '\0';
  *size = (char *)to - p->spare;
  return WK_OK;
}

static wk_status read_number(parser *p, json_t **json) {
  const uint8_t *first = p->next;
  take(p, '-');
  if (!take(p, '0') && !take_digits(p)) return damaged(p, "expected a value");
  const uint8_t *end_of_whole = p->next;
  if (take(p, '.') && !take_digits(p)) return damaged(p, "expected a digit");
  if (take(p, 'e') || take(p, 'E')) {
    if (!take(p, '+')) take(p, '-');
    if (!take_digits(p)) return damaged(p, "expected a digit");
  }
  memcpy(p->spare, first, p->next - first);
  p->spare[p->next - first] = '\0';
  if (p->next == end_of_whole) {
    errno = 0;
    long long whole = strtoll(p->spare, NULL, 10);
    if (errno != ERANGE) return *json = json_integer(whole), WK_OK;
  } else {
    double real = strtod_l(p->spare, NULL, p->plain_locale);
    if (isfinite(real)) return *json = json_real(real), WK_OK;
  }
  p->next = first;
  return damaged(p, "a number is too large");
}

static wk_status read_value(parser *p, json_t **json);

static wk_status read_item(parser *p, json_t *array) {
  json_t *item;
  WK_TRY(read_value(p, &item));
  return wk_json_append(array, item);
}

static wk_status read_member(parser *p, json_t *object) {
  if (!take_mark(p, '"')) return damaged(p, "expected a key in quotes");
  char *key = p->spare;
  size_t size;
  WK_TRY(read_string(p, &size));
  if (strlen(key) < size) return damaged(p, "a key has a zero byte");
  WK_EXPECT(!json_object_get(object, key), "%s is damaged at byte %td: duplicate object key \"%s\"",
            p->what, p->next - p->start, WK_SHOWN(key));
  if (!take_mark(p, ':')) return damaged(p, "expected ':'");
  json_t *value;
  p->spare += size + 1;
  WK_TRY(read_value(p, &value));
  p->spare = key;
  return json_object_set_new_nocheck(object, key, value) == 0 ? WK_OK : wk_json_out_of_memory();
}

static wk_status read_contents(parser *p, json_t *container) {
  bool is_array = json_is_array(container);
  char closer = is_array ? ']' : '}';
  if (take_mark(p, closer)) return WK_OK;
  do WK_TRY(is_array ? read_item(p, container) : read_member(p, container));
  while (take_mark(p, ','));
  if (take(p, closer)) return WK_OK;
  return damaged(p, is_array ? "expected ',' or ']'" : "expected ',' or '}'");
}

/* Gives a container empty, and NULL for want of memory. */
static wk_status begin_value(parser *p, json_t **json) {
  size_t size;
  if (take_mark(p, '"')) {
    WK_TRY(read_string(p, &size));
    *json = json_stringn_nocheck(p->spare, size);
  } else if (take(p, '['))
    *json = json_array();
  else if (take(p, '{'))
    *json = json_object();
  else if (take_word(p, "true"))
    *json = json_true();
  else if (take_word(p, "false"))
    *json = json_false();
  else if (take_word(p, "null"))
    *json = json_null();
  else
    return read_number(p, json);
  return WK_OK;
}

static wk_status read_value(parser *p, json_t **json) {
  WK_TRY(begin_value(p, json));
  if (!*json) return wk_json_out_of_memory();
  wk_status status =
      json_is_array(*json) || json_is_object(*json) ? read_contents(p, *json) : WK_OK;
  if (status != WK_OK) json_decref(*json);
  return status;
}

static wk_status read_whole(parser *p, json_t **json) {
  json_t *value;
  WK_TRY(read_value(p, &value));
  skip_space(p);
  if (p->next == p->end) return *json = value, WK_OK;
  json_decref(value);
  return damaged(p, "expected the end");
}

wk_status wk_json_parse(const char *text, size_t size, const char *what, json_t **json) {
  *json = NULL;
  WK_TRY(wk_json_check_limits(text, size, what)); /* which bounds the recursion */
  const uint8_t *start = (const uint8_t *)text;
  char *spare = malloc(size + 1);
  parser p = {what, start, start, start + size, spare, newlocale(LC_ALL_MASK, "C", (locale_t)0)};
  wk_status status =
      spare && p.plain_locale ? WK_IN_PLAIN_MODE(read_whole(&p, json)) : wk_json_out_of_memory();
  if (p.plain_locale) freelocale(p.plain_locale);
  free(spare);
  return status;
}
