/* Single characters of UTF-8. */
#ifndef WK_IO_CHARACTERS_H
#define WK_IO_CHARACTERS_H

#include "base/status.h"

/* The size of the character that starts with this byte. */
static inline int wk_utf8_width(uint8_t lead) {
  return 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
}

/* The bytes that could begin one character: at least one, even if it could not. */
static inline int wk_utf8_measure(const uint8_t *bytes, int64_t left, bool *is_whole) {
  uint8_t lead = bytes[0];
  *is_whole = lead < 0x80;
  if (lead < 0xc2 || lead > 0xf4) return 1;
  /* These ranges leave out overlong forms, surrogates and what is past U+10FFFF. */
  uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  int width = wk_utf8_width(lead), size = 1;
  for (; size < width && size < left; size++, least = 0x80, most = 0xbf)
    if (bytes[size] < least || bytes[size] > most) break;
  *is_whole = size == width;
  return size;
}

static inline int wk_utf8_width_of_point(int32_t point) {
  return 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
}

/* Writes a character, and gives its size. */
static inline int wk_utf8_put(uint8_t *to, int32_t point) {
  int width = wk_utf8_width_of_point(point);
  for (int i = width - 1; i > 0; i--, point >>= 6) to[i] = 0x80 | (point & 0x3f);
  to[0] = width == 1 ? point : (0xf00 >> width & 0xff) | point;
  return width;
}

#endif
