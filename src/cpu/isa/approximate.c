/* The float32 loops of fast_math, within 1e-5 of the result. The coefficients are minimax fits.
 * They are written in vectors, since the compiler makes long code of a scalar clamp. */
#include <math.h>

#include "cpu/cpu.h"
#include "cpu/map.h"
#include "cpu/vec.h"

/* NaN passes through. */
VEC_INLINE vec limit(vec x, float low, float high) {
  return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

VEC_INLINE vec cubic(vec x, float c0, float c1, float c2, float c3) {
  vec sum = vec_fma(vec_splat(c3), x, vec_splat(c2));
  return vec_fma(vec_fma(sum, x, vec_splat(c1)), x, vec_splat(c0));
}

/* e^x = 2^(n - 1) * 2^(f + 1) with |f| <= 1/2. The first factor is finite up to n = 128, and zero
 * at n = -126. Adding `shift` rounds, and leaves that factor's exponent in the low bits. */
VEC_INLINE vec exp_of(vec x) {
  typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
  vec shift = vec_splat(0x1.8p23F + 126), log2e = vec_splat(1.44269504F);
  x = limit(x, -87.5F, 89);
  vec shifted = vec_fma(x, log2e, shift), f = vec_fma(x, log2e, shift - shifted);
  vec slope = cubic(f, 1.386248387F, 4.804819722e-1F, 1.118128493e-1F, 1.916570613e-2F);
  return vec_fma(slope, f, vec_splat(2)) * (vec)((bits)shifted << 23);
}

/* For a factor of something that has vanished by then, so that infinity times it is not NaN. */
VEC_INLINE vec floored(vec x) { return limit(x, -1000, INFINITY); }

VEC_INLINE vec sigmoid_of(vec x) { return 1 / (1 + exp_of(-x)); }
VEC_INLINE vec silu_of(vec x) { return floored(x) / (1 + exp_of(-x)); }

/* Both quotients have passed 1 where x is limited, so far values give exactly 1 or -1. */

VEC_INLINE vec tanh_of(vec x) {
  x = limit(x, -7.5F, 7.5F);
  vec above = cubic(x * x, 0.999998967F, 0.123220463F, 2.29308121e-3F, 3.99583571e-6F);
  return limit(x * above / cubic(x * x, 1, 0.456546061F, 2.11515784e-2F, 1.43983634e-4F), -1, 1);
}

VEC_INLINE vec erf_of(vec x) {
  x = limit(x, -3.5F, 3.5F);
  vec above = cubic(x * x, 1.12837521F, 0.15598241F, 4.28535065e-2F, 7.28692008e-4F);
  return limit(x * above / cubic(x * x, 1, 0.471551399F, 9.51342028e-2F, 9.1279446e-3F), -1, 1);
}

VEC_INLINE vec normal_share(vec x) {
  return vec_fma(erf_of(x * 0.70710678F), vec_splat(0.5F), vec_splat(0.5F));
}

VEC_INLINE vec gelu_of(vec x) { return floored(x) * normal_share(x); }

VEC_INLINE vec gelu_slope(vec x) {
  x = limit(x, -1000, 1000);
  return vec_fma(0.39894228F * x, exp_of(-0.5F * x * x), normal_share(x));
}

/* fn(x), times `factors` if there are any. */
VEC_INLINE bool apply(vec fn(vec), float *out, const float *x, const float *factors,
                      int64_t count) {
  int64_t i = 0;
  for (; i + VEC_LANES <= count; i += VEC_LANES) {
    vec y = fn(vec_load(x + i));
    vec_store(out + i, factors ? y * vec_load(factors + i) : y);
  }
  int rest = (int)(count - i);
  if (rest == 0) return false;
  vec y = fn(vec_load_part(x + i, rest));
  vec_store_part(out + i, factors ? y * vec_load_part(factors + i, rest) : y, rest);
  return false;
}

static bool fast_erf(void *out, const void *const *in, int64_t count) {
  return apply(erf_of, out, in[0], NULL, count);
}

static bool fast_exp(void *out, const void *const *in, int64_t count) {
  return apply(exp_of, out, in[0], NULL, count);
}

static bool fast_gelu(void *out, const void *const *in, int64_t count) {
  return apply(gelu_of, out, in[0], NULL, count);
}

static bool fast_gelu_backward(void *out, const void *const *in, int64_t count) {
  return apply(gelu_slope, out, in[1], in[0], count);
}

static bool fast_sigmoid(void *out, const void *const *in, int64_t count) {
  return apply(sigmoid_of, out, in[0], NULL, count);
}

static bool fast_silu(void *out, const void *const *in, int64_t count) {
  return apply(silu_of, out, in[0], NULL, count);
}

static bool fast_tanh(void *out, const void *const *in, int64_t count) {
  return apply(tanh_of, out, in[0], NULL, count);
}

const wk_map_loops WK_ISA_SYMBOL(wk_approximate_table)[] = {
    [WK_FAST_ERF] = {.f32 = fast_erf},
    [WK_FAST_EXP] = {.f32 = fast_exp},
    [WK_FAST_GELU] = {.f32 = fast_gelu},
    [WK_FAST_GELU_BACKWARD] = {.f32 = fast_gelu_backward},
    [WK_FAST_SIGMOID] = {.f32 = fast_sigmoid},
    [WK_FAST_SILU] = {.f32 = fast_silu},
    [WK_FAST_TANH] = {.f32 = fast_tanh},
};
