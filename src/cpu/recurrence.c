#include "cpu/recurrence.h"

#include <string.h>

#include "cpu/gemm_kernels.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"

enum {
  GRAIN = 1 << 11,
  PRODUCT_GRAIN = 1 << 16, /* multiplications */
  STRIPE = 128,            /* columns; whole panels */
  DEPTH = 512,
  ROWS_THAT_REPAY = 16,
};

/* ---- The product with the hidden weight ---- */

bool wk_recurrence_repays_packing(wk_dtype dtype, int64_t steps, int64_t batch) {
  return dtype == WK_FLOAT32 && steps > 1 && wk_size_mul(steps, batch) >= ROWS_THAT_REPAY &&
         !wk_gemm_defaults(1).openblas;
}

int64_t wk_recurrence_panel_floats(int64_t gates, int64_t hidden) {
  return wk_size_mul(wk_round_up(gates, wk_cpu_kernels()->gemm->panel), hidden);
}

void wk_recurrence_pack(float *panels, const float *weight, int64_t gates, int64_t hidden) {
  wk_cpu_kernels()->gemm->pack(panels, weight, 1, hidden, hidden, gates);
}

typedef struct sweep {
  wk_gemm_block whole;
  bool from_end;
} sweep;

static void multiply_stripe(const wk_gemm_block *whole, int64_t first) {
  wk_gemm_block block = *whole;
  block.columns = wk_min(STRIPE, whole->columns - first);
  block.c += first;
  for (int64_t at = 0; at < whole->depth; at += DEPTH) {
    if (whole->rows >= ROWS_THAT_REPAY && wk_should_stop()) return;
    block.depth = wk_min(DEPTH, whole->depth - at);
    block.a = whole->a + at;
    block.b = whole->b + first * whole->depth + at * whole->b_depth;
    block.bias = at == 0 && whole->bias ? whole->bias + first : NULL;
    block.beta = at == 0 ? whole->beta : 1;
    wk_cpu_kernels()->gemm->multiply(&block);
  }
}

static void sweep_part(void *job, int part, int parts) {
  const sweep *s = job;
  wk_range stripes = wk_share(wk_ceil_div(s->whole.columns, STRIPE), part, parts);
  for (int64_t i = stripes.begin; i < stripes.end; i++)
    multiply_stripe(&s->whole, (s->from_end ? stripes.begin + stripes.end - 1 - i : i) * STRIPE);
}

/* Each turn starts with the panels that the one before ended with, which are still in the cache. */
static void multiply(const wk_recurrence *r, const wk_gemm_args *args, int64_t turn,
                     void *scratch) {
  if (!r->is_packed) {
    wk_gemm_run(&r->product, args, scratch);
    return;
  }
  const wk_gemm_shape *shape = &r->product.shape;
  int64_t panel = wk_cpu_kernels()->gemm->panel;
  sweep s = {{.rows = shape->m,
              .columns = shape->n,
              .depth = shape->k,
              .a = args->a,
              .b = args->b,
              .bias = args->bias,
              .c = args->c,
              .a_row = shape->k,
              .a_depth = 1,
              .b_depth = panel,
              .b_next = shape->k * panel,
              .c_row = shape->c_row,
              .alpha = 1,
              .beta = (float)args->beta,
              .in_one_run = true},
             .from_end = turn % 2 != 0};
  int parts = wk_parts(r->threads, wk_size_mul(shape->m, shape->n * shape->k), PRODUCT_GRAIN);
  wk_parallel((int)wk_min(parts, wk_ceil_div(shape->n, STRIPE)), sweep_part, &s);
}

wk_status wk_recurrence_prepare(wk_recurrence *r, bool backward) {
  int64_t gates = wk_gate_count(r->cell) * r->hidden;
  wk_gemm_shape shape = {.dtype = r->dtype,
                         .m = r->batch,
                         .n = backward ? r->hidden : gates,
                         .k = backward ? gates : r->hidden};
  shape.a = (wk_gemm_strides){shape.k, 1};
  shape.b = backward ? (wk_gemm_strides){r->hidden, 1} : (wk_gemm_strides){1, r->hidden};
  shape.c_row = backward ? r->hidden : wk_max(wk_kept_count(r->cell), 1) * r->hidden;
  if (r->is_packed) {
    r->product.shape = shape;
    int64_t floats = backward ? wk_recurrence_panel_floats(shape.n, shape.k) : 0;
    r->scratch_bytes = wk_size_mul(floats, sizeof(float));
    return WK_OK;
  }
  WK_TRY(wk_gemm_prepare(&r->product, &shape, wk_gemm_defaults(r->threads)));
  r->scratch_bytes = r->product.scratch_bytes;
  return WK_OK;
}

/* ---- Steps ---- */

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
  for (int64_t turn = 0, unpolled = 0; turn < r->steps; turn++) {
    step at = step_at(r, data, turn);
    wk_gemm_args args = {.a = after(r, at.data.states, r->reverse ? 1 : -1),
                         .b = r->is_packed ? data->panels : data->weight,
                         .bias = data->bias,
                         .c = wk_kept_count(r->cell) ? at.data.kept : at.data.states,
                         .alpha = 1};
    multiply(r, &args, turn, scratch);
    run_gates(&at, loops->forward_f32, loops->forward_f64);
    if (wk_stops_after(&unpolled, r->batch * r->hidden * r->hidden)) return;
  }
}

void wk_recurrence_backward(const wk_recurrence *r, const wk_recurrence_data *data, void *scratch) {
  const wk_gate_kernels *loops = wk_cpu_kernels()->gates;
  size_t plane = r->batch * r->hidden * wk_dtype_size(r->dtype);
  bool is_gru = r->cell == WK_CELL_GRU;
  memset(data->carried_state, 0, plane);
  if (data->carried_cell) memset(data->carried_cell, 0, plane);
  if (r->is_packed)
    wk_cpu_kernels()->gemm->pack(scratch, data->weight, r->hidden, 1, r->product.shape.k,
                                 r->hidden);
  for (int64_t turn = r->steps - 1, unpolled = 0; turn >= 0; turn--) {
    step at = step_at(r, data, turn);
    run_gates(&at, loops->backward_f32, loops->backward_f64);
    wk_gemm_args args = {.a = is_gru ? at.data.grad_hidden_gates : at.data.grad_inputs,
                         .b = r->is_packed ? scratch : data->weight,
                         .c = data->carried_state,
                         .alpha = 1,
                         .beta = is_gru};
    multiply(r, &args, turn, scratch);
    if (wk_stops_after(&unpolled, r->batch * r->hidden * r->hidden)) return;
  }
}
