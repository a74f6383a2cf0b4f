/* The frequencies of a spectrum. */
#include "generated/ops.h"

static wk_status emit_frequencies(wk_scope *s, const wk_value *args, bool half) {
  WK_ARGS(fft_fftfreq, args);
  int64_t n = a->n.integer, middle = wk_known(n) ? n / 2 : WK_UNKNOWN;
  WK_REQUIRE(n >= 0 || !wk_known(n), "n must not be negative, got %" PRId64, n);
  WK_REQUIRE(wk_is_float(a->dtype.dtype), "dtype must be floating-point, got %s",
             wk_dtype_name(a->dtype.dtype));
  wk_tensor *steps = op_arange(s, wk_int(0), wk_int(half ? wk_size_add(middle, 1) : n), wk_int(1),
                               wk_type(WK_FLOAT64), NULL);
  wk_tensor *length = wk_constant(s, (double)n);
  wk_tensor *wrapped = op_ge(s, steps, wk_constant(s, (double)n / 2));
  if (!half) steps = op_where(s, wrapped, op_sub(s, steps, length, wk_int(1)), steps);
  steps = op_div(s, steps, wk_constant(s, (double)n * a->d.real), NULL);
  return wk_emit(s, op_to_dtype(s, steps, a->dtype.dtype));
}

static wk_status fftfreq_expand(wk_scope *s, const wk_value *args) {
  return emit_frequencies(s, args, false);
}

WK_OP(fft_fftfreq, "(int n, float d = 1, *, Dtype dtype = float32, Device? device) -> Tensor",
      "The frequency of each value of an `fft` of `n` samples that are `d` apart.",
      .expand = fftfreq_expand);

static wk_status rfftfreq_expand(wk_scope *s, const wk_value *args) {
  return emit_frequencies(s, args, true);
}

WK_OP(fft_rfftfreq, "(int n, float d = 1, *, Dtype dtype = float32, Device? device) -> Tensor",
      "The frequency of each value of an `rfft` of `n` samples that are `d` apart.",
      .expand = rfftfreq_expand);
