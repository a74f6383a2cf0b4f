#include "io/messages.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { ESCAPE_SIZE = 4, SHOWN_END = 190 };

void wk_set_system_error(const char *action) { wk_set_error("%s: %s", action, strerror(errno)); }

static bool is_control(unsigned char byte) { return byte < ' ' || byte == 0x7f; }
static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }
static size_t shown_width(char byte) { return is_control(byte) ? ESCAPE_SIZE : 1; }

static char *append_escaped(char *to, const char *from, const char *end) {
  for (; from < end; from++) {
    if (is_control(*from))
      to += snprintf(to, ESCAPE_SIZE + 1, "\\x%02x", (unsigned char)*from);
    else
      *to++ = *from;
  }
  return to;
}

wk_excerpt wk_excerpt_of(const char *text, size_t length) {
  size_t head = 0, tail = length;
  for (size_t width = 0; head < length && width < SHOWN_END;) width += shown_width(text[head++]);
  for (size_t width = 0; tail > head && width < SHOWN_END;) width += shown_width(text[--tail]);
  if (head < tail) {
    while (head > 0 && continues_character(text[head])) head--;
    while (tail < length && continues_character(text[tail])) tail++;
  }
  wk_excerpt shown = {""};
  char *end = append_escaped(shown.text, text, text + head);
  if (head < tail) end = stpcpy(end, "...");
  append_escaped(end, text + tail, text + length);
  return shown;
}

wk_excerpt wk_excerpt_of_string(const char *text) { return wk_excerpt_of(text, strlen(text)); }

wk_status wk_about_file(const char *path, wk_status status) {
  if (status != WK_OK) wk_prefix_error("%s: ", WK_SHOWN(path));
  return status;
}
