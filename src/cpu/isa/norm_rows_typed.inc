/* Normalisation of rows, each of which is read from memory once. Part of norm_typed.inc. */

/* A normalised element is (x - centre) * scale + shift. */
typedef struct TYPED(moments) {
  T centre, scale, shift;
} TYPED(moments);

typedef struct TYPED(pair) {
  double first, second;
} TYPED(pair);

VEC_INLINE void TYPED(store)(T *to, TYPED(lanes) v) { memcpy(to, &v, sizeof v); }

VEC_INLINE TYPED(lanes) TYPED(load_some)(const T *from, int count) {
  if (count == TYPED(LANES)) return TYPED(load)(from);
  if ((int)TYPED(LANES) == VEC_LANES)
    return (TYPED(lanes))vec_load_part((const float *)from, count);
  TYPED(lanes) v = {0};
  for (int i = 0; i < count; i++) v[i] = from[i];
  return v;
}

VEC_INLINE void TYPED(store_some)(T *to, TYPED(lanes) v, int count) {
  if (count == TYPED(LANES))
    TYPED(store)(to, v);
  else if ((int)TYPED(LANES) == VEC_LANES)
    vec_store_part((float *)to, (vec)v, count);
  else
    for (int i = 0; i < count; i++) to[i] = v[i];
}

VEC_INLINE TYPED(lanes) TYPED(fma)(TYPED(lanes) a, TYPED(lanes) b, TYPED(lanes) c) {
  if ((int)TYPED(LANES) == VEC_LANES) return (TYPED(lanes))vec_fma((vec)a, (vec)b, (vec)c);
  return a * b + c;
}

VEC_INLINE TYPED(lanes) TYPED(splat)(T x) { return x - (TYPED(lanes)){0}; }

VEC_INLINE T TYPED(standardised)(TYPED(moments) m, T x) {
  return (x - m.centre) * m.scale + m.shift;
}

VEC_INLINE TYPED(lanes) TYPED(standardised_lanes)(TYPED(moments) m, TYPED(lanes) x) {
  return TYPED(fma)(x - m.centre, TYPED(splat)(m.scale), TYPED(splat)(m.shift));
}

/* The sums of x - centre and of its square. Each run of them goes into a double. */
VEC_INLINE TYPED(pair) TYPED(sum_powers)(const T *x, T centre, int64_t size) {
  const int64_t lanes = TYPED(LANES), step = CHAINS * lanes;
  TYPED(pair) total = {0, 0};
  int64_t i = 0;
  while (i + lanes <= size) {
    int64_t end = wk_min(size, i + RUN);
    TYPED(lanes) sums[CHAINS] = {{0}}, squares[CHAINS] = {{0}};
    for (; i + step <= end; i += step) {
      for (int j = 0; j < CHAINS; j++) {
        TYPED(lanes) d = TYPED(load)(x + i + j * lanes) - centre;
        sums[j] += d, squares[j] = TYPED(fma)(d, d, squares[j]);
      }
    }
    for (; i + lanes <= end; i += lanes) {
      TYPED(lanes) d = TYPED(load)(x + i) - centre;
      sums[0] += d, squares[0] = TYPED(fma)(d, d, squares[0]);
    }
    total.first += TYPED(sum_lanes)((sums[0] + sums[1]) + (sums[2] + sums[3]));
    total.second += TYPED(sum_lanes)((squares[0] + squares[1]) + (squares[2] + squares[3]));
  }
  for (; i < size; i++) {
    double d = (double)x[i] - centre;
    total.first += d, total.second += d * d;
  }
  return total;
}

/* For rows whose squares overflow or vanish in T. */
static TYPED(pair) TYPED(sum_wide_powers)(const T *x, T centre, int64_t size) {
  TYPED(pair) total = {0, 0};
  for (int64_t i = 0; i < size; i++) {
    double d = (double)x[i] - centre;
    total.first += d, total.second += d * d;
  }
  return total;
}

/* One pass about a guess at the mean. A guess over one deviation off would lose digits, so the
 * pass is then repeated about the mean that it found. */
VEC_INLINE TYPED(moments)
    TYPED(row_moments)(const wk_norm *norm, const T *x, int64_t size, double share) {
  bool is_centred = norm->kind != WK_NORM_RMS;
  T centre = is_centred ? x[0] : 0;
  if (is_centred && size >= TYPED(LANES))
    centre += TYPED(sum_lanes)(TYPED(load)(x) - centre) / TYPED(LANES);
  for (bool is_last = false;; is_last = true) {
    TYPED(pair) sums = TYPED(sum_powers)(x, centre, size);
    if (!(sums.second < INFINITY && sums.second + norm->eps > 1e-30))
      sums = TYPED(sum_wide_powers)(x, centre, size);
    double offset = is_centred ? sums.first * share : 0;
    double variance = sums.second * share - offset * offset;
    if (is_last || !(offset * offset > variance)) {
      double scale = 1 / sqrt((variance < 0 ? 0 : variance) + norm->eps);
      return (TYPED(moments)){centre, (T)scale, (T)(-offset * scale)};
    }
    centre = (T)(centre + offset);
  }
}

static void TYPED(moments_of_rows)(const wk_norm *norm, const T *x, int count, int64_t size,
                                   TYPED(moments) * moments) {
  lane_moments quick = {.is_accurate = {0}};
  if ((int)TYPED(LANES) == VEC_LANES && size <= SHORT_ROW)
    quick = short_moments((const float *)x, count, (int)size, norm->kind != WK_NORM_RMS,
                          (float)norm->eps);
  for (int i = 0; i < count; i++)
    moments[i] = quick.is_accurate[i]
                     ? (TYPED(moments)){quick.centre[i], quick.scale[i], quick.shift[i]}
                     : TYPED(row_moments)(norm, x + i * size, size, 1 / (double)size);
}

/* ---- With a weight for each element ---- */

VEC_INLINE void TYPED(forward_lanes)(T *out, const T *x, const T *weight, const T *bias, int64_t i,
                                     int count, TYPED(moments) m) {
  TYPED(lanes) y = TYPED(standardised_lanes)(m, TYPED(load_some)(x + i, count));
  if (weight && bias)
    y = TYPED(fma)(y, TYPED(load_some)(weight + i, count), TYPED(load_some)(bias + i, count));
  else if (weight)
    y *= TYPED(load_some)(weight + i, count);
  else if (bias)
    y += TYPED(load_some)(bias + i, count);
  TYPED(store_some)(out + i, y, count);
}

VEC_INLINE void TYPED(forward_row)(T *out, const T *x, const T *weight, const T *bias, int64_t size,
                                   TYPED(moments) m) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + TYPED(LANES) <= size; i += TYPED(LANES)) {
    TYPED(forward_lanes)(out, x, weight, bias, i, TYPED(LANES), m);
  }
  if (i < size) TYPED(forward_lanes)(out, x, weight, bias, i, (int)(size % TYPED(LANES)), m);
}

/* Adds to the gradients of the weight and the bias, and leaves the weighted gradient in `out`.
 * Gives the sums of that, and of its products with the normalised elements. */
VEC_INLINE TYPED(pair)
    TYPED(weigh_row)(T *out, const T *x, const T *grad, const T *weight, int64_t size,
                     TYPED(moments) m, T *grad_weight, T *grad_bias) {
  TYPED(pair) total = {0, 0};
  int64_t i = 0;
  while (i + TYPED(LANES) <= size) {
    TYPED(lanes) sum = {0}, product = {0};
#pragma GCC unroll 2
    for (int64_t end = wk_min(size, i + RUN / 2); i + TYPED(LANES) <= end; i += TYPED(LANES)) {
      TYPED(lanes) z = TYPED(standardised_lanes)(m, TYPED(load)(x + i)), g = TYPED(load)(grad + i);
      TYPED(store)(grad_weight + i, TYPED(fma)(g, z, TYPED(load)(grad_weight + i)));
      TYPED(store)(grad_bias + i, g + TYPED(load)(grad_bias + i));
      if (weight) g *= TYPED(load)(weight + i);
      TYPED(store)(out + i, g);
      sum += g, product = TYPED(fma)(g, z, product);
    }
    total.first += TYPED(sum_lanes)(sum), total.second += TYPED(sum_lanes)(product);
  }
  for (; i < size; i++) {
    T z = TYPED(standardised)(m, x[i]);
    grad_weight[i] += grad[i] * z, grad_bias[i] += grad[i];
    out[i] = grad[i] * TYPED(parameter)(weight, i, 1);
    total.first += out[i], total.second += out[i] * z;
  }
  return total;
}

/* out = (weight * grad - mean - z * slope) * scale, where `out` may be `grad`. */
VEC_INLINE void TYPED(finish_backward)(T *out, const T *x, const T *grad, T weight, int64_t size,
                                       TYPED(moments) m, TYPED(pair) means) {
  T gain = weight * m.scale, slope = (T)(-means.second * m.scale),
    shift = (T)(-means.first * m.scale);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + TYPED(LANES) <= size; i += TYPED(LANES)) {
    TYPED(lanes) y = TYPED(fma)(TYPED(load)(grad + i), TYPED(splat)(gain), TYPED(splat)(shift));
    TYPED(store)
    (out + i, TYPED(fma)(TYPED(standardised_lanes)(m, TYPED(load)(x + i)), TYPED(splat)(slope), y));
  }
  for (; i < size; i++) out[i] = grad[i] * gain + shift + TYPED(standardised)(m, x[i]) * slope;
}

/* ---- Whole rows ---- */

/* Where a row lies, and its channels. */
typedef struct TYPED(row) {
  int64_t at, first, width;
  TYPED(moments) moments;
} TYPED(row);

VEC_INLINE const T *TYPED(from_channel)(const void *values, int64_t channel) {
  return values ? (const T *)values + channel : NULL;
}

VEC_INLINE void TYPED(forward_elements)(const wk_norm *norm, TYPED(row) row) {
  const T *weight = TYPED(from_channel)(norm->weight, row.first);
  const T *bias = TYPED(from_channel)(norm->bias, row.first), *x = (const T *)norm->input + row.at;
  T *out = (T *)norm->output + row.at;
  /* Spelled out, so that the usual cases get loops without tests. */
  if (weight && bias)
    TYPED(forward_row)(out, x, weight, bias, row.width, row.moments);
  else if (weight)
    TYPED(forward_row)(out, x, weight, NULL, row.width, row.moments);
  else
    TYPED(forward_row)(out, x, NULL, bias, row.width, row.moments);
}

static void TYPED(forward_planes)(const wk_norm *norm, TYPED(row) row) {
  for (int64_t c = row.first, at = row.at; c < row.first + row.width; c++, at += norm->inner) {
    T weight = TYPED(parameter)(norm->weight, c, 1), bias = TYPED(parameter)(norm->bias, c, 0);
    TYPED(moments)
    m = {row.moments.centre, row.moments.scale * weight, row.moments.shift * weight + bias};
    TYPED(forward_row)
    ((T *)norm->output + at, (const T *)norm->input + at, NULL, NULL, norm->inner, m);
  }
}

VEC_INLINE void TYPED(backward_elements)(const wk_norm *norm, TYPED(row) row, double share,
                                         T *chains) {
  const T *x = (const T *)norm->input + row.at, *grad = (const T *)norm->grad + row.at;
  T *out = (T *)norm->output + row.at;
  TYPED(pair)
  sums = TYPED(weigh_row)(out, x, grad, TYPED(from_channel)(norm->weight, row.first), row.width,
                          row.moments, chains + row.first, chains + norm->channels + row.first);
  TYPED(pair) means = {norm->kind == WK_NORM_RMS ? 0 : sums.first * share, sums.second * share};
  TYPED(finish_backward)(out, x, out, 1, row.width, row.moments, means);
}

static void TYPED(backward_planes)(const wk_norm *norm, TYPED(row) row, double share,
                                   double *sums) {
  const T *x = norm->input, *grad = norm->grad;
  TYPED(moments) m = row.moments;
  TYPED(pair) means = {0, 0};
  int64_t inner = norm->inner, end = row.first + row.width;
  for (int64_t c = row.first, at = row.at; c < end; c++, at += inner) {
    double sum = TYPED(sum_row)(TERM_DEVIATION, grad + at, NULL, 0, inner);
    double product =
        TYPED(sum_row)(TERM_PRODUCT, x + at, grad + at, m.centre, inner) * m.scale + sum * m.shift;
    double weight = TYPED(parameter)(norm->weight, c, 1) * share;
    sums[c] += product, sums[norm->channels + c] += sum;
    means.first += weight * sum, means.second += weight * product;
  }
  for (int64_t c = row.first, at = row.at; c < end; c++, at += inner) {
    T weight = TYPED(parameter)(norm->weight, c, 1);
    TYPED(finish_backward)((T *)norm->output + at, x + at, grad + at, weight, inner, m, means);
  }
}

/* Moments are found for several short rows at once, so that their divisions and roots overlap. */
static void TYPED(normalise_some_rows)(const wk_norm *norm, wk_range rows, double *sums,
                                       T *chains) {
  int64_t width = norm->channels / norm->groups, size = width * norm->inner;
  int64_t most = wk_min(ROWS_AT_ONCE, wk_max(1, (size <= SHORT_ROW ? CACHED : RUN) / size));
  int64_t channel = rows.begin % norm->groups * width;
  double share = 1 / (double)size;
  for (int64_t first = rows.begin; first < rows.end; first += most) {
    int64_t count = wk_min(most, rows.end - first);
    TYPED(moments) moments[ROWS_AT_ONCE];
    TYPED(moments_of_rows)(norm, (const T *)norm->input + first * size, (int)count, size, moments);
    for (int64_t i = 0; i < count; i++) {
      TYPED(row) row = {(first + i) * size, channel, width, moments[i]};
      if (!norm->grad && norm->inner == 1)
        TYPED(forward_elements)(norm, row);
      else if (!norm->grad)
        TYPED(forward_planes)(norm, row);
      else if (norm->inner == 1)
        TYPED(backward_elements)(norm, row, share, chains);
      else
        TYPED(backward_planes)(norm, row, share, sums);
      channel = channel + width == norm->channels ? 0 : channel + width;
    }
  }
}

static void TYPED(normalise_rows)(const wk_norm *norm, wk_range rows, double *sums) {
  /* The parameters' gradients are summed in T over a few samples, and then go into doubles. */
  T *chains = sums && norm->inner == 1 ? (T *)(sums + 2 * norm->channels) : NULL;
  int64_t step = chains ? wk_size_mul(CHAIN_LENGTH, norm->groups) : rows.end;
  for (int64_t first = rows.begin; first < rows.end; first += step) {
    TYPED(normalise_some_rows)
    (norm, (wk_range){first, wk_min(first + step, rows.end)}, sums, chains);
    for (int64_t i = 0; chains && i < 2 * norm->channels; i++) sums[i] += chains[i], chains[i] = 0;
  }
}
