#include "cpu/map.h"

#include <stdatomic.h>

#include "base/threads.h"
#include "tensor/convert.h"

enum { BLOCK = 512, GRAIN = 1 << 15 };

static bool is_packed(const wk_map_plan *plan, int operand) {
  return plan->dtypes[operand] == plan->compute &&
         plan->loop.stride[0][operand] == wk_dtype_size(plan->compute);
}

void wk_map_prepare(wk_map_plan *plan, const wk_map_loops *loops, wk_dtype compute, int count,
                    const wk_layout *const *layouts, int threads) {
  plan->function = wk_map_loop_for(loops, compute);
  plan->compute = compute;
  wk_loop_init(&plan->loop, count, layouts);
  plan->direct = plan->loop.ndim == 1;
  for (int i = 0; i < count; i++) {
    plan->dtypes[i] = layouts[i]->dtype;
    plan->direct &= is_packed(plan, i);
  }
  plan->parts = wk_parts(threads, plan->loop.total, GRAIN);
}

/* A packed copy of part of an operand. One that is broadcast is often wanted again. */
typedef struct staging {
  const char *source;
  int64_t count;
  _Alignas(64) char elements[BLOCK * sizeof(double)];
} staging;

static const void *stage(const wk_map_plan *plan, int operand, const char *source, int64_t count,
                         staging *buffer) {
  if (is_packed(plan, operand)) return source;
  if (buffer->source != source || buffer->count < count) {
    wk_convert(buffer->elements, plan->compute, wk_dtype_size(plan->compute), source,
               plan->dtypes[operand], plan->loop.stride[0][operand], count);
    buffer->source = source;
    buffer->count = count;
  }
  return buffer->elements;
}

static bool map_staged(const wk_map_plan *plan, void *const *data, wk_range range) {
  const int64_t *step = plan->loop.stride[0];
  staging buffers[1 + WK_MAP_OPERANDS];
  for (int i = 0; i < plan->loop.operands; i++) buffers[i].source = NULL, buffers[i].count = 0;
  bool fault = false;
  wk_cursor at;
  wk_cursor_start(&at, &plan->loop, data, range.begin, range.end);
  while (wk_cursor_next(&at)) {
    for (int64_t done = 0; done < at.count; done += BLOCK) {
      int64_t count = wk_min(BLOCK, at.count - done);
      const void *in[WK_MAP_OPERANDS];
      for (int i = 1; i < plan->loop.operands; i++)
        in[i - 1] = stage(plan, i, at.data[i] + done * step[i], count, &buffers[i]);
      char *out = at.data[0] + done * step[0];
      fault |= plan->function(is_packed(plan, 0) ? out : buffers[0].elements, in, count);
      if (!is_packed(plan, 0))
        wk_convert(out, plan->dtypes[0], step[0], buffers[0].elements, plan->compute,
                   wk_dtype_size(plan->compute), count);
    }
  }
  return fault;
}

static bool map_range(const wk_map_plan *plan, void *const *data, wk_range range) {
  if (!plan->direct) return map_staged(plan, data, range);
  int64_t start = range.begin * wk_dtype_size(plan->compute);
  const void *in[WK_MAP_OPERANDS];
  for (int i = 1; i < plan->loop.operands; i++) in[i - 1] = (char *)data[i] + start;
  return plan->function((char *)data[0] + start, in, range.end - range.begin);
}

typedef struct map_job {
  const wk_map_plan *plan;
  void *const *data;
  atomic_bool fault;
} map_job;

static void map_part(void *argument, int part, int parts) {
  map_job *job = argument;
  wk_range share = wk_share(job->plan->loop.total, part, parts);
  for (wk_range slice = {.end = share.begin}; wk_next_slice(&slice, share.end);)
    if (map_range(job->plan, job->data, slice)) job->fault = true;
}

bool wk_map_run(const wk_map_plan *plan, void *const *data) {
  if (plan->loop.total < GRAIN) return map_range(plan, data, (wk_range){0, plan->loop.total});
  map_job job = {plan, data, false};
  wk_parallel(plan->parts, map_part, &job);
  return job.fault;
}
