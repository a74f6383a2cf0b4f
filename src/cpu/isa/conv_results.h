/* How the channels-last convolutions end. */
#ifndef WK_CPU_ISA_CONV_RESULTS_H
#define WK_CPU_ISA_CONV_RESULTS_H

#include "cpu/conv_kernels.h"
#include "cpu/isa/tiles.h"

/* In a panel of filters: six pixels of these fill three quarters of the registers. */
#if VEC_LANES == 16 || defined(__aarch64__)
enum { FILTER_VECTORS = 4 };
#else
enum { FILTER_VECTORS = 2 };
#endif

/* Only AVX-512's masks are cheap enough to spare the test for a whole vector. */
VEC_INLINE vec load_channels(const float *from, int count) {
  return VEC_LANES == 16 && !__builtin_constant_p(count) ? vec_load_part(from, count)
                                                         : load_some(from, count);
}

VEC_INLINE vec bias_at(const wk_pixel_results *results, int64_t channel, int count) {
  return results->bias ? load_channels(results->bias + channel, count) : vec_zero();
}

/* In this order of operands, NaN and the sign of a zero pass through. */
VEC_INLINE vec clamp_sum(const wk_pixel_results *results, vec sum) {
  return vec_min(vec_splat(results->high), vec_max(vec_splat(results->low), sum));
}

/* `sum` has its bias already. */
VEC_INLINE void finish_vector(const wk_pixel_results *results, vec sum, int64_t pixel,
                              int64_t channel, int count) {
  if (results->addend)
    sum += load_channels(results->addend + pixel * results->addend_pitch + channel, count);
  vec_store_part(results->target + pixel * results->target_pitch + channel, clamp_sum(results, sum),
                 count);
}

#endif
