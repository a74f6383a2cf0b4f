/* Drawing from a generator other than the context's. Its state is a tensor that is changed in
 * place, so a program captures it like any other. Each kernel has a twin that is given its place in
 * the sequence as a last argument, and so takes no draw. */
#include "generated/ops.h"
#include "ops/random/draw.h"

static wk_status check_state(const wk_tensor *state) {
  WK_REQUIRE(state->dtype == WK_INT64 && state->ndim == 1 && wk_sizes_agree(state->numel, 2),
             "generator must be a wick.random.Generator, got a tensor (%s %s)",
             wk_dtype_name(state->dtype), WK_SHAPE_OF(state));
  return WK_OK;
}

static int key_index(const wk_op *twin) { return twin->schema->param_count - 1; }

static wk_status keyed_infer(wk_inference *inf) {
  const wk_op *plain = inf->op->detail;
  WK_TRY(check_state(inf->args[key_index(inf->op)].tensor));
  return plain->infer(inf);
}

static wk_status keyed_prepare(wk_call *call) {
  const wk_op *plain = call->op->detail;
  return plain->prepare ? plain->prepare(call) : WK_OK;
}

static wk_status keyed_kernel(const wk_call *call) {
  const wk_op *plain = call->op->detail;
  const wk_tensor *key = call->args[key_index(call->op)].tensor;
  const uint64_t *place = key->data;
  wk_call placed = *call;
  placed.random = (wk_random){place[0], place[key->stride[0]]};
  return plain->kernel(&placed);
}

#define TWIN_OF(plain)                                                                             \
  .infer = keyed_infer, .prepare = keyed_prepare, .kernel = keyed_kernel, .detail = &wk_op_##plain

WK_OP(keyed_uniform, "(int[] size, float from, float to, Dtype dtype, Tensor key) -> Tensor",
      "`random_uniform` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(random_uniform));

WK_OP(keyed_normal, "(int[] size, float mean, float std, Dtype dtype, Tensor key) -> Tensor",
      "`random_normal` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(random_normal));

WK_OP(keyed_truncated,
      "(int[] size, float mean, float std, float a, float b, Dtype dtype, Tensor key) -> Tensor",
      "`random_truncated` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(random_truncated));

WK_OP(keyed_mask, "(int[] size, float p, float value, Dtype dtype, Tensor key) -> Tensor",
      "`random_mask` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(random_mask));

WK_OP(keyed_trials, "(Tensor p, Dtype dtype, Tensor key) -> Tensor", "`random_trials` at a key.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, TWIN_OF(random_trials));

WK_OP(keyed_choices, "(Tensor input, int num_samples, bool replacement, Tensor key) -> Tensor",
      "`random_choices` at a key.", .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT,
      TWIN_OF(random_choices));

WK_OP(keyed_poisson, "(Tensor input, Tensor key) -> Tensor", "`random_poisson` at a key.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, TWIN_OF(random_poisson));

WK_OP(keyed_integers, "(int low, int high, int[] size, Dtype dtype, Tensor key) -> Tensor",
      "`randint` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(randint));

WK_OP(keyed_permutation, "(int n, Dtype dtype, Tensor key) -> Tensor",
      "An int64 `randperm` at a key.", .flags = WK_OP_INTERNAL, TWIN_OF(randperm));

static wk_tensor *take_key(wk_scope *s, wk_tensor *state) {
  if (!wk_scope_note(s, check_state(state))) return state;
  wk_tensor *key = op_clone(s, state, "contiguous");
  op_add_(s, op_select(s, state, 1, 2), wk_number(s, wk_int(1)), wk_int(1));
  return key;
}

wk_tensor *wk_draw_from(wk_scope *s, wk_value generator, const wk_op *twin, const wk_value *args) {
  int count = key_index(twin);
  if (!wk_given(generator)) return wk_apply(s, twin->detail, count, args, NULL);
  wk_value keyed[WK_MAX_ARGS];
  memcpy(keyed, args, count * sizeof *args);
  keyed[count] = wk_operand(take_key(s, generator.tensor));
  return wk_apply(s, twin, count + 1, keyed, NULL);
}
