/* Padding. A negative amount crops. */
#include "generated/ops.h"
#include "ops/index/picking.h"

typedef struct margins {
  int dim;
  int64_t before, size, after, padded;
} margins;

static bool are_known(const margins *m) {
  return wk_known(m->before) && wk_known(m->size) && wk_known(m->after);
}

/* Pairs count from the last dim. */
static margins margins_of(const wk_pad_args *a, int pair) {
  const wk_tensor *x = a->input.tensor;
  const int64_t *amounts = a->pad.ints + (ptrdiff_t)2 * pair;
  margins m = {x->ndim - pair, amounts[0], x->shape[x->ndim - 1 - pair], amounts[1], WK_UNKNOWN};
  if (are_known(&m) || (m.before == 0 && m.after == 0)) m.padded = m.before + m.size + m.after;
  return m;
}

static int64_t kept_length(const margins *m) {
  return m->size + wk_min(m->before, 0) + wk_min(m->after, 0);
}

static wk_status check_margins(const margins *m, wk_value mode) {
  if (!are_known(m)) return WK_OK;
  WK_REQUIRE(kept_length(m) >= 0, "pad crops more than the %" PRId64 " positions of dim %d",
             m->size, m->dim);
  if (wk_is(mode, "constant")) return WK_OK;
  int64_t available = wk_is(mode, "circular") ? kept_length(m) : m->size;
  int64_t most = wk_is(mode, "reflect")     ? available - 1
                 : wk_is(mode, "replicate") ? wk_size_mul(available, WK_LARGEST_SIZE)
                                            : available;
  WK_REQUIRE(wk_max(m->before, m->after) <= wk_max(most, 0),
             "mode \"%s\" can add at most %" PRId64 " to a side of dim %d, got %" PRId64,
             mode.string, wk_max(most, 0), m->dim, wk_max(m->before, m->after));
  return WK_OK;
}

static wk_tensor *pad_with_value(wk_scope *s, const wk_pad_args *a) {
  wk_tensor *x = a->input.tensor;
  wk_layout padded = x->layout;
  for (int pair = 0; pair < a->pad.count / 2; pair++)
    padded.shape[x->ndim - 1 - pair] = margins_of(a, pair).padded;
  wk_tensor *value = wk_given(a->value) ? a->value.tensor : wk_number(s, wk_int(0));
  wk_tensor *result =
      op_full(s, wk_ints(padded.ndim, padded.shape), value, wk_type(x->dtype), NULL);
  wk_tensor *inside = result;
  for (int pair = 0; pair < a->pad.count / 2; pair++) {
    margins m = margins_of(a, pair);
    int64_t length = are_known(&m) ? kept_length(&m) : WK_UNKNOWN;
    x = op_narrow(s, x, m.dim, wk_known(m.before) ? 1 - wk_min(m.before, 0) : 1, length);
    inside = op_narrow(s, inside, m.dim, 1 + wk_max(m.before, 0), length);
  }
  op_copy_(s, inside, x);
  return result;
}

static wk_tensor *integer(wk_scope *s, int64_t value) { return wk_number(s, wk_int(value)); }

static wk_tensor *minus(wk_scope *s, wk_tensor *x, wk_tensor *y) {
  return op_sub(s, x, y, wk_int(1));
}

/* Where each position of the padded dim comes from. */
static wk_tensor *sources_of(wk_scope *s, const margins *m, wk_value mode) {
  wk_tensor *places = wk_count_from_one(s, m->padded);
  if (!are_known(m)) return places; /* only the shape matters yet */
  wk_tensor *size = integer(s, m->size);
  if (wk_is(mode, "replicate"))
    return op_clamp(s, minus(s, places, integer(s, m->before)), integer(s, 1), size);
  if (wk_is(mode, "circular")) {
    wk_tensor *offsets = minus(s, places, integer(s, wk_max(m->before, 0) + 1));
    offsets = op_remainder(s, offsets, integer(s, kept_length(m)));
    return op_add(s, offsets, integer(s, 1 - wk_min(m->before, 0)), wk_int(1));
  }
  wk_tensor *from_first = op_abs(s, minus(s, places, integer(s, m->before + 1)));
  return minus(s, size, op_abs(s, minus(s, integer(s, m->size - 1), from_first)));
}

static wk_status pad_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(pad, args);
  wk_tensor *x = a->input.tensor;
  WK_REQUIRE(a->pad.count % 2 == 0 && a->pad.count <= 2 * x->ndim,
             "pad must have two numbers for each of the last dims of %s, got %d numbers",
             WK_SHAPE_OF(x), a->pad.count);
  for (int pair = 0; pair < a->pad.count / 2; pair++) {
    margins m = margins_of(a, pair);
    WK_TRY(check_margins(&m, a->mode));
  }
  WK_REQUIRE(!wk_given(a->value) || wk_is(a->mode, "constant"),
             "value goes only with mode \"constant\", got \"%s\"", a->mode.string);
  if (wk_is(a->mode, "constant") || a->pad.count == 0) return wk_emit(s, pad_with_value(s, a));
  for (int pair = 0; pair < a->pad.count / 2; pair++) {
    margins m = margins_of(a, pair);
    x = op_index_select(s, x, m.dim, sources_of(s, &m, a->mode), "raise");
  }
  return wk_emit(s, x);
}

WK_OP(pad,
      "(Tensor input, int[] pad, {constant|reflect|replicate|circular} mode = constant, "
      "Tensor? value) -> Tensor",
      "Adds `pad[1]` positions before and `pad[2]` after the last dim, the next pair to the dim "
      "before it, and so on. Negative amounts crop.",
      .flags = WK_OP_NN | WK_OP_TAKES_NUMBERS, .expand = pad_expand);

static wk_status pad_as_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(pad_as, args);
  const wk_tensor *x = a->input.tensor, *other = a->other.tensor;
  int64_t amounts[2 * WK_MAX_DIMS] = {0};
  bool fits = x->ndim == other->ndim;
  for (int axis = x->ndim - 1, i = 1; fits && axis >= 0; axis--, i += 2) {
    int64_t old = x->shape[axis], size = other->shape[axis];
    amounts[i] = wk_known(old) && wk_known(size) ? size - old : WK_UNKNOWN;
    fits = amounts[i] >= 0 || !wk_known(amounts[i]);
  }
  WK_REQUIRE(fits, "cannot pad %s to %s", WK_SHAPE_OF(x), WK_SHAPE_OF(other));
  wk_value padding[] = {a->input, wk_ints(2 * x->ndim, amounts), a->mode, a->value};
  wk_tensor *padded = wk_apply(s, &wk_op_pad, WK_LENGTH(padding), padding, NULL);
  return wk_emit(s, op_view(s, padded, wk_shape_of(other)));
}

WK_OP(pad_as,
      "(Tensor input, Tensor other, {constant|reflect|replicate|circular} mode = constant, "
      "Tensor? value) -> Tensor",
      "Pads the end of each dim, up to the shape of `other`.",
      .flags = WK_OP_NN | WK_OP_TAKES_NUMBERS, .expand = pad_as_expand);
