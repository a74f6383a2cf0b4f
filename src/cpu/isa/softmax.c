/* The loops of softmax, for each instruction set. */
#include "cpu/softmax.h"

#include "base/scalar_math.h"
#include "cpu/cpu.h"
#include "cpu/vec.h"

enum { COLUMNS = 128 };

/* These two may pass over a NaN, which then spoils the sum of the exponentials instead. */
static inline double peak_f64(const double *x, int64_t count) {
  double peak = -INFINITY;
  for (int64_t i = 0; i < count; i++) peak = x[i] > peak ? x[i] : peak;
  return peak;
}

static inline float peak_f32(const float *x, int64_t count) {
  if (count < VEC_LANES) {
    float peak = -INFINITY;
    for (int64_t i = 0; i < count; i++) peak = x[i] > peak ? x[i] : peak;
    return peak;
  }
  /* From both ends, for two chains and no remainder. */
  const float *last = x + count - VEC_LANES;
  vec front = vec_load(x), back = vec_load(last);
  for (int64_t i = VEC_LANES; 2 * i < count; i += VEC_LANES) {
    front = vec_max(front, vec_load(x + i));
    back = vec_max(back, vec_load(last - i));
  }
  return vec_max_lane(vec_max(front, back));
}

#define T float
#define EXP wk_exp_f32
#define TYPED(name) name##_f32
#include "cpu/isa/softmax_typed.inc"

#define T double
#define EXP exp
#define TYPED(name) name##_f64
#include "cpu/isa/softmax_typed.inc"

const wk_softmax_kernels WK_ISA_SYMBOL(wk_softmax_kernels) = {softmax_f32, softmax_f64};
