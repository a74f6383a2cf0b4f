/* Evenly spaced values. */
#include <math.h>

#include "base/threads.h"
#include "generated/ops.h"
#include "tensor/convert.h"

typedef struct progression {
  bool is_exact; /* all three are integers */
  wk_value start, stop, step;
} progression;

static progression progression_of(const wk_value *args) {
  WK_ARGS(arange, args);
  progression p = {.start = a->start, .stop = a->stop, .step = a->step};
  if (!wk_given(p.start)) p.start = wk_int(0);
  if (!wk_given(p.stop)) {
    p.stop = p.start;
    p.start = wk_int(0);
  }
  p.is_exact = p.start.kind == WK_INT && p.stop.kind == WK_INT && p.step.kind == WK_INT;
  return p;
}

static bool is_known(wk_value x) { return x.kind == WK_INT ? wk_known(x.integer) : !isnan(x.real); }

static wk_status count_terms(const progression *p, int64_t *count) {
  *count = WK_UNKNOWN;
  if (!is_known(p->start) || !is_known(p->stop) || !is_known(p->step)) return WK_OK;
  double step = wk_as_real(p->step);
  WK_REQUIRE(step != 0, "step must not be 0");
  double distance = p->is_exact ? (double)(p->stop.integer - p->start.integer)
                                : wk_as_real(p->stop) - wk_as_real(p->start);
  WK_REQUIRE(isfinite(distance) && isfinite(step), "the bounds and the step must be finite");
  WK_REQUIRE(distance / step >= 0, "a step of %g leads away from stop", step);
  WK_REQUIRE(distance / step <= (double)WK_LARGEST_SIZE, "the range has too many elements");
  *count = (int64_t)ceil(distance / step);
  if (p->is_exact) {
    int64_t sign = step > 0 ? 1 : -1;
    *count = wk_ceil_div(sign * (p->stop.integer - p->start.integer), sign * p->step.integer);
  }
  return WK_OK;
}

static wk_status arange_infer(wk_inference *inf) {
  WK_ARGS(arange, inf->args);
  WK_REQUIRE(wk_given(a->start) || wk_given(a->stop), "argument stop is missing");
  progression p = progression_of(inf->args);
  int64_t count;
  WK_TRY(count_terms(&p, &count));
  int64_t repeats = a->repeats.integer;
  WK_REQUIRE(repeats > 0 || !wk_known(repeats), "repeats must be positive, got %" PRId64, repeats);
  count = wk_size_mul(count, repeats);
  wk_set_output(inf, 0, wk_dtype_or(a->dtype, p.is_exact ? WK_INT64 : WK_FLOAT32), 1, &count);
  return WK_OK;
}

static wk_value term(const progression *p, int64_t index) {
  return p->is_exact ? wk_int(p->start.integer + index * p->step.integer)
                     : wk_real(wk_as_real(p->start) + (double)index * wk_as_real(p->step));
}

static wk_status arange_kernel(const wk_call *call) {
  WK_ARGS(arange, call->args);
  progression p = progression_of(call->args);
  const wk_tensor *out = call->out[0];
  int64_t repeats = a->repeats.integer, terms = out->numel / repeats;
  WK_TRY(wk_check_fits(term(&p, 0), out->dtype));
  WK_TRY(wk_check_fits(term(&p, terms - 1), out->dtype));
  char *place = out->data;
  for (int64_t i = 0, unpolled = 0; i < terms && !wk_stops_after(&unpolled, repeats); i++)
    for (int64_t j = 0; j < repeats; j++, place += wk_dtype_size(out->dtype))
      wk_write_value(place, out->dtype, term(&p, i));
  return WK_OK;
}

WK_OP(arange,
      "(Scalar? start, Scalar? stop, Scalar step = 1, *, Dtype? dtype, Device? device, **, "
      "int repeats = 1) -> Tensor",
      "Values from `start` (0 if only one bound is given) up to but without `stop`; int64 when all "
      "three are integers. Each comes `repeats` times in a row.",
      .infer = arange_infer, .kernel = arange_kernel);

static wk_status linspace_infer(wk_inference *inf) {
  WK_ARGS(linspace, inf->args);
  WK_REQUIRE(!isinf(a->start.real) && !isinf(a->stop.real), "start and stop must be finite");
  wk_set_output(inf, 0, a->dtype.dtype, 1, &a->steps.integer);
  return WK_OK;
}

static wk_status linspace_kernel(const wk_call *call) {
  WK_ARGS(linspace, call->args);
  const wk_tensor *out = call->out[0];
  WK_TRY(wk_check_fits(a->start, out->dtype));
  WK_TRY(wk_check_fits(a->stop, out->dtype));
  int64_t last = out->numel - 1;
  double scale = isinf(a->stop.real - a->start.real) ? 2 : 1;
  double step = last > 0 ? (a->stop.real / scale - a->start.real / scale) / (double)last : 0;
  for (int64_t i = 0, unpolled = 0; i <= last && !wk_stops_after(&unpolled, 1); i++) {
    /* Counting from the nearer end makes both ends exact. */
    double x = 2 * i <= last ? a->start.real + (double)i * step * scale
                             : a->stop.real - (double)(last - i) * step * scale;
    wk_write_value((char *)out->data + i * wk_dtype_size(out->dtype), out->dtype, wk_real(x));
  }
  return WK_OK;
}

WK_OP(linspace,
      "(float start, float stop, int steps, *, Dtype dtype = float32, Device? device) -> Tensor",
      "`steps` evenly spaced values from `start` to `stop`, both included.",
      .infer = linspace_infer, .kernel = linspace_kernel);

static wk_status logspace_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(logspace, args);
  wk_tensor *powers =
      op_linspace(s, a->start.real, a->stop.real, a->steps.integer, WK_FLOAT64, NULL);
  return wk_emit(s, op_to_dtype(s, op_pow(s, wk_number(s, a->base), powers), a->dtype.dtype));
}

WK_OP(logspace,
      "(float start, float stop, int steps, float base = 10, *, Dtype dtype = float32, "
      "Device? device) -> Tensor",
      "`base` to the powers that `linspace` gives.", .expand = logspace_expand);

static wk_tensor *count_up(wk_scope *s, wk_value length) {
  return op_arange(s, wk_int(0), length, wk_int(1), wk_none(), NULL);
}

static wk_status eye_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(eye, args);
  wk_value columns = wk_given(a->m) ? a->m : a->n;
  WK_REQUIRE((a->n.integer >= 0 || !wk_known(a->n.integer)) &&
                 (columns.integer >= 0 || !wk_known(columns.integer)),
             "the sizes must not be negative");
  wk_tensor *on_diagonal = op_eq(s, op_unsqueeze(s, count_up(s, a->n), 2), count_up(s, columns));
  int batch = wk_given(a->batch_shape) ? a->batch_shape.count : 0;
  WK_TRY(wk_check_rank(batch + 2));
  if (batch == 0) return wk_emit(s, op_to_dtype(s, on_diagonal, a->dtype.dtype));
  int64_t shape[WK_MAX_DIMS];
  memcpy(shape, a->batch_shape.ints, batch * sizeof *shape);
  shape[batch] = a->n.integer, shape[batch + 1] = columns.integer;
  wk_tensor *stack = op_empty(s, wk_ints(batch + 2, shape), a->dtype.dtype, NULL);
  return wk_emit(s, op_copy_(s, stack, on_diagonal));
}

WK_OP(eye,
      "(int n, int? m, *, Dtype dtype = float32, Device? device, **, int[]? batch_shape) -> Tensor",
      "An `n` by `m` matrix with ones on its diagonal, or a stack of them with the leading sizes "
      "`batch_shape`.",
      .expand = eye_expand);

static wk_status listed_infer(wk_inference *inf) {
  wk_set_output(inf, 0, WK_INT64, 1, (int64_t[]){inf->args[0].count});
  return WK_OK;
}

static wk_status listed_kernel(const wk_call *call) {
  memcpy(call->out[0]->data, call->args[0].ints, call->args[0].count * sizeof(int64_t));
  return WK_OK;
}

WK_OP(from_integers, "(int[] items) -> Tensor", "An int64 vector of the items.",
      .flags = WK_OP_INTERNAL, .infer = listed_infer, .kernel = listed_kernel);

static wk_status shape_expand(wk_scope *s, const wk_value *args) {
  return wk_emit(s, op_from_integers(s, wk_shape_of(args[0].tensor)));
}

WK_OP(shape_as_tensor, "(Tensor input) -> Tensor",
      "The sizes of `input` as an int64 vector; in a program, those of each run.",
      .flags = WK_OP_NO_GRADIENT, .expand = shape_expand);
