/* Joins a depthwise convolution with those before and after it, when their images are large. */
#include "cpu/conv_chain.h"
#include "ops/conv/channels_last.h"
#include "ops/rewrite/conv.h"

static const wk_step *link_before(const wk_rewriter *r, const wk_step *step) {
  const wk_step_operand *x = wk_arg_of(r, step, 0);
  const wk_step *source = wk_sole_source(r, step, x);
  bool links = source && source->op == step->op && wk_use_of(r, x)->reads == 1 &&
               wk_same_view(x, wk_result_of(r, source, 0)) && wk_same_schedule(source, step) &&
               !wk_given(((const wk_packed_conv2d_args *)source->args)->residual);
  return links && wk_can_chain(source->state) && wk_chain_pays(source->state, step->state) ? source
                                                                                           : NULL;
}

wk_status wk_chain_convs(wk_rewriter *r, const wk_step *step) {
  if (step->op != &wk_op_packed_conv2d || !wk_can_chain(step->state)) return WK_OK;
  const wk_step *links[WK_MOST_CHAINED] = {step};
  int count = 1;
  while (count < WK_MOST_CHAINED && (links[count] = link_before(r, links[count - 1]))) count++;
  if (count == 1) return WK_OK;
  const wk_value *calls[WK_MOST_CHAINED];
  const wk_packed_conv *convs[WK_MOST_CHAINED];
  for (int i = 0; i < count; i++) {
    calls[i] = wk_args_of(r, links[count - 1 - i]);
    convs[i] = links[count - 1 - i]->state;
  }
  wk_tensor *out = wk_tensor_of(r, wk_result_of(r, step, 0));
  WK_TRY(wk_call_kernel(r, &wk_op_packed_conv2d_chain,
                        wk_chain_arguments(&r->scope, count, calls, convs), &out));
  wk_drop(r, r->current);
  return WK_OK;
}
