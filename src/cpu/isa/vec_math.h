/* Arithmetic on whole vectors that softmax, attention and the norms share. */
#ifndef WK_CPU_ISA_VEC_MATH_H
#define WK_CPU_ISA_VEC_MATH_H

#include "cpu/isa/tiles.h"

/* Lane i of the result is the total of rows[i], which are overwritten. */
VEC_INLINE vec vec_sum_each(vec *rows) {
  UNROLLED for (int i = 0; i < VEC_LANES - 1; i++) {
    vec a = rows[2 * i % VEC_LANES], b = rows[(2 * i + 1) % VEC_LANES];
    rows[i] = vec_evens(a, b) + vec_odds(a, b);
  }
  return rows[VEC_LANES - 2];
}

/* e^x * 2^lift for x up to 0, with the polynomial of wk_exp_f32. Results below 2^-126 become zero,
 * which also spares later arithmetic the cost of subnormal numbers. NaN passes through. */
VEC_INLINE vec vec_lifted_exp(vec x, float lift) {
  typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
  /* Adding this rounds, and leaves the result's exponent in the low bits; at the limit that is 0.
   */
  vec shift = vec_splat(0x1.8p23F + 127 + lift), one = vec_splat(1);
  x = vec_max(vec_splat((127 + lift) * -0.69314718F), x);
  vec shifted = vec_fma(x, vec_splat(1.44269504F), shift), n = shifted - shift;
  vec r = vec_fma(n, vec_splat(-1.42860677e-6F), vec_fma(n, vec_splat(-0.693145752F), x));
  vec p = vec_fma(vec_splat(1.395063064e-3F), r, vec_splat(8.368969952e-3F));
  p = vec_fma(vec_fma(p, r, vec_splat(4.166620371e-2F)), r, vec_splat(1.666651817e-1F));
  p = vec_fma(vec_fma(vec_fma(p, r, vec_splat(0.5F)), r, one), r, one);
  return p * (vec)((bits)shifted << 23);
}

#endif
