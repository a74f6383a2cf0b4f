/* Tiles are turned in a buffer, so that both matrices are touched in runs of whole cache lines.
 * Runs that lie a power of two apart would otherwise push each other out of the cache. */
#include "tensor/transpose.h"

#include <string.h>

#include "base/status.h"

enum { TILE = WK_TRANSPOSED_TILE, RUN_BYTES = 4 * TILE, LINE = 64 };

typedef uint32_t four __attribute__((vector_size(16)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (four){__VA_ARGS__})
#endif

#define INLINED static inline __attribute__((always_inline))

INLINED four load(const char *from) {
  four v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINED void store(char *to, four v) { memcpy(to, &v, sizeof v); }

INLINED void turn_square(char *to, const char *from, int64_t step) {
  four a = load(from), b = load(from + step), c = load(from + 2 * step), d = load(from + 3 * step);
  four ab_low = PICK(a, b, 0, 4, 1, 5), ab_high = PICK(a, b, 2, 6, 3, 7);
  four cd_low = PICK(c, d, 0, 4, 1, 5), cd_high = PICK(c, d, 2, 6, 3, 7);
  store(to, PICK(ab_low, cd_low, 0, 1, 4, 5));
  store(to + RUN_BYTES, PICK(ab_low, cd_low, 2, 3, 6, 7));
  store(to + 2 * RUN_BYTES, PICK(ab_high, cd_high, 0, 1, 4, 5));
  store(to + 3 * RUN_BYTES, PICK(ab_high, cd_high, 2, 3, 6, 7));
}

INLINED void fetch(const char *run, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += LINE) __builtin_prefetch(run + at, 0, 2);
}

/* `next` is how far the following tile's source lies from this one's. */
INLINED void turn_tile(char *buffer, wk_transposition t, int64_t next, int size) {
  int64_t j = 0;
  for (; size == 4 && j + 4 <= t.from_runs; j += 4) {
    const char *from = t.from + j * t.from_step;
    for (int k = 0; next && k < 4; k++) fetch(from + k * t.from_step + next, t.to_runs * 4);
    int64_t i = 0;
    for (; i + 4 <= t.to_runs; i += 4)
      turn_square(buffer + i * RUN_BYTES + j * 4, from + i * 4, t.from_step);
    for (; i < t.to_runs; i++)
      for (int k = 0; k < 4; k++)
        memcpy(buffer + i * RUN_BYTES + (j + k) * 4, from + k * t.from_step + i * 4, 4);
  }
  for (; j < t.from_runs; j++)
    for (int64_t i = 0; i < t.to_runs; i++)
      memcpy(buffer + i * RUN_BYTES + j * size, t.from + j * t.from_step + i * size, size);
}

INLINED void transpose_sized(const wk_transposition *whole, int size) {
  _Alignas(LINE) char buffer[TILE * RUN_BYTES];
  int64_t width = RUN_BYTES / size;
  wk_transposition tile = *whole;
  for (int64_t i = 0; i < whole->to_runs; i += TILE) {
    tile.to_runs = wk_min(TILE, whole->to_runs - i);
    for (int64_t j = 0; j < whole->from_runs; j += width) {
      bool has_next = j + 2 * width <= whole->from_runs;
      tile.from_runs = wk_min(width, whole->from_runs - j);
      tile.from = whole->from + j * whole->from_step + i * size;
      turn_tile(buffer, tile, has_next ? width * whole->from_step : 0, size);
      for (int64_t k = 0; k < tile.to_runs; k++) {
        char *to = whole->to + (i + k) * whole->to_step + j * size;
        if (has_next) fetch(to + RUN_BYTES, RUN_BYTES);
        memcpy(to, buffer + k * RUN_BYTES, tile.from_runs * size);
      }
    }
  }
}

void wk_transpose(const wk_transposition *whole) {
  switch (whole->size) {
  case 1: transpose_sized(whole, 1); break;
  case 2: transpose_sized(whole, 2); break;
  case 4: transpose_sized(whole, 4); break;
  default: transpose_sized(whole, 8);
  }
}
