#include "text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/library.h"

#define FUNCTIONS(X)                                                                               \
  X(utf8proc_category)                                                                             \
  X(utf8proc_decompose_char)                                                                       \
  X(utf8proc_get_property)                                                                         \
  X(utf8proc_grapheme_break_stateful)                                                              \
  X(utf8proc_normalize_utf32)                                                                      \
  X(utf8proc_tolower)

static struct table { FUNCTIONS(WK_LIBRARY_MEMBER) } lib;

wk_status wk_unicode_load(void) {
#define SYMBOL(name) WK_LIBRARY_SYMBOL(struct table, name)
  static const wk_symbol SYMBOLS[] = {FUNCTIONS(SYMBOL)};
  /* Versions 2 and 3 differ only in later fields of a character's properties, which are not read.
   */
  static wk_library library = {
      .title = "utf8proc",
      .packages = "libutf8proc2 or utf8proc",
      .files = {"libutf8proc.so.2", "libutf8proc.so.3", "libutf8proc.dylib"},
      .symbols = SYMBOLS,
      .symbol_count = WK_LENGTH(SYMBOLS),
      .table = &lib,
  };
  return wk_library_load(&library);
}

static bool is_among(int32_t point, int32_t first, int32_t last) {
  return point >= first && point <= last;
}

bool wk_is_space(int32_t point) {
  if (is_among(point, '\t', '\r') || point == 0x85) return true;
  return is_among(lib.utf8proc_category(point), UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool wk_is_in_word(int32_t point) {
  utf8proc_category_t category = lib.utf8proc_category(point);
  /* Letters, marks, decimal digits and letter-like numbers; connectors; joiners; framed letters. */
  return is_among(category, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_among(point, 0x200c, 0x200d) ||
         is_among(point, 0x24b6, 0x24e9) || is_among(point, 0x1f130, 0x1f149) ||
         is_among(point, 0x1f150, 0x1f169) || is_among(point, 0x1f170, 0x1f189);
}

int wk_grapheme_end(wk_span text, int at) {
  int32_t state = 0, last = wk_utf8_next(text, &at);
  for (int next = at; at < text.size; at = next) {
    int32_t point = wk_utf8_next(text, &next);
    if (lib.utf8proc_grapheme_break_stateful(last, point, &state)) break;
    last = point;
  }
  return at;
}

wk_status wk_lowercase(wk_span text, wk_text_buffer *to) {
  enum { CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307 };
  for (int at = 0; at < text.size;) {
    int32_t point = wk_utf8_next(text, &at);
    WK_TRY(wk_text_append_point(to, lib.utf8proc_tolower(point)));
    if (point == CAPITAL_I_WITH_DOT) WK_TRY(wk_text_append_point(to, DOT_ABOVE));
  }
  return WK_OK;
}

/* Characters that may combine with each other, and room to sort their marks. */
typedef struct cluster {
  WK_ARRAY(int32_t) points;
  WK_ARRAY(uint64_t) keys;
} cluster;

enum { LONGEST_DECOMPOSITION = 18, POINT_BITS = 21, PLACE_BITS = 32 };

static int combining_class(int32_t point) {
  return lib.utf8proc_get_property(point)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* utf8proc's own sort takes quadratic time on a long run of marks. */
static wk_status order_marks(wk_heap *heap, cluster *c) {
  for (int at = 0; at < c->points.count; at++) {
    int32_t *marks = c->points.items + at;
    c->keys.count = 0;
    for (uint64_t rank; at < c->points.count && (rank = combining_class(c->points.items[at])); at++)
      WK_TRY(WK_PUSH(heap, c->keys, (rank << PLACE_BITS | at) << POINT_BITS | c->points.items[at]));
    if (c->keys.count < 2) continue;
    qsort(c->keys.items, c->keys.count, sizeof *c->keys.items, compare_keys);
    for (int i = 0; i < c->keys.count; i++) marks[i] = c->keys.items[i] & ((1 << POINT_BITS) - 1);
  }
  return WK_OK;
}

static wk_status write_cluster(cluster *c, wk_normal_form form, wk_text_buffer *to) {
  int count = c->points.count;
  if (count > 1) WK_TRY(order_marks(to->heap, c));
  if (count > 1 && (form == WK_NFC || form == WK_NFKC))
    count =
        lib.utf8proc_normalize_utf32(c->points.items, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (int i = 0; i < count; i++) WK_TRY(wk_text_append_point(to, c->points.items[i]));
  c->points.count = 0;
  return WK_OK;
}

static wk_status normalize(wk_span text, wk_normal_form form, cluster *c, wk_text_buffer *to) {
  /* utf8proc would swallow this vowel after a syllable. Like ASCII, it joins nothing before it. */
  enum { JUNGSEONG_O_YAE = 0x11a7 };
  utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form >= WK_NFKD ? UTF8PROC_COMPAT : 0);
  for (int at = 0; at < text.size;) {
    int32_t point = wk_utf8_next(text, &at);
    if (point < 0x80 || point == JUNGSEONG_O_YAE) WK_TRY(write_cluster(c, form, to));
    WK_TRY(WK_RESERVE(to->heap, c->points, LONGEST_DECOMPOSITION));
    int unused = 0;
    int64_t count = lib.utf8proc_decompose_char(point, c->points.items + c->points.count,
                                                LONGEST_DECOMPOSITION, options, &unused);
    WK_REQUIRE(count >= 0 && count <= LONGEST_DECOMPOSITION, "cannot decompose U+%04X", point);
    c->points.count += count;
  }
  return write_cluster(c, form, to);
}

wk_status wk_normalize(wk_span text, wk_normal_form form, wk_text_buffer *to) {
  cluster c = {0};
  wk_status status = normalize(text, form, &c, to);
  wk_free(c.points.items);
  wk_free(c.keys.items);
  return status;
}
