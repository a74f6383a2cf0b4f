#include "io/digest.h"

#include <stdio.h>
#include <string.h>

/* The first bits of the fractions of the cube roots of the first primes. */
static const uint32_t ROUND_KEYS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

wk_digest wk_digest_start(bool is_sha1) {
  if (is_sha1)
    return (wk_digest){.is_sha1 = true,
                       .state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
  return (wk_digest){.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                               0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

static uint32_t right(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }
static uint32_t left(uint32_t word, int bits) { return right(word, 32 - bits); }
static uint32_t choice(uint32_t x, uint32_t y, uint32_t z) { return z ^ (x & (y ^ z)); }
static uint32_t majority(uint32_t x, uint32_t y, uint32_t z) { return (x & y) | (z & (x | y)); }

static void sha256_rounds(uint32_t *state, uint32_t *w) {
  for (int i = 16; i < 64; i++)
    w[i] = w[i - 16] + (right(w[i - 15], 7) ^ right(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
           (right(w[i - 2], 17) ^ right(w[i - 2], 19) ^ w[i - 2] >> 10);
  uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
  uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
  for (int i = 0; i < 64; i++) {
    uint32_t first =
        h + (right(e, 6) ^ right(e, 11) ^ right(e, 25)) + choice(e, f, g) + ROUND_KEYS[i] + w[i];
    uint32_t second = (right(a, 2) ^ right(a, 13) ^ right(a, 22)) + majority(a, b, c);
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static void sha1_rounds(uint32_t *state, uint32_t *w) {
  for (int i = 16; i < 80; i++) w[i] = left(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
  for (int i = 0; i < 80; i++) {
    uint32_t mixed = i < 20   ? choice(b, c, d) + 0x5a827999
                     : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                     : i < 60 ? majority(b, c, d) + 0x8f1bbcdc
                              : (b ^ c ^ d) + 0xca62c1d6;
    uint32_t next = left(a, 5) + mixed + e + w[i];
    e = d, d = c, c = left(b, 30), b = a, a = next;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void absorb(wk_digest *digest) {
  uint32_t words[80];
  const uint8_t *b = digest->block;
  for (int i = 0; i < 16; i++, b += 4)
    words[i] = (uint32_t)b[0] << 24 | b[1] << 16 | b[2] << 8 | b[3];
  (digest->is_sha1 ? sha1_rounds : sha256_rounds)(digest->state, words);
}

void wk_digest_add(wk_digest *digest, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    size_t used = digest->size % WK_DIGEST_BLOCK, room = WK_DIGEST_BLOCK - used;
    size_t count = size - done < room ? size - done : room;
    memcpy(digest->block + used, (const uint8_t *)bytes + done, count);
    digest->size += count;
    done += count;
    if (count == room) absorb(digest);
  }
}

void wk_digest_text(wk_digest digest, char text[WK_DIGEST_TEXT_SIZE]) {
  uint8_t bits[8];
  for (int i = 0; i < 8; i++) bits[i] = (digest.size * 8) >> (56 - 8 * i) & UINT8_MAX;
  wk_digest_add(&digest, "\x80", 1);
  while (digest.size % WK_DIGEST_BLOCK != WK_DIGEST_BLOCK - sizeof bits)
    wk_digest_add(&digest, "", 1);
  wk_digest_add(&digest, bits, sizeof bits);
  for (int i = 0; i < (digest.is_sha1 ? 5 : 8); i++)
    text += snprintf(text, 9, "%08x", digest.state[i]);
}
