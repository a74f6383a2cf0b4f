/* Text as bytes. All but wk_utf8_valid_size and wk_utf8_repair take the text to be valid UTF-8. */
#ifndef WK_TEXT_UTF8_H
#define WK_TEXT_UTF8_H

#include "base/heap.h"
#include "io/characters.h"

typedef struct wk_span {
  const uint8_t *bytes;
  int size;
} wk_span;

static inline wk_span wk_span_part(wk_span text, int start, int stop) {
  return (wk_span){text.bytes + start, stop - start};
}

static inline bool wk_utf8_continues(uint8_t byte) { return (byte & 0xc0) == 0x80; }

/* Reads the character at `*at`, and moves past it. */
static inline int32_t wk_utf8_next(wk_span text, int *at) {
  int32_t point = text.bytes[(*at)++];
  if (point < 0x80) return point;
  int width = wk_utf8_width(point);
  point &= 0x7f >> width;
  while (--width > 0) point = point << 6 | (text.bytes[(*at)++] & 0x3f);
  return point;
}

/* Reads the character before `*at`, and moves to its start. */
static inline int32_t wk_utf8_previous(wk_span text, int *at) {
  while (wk_utf8_continues(text.bytes[--*at])) continue;
  int start = *at;
  return wk_utf8_next(text, &start);
}

/* How many bytes from the start are whole, valid characters. */
int wk_utf8_valid_size(wk_span text);

/* Text that is being written; wk_free(bytes.items) ends it. */
typedef struct wk_text_buffer {
  wk_heap *heap;
  WK_ARRAY(uint8_t) bytes;
  int64_t *allowance; /* what may still be written, here and to the buffers that share it */
} wk_text_buffer;

static inline wk_span wk_span_of(const wk_text_buffer *buffer) {
  return (wk_span){buffer->bytes.items, buffer->bytes.count};
}

wk_status wk_text_append(wk_text_buffer *buffer, wk_span text);
wk_status wk_text_append_point(wk_text_buffer *buffer, int32_t point);

/* Appends any bytes, with U+FFFD for each broken character. */
wk_status wk_utf8_repair(wk_span bytes, wk_text_buffer *to);

/* Byte-level models spell each byte as a printable character. */
wk_status wk_spell_bytes(wk_span bytes, wk_text_buffer *to);

/* The reverse. Text that has any other character stands for itself. */
wk_status wk_unspell_bytes(wk_span text, wk_text_buffer *to);

#endif
