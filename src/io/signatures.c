#include "io/signatures.h"

#include <stdbool.h>
#include <string.h>

#include "base/status.h"

#define SIGNATURE(bytes, name)                                                                     \
  { bytes, sizeof(bytes) - 1, name }

/* A question mark stands for any byte, and the first match wins. */
static const struct {
  const char *bytes;
  int64_t size;
  const char *name;
} SIGNATURES[] = {
    SIGNATURE("????\0\0\0\0{", "a wick or safetensors file"),
    SIGNATURE("PK\3\4", "a zip archive, such as a PyTorch checkpoint or a NumPy .npz file"),
    SIGNATURE("\x1f\x8b\x08", "a gzip file, which must be unpacked first"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
    SIGNATURE("\x80\x02\x8a\x0a", "a PyTorch checkpoint of the old kind"),
    SIGNATURE("\x80\x04\x95", "a Python pickle"),
    SIGNATURE("\x80\x05\x95", "a Python pickle"),
    SIGNATURE("\x93NUMPY", "a NumPy .npy file"),
    SIGNATURE("\x89HDF", "an HDF5 file"),
    SIGNATURE("GGUF", "a GGUF model"),
    SIGNATURE("\0\0\x08\x01", "an IDX file; read it with wick.io.read_idx"),
    SIGNATURE("\0\0\x08\x03", "an IDX file; read it with wick.io.read_idx"),
    SIGNATURE("\x89PNG\r\n\x1a\n", "a PNG image"),
    SIGNATURE("\x89PNG????", "a PNG whose line ends were converted, as if it were text"),
    SIGNATURE("\xff\xd8\xff", "a JPEG image"),
    SIGNATURE("GIF8?a", "a GIF image"),
    SIGNATURE("RIFF????WEBP", "a WebP image"),
    SIGNATURE("????ftypavi", "an AVIF image"),
    SIGNATURE("????ftyphe", "a HEIC image"),
    SIGNATURE("????ftypm?f1", "a HEIF image"),
    SIGNATURE("????ftypcrx", "a camera's raw image"),
    SIGNATURE("????ftyp", "a video"),
    SIGNATURE("II?\0", "a TIFF image, or a camera's raw one"),
    SIGNATURE("MM\0?", "a TIFF image, or a camera's raw one"),
    SIGNATURE("BM????\0\0\0\0", "a BMP image"),
    SIGNATURE("\xff\x0a", "a JPEG XL image"),
    SIGNATURE("\0\0\0\x0cJXL ", "a JPEG XL image"),
    SIGNATURE("\0\0\0\x0cjP  ", "a JPEG 2000 image"),
    SIGNATURE("\xff\x4f\xff\x51", "a JPEG 2000 image"),
    SIGNATURE("\0\0\1\0", "an ICO icon"),
    SIGNATURE("8BPS", "a Photoshop image"),
    SIGNATURE("v/1\1", "an OpenEXR image"),
    SIGNATURE("qoif", "a QOI image"),
    SIGNATURE("P?\n", "a Netpbm image"),
    SIGNATURE("%PDF-", "a PDF document"),
    SIGNATURE("data:image/", "a data URL, whose Base64 must be decoded first"),
};

static const char *match_signature(const unsigned char *start, int64_t size) {
  for (int i = 0; i < WK_LENGTH(SIGNATURES); i++) {
    const char *bytes = SIGNATURES[i].bytes;
    bool matches = size >= SIGNATURES[i].size;
    for (int64_t at = 0; matches && at < SIGNATURES[i].size; at++)
      matches = bytes[at] == '?' || (unsigned char)bytes[at] == start[at];
    if (matches) return SIGNATURES[i].name;
  }
  return NULL;
}

/* The first visible ASCII character, which passes over a byte order mark; 0 if it is no text. */
static int first_character(const unsigned char *start, int64_t size) {
  int first = 0;
  for (int64_t i = 0; i < size; i++) {
    bool is_space = start[i] == ' ' || start[i] == '\n' || start[i] == '\r' || start[i] == '\t';
    if (!is_space && (start[i] < ' ' || start[i] == 0x7f)) return 0;
    if (!first && !is_space && start[i] < 0x80) first = start[i];
  }
  return first;
}

const char *wk_guess_non_json(const unsigned char *start, int64_t size) {
  size = wk_min(size, WK_SIGNATURE_SIZE);
  const char *name = match_signature(start, size);
  if (name || first_character(start, size) != '<') return name;
  bool is_svg = memmem(start, size, "<svg", strlen("<svg")) != NULL;
  return is_svg ? "an SVG drawing" : "an HTML page, such as a failed download leaves";
}

const char *wk_guess_format(const unsigned char *start, int64_t size) {
  const char *name = wk_guess_non_json(start, size);
  if (name) return name;
  int first = first_character(start, wk_min(size, WK_SIGNATURE_SIZE));
  return first == '{' ? "JSON text" : first ? "text" : NULL;
}
