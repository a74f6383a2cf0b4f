#include "ops/optim/update.h"

#include "base/threads.h"
#include "tensor/convert.h"

enum { PARAM, GRAD, RATE, STEP, FIRST_STATE };
enum { BLOCK = 256 };

/* The argument behind each array of a loop. */
static int argument_of(int array) { return array <= GRAD ? array : array - 2 + FIRST_STATE; }

static int count_arrays(const wk_value *args) {
  int count = 2;
  while (count < WK_UPDATE_ARRAYS && args[argument_of(count)].kind == WK_TENSOR) count++;
  return count;
}

wk_status wk_update_infer(wk_inference *inf) {
  const wk_value *args = inf->args;
  const wk_tensor *param = args[PARAM].tensor, *rate = args[RATE].tensor, *step = args[STEP].tensor;
  WK_REQUIRE(rate->ndim == 0 && rate->dtype == WK_FLOAT64, "lr must be a 0-d float64 tensor");
  WK_REQUIRE(step->ndim == 0 && step->dtype == WK_INT64, "step must be a 0-d int64 tensor");
  if (!wk_given(args[GRAD])) return wk_decline(inf);
  for (int i = 1, count = count_arrays(args); i < count; i++) {
    const wk_tensor *t = args[argument_of(i)].tensor;
    WK_REQUIRE(wk_is_float(t->dtype) && wk_shapes_agree(&t->layout, &param->layout),
               "%s must be floating-point and %s like its parameter, got %s %s",
               inf->op->schema->params[argument_of(i)].name, WK_SHAPE_OF(param),
               wk_dtype_name(t->dtype), WK_SHAPE_OF(t));
  }
  return WK_OK;
}

wk_status wk_update_skip(wk_scope *s, const wk_value *args) {
  (void)args;
  return s->status;
}

wk_status wk_update_prepare(wk_call *call) {
  wk_update_plan *plan = call->state;
  const wk_layout *layouts[WK_UPDATE_ARRAYS];
  int count = count_arrays(call->args);
  for (int i = 0; i < count; i++) {
    layouts[i] = &call->args[argument_of(i)].tensor->layout;
    plan->dtypes[i] = layouts[i]->dtype;
  }
  wk_loop_init(&plan->loop, count, layouts);
  plan->parts = wk_parts(call->threads, plan->loop.total, WK_UPDATE_GRAIN);
  plan->compute = wk_compute_type(plan->dtypes[PARAM]);
  return WK_OK;
}

int64_t wk_update_count_step(const wk_call *call) {
  int64_t *step = call->args[STEP].tensor->data;
  if (*step < INT64_MAX) ++*step;
  return *step;
}

double wk_update_rate(const wk_call *call) {
  return *(const double *)call->args[RATE].tensor->data;
}

typedef struct update_job {
  const wk_update_plan *plan;
  wk_update_loop *loop;
  const void *settings;
  void *data[WK_LOOP_OPERANDS];
} update_job;

static bool is_packed(const wk_update_plan *plan) {
  for (int i = 0; i < plan->loop.operands; i++)
    if (plan->dtypes[i] != plan->compute || plan->loop.stride[0][i] != wk_dtype_size(plan->compute))
      return false;
  return true;
}

/* Other strides and dtypes pass through packed copies. */
static void update_in_blocks(const update_job *job, const wk_cursor *at) {
  const wk_update_plan *plan = job->plan;
  const int64_t *steps = plan->loop.stride[0];
  int size = wk_dtype_size(plan->compute);
  _Alignas(WK_ALIGNMENT) char blocks[WK_UPDATE_ARRAYS][BLOCK * sizeof(double)];
  void *arrays[WK_UPDATE_ARRAYS] = {NULL};
  for (int64_t done = 0; done < at->count; done += BLOCK) {
    int64_t count = wk_min(BLOCK, at->count - done);
    for (int i = 0; i < plan->loop.operands; i++) {
      arrays[i] = blocks[i];
      wk_convert(blocks[i], plan->compute, size, at->data[i] + done * steps[i], plan->dtypes[i],
                 steps[i], count);
    }
    job->loop(job->settings, arrays, count);
    for (int i = 0; i < plan->loop.operands; i++)
      if (i != GRAD)
        wk_convert(at->data[i] + done * steps[i], plan->dtypes[i], steps[i], blocks[i],
                   plan->compute, size, count);
  }
}

static void update_part(void *data, int part, int parts) {
  const update_job *job = data;
  const wk_loop *loop = &job->plan->loop;
  wk_range share = wk_share(loop->total, part, parts);
  bool packed = is_packed(job->plan);
  void *arrays[WK_UPDATE_ARRAYS] = {NULL};
  wk_cursor at;
  wk_cursor_start(&at, loop, job->data, share.begin, share.end);
  while (wk_cursor_next(&at)) {
    for (int i = 0; i < loop->operands; i++) arrays[i] = at.data[i];
    if (packed)
      job->loop(job->settings, arrays, at.count);
    else
      update_in_blocks(job, &at);
  }
}

void wk_update_run(const wk_call *call, wk_update_loop *const loops[2], const void *settings) {
  const wk_update_plan *plan = call->state;
  update_job job = {plan, loops[plan->compute == WK_FLOAT64], settings, {NULL}};
  for (int i = 0; i < plan->loop.operands; i++)
    job.data[i] = call->args[argument_of(i)].tensor->data;
  if (plan->loop.total > 0) wk_parallel(plan->parts, update_part, &job);
}
