/* Random integers and permutations. */
#include "generated/ops.h"
#include "ops/random/draw.h"
#include "tensor/convert.h"

static const int DIGITS[WK_DTYPE_COUNT] = {
    [WK_FLOAT16] = 11, [WK_BFLOAT16] = 8, [WK_FLOAT32] = 24, [WK_FLOAT64] = 53};

/* Floats must hold every integer on the way, or some would never be drawn. */
static wk_status check_exact(int64_t value, wk_dtype dtype) {
  if (wk_is_integer(dtype)) return wk_check_fits(wk_int(value), dtype);
  int64_t most = INT64_C(1) << DIGITS[dtype], least = dtype == WK_BOOL ? 0 : -most;
  WK_REQUIRE(value >= least && value <= most, "%s cannot hold every integer as far as %" PRId64,
             wk_dtype_name(dtype), value);
  return WK_OK;
}

static wk_status randint_infer(wk_inference *inf) {
  WK_ARGS(randint, inf->args);
  if (inf->op == &wk_op_randint && wk_given(a->generator)) return wk_decline(inf);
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

static wk_status randint_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(randint, args);
  return wk_emit(s, wk_draw_from(s, a->generator, &wk_op_keyed_integers, args));
}

WK_OP(randint,
      "(int low = 0, int high, int[] size, *, Dtype dtype = int64, Device? device, **, "
      "Generator? generator) -> Tensor",
      "Random integers from `low` up to but without `high`.",
      .flags = WK_OP_INTERNAL | WK_OP_RANDOM | WK_OP_UPDATES, .infer = randint_infer,
      .kernel = randint_kernel, .expand = randint_expand);

/* One past the last of the whole numbers from 0 that a dtype holds. */
static int64_t exact_limit(wk_dtype dtype) {
  if (!wk_is_integer(dtype)) return (INT64_C(1) << DIGITS[dtype]) + 1;
  int bits = 8 * wk_dtype_size(dtype) - (dtype != WK_UINT8);
  return dtype == WK_INT64 ? WK_LARGEST_SIZE : INT64_C(1) << bits;
}

static wk_status random_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(random_, args);
  wk_tensor *x = a->input.tensor;
  wk_value low = wk_given(a->from) && wk_given(a->to) ? a->from : wk_int(0);
  wk_value high = wk_given(a->to)     ? a->to
                  : wk_given(a->from) ? a->from
                                      : wk_int(exact_limit(x->dtype));
  wk_tensor *drawn =
      WK_DRAW(s, a->generator, integers, low, high, wk_shape_of(x), wk_type(x->dtype));
  return wk_emit(s, op_copy_(s, x, drawn));
}

WK_OP(random_, "(Tensor! input, int? from, int? to, **, Generator? generator) -> self",
      "Fills `input` with random integers from `from` (0 if only one bound is given) up to but "
      "without `to`. With no bound, they go as far as the dtype is exact, and stay below 2^59.",
      .flags = WK_OP_UPDATES, .expand = random_expand);

static wk_status randperm_infer(wk_inference *inf) {
  WK_ARGS(randperm, inf->args);
  int64_t n = a->n.integer;
  WK_REQUIRE(n >= 0 || !wk_known(n), "n must not be negative, got %" PRId64, n);
  if (wk_known(n)) WK_TRY(check_exact(n, a->dtype.dtype));
  wk_set_output(inf, 0, WK_INT64, 1, &n);
  if (inf->op != &wk_op_randperm) {
    WK_REQUIRE(a->dtype.dtype == WK_INT64, "dtype must be int64");
    return WK_OK;
  }
  return a->dtype.dtype == WK_INT64 && !wk_given(a->generator) ? WK_OK : wk_decline(inf);
}

static wk_status randperm_kernel(const wk_call *call) {
  wk_draw_permutation(wk_draw_of(call));
  return WK_OK;
}

static wk_status randperm_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(randperm, args);
  wk_tensor *order = WK_DRAW(s, a->generator, permutation, a->n, wk_type(WK_INT64));
  return wk_emit(s, op_to_dtype(s, order, a->dtype.dtype));
}

WK_OP(randperm,
      "(int n, *, Dtype dtype = int64, Device? device, **, Generator? generator) -> Tensor",
      "The positions 1 to `n` in random order.", .flags = WK_OP_RANDOM | WK_OP_UPDATES,
      .infer = randperm_infer, .kernel = randperm_kernel, .expand = randperm_expand);
