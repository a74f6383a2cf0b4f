/* Vectors of floats, as wide as the instruction set being built. For files in isa/ only.
 * C's arithmetic and comparison operators work on them, lane by lane. */
#ifndef WK_CPU_VEC_H
#define WK_CPU_VEC_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define VEC_LANES 16
#elif defined(__AVX2__)
#define VEC_LANES 8
#else
#define VEC_LANES 4
#endif

#if VEC_LANES > 4 || defined(__FMA__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* For functions whose constant arguments must fold away, so that vectors stay in registers. */
#define VEC_INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * VEC_LANES)));

/* Also what a comparison gives: all ones in a lane where it holds, and zeros elsewhere. */
typedef int32_t vec_int __attribute__((vector_size(4 * VEC_LANES)));

/* The arguments f(0), f(1) and so on, one for each lane. */
#define VEC_FOUR(f, i) f((i)), f((i) + 1), f((i) + 2), f((i) + 3)
#if VEC_LANES == 16
#define VEC_EACH_LANE(f) VEC_FOUR(f, 0), VEC_FOUR(f, 4), VEC_FOUR(f, 8), VEC_FOUR(f, 12)
#elif VEC_LANES == 8
#define VEC_EACH_LANE(f) VEC_FOUR(f, 0), VEC_FOUR(f, 4)
#else
#define VEC_EACH_LANE(f) VEC_FOUR(f, 0)
#endif

/* Lane i of the result is lane pick(i) of `a` followed by `b`. */
#if defined(__clang__)
#define VEC_SHUFFLE(a, b, pick) __builtin_shufflevector(a, b, VEC_EACH_LANE(pick))
#else
#define VEC_SHUFFLE(a, b, pick) __builtin_shuffle(a, b, (vec_int){VEC_EACH_LANE(pick)})
#endif

#define VEC_PICK_SAME(i) (i)
#define VEC_PICK_EVEN(i) (2 * (i))
#define VEC_PICK_ODD(i) (2 * (i) + 1)
#define VEC_PICK_ZIP_LOW(i) ((i) / 2 + (i) % 2 * VEC_LANES)
#define VEC_PICK_ZIP_HIGH(i) (VEC_PICK_ZIP_LOW(i) + VEC_LANES / 2)

/* 0, 1, 2 and so on. */
VEC_INLINE vec_int vec_lane_numbers(void) { return (vec_int){VEC_EACH_LANE(VEC_PICK_SAME)}; }

VEC_INLINE vec vec_zero(void) { return (vec){0}; }

/* Subtracting zero keeps the sign of a zero, and so costs nothing. */
VEC_INLINE vec vec_splat(float x) { return x - vec_zero(); }

/* No load or store needs alignment. */
VEC_INLINE vec vec_load(const float *from) {
  vec v;
  memcpy(&v, from, sizeof v);
  return v;
}

VEC_INLINE void vec_store(float *to, vec v) { memcpy(to, &v, sizeof v); }

/* Reads `count` floats, from 0 to VEC_LANES, and no more. The other lanes are zero. */
VEC_INLINE vec vec_load_part(const float *from, int count) {
#if VEC_LANES == 16
  return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif VEC_LANES == 8
  return _mm256_maskload_ps(from, (__m256i)(vec_lane_numbers() < count));
#else
  return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
               count > 3 ? from[3] : 0};
#endif
}

/* Writes the first `count` lanes, from 0 to VEC_LANES. */
VEC_INLINE void vec_store_part(float *to, vec v, int count) {
#if VEC_LANES == 16
  _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), v);
#else
  /* In pieces, since AVX2's masked store is slow on AMD's processors. */
  if (count == VEC_LANES) {
    vec_store(to, v);
    return;
  }
#if VEC_LANES == 8
  __m128 rest = _mm256_castps256_ps128(v);
  if (count & 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(v, 1);
    to += 4;
  }
#else
  vec rest = v;
#endif
  if (count & 2) memcpy(to, &rest, 2 * sizeof(float));
  if (count & 1) to[count & 2] = count & 2 ? rest[2] : rest[0];
#endif
}

/* a * b + c, rounded once where the set has the instruction and twice where it has not. */
VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
#if VEC_LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#elif VEC_LANES == 8
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
  return a * b + c;
#endif
}

/* `mask` comes from comparisons. */
VEC_INLINE vec vec_select(vec_int mask, vec yes, vec no) {
#if VEC_LANES == 8
  return _mm256_blendv_ps(no, yes, (vec)mask);
#else
  return (vec)((mask & (vec_int)yes) | (~mask & (vec_int)no));
#endif
}

VEC_INLINE vec_int vec_is_nan(vec v) { return v != v; } // NOLINT(misc-redundant-expression)

/* `v` where `mask` holds, and zero elsewhere. */
VEC_INLINE vec vec_keep(vec_int mask, vec v) { return (vec)(mask & (vec_int)v); }

/* a > b ? a : b, so `b` when either is NaN. */
VEC_INLINE vec vec_max(vec a, vec b) {
#if VEC_LANES == 16
  return _mm512_max_ps(a, b);
#elif VEC_LANES == 8
  return _mm256_max_ps(a, b);
#elif VEC_LANES == 4 && defined(__SSE2__)
  return _mm_max_ps(a, b);
#else
  return vec_select(a > b, a, b);
#endif
}

/* a < b ? a : b, so `b` when either is NaN. */
VEC_INLINE vec vec_min(vec a, vec b) {
#if VEC_LANES == 16
  return _mm512_min_ps(a, b);
#elif VEC_LANES == 8
  return _mm256_min_ps(a, b);
#elif VEC_LANES == 4 && defined(__SSE2__)
  return _mm_min_ps(a, b);
#else
  return vec_select(a < b, a, b);
#endif
}

/* `evens` and `odds` give the lanes numbered 0, 2, 4... or 1, 3, 5... of `a` followed by `b`. The
 * zips give the first or second half of a[0], b[0], a[1], b[1]... */
#if VEC_LANES == 8
/* Spelled out, since GCC's choice crosses the halves of a register twice. */
VEC_INLINE vec vec_evens(vec a, vec b) {
  return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0x88), 0xd8);
}
VEC_INLINE vec vec_odds(vec a, vec b) {
  return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0xdd), 0xd8);
}
#else
VEC_INLINE vec vec_evens(vec a, vec b) { return VEC_SHUFFLE(a, b, VEC_PICK_EVEN); }
VEC_INLINE vec vec_odds(vec a, vec b) { return VEC_SHUFFLE(a, b, VEC_PICK_ODD); }
#endif
VEC_INLINE vec vec_zip_low(vec a, vec b) { return VEC_SHUFFLE(a, b, VEC_PICK_ZIP_LOW); }
VEC_INLINE vec vec_zip_high(vec a, vec b) { return VEC_SHUFFLE(a, b, VEC_PICK_ZIP_HIGH); }

#define VEC_PICK_SWAP_1(i) ((i) ^ 1)
#define VEC_PICK_SWAP_2(i) ((i) ^ 2)
#define VEC_PICK_SWAP_4(i) ((i) ^ 4)
#define VEC_PICK_SWAP_8(i) ((i) ^ 8)

VEC_INLINE float vec_sum_lanes(vec v) {
#if VEC_LANES > 8
  v += VEC_SHUFFLE(v, v, VEC_PICK_SWAP_8);
#endif
#if VEC_LANES > 4
  v += VEC_SHUFFLE(v, v, VEC_PICK_SWAP_4);
#endif
  v += VEC_SHUFFLE(v, v, VEC_PICK_SWAP_2);
  return v[0] + v[1];
}

/* May pass over a NaN. */
VEC_INLINE float vec_max_lane(vec v) {
#if VEC_LANES > 8
  v = vec_max(v, VEC_SHUFFLE(v, v, VEC_PICK_SWAP_8));
#endif
#if VEC_LANES > 4
  v = vec_max(v, VEC_SHUFFLE(v, v, VEC_PICK_SWAP_4));
#endif
  v = vec_max(v, VEC_SHUFFLE(v, v, VEC_PICK_SWAP_2));
  return v[0] > v[1] ? v[0] : v[1];
}

/* Whether `mask` holds in any lane. */
VEC_INLINE bool vec_any(vec_int mask) {
#if VEC_LANES == 16
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif VEC_LANES == 8
  return _mm256_movemask_ps((vec)mask) != 0;
#else
  int32_t any = 0;
  for (int i = 0; i < VEC_LANES; i++) any |= mask[i];
  return any != 0;
#endif
}

/* Transposes a square of VEC_LANES rows. */
VEC_INLINE void vec_transpose(vec *rows) {
#if VEC_LANES == 8
  /* Only the last round crosses the halves of a register, which is the slow kind of shuffle. */
  vec pairs[8], fours[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
  for (int i = 0; i < 4; i++) {
    int from = i / 2 * 4 + i % 2;
    fours[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    fours[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
  }
  for (int i = 0; i < 4; i++) {
    rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
  }
#else
  for (int round = 1; round < VEC_LANES; round *= 2) {
    vec zipped[VEC_LANES];
    for (int i = 0; i < VEC_LANES / 2; i++) {
      zipped[2 * i] = vec_zip_low(rows[i], rows[i + VEC_LANES / 2]);
      zipped[2 * i + 1] = vec_zip_high(rows[i], rows[i + VEC_LANES / 2]);
    }
    for (int i = 0; i < VEC_LANES; i++) rows[i] = zipped[i];
  }
#endif
}

#endif
