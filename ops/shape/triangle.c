/* The triangles of matrices. */
#include "base/threads.h"
#include "generated/ops.h"

enum { GRAIN = 1 << 16 };

static wk_status triangle_infer(wk_inference *inf) {
  const wk_tensor *x = inf->args[0].tensor;
  WK_REQUIRE(x->ndim >= 2, "input must have at least 2 dims, got %s", WK_SHAPE_OF(x));
  wk_need(inf, &inf->args[0], x->dtype, WK_CONTIGUOUS);
  wk_set_output(inf, 0, x->dtype, x->ndim, x->shape);
  return WK_OK;
}

static void keep_part(void *job, int part, int parts) {
  const wk_call *call = job;
  WK_ARGS(tril, call->args);
  const wk_tensor *x = a->input.tensor;
  int64_t rows = x->shape[x->ndim - 2], columns = x->shape[x->ndim - 1];
  int64_t size = wk_dtype_size(x->dtype), bytes = columns * size;
  bool lower = call->op == &wk_op_tril;
  wk_range share = wk_share(x->numel / columns, part, parts);
  for (int64_t i = share.begin, row = i % rows; i < share.end; i++) {
    const char *from = (const char *)x->data + i * bytes;
    char *to = (char *)call->out[0]->data + i * bytes;
    int64_t left = wk_max(0, wk_min(row + a->diagonal.integer + lower, columns)) * size;
    if (lower) {
      memcpy(to, from, left);
      memset(to + left, 0, bytes - left);
    } else {
      memset(to, 0, left);
      memcpy(to + left, from + left, bytes - left);
    }
    if (++row == rows) row = 0;
  }
}

static wk_status triangle_kernel(const wk_call *call) {
  int64_t work = call->out[0]->numel;
  wk_parallel_in_slices(wk_parts(call->threads, work, GRAIN), work, work, keep_part, (void *)call);
  return WK_OK;
}

static void triangle_grad(wk_scope *s, wk_backward *b) {
  wk_value args[] = {wk_operand(b->grad[0]), b->args[1]};
  wk_give(b, &b->args[0], wk_apply(s, b->op, WK_LENGTH(args), args, NULL));
}

WK_OP(tril, "(Tensor input, int diagonal = 0) -> Tensor",
      "Zeroes what lies above a diagonal of the last two dims; 0 is the main one, and 1 the next "
      "above.",
      .flags = WK_OP_IN_PLACE, .infer = triangle_infer, .kernel = triangle_kernel,
      .grad = triangle_grad);

WK_OP(triu, "(Tensor input, int diagonal = 0) -> Tensor",
      "Zeroes what lies below a diagonal of the last two dims; 0 is the main one, and 1 the next "
      "above.",
      .flags = WK_OP_IN_PLACE, .infer = triangle_infer, .kernel = triangle_kernel,
      .grad = triangle_grad);
