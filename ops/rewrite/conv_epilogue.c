/* Has packed convolutions do the work that follows them: a residual, an activation, a `cat`. */
#include "ops/conv/channels_last.h"
#include "ops/rewrite/conv.h"

/* The next run of dims that step as one, from `*dim` inwards out; false past the last. */
static bool next_run(const wk_layout *layout, int *dim, int64_t *size, int64_t *stride) {
  for (*size = 1; *dim >= 0; --*dim) {
    if (layout->shape[*dim] == 1) continue;
    if (*size == 1) *stride = layout->stride[*dim];
    if (layout->stride[*dim] != *stride * *size) break;
    *size *= layout->shape[*dim];
  }
  return *size > 1;
}

bool wk_same_order(const wk_layout *a, const wk_layout *b) {
  int dims[] = {a->ndim - 1, b->ndim - 1};
  for (int64_t sizes[2], strides[2] = {0};;) {
    bool goes_on = next_run(a, &dims[0], &sizes[0], &strides[0]);
    next_run(b, &dims[1], &sizes[1], &strides[1]);
    if (sizes[0] != sizes[1] || strides[0] != strides[1]) return false;
    if (!goes_on) return true;
  }
}

typedef struct {
  const wk_op *op;
  double numbers[2];
  bool is_gate;
} activation;

static bool read_activation(const wk_rewriter *r, const wk_step *step, activation *act) {
  if (!wk_is_conv_activation(step->op)) return false;
  *act = (activation){.op = step->op};
  const wk_step_operand *operands = wk_operands_of(r->plan, step),
                        *result = wk_result_of(r, step, 0);
  for (int i = 1; operands + i < result; i++)
    if (!wk_number_of(r, &operands[i], &act->numbers[i - 1])) return false;
  return result->layout.dtype == WK_FLOAT32 && wk_same_order(&operands[0].layout, &result->layout);
}

static const wk_packed_conv2d_args *options_of(const wk_step *conv) {
  return (const wk_packed_conv2d_args *)conv->args;
}

static bool is_whole_result(const wk_rewriter *r, const wk_step *maker, const wk_step_operand *x) {
  const wk_layout *result = &wk_result_of(r, maker, 0)->layout;
  return x->layout.dtype == result->dtype && x->layout.offset == result->offset &&
         wk_same_order(&x->layout, result);
}

/* The packed convolution whose whole result `x` is; NULL if there is none. */
static const wk_step *conv_of(const wk_rewriter *r, const wk_step_operand *x) {
  int id = wk_producer(r, x);
  const wk_step *conv = id == WK_NOTHING ? NULL : wk_step_at(r, id);
  bool fits = conv && conv->op == &wk_op_packed_conv2d && is_whole_result(r, conv, x);
  return fits ? conv : NULL;
}

static bool can_activate(const wk_step *conv) {
  return conv && !wk_given(options_of(conv)->activation);
}

/* Repeats the convolution, into `target`. `residual` and `act` may be NULL. */
static wk_status convolve_into(wk_rewriter *r, const wk_step *conv, const wk_step_operand *target,
                               const wk_step_operand *residual, const activation *act) {
  wk_packed_conv2d_args *a = (wk_packed_conv2d_args *)wk_args_of(r, conv);
  if (!a) return r->scope.status;
  if (residual) a->residual = wk_operand(wk_tensor_of(r, residual));
  if (act) {
    a->activation = wk_text(act->op->name);
    a->first = wk_real(act->numbers[0]);
    a->second = wk_real(act->numbers[1]);
    a->gated = wk_flag(act->is_gate);
  }
  wk_tensor *out = wk_tensor_of(r, target);
  return wk_call_kernel(r, conv->op, (const wk_value *)a, &out);
}

/* `x`, which steps through memory like the result of `maker`, under that result's shape. */
static wk_step_operand shaped_like(const wk_rewriter *r, const wk_step *maker,
                                   const wk_step_operand *x) {
  wk_step_operand shaped = *wk_result_of(r, maker, 0);
  shaped.buffer = x->buffer;
  shaped.layout.offset = x->layout.offset;
  return shaped;
}

static wk_status take_over(wk_rewriter *r, const wk_step *step, const wk_step *conv,
                           const wk_step_operand *residual, const activation *act) {
  wk_step_operand target = shaped_like(r, conv, wk_result_of(r, step, 0));
  WK_TRY(convolve_into(r, conv, &target, residual, act));
  wk_drop(r, r->current);
  return WK_OK;
}

static bool read_residual(const wk_rewriter *r, const wk_step *conv, const wk_step_operand *other,
                          wk_step_operand *residual) {
  const wk_layout *result = &wk_result_of(r, conv, 0)->layout;
  if (other->layout.dtype != WK_FLOAT32 || other->is_number) return false;
  *residual = *other;
  if (wk_same_shape(&other->layout, result)) return wk_pixel_pitch(&other->layout) > 0;
  *residual = shaped_like(r, conv, other);
  return wk_same_order(&other->layout, result);
}

/* A sum with a residual, or a product of `x` and an activation of `x`. */
static wk_status fuse_pair(wk_rewriter *r, const wk_step *step) {
  const wk_layout *result = &wk_result_of(r, step, 0)->layout;
  for (int side = 0; side < 2; side++) {
    const wk_step_operand *x = wk_arg_of(r, step, side), *other = wk_arg_of(r, step, 1 - side);
    const wk_step *conv = conv_of(r, x);
    if (!can_activate(conv) || x->buffer == other->buffer || result->dtype != WK_FLOAT32 ||
        !wk_same_strides(&x->layout, result) || !wk_same_shape(&other->layout, result))
      continue;
    wk_step_operand residual;
    if (step->op == &wk_op_add && !wk_given(options_of(conv)->residual) &&
        wk_is_only_reader(r, step, x) && read_residual(r, conv, other, &residual))
      return take_over(r, step, conv, &residual, NULL);
    const wk_step *gate = step->op == &wk_op_mul ? wk_sole_source(r, step, other) : NULL;
    activation act;
    if (gate && read_activation(r, gate, &act) && is_whole_result(r, gate, other) &&
        wk_same_view(wk_arg_of(r, gate, 0), x) && wk_use_of(r, x)->reads == 2 &&
        !wk_use_of(r, x)->escapes) {
      act.is_gate = true;
      return take_over(r, step, conv, NULL, &act);
    }
  }
  return WK_OK;
}

wk_status wk_fuse_conv_epilogue(wk_rewriter *r, const wk_step *step) {
  if (step->op->kernel != wk_op_add.kernel || !wk_is_pure(r, step)) return WK_OK;
  activation act;
  if (!read_activation(r, step, &act))
    return step->op == &wk_op_add || step->op == &wk_op_mul ? fuse_pair(r, step) : WK_OK;
  const wk_step_operand *x = wk_arg_of(r, step, 0);
  const wk_step *conv = conv_of(r, x);
  return can_activate(conv) && wk_is_only_reader(r, step, x) ? take_over(r, step, conv, NULL, &act)
                                                             : WK_OK;
}

/* ---- Joined convolutions ---- */

static bool joins_convs(const wk_rewriter *r, const wk_step *cat, bool activates) {
  const wk_step_operand *result = wk_result_of(r, cat, 0);
  int64_t dim = cat->args[1].integer;
  if (result->layout.ndim != 4 || (dim != 2 && dim != -3) || !wk_pixel_pitch(&result->layout))
    return false;
  for (const wk_step_operand *part = wk_operands_of(r->plan, cat); part < result; part++) {
    const wk_step *conv = conv_of(r, part);
    if (!conv || !wk_same_schedule(conv, wk_step_at(r, r->current)) ||
        wk_use_of(r, part)->reads > 1 || wk_use_of(r, part)->escapes ||
        !wk_same_view(part, wk_result_of(r, conv, 0)) || (activates && !can_activate(conv)))
      return false;
  }
  return true;
}

wk_status wk_convolve_into_cat(wk_rewriter *r, const wk_step *step) {
  activation act;
  bool activates = read_activation(r, step, &act);
  const wk_step *cat = activates ? wk_sole_source(r, step, wk_arg_of(r, step, 0)) : step;
  if (!cat || cat->op != &wk_op_cat || !wk_is_pure(r, step) || !joins_convs(r, cat, activates) ||
      (activates && !is_whole_result(r, cat, wk_arg_of(r, step, 0))))
    return WK_OK;
  wk_step_operand target = shaped_like(r, cat, wk_result_of(r, step, 0));
  for (int i = 0; i < cat->args[0].count; i++) {
    const wk_step_operand *part = wk_operands_of(r->plan, cat) + i;
    target.layout.shape[1] = part->layout.shape[1];
    const wk_step *conv = wk_step_at(r, wk_use_of(r, part)->writer);
    WK_TRY(convolve_into(r, conv, &target, NULL, activates ? &act : NULL));
    target.layout.offset += part->layout.shape[1];
  }
  wk_drop(r, r->current);
  return WK_OK;
}
