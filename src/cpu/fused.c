#include "cpu/fused.h"

#include "base/threads.h"
#include "cpu/cpu.h"
#include "tensor/convert.h"

enum {
  REGISTER_FILE = 24 * 1024, /* bytes: it must fit the first cache, and a host's small stack */
  LARGEST_BLOCK = 512,
  BLOCK_UNIT = 16,
  SHORT_RUN = 128,
  GRAIN = 1 << 15,
  PLACES = WK_FUSED_OPERANDS + WK_FUSED_STRIDED + WK_FUSED_STEPS,
  VALUES = WK_FUSED_INPUTS + WK_FUSED_CALLS,
};
_Static_assert(PLACES *BLOCK_UNIT * 8 <= REGISTER_FILE, "the longest code must fit");

/* ---- Preparing ---- */

typedef struct value {
  int place; /* WK_FUSED_NONE for a scalar input, which is spread only as it is needed */
  wk_dtype dtype;
  int converted_place; /* 0 if there is none */
  wk_dtype converted_dtype;
} value;

typedef struct compiler {
  wk_fused_plan *plan;
  int widest;
  value values[VALUES];
} compiler;

static int new_register(compiler *c, wk_dtype dtype) {
  c->widest = (int)wk_max(c->widest, wk_dtype_size(dtype));
  return c->plan->place_count++;
}

static void convert(compiler *c, int to, wk_dtype to_dtype, int from, wk_dtype from_dtype) {
  c->plan->steps[c->plan->step_count++] = (wk_fused_step){NULL, to, {from}, to_dtype, from_dtype};
}

static int place_as(compiler *c, int number, wk_dtype dtype) {
  value *v = &c->values[number];
  if (v->place != WK_FUSED_NONE && v->dtype == dtype) return v->place;
  if (v->converted_place && v->converted_dtype == dtype) return v->converted_place;
  v->converted_place = new_register(c, dtype);
  v->converted_dtype = dtype;
  if (v->place == WK_FUSED_NONE)
    c->plan->scalars[c->plan->scalar_count++] =
        (wk_fused_load){number, v->converted_place, v->dtype, dtype};
  else
    convert(c, v->converted_place, dtype, v->place, v->dtype);
  return v->converted_place;
}

static wk_map_loop *function_of(const wk_fused_call *call) {
  const wk_cpu *cpu = wk_cpu_kernels();
  return wk_map_loop_for(call->row >= WK_FIRST_APPROXIMATION
                             ? &cpu->approximate[call->row - WK_FIRST_APPROXIMATION]
                             : &cpu->map[call->row],
                         call->compute);
}

static int compile_call(compiler *c, const wk_fused_call *call, int stored) {
  wk_dtype dtype = call->dtype, compute = call->compute;
  if (call->row == WK_FUSED_CAST) {
    const value *source = &c->values[call->in[0]];
    if (stored == WK_FUSED_NONE) return place_as(c, call->in[0], dtype);
    convert(c, stored, dtype, place_as(c, call->in[0], source->dtype), source->dtype);
    return stored;
  }
  wk_fused_step step = {.function = function_of(call)};
  for (int i = 0; i < WK_MAP_OPERANDS && call->in[i] != WK_FUSED_NONE; i++)
    step.from[i] = place_as(c, call->in[i], compute);
  int result = stored == WK_FUSED_NONE ? new_register(c, dtype) : stored;
  step.to = dtype == compute ? result : new_register(c, compute);
  c->plan->steps[c->plan->step_count++] = step;
  if (dtype != compute) convert(c, result, dtype, step.to, compute);
  return result;
}

bool wk_fused_is_strided(const wk_layout *input, const wk_layout *output) {
  return wk_layout_span(input) > 1 && !wk_same_strides(input, output);
}

static void compile_operands(compiler *c, const wk_fused_code *code) {
  wk_fused_plan *plan = c->plan;
  const wk_layout *result = code->layouts[plan->operand_count - 1];
  const wk_layout *looped[WK_LOOP_OPERANDS] = {result};
  int strided = 0;
  for (int i = 0; i < plan->operand_count; i++) {
    const wk_layout *layout = code->layouts[i];
    wk_fused_load load = {i, i, layout->dtype, layout->dtype};
    bool is_input = i < code->input_count, is_scalar = is_input && wk_layout_span(layout) == 1;
    if (is_input) c->values[i] = (value){.place = is_scalar ? WK_FUSED_NONE : i, layout->dtype};
    if (wk_fused_is_strided(layout, result)) {
      plan->strided[strided++] = load;
      looped[strided] = layout;
    } else if (!is_scalar) {
      plan->dense[plan->dense_count++] = load;
    }
  }
  wk_loop_init(&plan->loop, strided + 1, looped);
  plan->joins_runs = plan->loop.ndim > 1 && plan->loop.shape[0] < SHORT_RUN;
  for (wk_fused_load *load = plan->strided; load < plan->strided + strided; load++) {
    int64_t step = plan->loop.stride[0][1 + (load - plan->strided)];
    if (plan->joins_runs || step != wk_dtype_size(load->dtype))
      c->values[load->operand].place = load->place = new_register(c, load->dtype);
  }
}

void wk_fused_prepare(wk_fused_plan *plan, const wk_fused_code *code, int threads) {
  compiler c = {.plan = plan, .widest = 1};
  plan->operand_count = plan->place_count = code->input_count + code->output_count;
  plan->step_count = plan->dense_count = plan->scalar_count = 0;
  compile_operands(&c, code);
  for (int i = 0; i < code->call_count; i++) {
    const wk_fused_call *call = &code->calls[i];
    int stored = call->output == WK_FUSED_NONE ? WK_FUSED_NONE : code->input_count + call->output;
    c.values[WK_FUSED_INPUTS + i] = (value){.place = compile_call(&c, call, stored), call->dtype};
  }
  int registers = (int)wk_max(1, plan->place_count - plan->operand_count);
  int64_t fitting = REGISTER_FILE / (registers * c.widest) / BLOCK_UNIT * BLOCK_UNIT;
  plan->block =
      (int)wk_min(wk_min(fitting, LARGEST_BLOCK), wk_round_up(plan->loop.total, BLOCK_UNIT));
  plan->register_bytes = plan->block * c.widest;
  plan->parts = wk_parts(threads, plan->loop.total, GRAIN);
}

/* ---- Running ---- */

typedef struct machine {
  const wk_fused_plan *plan;
  void *const *data;
  char *places[PLACES];
} machine;

static void spread_scalars(const machine *m) {
  for (int i = 0; i < m->plan->scalar_count; i++) {
    wk_fused_load load = m->plan->scalars[i];
    wk_convert(m->places[load.place], load.held_as, wk_dtype_size(load.held_as),
               m->data[load.operand], load.dtype, 0, m->plan->block);
  }
}

static void run_block(machine *m, int64_t first, int64_t count) {
  const wk_fused_plan *plan = m->plan;
  for (const wk_fused_load *load = plan->dense; load < plan->dense + plan->dense_count; load++)
    m->places[load->place] = (char *)m->data[load->operand] + first * wk_dtype_size(load->dtype);
  for (const wk_fused_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    const void *in[] = {m->places[step->from[0]], m->places[step->from[1]],
                        m->places[step->from[2]]};
    if (step->function)
      step->function(m->places[step->to], in, count);
    else
      wk_convert(m->places[step->to], step->to_dtype, wk_dtype_size(step->to_dtype), in[0],
                 step->from_dtype, wk_dtype_size(step->from_dtype), count);
  }
}

static void gather(machine *m, const wk_cursor *at, int64_t done, int64_t filled, int64_t count) {
  for (int i = 1; i < m->plan->loop.operands; i++) {
    wk_fused_load load = m->plan->strided[i - 1];
    int64_t step = m->plan->loop.stride[0][i], size = wk_dtype_size(load.dtype);
    char *source = at->data[i] + done * step;
    if (load.place == load.operand)
      m->places[load.place] = source;
    else if (step == size)
      memcpy(m->places[load.place] + filled * size, source, count * size);
    else
      wk_convert(m->places[load.place] + filled * size, load.dtype, size, source, load.dtype, step,
                 count);
  }
}

static void run_range(machine *m, int64_t first, int64_t end) {
  const wk_fused_plan *plan = m->plan;
  if (plan->loop.operands == 1) {
    for (; first < end; first += plan->block) run_block(m, first, wk_min(plan->block, end - first));
    return;
  }
  void *looped[WK_LOOP_OPERANDS] = {m->data[plan->operand_count - 1]};
  for (int i = 1; i < plan->loop.operands; i++) looped[i] = m->data[plan->strided[i - 1].operand];
  wk_cursor at;
  wk_cursor_start(&at, &plan->loop, looped, first, end);
  for (int64_t filled = 0; wk_cursor_next(&at);) {
    for (int64_t done = 0, count; done < at.count; done += count) {
      count = wk_min(at.count - done, plan->block - filled);
      gather(m, &at, done, filled, count);
      filled += count;
      if (plan->joins_runs && filled < plan->block && first + filled < end) continue;
      run_block(m, first, filled);
      first += filled;
      filled = 0;
    }
  }
}

void wk_fused_run_part(const wk_fused_plan *plan, void *const *data, int64_t first, int64_t length,
                       int64_t runs, int64_t pitch) {
  _Alignas(64) char registers[REGISTER_FILE];
  machine m;
  m.plan = plan;
  m.data = data;
  for (int i = 0; i < plan->operand_count; i++) m.places[i] = data[i];
  for (int i = plan->operand_count; i < plan->place_count; i++)
    m.places[i] = registers + (ptrdiff_t)(i - plan->operand_count) * plan->register_bytes;
  spread_scalars(&m);
  if (length == pitch) length *= runs, runs = 1;
  for (; runs > 0; runs--, first += pitch) run_range(&m, first, first + length);
}

typedef struct fused_job {
  const wk_fused_plan *plan;
  void *const *data;
} fused_job;

static void run_share(void *argument, int part, int parts) {
  const fused_job *job = argument;
  wk_range share = wk_share(job->plan->loop.total, part, parts);
  for (wk_range slice = {.end = share.begin}; wk_next_slice(&slice, share.end);)
    wk_fused_run_part(job->plan, job->data, slice.begin, slice.end - slice.begin, 1, 0);
}

void wk_fused_run(const wk_fused_plan *plan, void *const *data) {
  if (plan->parts == 1 && plan->loop.total < WK_WORK_PER_SLICE)
    wk_fused_run_part(plan, data, 0, plan->loop.total, 1, 0);
  else
    wk_parallel(plan->parts, run_share, &(fused_job){plan, data});
}
