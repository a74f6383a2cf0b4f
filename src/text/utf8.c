#include "text/utf8.h"

#include <string.h>

enum { REPLACEMENT_CHARACTER = 0xfffd, SOFT_HYPHEN = 0xad };

int wk_utf8_valid_size(wk_span text) {
  for (int at = 0; at < text.size;) {
    bool is_whole;
    int size = wk_utf8_measure(text.bytes + at, text.size - at, &is_whole);
    if (!is_whole) return at;
    at += size;
  }
  return text.size;
}

static wk_status make_room(wk_text_buffer *buffer, int size) {
  if (buffer->allowance && (*buffer->allowance -= size) < 0)
    return wk_fail(WK_ERR_FORMAT, "the tokenizer's rules make the text absurdly long");
  if (size <= buffer->bytes.capacity - buffer->bytes.count) return WK_OK;
  return WK_RESERVE(buffer->heap, buffer->bytes, size);
}

wk_status wk_text_append(wk_text_buffer *buffer, wk_span text) {
  if (text.size == 0) return WK_OK;
  WK_TRY(make_room(buffer, text.size));
  memcpy(buffer->bytes.items + buffer->bytes.count, text.bytes, text.size);
  buffer->bytes.count += text.size;
  return WK_OK;
}

wk_status wk_text_append_point(wk_text_buffer *buffer, int32_t point) {
  WK_TRY(make_room(buffer, wk_utf8_width_of_point(point)));
  buffer->bytes.count += wk_utf8_put(buffer->bytes.items + buffer->bytes.count, point);
  return WK_OK;
}

wk_status wk_utf8_repair(wk_span bytes, wk_text_buffer *to) {
  for (;;) {
    int valid = wk_utf8_valid_size(bytes);
    WK_TRY(wk_text_append(to, wk_span_part(bytes, 0, valid)));
    if (valid == bytes.size) return WK_OK;
    WK_TRY(wk_text_append_point(to, REPLACEMENT_CHARACTER));
    bool is_whole;
    int broken = wk_utf8_measure(bytes.bytes + valid, bytes.size - valid, &is_whole);
    bytes = wk_span_part(bytes, valid + broken, bytes.size);
  }
}

/* Printable Latin-1 stands for itself. The other bytes take, in order, U+0100 and what follows. */
enum { FOR_LOW_BYTES = 0x100, FOR_MIDDLE_BYTES = 0x121, FOR_SOFT_HYPHEN = 0x143 };

static int32_t point_of_byte(int byte) {
  if (byte <= ' ') return FOR_LOW_BYTES + byte;
  if (byte >= 0x7f && byte <= 0xa0) return FOR_MIDDLE_BYTES + byte - 0x7f;
  return byte == SOFT_HYPHEN ? FOR_SOFT_HYPHEN : byte;
}

static int byte_of_point(int32_t point) {
  if (point < FOR_LOW_BYTES) return point_of_byte(point) == point ? point : -1;
  if (point < FOR_MIDDLE_BYTES) return point - FOR_LOW_BYTES;
  if (point < FOR_SOFT_HYPHEN) return point - FOR_MIDDLE_BYTES + 0x7f;
  return point == FOR_SOFT_HYPHEN ? SOFT_HYPHEN : -1;
}

wk_status wk_spell_bytes(wk_span bytes, wk_text_buffer *to) {
  for (int i = 0; i < bytes.size; i++)
    WK_TRY(wk_text_append_point(to, point_of_byte(bytes.bytes[i])));
  return WK_OK;
}

wk_status wk_unspell_bytes(wk_span text, wk_text_buffer *to) {
  int start = to->bytes.count;
  WK_TRY(make_room(to, text.size));
  for (int at = 0; at < text.size;) {
    int byte = byte_of_point(wk_utf8_next(text, &at));
    if (byte < 0) {
      to->bytes.count = start;
      return wk_text_append(to, text);
    }
    to->bytes.items[to->bytes.count++] = byte;
  }
  return WK_OK;
}
