#include "cpu/recurrence.h"

#include <string.h>

#include "tensor/dtype.h"

enum { GRAIN = 1 << 11 };

wk_status wk_recurrence_prepare(wk_recurrence *r, bool backward) {
  int64_t gates = wk_gate_count(r->cell) * r->hidden;
  wk_gemm_shape shape = {.dtype = r->dtype,
                         .m = r->batch,
                         .n = backward ? r->hidden : gates,
                         .k = backward ? gates : r->hidden};
  shape.a = (wk_gemm_strides){shape.k, 1};
  shape.b = backward ? (wk_gemm_strides){r->hidden, 1} : (wk_gemm_strides){1, r->hidden};
  shape.c_row = backward ? r->hidden : wk_max(wk_kept_count(r->cell), 1) * r->hidden;
  return wk_gemm_prepare(&r->product, &shape, wk_gemm_defaults(r->threads));
}

typedef struct step {
  const wk_recurrence *r;
  wk_gate_loop *loop;
  wk_recurrence_data data;
  int64_t earlier;
} step;

/* Moves on by `count` planes of one hidden size for each sample. */
static char *after(const wk_recurrence *r, const void *start, int64_t count) {
  return start ? (char *)start + count * r->batch * r->hidden * wk_dtype_size(r->dtype) : NULL;
}

static step step_at(const wk_recurrence *r, const wk_recurrence_data *all, int64_t turn) {
  int64_t time = r->reverse ? r->steps - 1 - turn : turn, slot = time + !r->reverse;
  int64_t gates = time * wk_gate_count(r->cell);
  step at = {.r = r, .data = *all, .earlier = (r->reverse ? 1 : -1) * r->batch * r->hidden};
  at.data.inputs = after(r, all->inputs, gates);
  at.data.states = after(r, all->states, slot);
  at.data.cells = after(r, all->cells, slot);
  at.data.kept = after(r, all->kept, time * wk_kept_count(r->cell));
  at.data.grad_states = after(r, all->grad_states, slot);
  at.data.grad_cells = after(r, all->grad_cells, slot);
  at.data.grad_inputs = after(r, all->grad_inputs, gates);
  at.data.grad_hidden_gates = after(r, all->grad_hidden_gates, gates);
  return at;
}

static void gate_part(void *job, int part, int parts) {
  const step *at = job;
  at->loop(at->r, &at->data, at->earlier, wk_share(at->r->batch, part, parts));
}

static void run_gates(step *at, wk_gate_loop *f32, wk_gate_loop *f64) {
  const wk_recurrence *r = at->r;
  at->loop = r->dtype == WK_FLOAT32 ? f32 : f64;
  wk_parallel((int)wk_min(r->batch, wk_parts(r->threads, r->batch * r->hidden, GRAIN)), gate_part,
              at);
}

void wk_recurrence_forward(const wk_recurrence *r, const wk_recurrence_data *data, void *scratch) {
  const wk_gate_kernels *loops = wk_cpu_kernels()->gates;
  for (int64_t turn = 0; turn < r->steps; turn++) {
    step at = step_at(r, data, turn);
    wk_gemm_args args = {.a = after(r, at.data.states, r->reverse ? 1 : -1),
                         .b = data->weight,
                         .bias = data->bias,
                         .c = wk_kept_count(r->cell) ? at.data.kept : at.data.states,
                         .alpha = 1};
    wk_gemm_run(&r->product, &args, scratch);
    run_gates(&at, loops->forward_f32, loops->forward_f64);
  }
}

void wk_recurrence_backward(const wk_recurrence *r, const wk_recurrence_data *data, void *scratch) {
  const wk_gate_kernels *loops = wk_cpu_kernels()->gates;
  size_t plane = r->batch * r->hidden * wk_dtype_size(r->dtype);
  bool is_gru = r->cell == WK_CELL_GRU;
  memset(data->carried_state, 0, plane);
  if (data->carried_cell) memset(data->carried_cell, 0, plane);
  for (int64_t turn = r->steps - 1; turn >= 0; turn--) {
    step at = step_at(r, data, turn);
    run_gates(&at, loops->backward_f32, loops->backward_f64);
    wk_gemm_args args = {.a = is_gru ? at.data.grad_hidden_gates : at.data.grad_inputs,
                         .b = data->weight,
                         .c = data->carried_state,
                         .alpha = 1,
                         .beta = is_gru};
    wk_gemm_run(&r->product, &args, scratch);
  }
}
