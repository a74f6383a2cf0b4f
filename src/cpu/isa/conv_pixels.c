/* The micro-kernel of channels-last convolution: a few pixels times a panel of filters. */
#include "cpu/isa/conv_results.h"

enum { LINE_BYTES = 64 };

/* While the tiles go over one block of filters, they fetch the next at an even rate. */
typedef struct {
  uintptr_t at, step;
} lookahead;

VEC_INLINE void prefetch_results(const wk_pixel_results *results, int64_t pixel, int vectors) {
  UNROLLED for (int at = 0; at < vectors * VEC_LANES; at += LINE_BYTES / sizeof(float)) {
    __builtin_prefetch(results->target + pixel * results->target_pitch + at, 1);
    if (results->addend) __builtin_prefetch(results->addend + pixel * results->addend_pitch + at);
  }
}

VEC_INLINE void store_tile(const wk_pixel_results *results, vec *sums, int pixels, int vectors,
                           int64_t first, int last_count) {
  if (results->addend) {
    const float *addend = results->addend + first * results->addend_pitch;
    UNROLLED for (int i = 0; i < pixels; i++, addend += results->addend_pitch) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[i * vectors + v] +=
            load_channels(addend + v * VEC_LANES, v < vectors - 1 ? VEC_LANES : last_count);
      }
    }
  }
  const wk_pixel_results own = *results;
  float *target = own.target + first * own.target_pitch;
  UNROLLED for (int i = 0; i < pixels; i++, target += own.target_pitch) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      vec_store_part(target + v * VEC_LANES, clamp_sum(&own, sums[i * vectors + v]),
                     v < vectors - 1 ? VEC_LANES : last_count);
    }
  }
}

VEC_INLINE void multiply_tile(const wk_pixel_product *p, int pixels, int vectors, int64_t first,
                              lookahead *ahead) {
  int last_count = (int)p->channels - (vectors - 1) * VEC_LANES;
  vec sums[WK_TILE_PIXELS * FILTER_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) {
    vec bias = bias_at(&p->results, v * VEC_LANES, v < vectors - 1 ? VEC_LANES : last_count);
    UNROLLED for (int i = 0; i < pixels; i++) sums[i * vectors + v] = bias;
  }
#pragma GCC unroll 1
  for (int i = 0; i < pixels; i++) prefetch_results(&p->results, first + i, vectors);

  const float *filters = p->filters, *const *sources = p->sources + first;
  uintptr_t next = ahead->at, step = ahead->step;
  int64_t runs = p->runs;
  do {
    const float *source[WK_TILE_PIXELS];
    UNROLLED for (int i = 0; i < pixels; i++) source[i] = sources[i] + p->end;
    int64_t k = p->begin - p->end;
    do {
      vec row[FILTER_VECTORS];
      UNROLLED for (int v = 0; v < vectors; v++) {
        row[v] = vec_load(filters + v * VEC_LANES);
        KEEP_IN_REGISTER(row[v]);
      }
      // NOLINTBEGIN(performance-no-int-to-ptr): the address may lie past the filters.
      __builtin_prefetch((const void *)next, 0, 2);
      if (vectors * VEC_LANES > 32) __builtin_prefetch((const void *)(next + LINE_BYTES), 0, 2);
      // NOLINTEND(performance-no-int-to-ptr)
      UNROLLED for (int i = 0; i < pixels; i++) {
        vec factor = vec_splat(source[i][k]);
        UNROLLED for (int v = 0; v < vectors; v++) {
          sums[i * vectors + v] = vec_fma(factor, row[v], sums[i * vectors + v]);
        }
      }
      filters += vectors * VEC_LANES;
      next += step;
    } while (++k < 0);
    sources += p->run_stride;
  } while (--runs > 0);
  ahead->at = next;
  if (VEC_LANES < 16 && last_count == VEC_LANES)
    store_tile(&p->results, sums, pixels, vectors, first, VEC_LANES);
  else
    store_tile(&p->results, sums, pixels, vectors, first, last_count);
}

/* A short tile would wait on its own sums, so the last few share their pixels evenly. */
static inline int next_tile_pixels(int64_t left) {
  if (left > 3 * WK_TILE_PIXELS) return WK_TILE_PIXELS;
  int tiles = 1 + (left > WK_TILE_PIXELS) + (left > 2 * WK_TILE_PIXELS);
  return left == 2 ? 1 : ((int)left + tiles - 1) / tiles;
}

VEC_INLINE void multiply_panel(const wk_pixel_product *p, int vectors) {
  int64_t row_bytes = vectors * (int64_t)sizeof(vec);
  lookahead ahead = {(uintptr_t)p->filters, 0};
  if (p->streams) {
    ahead.at += p->runs * (p->end - p->begin) * row_bytes;
    ahead.step = wk_ceil_div(row_bytes, wk_ceil_div(p->pixels, WK_TILE_PIXELS));
  }
  for (int64_t first = 0, pixels; first < p->pixels; first += pixels) {
    switch (pixels = next_tile_pixels(p->pixels - first)) {
    case 1: multiply_tile(p, 1, vectors, first, &ahead); break;
    case 3: multiply_tile(p, 3, vectors, first, &ahead); break;
    case 4: multiply_tile(p, 4, vectors, first, &ahead); break;
    case 5: multiply_tile(p, 5, vectors, first, &ahead); break;
    default: multiply_tile(p, WK_TILE_PIXELS, vectors, first, &ahead);
    }
  }
}

void WK_ISA_SYMBOL(wk_multiply_pixels)(const wk_pixel_product *product) {
  int64_t vectors = wk_ceil_div(product->channels, VEC_LANES);
  if (vectors == 1)
    multiply_panel(product, 1);
  else if (vectors == FILTER_VECTORS)
    multiply_panel(product, FILTER_VECTORS);
  else if (vectors == 2)
    multiply_panel(product, 2);
  else
    multiply_panel(product, FILTER_VECTORS - 1);
}
