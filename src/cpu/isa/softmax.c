/* The loops of softmax, for each instruction set. */
#include "cpu/softmax.h"

#include "base/scalar_math.h"
#include "cpu/isa/tiles.h"
#include "cpu/isa/vec_math.h"

enum {
  COLUMNS = 128,
  ROWS_AT_ONCE = 8,
  RUN = 32 * VEC_LANES, /* is summed in floats */
  CACHED = 1024,
  LIFT = 32, /* exponentials are this many powers of two too large, so that none is subnormal */
};

/* ---- float32 rows, forward ---- */

/* The lanes past `count` are -inf. */
VEC_INLINE vec load_scores(const float *x, int count) {
  return vec_select(vec_lane_numbers() < count, vec_load_part(x, count), vec_splat(-INFINITY));
}

/* May pass over a NaN, which then spoils the sum of the exponentials instead. */
VEC_INLINE float peak_of(const float *x, int64_t count) {
  /* From both ends, for two chains and no remainder. */
  const float *last = x + count - VEC_LANES;
  vec front = vec_load(x), back = vec_load(last);
  for (int64_t i = VEC_LANES; 2 * i < count; i += VEC_LANES) {
    front = vec_max(front, vec_load(x + i));
    back = vec_max(back, vec_load(last - i));
  }
  return vec_max_lane(vec_max(front, back));
}

/* Gives the sum of the lifted exponentials. Meanwhile it fetches what lies `ahead`, as the other
 * passes have too little arithmetic to hide a wait for memory. */
VEC_INLINE double exponentiate(float *out, const float *x, int64_t count, float peak,
                               int64_t ahead) {
  int64_t whole = count / VEC_LANES * VEC_LANES;
  double total = 0;
  for (int64_t i = 0; i < count;) {
    vec sum = vec_zero();
    int64_t end = wk_min(count, i + RUN);
    for (int64_t stop = wk_min(whole, end); i < stop; i += VEC_LANES) {
      __builtin_prefetch(x + i + ahead);
      __builtin_prefetch(out + i + ahead, 1);
      vec power = vec_lifted_exp(vec_load(x + i) - peak, LIFT);
      vec_store(out + i, power);
      sum += power;
    }
    if (i < end) {
      vec power = vec_lifted_exp(load_scores(x + i, (int)(end - i)) - peak, LIFT);
      vec_store_part(out + i, power, (int)(end - i));
      sum += power, i = end;
    }
    total += vec_sum_lanes(sum);
  }
  return total;
}

/* out = (x - peak) * scale - shift */
VEC_INLINE void finish_row(float *out, const float *x, int64_t count, float peak, float scale,
                           float shift) {
  int64_t i = 0;
  for (; i + VEC_LANES <= count; i += VEC_LANES)
    vec_store(out + i, (vec_load(x + i) - peak) * scale - shift);
  int rest = (int)(count - i);
  if (rest > 0) vec_store_part(out + i, (vec_load_part(x + i, rest) - peak) * scale - shift, rest);
}

/* Rows that fit one vector never leave it. */
static void forward_short_rows(float *out, const float *x, int64_t rows, int size, bool is_log) {
  for (; rows > 0; rows--, x += size, out += size) {
    vec scores = load_scores(x, size);
    scores -= vec_max_lane(scores);
    vec powers = vec_lifted_exp(scores, LIFT);
    float sum = vec_sum_lanes(powers);
    vec_store_part(out, is_log ? scores - logf(sum / (1LL << LIFT)) : powers / sum, size);
  }
}

/* Each pass takes several short rows, so that their sums across lanes overlap. */
static void forward_rows_f32(float *out, const float *x, int64_t rows, int64_t size, bool is_log) {
  if (size <= VEC_LANES) {
    forward_short_rows(out, x, rows, (int)size, is_log);
    return;
  }
  int64_t most = rows == 1 ? 1 : wk_min(ROWS_AT_ONCE, wk_max(1, CACHED / size));
  for (; rows > 0; rows -= most, x += most * size, out += most * size) {
    float peaks[ROWS_AT_ONCE];
    double sums[ROWS_AT_ONCE];
    most = wk_min(most, rows);
    int64_t ahead = rows >= 2 * most ? most * size : 0;
    for (int64_t i = 0; i < most; i++) peaks[i] = peak_of(x + i * size, size);
    for (int64_t i = 0; i < most; i++)
      sums[i] = exponentiate(out + i * size, x + i * size, size, peaks[i], ahead);
    for (int64_t i = 0, at = 0; i < most; i++, at += size) {
      if (is_log)
        finish_row(out + at, x + at, size, peaks[i], 1, (float)log(sums[i] / (1LL << LIFT)));
      else
        finish_row(out + at, out + at, size, 0, (float)(1 / sums[i]), 0);
    }
  }
}

/* ---- The rest ---- */

static void forward_rows_f64(double *out, const double *x, int64_t rows, int64_t size, bool is_log);

#define T float
#define EXP wk_exp_f32
#define TYPED(name) name##_f32
#include "cpu/isa/softmax_typed.inc"

#define T double
#define EXP exp
#define TYPED(name) name##_f64
#include "cpu/isa/softmax_typed.inc"

static void forward_rows_f64(double *out, const double *x, int64_t rows, int64_t size,
                             bool is_log) {
  for (; rows > 0; rows--, x += size, out += size) {
    double peak = -INFINITY;
    for (int64_t i = 0; i < size; i++) peak = x[i] > peak ? x[i] : peak;
    for (int64_t i = 0; i < size; i++) out[i] = exp(x[i] - peak);
    double sum = sum_row_f64(TERM_DEVIATION, out, NULL, 0, size);
    double factor = is_log ? log(sum) : 1 / sum;
    for (int64_t i = 0; i < size; i++) out[i] = is_log ? x[i] - peak - factor : out[i] * factor;
  }
}

const wk_softmax_kernels WK_ISA_SYMBOL(wk_softmax_kernels) = {softmax_f32, softmax_f64};
