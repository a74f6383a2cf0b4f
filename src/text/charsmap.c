#include "text/charsmap.h"

#include <string.h>

#include "io/source.h"
#include "text/unicode.h"

/* The reference library looks up a cluster of up to this many bytes whole, and others by character.
 */
enum { LONGEST_CLUSTER = 5, UNIT_SIZE = 4 };

static uint32_t number_at(const uint8_t *bytes) {
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static wk_span strings_of(wk_span table) {
  return wk_span_part(table, UNIT_SIZE + (int)number_at(table.bytes), table.size);
}

wk_status wk_charsmap_read(wk_span base64, wk_text_buffer *table) {
  static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  uint32_t bits = 0;
  for (int i = 0; i < base64.size && base64.bytes[i] != '='; i++) {
    const char *digit = memchr(DIGITS, base64.bytes[i], sizeof DIGITS - 1);
    WK_EXPECT(digit, "precompiled_charsmap is not base64");
    bits = bits << 6 | (digit - DIGITS);
    if (i % 4) WK_TRY(WK_PUSH(table->heap, table->bytes, bits >> 2 * (3 - i % 4) & 0xff));
  }
  wk_span read = wk_span_of(table);
  WK_EXPECT(read.size >= UNIT_SIZE && number_at(read.bytes) <= (uint32_t)read.size - UNIT_SIZE,
            "precompiled_charsmap is truncated");
  WK_EXPECT(wk_utf8_valid_size(strings_of(read)) == strings_of(read).size,
            "the strings of precompiled_charsmap are not UTF-8");
  return WK_OK;
}

/* Past the end there is a unit that no byte leads to. */
static uint32_t unit_at(wk_span table, uint32_t index) {
  if (index >= number_at(table.bytes) / UNIT_SIZE) return UINT32_MAX;
  return number_at(table.bytes + UNIT_SIZE * (index + 1));
}

static uint32_t offset_of(uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); }

/* Finds the replacement for the shortest start of `key` that has one. */
static bool look_up(wk_span table, wk_span key, wk_span *replacement) {
  const uint32_t IS_VALUE = UINT32_C(1) << 31, HAS_LEAF = 0x100;
  uint32_t index = offset_of(unit_at(table, 0));
  for (int i = 0; i < key.size && key.bytes[i]; i++) {
    uint32_t unit = unit_at(table, index ^ key.bytes[i]);
    if ((unit & (IS_VALUE | 0xff)) != key.bytes[i]) return false;
    index ^= key.bytes[i] ^ offset_of(unit);
    if (!(unit & HAS_LEAF)) continue;
    wk_span strings = strings_of(table);
    int start = (int)(unit_at(table, index) & ~IS_VALUE);
    if (start >= strings.size || wk_utf8_continues(strings.bytes[start])) return false;
    int size = (int)strnlen((const char *)strings.bytes + start, strings.size - start);
    *replacement = wk_span_part(strings, start, start + size);
    return true;
  }
  return false;
}

wk_status wk_charsmap_apply(wk_span table, wk_span text, wk_text_buffer *to) {
  for (int at = 0, end; at < text.size; at = end) {
    end = wk_grapheme_end(text, at);
    wk_span part = wk_span_part(text, at, end);
    if (part.size <= LONGEST_CLUSTER && look_up(table, part, &part)) {
      WK_TRY(wk_text_append(to, part));
      continue;
    }
    for (int next; at < end; at = next) {
      next = at + wk_utf8_width(text.bytes[at]);
      part = wk_span_part(text, at, next);
      look_up(table, part, &part);
      WK_TRY(wk_text_append(to, part));
    }
  }
  return WK_OK;
}
