/* The kernel of a matrix product with all that passes have fused into it. */
#include "ops/rewrite/product.h"

#include "base/threads.h"
#include "cpu/gemm.h"
#include "cpu/gemm_kernels.h"

/* ---- Packing ---- */

static wk_status pack_infer(wk_inference *inf) {
  const wk_tensor *matrix = inf->args[0].tensor;
  WK_REQUIRE(matrix->ndim == 2 && matrix->dtype == WK_FLOAT32, "it packs a float32 matrix");
  WK_REQUIRE(inf->stage == WK_STAGE_PLAN, "only a pass can add pack_columns to a plan");
  int64_t panel = wk_cpu_kernels()->gemm->panel;
  wk_set_output(inf, 0, WK_FLOAT32, 3,
                (int64_t[]){wk_ceil_div(matrix->shape[1], panel), matrix->shape[0], panel});
  return WK_OK;
}

static wk_status pack_kernel(const wk_call *call) {
  const wk_tensor *matrix = call->args[0].tensor;
  enum { STRIPE = 1024 }; /* columns, in whole panels, between chances to stop */
  int64_t rows = matrix->shape[0], columns = matrix->shape[1];
  for (int64_t j = 0; j < columns && !wk_should_stop(); j += STRIPE)
    wk_cpu_kernels()->gemm->pack(
        (float *)call->out[0]->data + j * rows, (const float *)matrix->data + j * matrix->stride[1],
        matrix->stride[0], matrix->stride[1], rows, wk_min(STRIPE, columns - j));
  return WK_OK;
}

WK_OP(pack_columns, "(Tensor input) -> Tensor", "A matrix in the panels that the product reads.",
      .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = pack_infer, .kernel = pack_kernel);

/* ---- The product ---- */

typedef struct product_state {
  wk_gemm_plan gemm;
  wk_fused_plan epilogue;
} product_state;

static int epilogue_operands(const wk_call *call, const wk_tensor **operands) {
  WK_ARGS(fused_product, call->args);
  int count = 0;
  operands[count++] = call->out[0];
  for (int i = 0; i < a->inputs.count; i++) operands[count++] = a->inputs.tensors[i];
  for (int i = 0; i < a->outputs.count; i++) operands[count++] = a->outputs.tensors[i];
  if (a->ends_in_place.flag) operands[count++] = call->out[0];
  return count;
}

static void prepare_epilogue(const wk_call *call, wk_fused_plan *plan) {
  WK_ARGS(fused_product, call->args);
  const wk_tensor *operands[WK_FUSED_OPERANDS];
  wk_fused_call calls[WK_FUSED_CALLS];
  int count = epilogue_operands(call, operands), inputs = a->inputs.count + 1;
  wk_fused_code code = {.input_count = inputs, .output_count = count - inputs};
  wk_add_calls(&code, a->code, calls);
  for (int i = 0; i < count; i++) code.layouts[i] = &operands[i]->layout;
  wk_fused_prepare(plan, &code, 1);
}

static wk_status fused_prepare(wk_call *call) {
  WK_ARGS(fused_product, call->args);
  product_state *state = call->state;
  const wk_tensor *left = a->left.tensor, *right = a->right.tensor;
  const int64_t *sizes = a->sizes.ints, *strides = a->strides.ints;
  int dims = a->sizes.count - 2;
  wk_gemm_shape shape = {.dtype = left->dtype,
                         .batch_dims = dims,
                         .m = sizes[dims],
                         .n = sizes[dims + 1],
                         .k = left->shape[left->ndim - 1],
                         .a = {left->stride[left->ndim - 2], left->stride[left->ndim - 1]},
                         .b = {right->stride[right->ndim - 2], right->stride[right->ndim - 1]},
                         .c_row = strides[dims],
                         .b_is_packed = a->is_packed.flag};
  for (int d = 0; d < dims; d++)
    shape.batch[d] = (wk_gemm_batch){
        sizes[d], wk_batch_stride(&left->layout, dims - d),
        shape.b_is_packed ? 0 : wk_batch_stride(&right->layout, dims - d), strides[d]};
  WK_TRY(wk_gemm_prepare(&state->gemm, &shape, wk_gemm_defaults(call->threads)));
  call->scratch_bytes = state->gemm.scratch_bytes;
  if (a->code.count > 0) prepare_epilogue(call, &state->epilogue);
  return WK_OK;
}

typedef struct finishing {
  const product_state *state;
  void *data[WK_FUSED_OPERANDS];
} finishing;

static void finish(const void *argument, const void *corner, int64_t rows, int64_t columns) {
  const finishing *f = argument;
  const wk_gemm_shape *shape = &f->state->gemm.shape;
  int64_t bytes = (const char *)corner - (const char *)f->data[0];
  int64_t first = shape->dtype == WK_FLOAT32 ? bytes / 4 : bytes / 8;
  wk_fused_run_part(&f->state->epilogue, f->data, first, columns, rows, shape->c_row);
}

static wk_status fused_kernel(const wk_call *call) {
  WK_ARGS(fused_product, call->args);
  finishing f;
  f.state = call->state;
  wk_gemm_args args = {.a = a->left.tensor->data,
                       .b = a->right.tensor->data,
                       .bias = wk_data_of(a->bias),
                       .c = call->out[0]->data,
                       .alpha = a->alpha.real};
  if (a->code.count > 0) {
    const wk_tensor *operands[WK_FUSED_OPERANDS];
    for (int i = epilogue_operands(call, operands) - 1; i >= 0; i--) f.data[i] = operands[i]->data;
    args.finish = finish;
    args.finish_data = &f;
  }
  wk_gemm_run(&f.state->gemm, &args, call->scratch);
  return WK_OK;
}

WK_OP(
    fused_product,
    "(Tensor left, Tensor right, Tensor? bias, float alpha, int[] sizes, int[] strides, "
    "bool is_packed, Tensor[] inputs, Tensor![] outputs, int[] code, bool ends_in_place) -> Tensor",
    "A product that lies in the result with these sizes and strides, and then elementwise code.",
    .flags = WK_OP_INTERNAL | WK_OP_NO_GRADIENT, .infer = wk_infer_for_passes_only,
    .prepare = fused_prepare, .state_size = sizeof(product_state), .kernel = fused_kernel);

/* ---- Steps ---- */

static void transpose(wk_layout *layout) {
  int row = layout->ndim - 2;
  int64_t size = layout->shape[row], stride = layout->stride[row];
  wk_layout_remove_axis(layout, row);
  wk_layout_insert_axis(layout, row + 1, size, stride);
}

static void read_fused(const wk_rewriter *r, const wk_step *step, wk_product_step *p) {
  WK_ARGS(fused_product, step->args);
  p->alpha = a->alpha.real;
  p->is_packed = a->is_packed.flag;
  wk_layout_contiguous(&p->matrices, p->left.layout.dtype, a->sizes.count, a->sizes.ints);
  memcpy(p->matrices.stride, a->strides.ints, a->strides.count * sizeof(int64_t));
  if (a->code.count == 0) return;
  wk_group *group = &p->epilogue;
  const wk_step_operand *next = wk_arg_of(r, step, 1) + 1 + (p->bias != NULL);
  group->call_count = a->code.count;
  memcpy(group->calls, a->code.ints, a->code.count * sizeof *group->calls);
  group->inputs[group->input_count++] = p->result;
  for (int i = 0; i < a->inputs.count; i++) group->inputs[group->input_count++] = next++;
  for (int i = 0; i < a->outputs.count; i++) group->outputs[group->output_count++] = next++;
  if (a->ends_in_place.flag) group->outputs[group->output_count++] = p->result;
}

bool wk_read_product(const wk_rewriter *r, const wk_step *step, wk_product_step *p) {
  const wk_op *op = step->op;
  bool is_matmul = op == &wk_op_matmul || op == &wk_op_matmul_transposed;
  if (!is_matmul && op != &wk_op_linear && op != &wk_op_fused_product) return false;
  p->left = *wk_arg_of(r, step, 0);
  p->right = *wk_arg_of(r, step, 1);
  p->bias = is_matmul ? NULL : wk_arg_of(r, step, 2);
  p->result = wk_result_of(r, step, 0);
  p->alpha = 1;
  p->is_packed = false;
  p->epilogue.call_count = p->epilogue.input_count = p->epilogue.output_count = 0;
  if (op == &wk_op_fused_product) {
    read_fused(r, step, p);
    return true;
  }
  if (!wk_is_float(p->left.layout.dtype) || p->right.layout.ndim < 2) return false;
  p->matrices = p->result->layout;
  if (p->left.layout.ndim == 1) {
    int columns = p->matrices.ndim - 1;
    wk_layout_insert_axis(&p->left.layout, 0, 1, 0);
    wk_layout_insert_axis(&p->matrices, columns, 1, p->matrices.shape[columns]);
  } else if (is_matmul && step->args[2].flag) {
    transpose(&p->left.layout);
  }
  if (!is_matmul || step->args[3].flag) transpose(&p->right.layout);
  return true;
}

wk_status wk_add_product(wk_rewriter *r, const wk_product_step *p) {
  const wk_group *group = &p->epilogue;
  bool ends_in_place =
      group->call_count > 0 && group->outputs[group->output_count - 1] == p->result;
  wk_value args[] = {wk_operand(wk_tensor_of(r, &p->left)),
                     wk_operand(wk_tensor_of(r, &p->right)),
                     wk_operand(wk_tensor_of(r, p->bias)),
                     wk_real(p->alpha),
                     wk_ints(p->matrices.ndim, p->matrices.shape),
                     wk_ints(p->matrices.ndim, p->matrices.stride),
                     wk_flag(p->is_packed),
                     wk_list_of(r, (int)wk_max(group->input_count - 1, 0), group->inputs + 1),
                     wk_list_of(r, group->output_count - ends_in_place, group->outputs),
                     wk_code_of(r, group),
                     wk_flag(ends_in_place)};
  return wk_call_kernel(r, &wk_op_fused_product, args, (wk_tensor *[]){wk_tensor_of(r, p->result)});
}
