/* The two 16-bit float formats. Narrowing rounds to nearest, ties to even. */
#ifndef WK_TENSOR_HALF_H
#define WK_TENSOR_HALF_H

#include "base/scalar_math.h"

static inline float wk_from_bfloat16(uint16_t bits) { return wk_float_of((uint32_t)bits << 16); }

static inline uint16_t wk_to_bfloat16(float value) {
  uint32_t bits = wk_bits_of(value);
  return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float wk_from_float16(uint16_t bits) {
  uint32_t magnitude = bits & 0x7FFF, sign = (uint32_t)(bits & 0x8000) << 16;
  uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  uint32_t normal = (magnitude << 13) + (rebias << 23);
  return wk_float_of(sign | (magnitude < 0x400 ? wk_bits_of((float)magnitude * 0x1p-24F) : normal));
}

static inline uint16_t wk_to_float16(float value) {
  uint32_t magnitude = wk_bits_of(value) & 0x7FFFFFFF, sign = wk_bits_of(value) >> 16 & 0x8000;
  /* Floats near 0.5 are spaced like subnormal halves, so this sum does the rounding. */
  uint32_t subnormal = wk_bits_of(fabsf(value) + 0.5F) - wk_bits_of(0.5F);
  uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t finite = fabsf(value) < 0x1p-14F ? subnormal : normal;
  return (uint16_t)(sign | (isnan(value) ? 0x7E00 : fabsf(value) >= 65520.0F ? 0x7C00 : finite));
}

#endif
