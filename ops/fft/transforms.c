/* Fourier transforms along any dims, which do not count the last dim of a complex tensor. */
#include <math.h>

#include "generated/ops.h"

typedef struct direction {
  bool inverse, real; /* the signal is real, and only half of its spectrum is kept */
} direction;

static double scale_of(wk_value norm, bool inverse, int64_t n) {
  if (!wk_known(n) || n < 1) return 1;
  if (wk_is(norm, "ortho")) return 1 / sqrt((double)n);
  return wk_is(norm, "backward") == inverse ? 1 / (double)n : 1;
}

/* `n` is -1 for the length that the input implies. */
static wk_tensor *along(wk_scope *s, wk_tensor *x, int axis, int64_t n, wk_value norm,
                        direction d) {
  if (s->status != WK_OK) return x;
  int last = x->ndim - (d.real && !d.inverse ? 1 : 2);
  int64_t size = x->shape[axis];
  if (n == -1) n = !(d.real && d.inverse) ? size : wk_known(size) ? 2 * (size - 1) : WK_UNKNOWN;
  const char *kind = d.real      ? (d.inverse ? "to_real" : "from_real")
                     : d.inverse ? "inverse"
                                 : "forward";
  if (axis != last) x = op_transpose(s, x, axis + 1, last + 1);
  x = op_fourier(s, x, kind, n, scale_of(norm, d.inverse, n));
  return axis != last ? op_transpose(s, x, axis + 1, last + 1) : x;
}

/* Without `dims`, it takes the last `usual` of them; 0 is one for each length, or else all. */
static wk_status transform(wk_scope *s, wk_tensor *x, wk_value lengths, wk_value dims,
                           wk_value norm, int usual, direction d) {
  bool is_complex = d.inverse || !d.real;
  int ndim = x->ndim - is_complex, axes[WK_MAX_DIMS];
  WK_REQUIRE(!is_complex || (ndim > 0 && wk_sizes_agree(x->shape[ndim], 2)),
             "input must be complex, with a last dim of size 2 after the signal's, got %s; rfft "
             "takes a real one",
             WK_SHAPE_OF(x));
  int count = wk_given(dims)      ? dims.count
              : usual             ? usual
              : wk_given(lengths) ? lengths.count
                                  : ndim;
  WK_REQUIRE(count > 0 && count <= ndim, "cannot transform %d dims of %s input %s", count,
             is_complex ? "complex" : "real", WK_SHAPE_OF(x));
  WK_REQUIRE(!wk_given(lengths) || lengths.count == count, "s has %d lengths for %d dims",
             lengths.count, count);
  if (wk_given(dims)) WK_TRY(wk_axes(count, dims.ints, ndim, &(unsigned){0}));
  for (int i = 0; i < count; i++)
    WK_TRY(wk_axis(wk_given(dims) ? dims.ints[i] : i - count, ndim, &axes[i]));
  wk_dtype dtype = wk_is_float(x->dtype) ? x->dtype : WK_FLOAT32;
  x = op_to_dtype(s, x, wk_compute_type(dtype));
  /* The last of the dims is the halved one, so it is the one next to the real signal. */
  for (int step = 0; step < count; step++) {
    int i = d.inverse ? step : count - 1 - step;
    x = along(s, x, axes[i], wk_given(lengths) ? lengths.ints[i] : -1, norm,
              (direction){d.inverse, d.real && i == count - 1});
  }
  return wk_emit(s, op_to_dtype(s, x, dtype));
}

static wk_status transform_one(wk_scope *s, const wk_value *args, direction d) {
  WK_ARGS(fft_fft, args);
  WK_REQUIRE(!wk_given(a->n) || a->n.integer != -1, "n must be positive, got -1");
  return transform(s, a->input.tensor, wk_given(a->n) ? wk_ints(1, &a->n.integer) : a->n,
                   wk_ints(1, &a->dim.integer), a->norm, 1, d);
}

static wk_status fft_expand(wk_scope *s, const wk_value *args) {
  return transform_one(s, args, (direction){false, false});
}

WK_OP(fft_fft,
      "(Tensor input, int? n, Dim dim = -1, {backward|forward|ortho} norm = backward) -> Tensor",
      "The discrete Fourier transform of complex values, cut or padded with zeros to length `n`. "
      "`norm` names the direction that is divided by `n`; \"ortho\" divides both by its root.",
      .expand = fft_expand);

static wk_status ifft_expand(wk_scope *s, const wk_value *args) {
  return transform_one(s, args, (direction){true, false});
}

WK_OP(fft_ifft,
      "(Tensor input, int? n, Dim dim = -1, {backward|forward|ortho} norm = backward) -> Tensor",
      "The inverse of `fft`.", .expand = ifft_expand);

static wk_status rfft_expand(wk_scope *s, const wk_value *args) {
  return transform_one(s, args, (direction){false, true});
}

WK_OP(fft_rfft,
      "(Tensor input, int? n, Dim dim = -1, {backward|forward|ortho} norm = backward) -> Tensor",
      "The first `n // 2 + 1` complex values of the transform of a real signal; the rest are their "
      "conjugates.",
      .expand = rfft_expand);

static wk_status irfft_expand(wk_scope *s, const wk_value *args) {
  return transform_one(s, args, (direction){true, true});
}

WK_OP(
    fft_irfft,
    "(Tensor input, int? n, Dim dim = -1, {backward|forward|ortho} norm = backward) -> Tensor",
    "The real signal of length `n` with this `rfft`. Without `n`, the length is taken to be even.",
    .expand = irfft_expand);

static wk_status fft2_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 2, (direction){false, false});
}

WK_OP(fft_fft2,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`fftn`, by default over the last two dims.", .expand = fft2_expand);

static wk_status ifft2_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 2, (direction){true, false});
}

WK_OP(fft_ifft2,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`ifftn`, by default over the last two dims.", .expand = ifft2_expand);

static wk_status rfft2_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 2, (direction){false, true});
}

WK_OP(fft_rfft2,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`rfftn`, by default over the last two dims.", .expand = rfft2_expand);

static wk_status irfft2_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 2, (direction){true, true});
}

WK_OP(fft_irfft2,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`irfftn`, by default over the last two dims.", .expand = irfft2_expand);

static wk_status fftn_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 0, (direction){false, false});
}

WK_OP(fft_fftn,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`fft` over several dims, with the lengths `s`. By default they are the last `#s`, or all.",
      .expand = fftn_expand);

static wk_status ifftn_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 0, (direction){true, false});
}

WK_OP(fft_ifftn,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "The inverse of `fftn`.", .expand = ifftn_expand);

static wk_status rfftn_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 0, (direction){false, true});
}

WK_OP(fft_rfftn,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "`fftn` of a real signal, with the last of the dims halved as in `rfft`.",
      .expand = rfftn_expand);

static wk_status irfftn_expand(wk_scope *s, const wk_value *args) {
  return transform(s, args[0].tensor, args[1], args[2], args[3], 0, (direction){true, true});
}

WK_OP(fft_irfftn,
      "(Tensor input, int[]? s, Dim[]? dim, {backward|forward|ortho} norm = backward) -> Tensor",
      "The inverse of `rfftn`.", .expand = irfftn_expand);
