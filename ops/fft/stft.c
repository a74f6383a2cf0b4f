/* The short-time Fourier transform and its inverse. */
#include "ops/index/picking.h"

#include "generated/ops.h"

typedef struct framing {
  int64_t length, hop;
  wk_tensor *window; /* as long as a frame */
} framing;

/* Both ops start with the same arguments. */
static wk_status read_framing(wk_scope *s, const wk_value *args, framing *f) {
  WK_ARGS(fft_stft, args);
  wk_dtype dtype = a->input.tensor->dtype;
  int64_t n = a->n_fft.integer, width = wk_given(a->win_length) ? a->win_length.integer : n;
  WK_REQUIRE(wk_known(n) && wk_known(width), "n_fft and win_length cannot be free sizes");
  *f = (framing){n, wk_given(a->hop_length) ? a->hop_length.integer : n / 4,
                 wk_optional_tensor(a->window)};
  WK_REQUIRE(n > 0, "n_fft must be positive, got %" PRId64, n);
  WK_REQUIRE(f->hop > 0, "hop_length must be positive and not a free size, got %" PRId64, f->hop);
  WK_REQUIRE(width > 0 && width <= n, "win_length must be from 1 to n_fft, got %" PRId64, width);
  WK_REQUIRE(!f->window || (f->window->ndim == 1 && wk_sizes_agree(f->window->shape[0], width)),
             "window must have the shape [%" PRId64 "], got %s", width, WK_SHAPE_OF(f->window));
  f->window =
      f->window ? op_to_dtype(s, f->window, dtype) : op_ones(s, WK_INTS_OF(width), dtype, NULL);
  int64_t before = (n - width) / 2;
  f->window = op_pad(s, f->window, WK_INTS_OF(before, n - width - before), "constant", NULL);
  return s->status;
}

/* The position in the signal of each sample of each frame, flattened. */
static wk_tensor *frame_positions(wk_scope *s, framing f, int64_t frames) {
  wk_tensor *starts = op_arange(s, wk_int(0), wk_int(frames), wk_int(1), wk_none(), NULL);
  wk_tensor *grid =
      op_add(s, wk_count_from_one(s, f.length), op_unsqueeze(s, starts, 2), wk_int(f.hop));
  return op_flatten(s, grid, 1, 2);
}

static wk_status stft_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(fft_stft, args);
  wk_tensor *x = a->input.tensor;
  framing f;
  WK_TRY(wk_check_rank(x->ndim + 2));
  WK_REQUIRE(x->ndim > 0, "input must have at least 1 dim");
  WK_TRY(read_framing(s, args, &f));
  wk_layout framed = x->layout;
  int last = x->ndim - 1;
  x = op_reshape(s, x, WK_INTS_OF(1, wk_size_product(last, x->shape), x->shape[last]));
  if (a->center.flag)
    x = op_pad(s, x, WK_INTS_OF(f.length / 2, f.length / 2), a->pad_mode.string, NULL);
  WK_TRY(s->status);
  int64_t samples = x->shape[2];
  WK_REQUIRE(!wk_known(samples) || samples >= f.length,
             "n_fft is %" PRId64 ", but there are only %" PRId64 " samples", f.length, samples);
  framed.shape[last] = wk_known(samples) ? (samples - f.length) / f.hop + 1 : WK_UNKNOWN;
  framed.shape[framed.ndim++] = f.length;
  x = op_index_select(s, x, 3, frame_positions(s, f, framed.shape[last]), "raise");
  x = op_mul(s, op_reshape(s, x, wk_ints(framed.ndim, framed.shape)), f.window);
  const char *norm = a->normalized.flag ? "ortho" : "backward";
  if (!a->onesided.flag) x = op_pad(s, op_unsqueeze(s, x, -1), WK_INTS_OF(0, 1), "constant", NULL);
  x = (a->onesided.flag ? op_fft_rfft : op_fft_fft)(s, x, wk_none(), -1, norm);
  return wk_emit(s, op_transpose(s, x, -3, -2));
}

WK_OP(fft_stft,
      "(Tensor input, int n_fft, int? hop_length, int? win_length, Tensor? window, "
      "bool center = true, {reflect|constant|replicate|circular} pad_mode = reflect, "
      "bool normalized = false, bool onesided = true) -> Tensor",
      "The spectra `[..., frequency, frame, 2]` of frames of a real signal that start every "
      "`hop_length` (`n_fft // 4`) samples, each times `window` (ones), which is centred in its "
      "frame. `center` first pads both ends by `n_fft // 2`.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = stft_expand);

/* Adds up the frames in the last two dims, and gives `length` samples from `start`. */
static wk_tensor *overlap_add(wk_scope *s, wk_tensor *frames, framing f, int64_t total,
                              int64_t start, int64_t length) {
  if (s->status != WK_OK) return frames;
  wk_layout signal = frames->layout;
  int64_t count = signal.shape[--signal.ndim - 1];
  signal.shape[signal.ndim - 1] = total;
  wk_tensor *sum = op_zeros(s, wk_ints(signal.ndim, signal.shape), frames->dtype, NULL);
  sum = op_index_add(s, sum, -1, frame_positions(s, f, count), op_flatten(s, frames, -2, -1),
                     wk_int(1));
  return op_narrow(s, sum, -1, start + 1, length);
}

static wk_status istft_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(fft_istft, args);
  wk_tensor *x = a->input.tensor;
  framing f;
  WK_TRY(read_framing(s, args, &f));
  int64_t half = f.length / 2 + 1, found = x->ndim >= 3 ? x->shape[x->ndim - 3] : 0;
  bool onesided = wk_given(a->onesided) ? a->onesided.flag : found != f.length;
  int64_t expected = onesided ? half : f.length, frames = x->ndim >= 3 ? x->shape[x->ndim - 2] : 0;
  WK_REQUIRE(frames != 0 && wk_sizes_agree(found, expected),
             "input must be [..., %" PRId64 ", frames, 2] with at least one frame, got %s",
             expected, WK_SHAPE_OF(x));
  int64_t total =
      wk_known(frames) ? wk_size_add(wk_size_mul(frames - 1, f.hop), f.length) : WK_UNKNOWN;
  int64_t start = a->center.flag ? f.length / 2 : 0;
  int64_t wanted = wk_given(a->length) ? a->length.integer
                   : wk_known(total)   ? total - 2 * start
                                       : WK_UNKNOWN;
  WK_REQUIRE(wanted >= 0 || !wk_known(wanted), "length must not be negative, got %" PRId64, wanted);
  bool is_known = wk_known(total) && wk_known(wanted);
  int64_t length = is_known ? wk_min(wanted, total - start) : wanted;

  x = op_fft_irfft(s, op_transpose(s, x, -3, -2), a->n_fft, -1,
                   a->normalized.flag ? "ortho" : "backward");
  x = overlap_add(s, op_mul(s, x, f.window), f, total, start, length);
  wk_tensor *weights = op_expand(s, op_square(s, f.window), WK_INTS_OF(frames, f.length));
  weights = overlap_add(s, weights, f, total, start, length);
  op_assert(s, op_gt(s, weights, wk_constant(s, 1e-11)),
            "the windows leave samples uncovered, which cannot be recovered", wk_operands(0, NULL));
  x = op_div(s, x, weights, NULL);
  return wk_emit(
      s, length != wanted ? op_pad(s, x, WK_INTS_OF(0, wanted - length), "constant", NULL) : x);
}

WK_OP(fft_istft,
      "(Tensor input, int n_fft, int? hop_length, int? win_length, Tensor? window, "
      "bool center = true, bool normalized = false, bool? onesided, int? length) -> Tensor",
      "The real signal with this `stft`, cut or padded with zeros to `length`. The windows must "
      "cover every sample.",
      .flags = WK_OP_WIDENS, .dtypes = WK_FLOATS, .expand = istft_expand);
