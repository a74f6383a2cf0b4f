/* The one kernel behind all Fourier transforms. A complex value is a last dim of size 2. */
#include "base/threads.h"
#include "cpu/fft.h"
#include "generated/ops.h"

static bool takes_real(wk_value kind) { return wk_is(kind, "from_real"); }
static bool gives_real(wk_value kind) { return wk_is(kind, "to_real"); }
static int64_t half_of(int64_t n) { return wk_known(n) ? n / 2 + 1 : WK_UNKNOWN; }

static wk_status fourier_infer(wk_inference *inf) {
  WK_ARGS(fourier, inf->args);
  const wk_tensor *x = a->input.tensor;
  int64_t n = a->n.integer, shape[WK_MAX_DIMS + 1];
  int axis = x->ndim - (takes_real(a->kind) ? 1 : 2), ndim = axis + (gives_real(a->kind) ? 1 : 2);
  WK_REQUIRE(axis >= 0 && (takes_real(a->kind) || wk_sizes_agree(x->shape[axis + 1], 2)),
             "input %s holds no signals", WK_SHAPE_OF(x));
  WK_REQUIRE(!wk_known(n) || (n >= 1 && n <= WK_LONGEST_FFT),
             "the length of a transform must be from 1 to 2^40, got %" PRId64, n);
  WK_TRY(wk_check_rank(ndim));
  memcpy(shape, x->shape, sizeof x->shape);
  shape[axis] = takes_real(a->kind) ? half_of(n) : n;
  shape[axis + 1] = 2;
  wk_set_output(inf, 0, x->dtype, ndim, shape);
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  return WK_OK;
}

/* Lengths count floats. */
typedef struct signals {
  wk_fft fft;
  int64_t count, given, taken, made;
  int parts;
} signals;

static wk_status fourier_prepare(wk_call *call) {
  enum { GRAIN = 1 << 13 };
  WK_ARGS(fourier, call->args);
  signals *plan = call->state;
  int64_t n = a->n.integer;
  bool from_real = takes_real(a->kind), to_real = gives_real(a->kind);
  plan->fft = wk_fft_plan(n, from_real || to_real);
  plan->taken = from_real ? n : 2 * (to_real ? half_of(n) : n);
  plan->made = to_real ? n : 2 * (from_real ? half_of(n) : n);
  plan->count = call->out[0]->numel / plan->made;
  plan->given = a->input.tensor->numel / plan->count;
  plan->parts = (int)wk_min(wk_parts(call->threads, call->out[0]->numel, GRAIN), plan->count);
  call->scratch_bytes =
      (wk_fft_table_size(&plan->fft) + plan->parts * wk_fft_buffer_size(&plan->fft)) *
      (int64_t)sizeof(wk_complex);
  return WK_OK;
}

typedef struct job {
  const wk_call *call;
  wk_fft fft;
} job;

/* Both multiply the floats at even and odd places by the two `factors`. */
static void load(double *to, const wk_tensor *x, int64_t start, int64_t count, wk_complex factors) {
  if (x->dtype == WK_FLOAT32)
    for (int64_t i = 0; i < count; i++) to[i] = ((float *)x->data)[start + i] * factors[i & 1];
  else
    for (int64_t i = 0; i < count; i++) to[i] = ((double *)x->data)[start + i] * factors[i & 1];
}

static void store(const double *from, const wk_tensor *y, int64_t start, int64_t count,
                  wk_complex factors) {
  if (y->dtype == WK_FLOAT32)
    for (int64_t i = 0; i < count; i++)
      ((float *)y->data)[start + i] = (float)(from[i] * factors[i & 1] + 0.0);
  else
    for (int64_t i = 0; i < count; i++)
      ((double *)y->data)[start + i] = from[i] * factors[i & 1] + 0.0;
}

static void transform_part(void *argument, int part, int parts) {
  const job *work = argument;
  WK_ARGS(fourier, work->call->args);
  const signals *plan = work->call->state;
  wk_complex *buffer = (wk_complex *)work->call->scratch + part * wk_fft_buffer_size(&work->fft);
  wk_complex signs = {1, wk_is(a->kind, "inverse") ? -1 : 1};
  void (*transform)(const wk_fft *, wk_complex *) = takes_real(a->kind)   ? wk_fft_from_real
                                                    : gives_real(a->kind) ? wk_fft_to_real
                                                                          : wk_fft_forward;
  int64_t read = wk_min(plan->given, plan->taken);
  wk_range share = wk_share(plan->count, part, parts);
  for (int64_t i = share.begin, unpolled = 0; i < share.end; i++) {
    load((double *)buffer, a->input.tensor, i * plan->given, read, signs);
    memset((double *)buffer + read, 0, (plan->taken - read) * sizeof(double));
    transform(&work->fft, buffer);
    if (wk_stops_after(&unpolled, work->fft.padded)) return;
    store((double *)buffer, work->call->out[0], i * plan->made, plan->made, signs * a->scale.real);
  }
}

static wk_status fourier_kernel(const wk_call *call) {
  const signals *plan = call->state;
  job work = {call, plan->fft};
  wk_complex *buffers = call->scratch;
  wk_fft_make_tables(&work.fft, buffers + plan->parts * wk_fft_buffer_size(&work.fft), buffers);
  if (!wk_stops_amid(work.fft.padded)) wk_parallel(plan->parts, transform_part, &work);
  return WK_OK;
}

/* How often each value of half a spectrum occurs in the whole. */
static wk_tensor *multiplicities(wk_scope *s, int64_t n, wk_dtype dtype) {
  wk_tensor *twice =
      op_full(s, WK_INTS_OF((n - 1) / 2, 1), wk_constant(s, 2), wk_type(dtype), NULL);
  return op_pad(s, twice, WK_INTS_OF(0, 0, 1, 1 - n % 2), "constant", wk_constant(s, 1));
}

static void fourier_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(fourier, b->args);
  const wk_tensor *x = a->input.tensor;
  bool from_real = takes_real(a->kind), to_real = gives_real(a->kind);
  int64_t n = a->n.integer;
  wk_tensor *grad = b->grad[0];
  const char *other_way = wk_is(a->kind, "forward") ? "inverse" : "forward";
  if (from_real) grad = op_div(s, grad, multiplicities(s, n, grad->dtype), NULL);
  grad = op_fourier(s, grad,
                    from_real ? "to_real"
                    : to_real ? "from_real"
                              : other_way,
                    n, a->scale.real);
  if (to_real) grad = op_mul(s, grad, multiplicities(s, n, grad->dtype));
  int axis = x->ndim - (from_real ? 1 : 2);
  int64_t missing = x->shape[axis] - (to_real ? half_of(n) : n);
  if (missing < 0) grad = op_narrow(s, grad, axis + 1, 1, x->shape[axis]);
  if (missing > 0)
    grad = op_pad(s, grad, from_real ? WK_INTS_OF(0, missing) : WK_INTS_OF(0, 0, 0, missing),
                  "constant", NULL);
  wk_give(b, &a->input, grad);
}

WK_OP(fourier,
      "(Tensor input, {forward|inverse|from_real|to_real} kind, int n, float scale) -> Tensor",
      "Transforms of length `n` along the last dim of values, which is cut or padded with zeros.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = fourier_infer,
      .prepare = fourier_prepare, .state_size = WK_STATE_OF(signals), .kernel = fourier_kernel,
      .grad = fourier_grad);
