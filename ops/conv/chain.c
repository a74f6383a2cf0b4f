/* Several calls of `packed_conv2d` as one op. Its lists have their tensors and their options. */
#include "cpu/conv_chain.h"
#include "op/registry.h"
#include "ops/conv/channels_last.h"
#include "ops/conv/filters.h"

enum { FILTERS, BIAS, LINK_TENSORS };

/* The activation counts from 1 among all ops, and its numbers are the bits of doubles. */
typedef struct {
  int64_t stride[2], padding[4], dilation[2], groups, weight_size[4], packing;
  int64_t activation, numbers[2], gated;
} link_options;

enum { LINK_OPTIONS = sizeof(link_options) / sizeof(int64_t) };

static double real_of(int64_t bits) {
  double real;
  memcpy(&real, &bits, sizeof real);
  return real;
}

static wk_packed_conv2d_args args_of(const wk_packed_conv2d_chain_args *a, int link,
                                     wk_tensor *input) {
  const link_options *o = (const link_options *)a->options.ints + link;
  wk_tensor *const *tensors = a->weights.tensors + (ptrdiff_t)link * LINK_TENSORS;
  bool is_last = (link + 1) * LINK_TENSORS == a->weights.count;
  bool activates = o->activation > 0 && o->activation <= wk_op_count;
  return (wk_packed_conv2d_args){.input = wk_operand(input),
                                 .filters = wk_operand(tensors[FILTERS]),
                                 .bias = wk_operand(tensors[BIAS]),
                                 .stride = wk_ints(2, o->stride),
                                 .padding = wk_ints(4, o->padding),
                                 .dilation = wk_ints(2, o->dilation),
                                 .groups = wk_int(o->groups),
                                 .weight_size = wk_ints(4, o->weight_size),
                                 .packing = wk_int(o->packing),
                                 .residual = is_last ? a->residual : wk_none(),
                                 .activation =
                                     wk_text(activates ? wk_ops[o->activation - 1]->name : NULL),
                                 .first = wk_real(real_of(o->numbers[0])),
                                 .second = wk_real(real_of(o->numbers[1])),
                                 .gated = wk_flag(o->gated)};
}

/* Infers each link, and with a `call`, prepares it too. */
static wk_status follow(const wk_value *args, wk_call *call, wk_layout *result) {
  WK_ARGS(packed_conv2d_chain, args);
  int count = a->weights.count / LINK_TENSORS;
  WK_REQUIRE(count >= 2 && count <= WK_MOST_CHAINED && a->weights.count == count * LINK_TENSORS &&
                 a->options.count == count * LINK_OPTIONS,
             "the lists must describe 2 to %d convolutions", WK_MOST_CHAINED);
  wk_tensor images[WK_MOST_CHAINED];
  for (int i = 0; i < count; i++) {
    wk_packed_conv2d_args link = args_of(a, i, i ? &images[i - 1] : a->input.tensor);
    wk_inference inf = {.op = &wk_op_packed_conv2d, .args = (const wk_value *)&link};
    WK_REQUIRE(wk_given(link.filters), "each convolution needs filters");
    WK_TRY(inf.op->infer(&inf));
    WK_REQUIRE(!inf.converted, "filters and biases must be contiguous");
    images[i] = (wk_tensor){.layout = *result = inf.out[0]};
    WK_TRY(wk_layout_count(result, !call, &images[i].numel));
    if (!call) continue;
    wk_conv_chain *chain = call->state;
    chain->count = count;
    WK_TRY(inf.op->prepare(&(wk_call){inf.op,
                                      inf.args,
                                      {i + 1 < count ? &images[i] : call->out[0]},
                                      call->threads,
                                      .state = &chain->links[i]}));
    WK_REQUIRE(wk_can_chain(&chain->links[i]), "convolution %d cannot be in a chain", i + 1);
  }
  return call ? wk_conv_chain_prepare(call->state, &call->scratch_bytes) : WK_OK;
}

static wk_status infer(wk_inference *inf) { return follow(inf->args, NULL, &inf->out[0]); }

static wk_status prepare(wk_call *call) {
  wk_layout result;
  return follow(call->args, call, &result);
}

static wk_status kernel(const wk_call *call) {
  WK_ARGS(packed_conv2d_chain, call->args);
  const wk_conv_chain *chain = call->state;
  wk_packed_conv_data data[WK_MOST_CHAINED] = {{.source = a->input.tensor->data}};
  wk_tensor *const *tensors = a->weights.tensors;
  for (int i = 0; i < chain->count; i++, tensors += LINK_TENSORS) {
    data[i].filters = tensors[FILTERS]->data;
    data[i].bias = tensors[BIAS] ? tensors[BIAS]->data : NULL;
  }
  data[chain->count - 1].residual = wk_data_of(a->residual);
  data[chain->count - 1].target = call->out[0]->data;
  wk_conv_chain_run(chain, data, call->scratch);
  return WK_OK;
}

WK_OP(packed_conv2d_chain,
      "(Tensor input, Tensor?[] weights, int[] options, Tensor? residual) -> Tensor",
      "Packed convolutions one after another, with the residual added by the last.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = infer, .prepare = prepare,
      .state_size = WK_STATE_OF(wk_conv_chain), .kernel = kernel);

static link_options options_of(const wk_packed_conv2d_args *a, const wk_conv_shape *shape) {
  link_options o = {
      .groups = a->groups.integer, .packing = a->packing.integer, .gated = a->gated.flag};
  for (ptrdiff_t axis = 0; axis < 2; axis++) {
    const wk_window *w = axis == 0 ? &shape->y : &shape->x;
    o.stride[axis] = w->stride;
    o.dilation[axis] = w->dilation;
    o.padding[2 * axis] = w->padding;
    o.padding[2 * axis + 1] = wk_max(wk_window_reach(w, w->output) - w->padding - w->input, 0);
  }
  memcpy(o.weight_size, a->weight_size.ints, sizeof o.weight_size);
  memcpy(o.numbers, (double[]){a->first.real, a->second.real}, sizeof o.numbers);
  const wk_op *activation = wk_given(a->activation) ? wk_find_op(a->activation.string) : NULL;
  for (int i = 0; activation && !o.activation; i++)
    if (wk_ops[i] == activation) o.activation = i + 1;
  return o;
}

const wk_value *wk_chain_arguments(wk_scope *s, int count, const wk_value *const *calls,
                                   const wk_packed_conv *const *convs) {
  wk_packed_conv2d_chain_args *chain = wk_scope_alloc(s, 1, sizeof *chain);
  wk_tensor **tensors = wk_scope_alloc(s, count, LINK_TENSORS * sizeof(wk_tensor *));
  link_options *options = wk_scope_alloc(s, count, sizeof *options);
  if (s->status != WK_OK) return NULL;
  for (int i = 0; i < count; i++) {
    WK_ARGS(packed_conv2d, calls[i]);
    tensors[i * LINK_TENSORS + FILTERS] = a->filters.tensor;
    tensors[i * LINK_TENSORS + BIAS] = wk_optional_tensor(a->bias);
    options[i] = options_of(a, &convs[i]->shape);
    chain->residual = a->residual;
  }
  chain->input = calls[0][0];
  chain->weights = wk_operands(count * LINK_TENSORS, tensors);
  chain->options = wk_ints(count * LINK_OPTIONS, (const int64_t *)options);
  return (const wk_value *)chain;
}
