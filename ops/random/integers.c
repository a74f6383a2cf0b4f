/* Random integers and permutations. */
#include "generated/ops.h"
#include "ops/random/draw.h"
#include "tensor/convert.h"

/* Floats must hold every integer on the way, or some would never be drawn. */
static wk_status check_exact(int64_t value, wk_dtype dtype) {
  static const int DIGITS[WK_DTYPE_COUNT] = {
      [WK_FLOAT16] = 11, [WK_BFLOAT16] = 8, [WK_FLOAT32] = 24, [WK_FLOAT64] = 53};
  if (wk_is_integer(dtype)) return wk_check_fits(wk_int(value), dtype);
  int64_t most = INT64_C(1) << DIGITS[dtype], least = dtype == WK_BOOL ? 0 : -most;
  WK_REQUIRE(value >= least && value <= most, "%s cannot hold every integer as far as %" PRId64,
             wk_dtype_name(dtype), value);
  return WK_OK;
}

static wk_status randint_infer(wk_inference *inf) {
  WK_ARGS(randint, inf->args);
  int64_t low = a->low.integer, high = a->high.integer;
  if (wk_known(low) && wk_known(high)) {
    WK_REQUIRE(low < high,
               "low must be below high, which is excluded; got %" PRId64 " and %" PRId64, low,
               high);
    WK_TRY(check_exact(low, a->dtype.dtype));
    WK_TRY(check_exact(high - 1, a->dtype.dtype));
  }
  return wk_set_drawn_output(inf, a->size, a->dtype.dtype);
}

static wk_status randint_kernel(const wk_call *call) {
  WK_ARGS(randint, call->args);
  wk_draw_integers(wk_draw_of(call), a->low.integer, a->high.integer);
  return WK_OK;
}

WK_OP(randint,
      "(int low = 0, int high, int[] size, *, Dtype dtype = int64, Device? device) -> Tensor",
      "Random integers from `low` up to but without `high`.",
      .flags = WK_OP_INTERNAL | WK_OP_RANDOM, .infer = randint_infer, .kernel = randint_kernel);

static wk_status randperm_infer(wk_inference *inf) {
  WK_ARGS(randperm, inf->args);
  int64_t n = a->n.integer;
  WK_REQUIRE(n >= 0 || !wk_known(n), "n must not be negative, got %" PRId64, n);
  if (wk_known(n)) WK_TRY(check_exact(n, a->dtype.dtype));
  wk_set_output(inf, 0, WK_INT64, 1, &n);
  return a->dtype.dtype == WK_INT64 ? WK_OK : wk_decline(inf);
}

static wk_status randperm_kernel(const wk_call *call) {
  wk_draw_permutation(wk_draw_of(call));
  return WK_OK;
}

static wk_status randperm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(randperm, args);
  return wk_emit(s, op_to_dtype(s, op_randperm(s, a->n.integer, WK_INT64, NULL), a->dtype.dtype));
}

WK_OP(randperm, "(int n, *, Dtype dtype = int64, Device? device) -> Tensor",
      "The positions 1 to `n` in random order.", .flags = WK_OP_RANDOM, .infer = randperm_infer,
      .kernel = randperm_kernel, .expand = randperm_expand);
