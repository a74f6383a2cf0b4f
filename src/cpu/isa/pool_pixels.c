/* Pooling of channels-last images. */
#include <math.h>

#include "cpu/isa/maxima.h"
#include "cpu/pool_kernels.h"

enum { PIXEL_VECTORS = 4, PIXEL_CHANNELS = PIXEL_VECTORS * VEC_LANES, SHORT_SUM = 16 };

/* Each of the vectors has `count` channels. */
VEC_INLINE void max_vectors(const wk_pool_window *w, int64_t at, int vectors, int count,
                            float *output) {
  vec best[PIXEL_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) best[v] = vec_splat(-INFINITY);
  for (int64_t y = 0; y < w->rows; y++) {
    for (int64_t x = 0; x < w->columns; x++) {
      const float *pixel = w->first + y * w->row_step + x * w->column_step + at;
      UNROLLED for (int v = 0; v < vectors; v++) {
        best[v] = better(load_some(pixel + v * VEC_LANES, count), best[v]);
      }
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    vec_store_part(output + at + v * VEC_LANES, best[v], count);
  }
}

void WK_ISA_SYMBOL(wk_max_pixels)(const wk_pool_window *window, float *output) {
  int64_t at = 0, channels = window->channels;
  for (; at + PIXEL_CHANNELS <= channels; at += PIXEL_CHANNELS)
    max_vectors(window, at, PIXEL_VECTORS, VEC_LANES, output);
  for (; at < channels; at += VEC_LANES)
    max_vectors(window, at, 1, (int)wk_min(VEC_LANES, channels - at), output);
}

typedef double wide_vec __attribute__((vector_size(8 * VEC_LANES)));

/* A few columns of a row are summed in float32, and those sums in float64. */
VEC_INLINE void average_vectors(const wk_pool_window *w, int64_t at, int vectors, int count,
                                double divisor, float *output) {
  wide_vec totals[PIXEL_VECTORS] = {0};
  for (int64_t y = 0; y < w->rows; y++) {
    for (int64_t first = 0; first < w->columns; first += SHORT_SUM) {
      vec sums[PIXEL_VECTORS] = {0};
      for (int64_t x = first; x < wk_min(first + SHORT_SUM, w->columns); x++) {
        const float *pixel = w->first + y * w->row_step + x * w->column_step + at;
        UNROLLED for (int v = 0; v < vectors; v++) sums[v] +=
            load_some(pixel + v * VEC_LANES, count);
      }
      UNROLLED for (int v = 0; v < vectors; v++) totals[v] +=
          __builtin_convertvector(sums[v], wide_vec);
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    vec_store_part(output + at + v * VEC_LANES, __builtin_convertvector(totals[v] / divisor, vec),
                   count);
  }
}

void WK_ISA_SYMBOL(wk_average_pixels)(const wk_pool_window *window, double divisor, float *output) {
  int64_t at = 0, channels = window->channels;
  for (; at + PIXEL_CHANNELS <= channels; at += PIXEL_CHANNELS)
    average_vectors(window, at, PIXEL_VECTORS, VEC_LANES, divisor, output);
  for (; at < channels; at += VEC_LANES)
    average_vectors(window, at, 1, (int)wk_min(VEC_LANES, channels - at), divisor, output);
}

/* ---- Windows of 2 by 2, whose corners are numbered in reading order ---- */

typedef uint8_t vec_bytes __attribute__((vector_size(VEC_LANES)));

VEC_INLINE void copy_bytes(void *to, const void *from, int64_t left) {
  if (left >= VEC_LANES)
    memcpy(to, from, VEC_LANES);
  else
    memcpy(to, from, left);
}

void WK_ISA_SYMBOL(wk_halve_pixels)(wk_pixel_pairs rows) {
  int64_t pitch = rows.pitch, down = 2 * rows.width * pitch;
  for (int64_t pair = 0, window = 0; pair < rows.pairs; pair++) {
    const float *top = rows.pixels + 2 * pair * down;
    for (int64_t x = 0; x < rows.width; x++, window++, top += 2 * pitch) {
      for (int64_t c = 0; c < rows.channels; c += VEC_LANES) {
        vec best = vec_load(top + c);
        vec_int corner = {0};
        UNROLLED for (int i = 1; i < 4; i++) {
          vec next = vec_load(top + i / 2 * down + i % 2 * pitch + c);
          vec_int wins = beats(next, best);
          best = vec_select(wins, next, best);
          corner = (corner & ~wins) | (wins & i);
        }
        vec_store(rows.pixels + window * pitch + c, best);
        vec_bytes choices = __builtin_convertvector(corner, vec_bytes);
        copy_bytes(rows.choices + window * rows.choice_pitch + c, &choices, rows.channels - c);
      }
    }
  }
}

/* From the last window back, so that no gradient is overwritten before it is read. */
void WK_ISA_SYMBOL(wk_spread_pixels)(wk_pixel_pairs rows) {
  int64_t pitch = rows.pitch, down = 2 * rows.width * pitch, window = rows.pairs * rows.width - 1;
  for (int64_t i = window; i >= 0; i--) __builtin_prefetch(rows.choices + i * rows.choice_pitch);
  for (int64_t pair = rows.pairs - 1; pair >= 0; pair--) {
    for (int64_t x = rows.width - 1; x >= 0; x--, window--) {
      float *top = rows.pixels + 2 * (pair * down + x * pitch);
      for (int64_t c = 0; c < rows.channels; c += VEC_LANES) {
        vec_bytes choices = {0};
        copy_bytes(&choices, rows.choices + window * rows.choice_pitch + c, rows.channels - c);
        vec_int corner = __builtin_convertvector(choices, vec_int);
        vec grad = vec_load(rows.pixels + window * pitch + c);
        UNROLLED for (int i = 0; i < 4; i++) {
          vec_store(top + i / 2 * down + i % 2 * pitch + c, vec_keep(corner == i, grad));
        }
      }
    }
  }
}
