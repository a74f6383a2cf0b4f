/* The moments of short float32 rows, with a row in each lane, so that many share each sum across
 * lanes, root and division. */
#ifndef WK_CPU_ISA_SHORT_MOMENTS_H
#define WK_CPU_ISA_SHORT_MOMENTS_H

#include <math.h>

#include "cpu/isa/vec_math.h"

/* A normalised element is (x - centre) * scale + shift. */
typedef struct lane_moments {
  vec centre, scale, shift;
  vec_int is_accurate;
} lane_moments;

/* Of up to VEC_LANES adjacent rows. */
VEC_INLINE lane_moments short_moments(const float *x, int count, int size, bool is_centred,
                                      float eps) {
  int rest = size % VEC_LANES, whole = size - rest;
  float share = 1 / (float)size;
  vec sums[VEC_LANES], squares[VEC_LANES];
  lane_moments m = {.centre = vec_zero()};
  for (int r = 0; is_centred && r < VEC_LANES; r++) {
    vec sum = r < count && rest ? vec_load_part(x + r * size + whole, rest) : vec_zero();
    for (int i = 0; r < count && i < whole; i += VEC_LANES) sum += vec_load(x + r * size + i);
    sums[r] = sum;
  }
  if (is_centred) m.centre = vec_sum_each(sums) * share;

  /* The deviations are summed too, to get back what the rounding of the centre lost. */
  for (int r = 0; r < VEC_LANES; r++) {
    vec centre = vec_splat(m.centre[r]), sum = vec_zero();
    if (r < count && rest)
      sum = vec_keep(vec_lane_numbers() < rest, vec_load_part(x + r * size + whole, rest) - centre);
    vec square = sum * sum;
    for (int i = 0; r < count && i < whole; i += VEC_LANES) {
      vec d = vec_load(x + r * size + i) - centre;
      sum += d, square = vec_fma(d, d, square);
    }
    sums[r] = sum, squares[r] = square;
  }
  vec offset = is_centred ? vec_sum_each(sums) * share : vec_zero();
  vec variance = vec_sum_each(squares) * share - offset * offset, padded = variance + eps;
  for (int r = 0; r < VEC_LANES; r++) m.scale[r] = 1 / sqrtf(padded[r]);
  m.shift = -offset * m.scale;
  m.is_accurate = (padded < INFINITY) & (padded > 1e-30F) & (offset * offset <= variance);
  return m;
}

#endif
