/* SHA-256 and SHA-1, as FIPS 180-4 defines them. */
#ifndef WK_IO_DIGEST_H
#define WK_IO_DIGEST_H

#include "base/status.h"

enum { WK_DIGEST_BLOCK = 64, WK_DIGEST_TEXT_SIZE = 65 };

typedef struct wk_digest {
  bool is_sha1;
  uint32_t state[8];
  uint64_t size;
  uint8_t block[WK_DIGEST_BLOCK];
} wk_digest;

wk_digest wk_digest_start(bool is_sha1);
void wk_digest_add(wk_digest *digest, const void *bytes, size_t size);

/* The digest of the bytes so far, in lower-case hexadecimal. */
void wk_digest_text(wk_digest digest, char text[WK_DIGEST_TEXT_SIZE]);

#endif
