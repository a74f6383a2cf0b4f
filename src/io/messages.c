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

#define SIGNATURE(bytes, name)                                                                     \
  { bytes, sizeof(bytes) - 1, name }

static const struct {
  const char *bytes;
  int64_t size;
  const char *name;
} SIGNATURES[] = {
    SIGNATURE("PK\3\4", "a zip archive, such as a PyTorch checkpoint or a NumPy .npz file"),
    SIGNATURE("\x1f\x8b\x08", "a gzip file, which must be unpacked first"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
    SIGNATURE("\x80\x02\x8a\x0a", "a PyTorch checkpoint of the old kind"),
    SIGNATURE("\x80\x04\x95", "a Python pickle"),
    SIGNATURE("\x80\x05\x95", "a Python pickle"),
    SIGNATURE("\x93NUMPY", "a NumPy .npy file"),
    SIGNATURE("\x89HDF", "an HDF5 file"),
    SIGNATURE("GGUF", "a GGUF model"),
    SIGNATURE("\x89PNG", "a PNG image"),
    SIGNATURE("\xff\xd8\xff", "a JPEG image"),
    SIGNATURE("\0\0\x08\x01", "an IDX file; read it with wick.io.read_idx"),
    SIGNATURE("\0\0\x08\x03", "an IDX file; read it with wick.io.read_idx"),
};

static const char *guess_text(const unsigned char *start, int64_t size) {
  int first = 0;
  for (int64_t i = 0; i < size; i++) {
    bool is_space = start[i] == ' ' || start[i] == '\n' || start[i] == '\r' || start[i] == '\t';
    if (!is_space && is_control(start[i])) return NULL;
    if (!first && !is_space && start[i] < 0x80) first = start[i];
  }
  if (first == '<') return "an HTML page, such as a failed download leaves";
  return first == '{' ? "JSON text" : first ? "text" : NULL;
}

const char *wk_guess_format(const unsigned char *start, int64_t size) {
  for (int i = 0; i < WK_LENGTH(SIGNATURES); i++)
    if (size >= SIGNATURES[i].size && memcmp(start, SIGNATURES[i].bytes, SIGNATURES[i].size) == 0)
      return SIGNATURES[i].name;
  return guess_text(start, wk_min(size, WK_SIGNATURE_SIZE));
}
