/* Shares heads, and in the forward pass their blocks of queries, among the threads. */
#include "cpu/tiled_attention.h"

#include "base/threads.h"
#include "cpu/cpu.h"
#include "cpu/gemm_kernels.h"

enum {
  GRAIN = 1 << 19,   /* multiplications */
  SPREAD = 64 << 10, /* keys or values that span more floats are first copied together */
};

typedef struct attention_job {
  const wk_tiled_attention *attention;
  const wk_attention_kernels *kernels;
  wk_head sizes;
  bool is_backward;
  int64_t tasks_per_head, tasks;
  int parts;
  int64_t strips, features, query_rows, key_sums, value_sums, copies[2]; /* of scratch */
  int64_t part_floats;
  float *scratch;
} attention_job;

static int64_t whole_lines(int64_t rows, int64_t floats) {
  return wk_round_up(wk_size_mul(rows, floats), WK_ALIGNMENT / sizeof(float));
}

/* The rows of one head lie far apart in a projection, and so compete for few places in the caches.
 */
static int64_t floats_to_gather(const wk_tensor *t) {
  int64_t rows = t->shape[t->ndim - 2], size = t->shape[t->ndim - 1], step = t->stride[t->ndim - 2];
  return step > size && wk_size_mul(rows, step) > SPREAD ? whole_lines(rows, size) : 0;
}

static void measure_scratch(attention_job *job) {
  const wk_head *sizes = &job->sizes;
  int64_t width = job->kernels->width, lanes = job->kernels->lanes;
  int64_t widest = wk_max(sizes->size, sizes->value_size);
  job->strips = whole_lines(sizes->keys, width);
  job->features = whole_lines(widest, width);
  for (int i = 0; i < 2; i++)
    job->copies[i] = floats_to_gather(job->attention->tensors[WK_ATTENTION_KEY + i]);
  job->part_floats = job->copies[0] + job->copies[1] + job->strips + job->features;
  if (!job->is_backward) return;
  job->query_rows = whole_lines(width, wk_round_up(widest, lanes));
  job->key_sums = whole_lines(sizes->keys, wk_round_up(sizes->size, lanes));
  job->value_sums = whole_lines(sizes->keys, wk_round_up(sizes->value_size, lanes));
  job->part_floats += job->strips + job->query_rows + job->key_sums + job->value_sums;
}

static attention_job job_for(const wk_tiled_attention *attention, int threads) {
  const wk_tensor *query = attention->tensors[WK_ATTENTION_QUERY];
  const wk_tensor *value = attention->tensors[WK_ATTENTION_VALUE];
  attention_job job = {.attention = attention,
                       .kernels = wk_cpu_kernels()->attention,
                       .sizes = {.queries = query->shape[query->ndim - 2],
                                 .keys = value->shape[value->ndim - 2],
                                 .size = query->shape[query->ndim - 1],
                                 .value_size = value->shape[value->ndim - 1],
                                 .options = attention->options},
                       .is_backward = attention->tensors[WK_ATTENTION_GRAD_QUERY] != NULL};
  job.tasks_per_head = job.is_backward ? 1 : wk_ceil_div(job.sizes.queries, job.kernels->width);
  job.tasks = wk_size_product(query->ndim - 2, query->shape) * job.tasks_per_head;
  int64_t work = wk_size_mul(query->numel, 2 * job.sizes.keys);
  job.parts = (int)wk_min(job.tasks, wk_parts(threads, work, GRAIN));
  measure_scratch(&job);
  return job;
}

int64_t wk_tiled_attention_scratch(const wk_tiled_attention *attention, int threads) {
  attention_job job = job_for(attention, threads);
  return wk_size_mul(job.part_floats, job.parts * (int64_t)sizeof(float));
}

static wk_head_scratch scratch_of(const attention_job *job, int part) {
  wk_head_scratch scratch = {.scores = job->scratch + part * job->part_floats + job->copies[0] +
                                       job->copies[1]};
  scratch.features = scratch.scores + job->strips;
  if (!job->is_backward) return scratch;
  scratch.slopes = scratch.features + job->features;
  scratch.query_rows = scratch.slopes + job->strips;
  scratch.key_sums = scratch.query_rows + job->query_rows;
  scratch.value_sums = scratch.key_sums + job->key_sums;
  return scratch;
}

/* 0 where the tensor is broadcast. */
static int64_t stride_from_end(const wk_tensor *t, int back) {
  return back > t->ndim || t->shape[t->ndim - back] == 1 ? 0 : t->stride[t->ndim - back];
}

static wk_head_matrix matrix_of(const wk_tensor *t, const wk_tensor *query, int64_t head) {
  wk_head_matrix matrix = {t->data, stride_from_end(t, 2), stride_from_end(t, 1)};
  for (int back = 3; back <= t->ndim; back++) {
    int64_t size = query->shape[query->ndim - back], sharing = size / t->shape[t->ndim - back];
    matrix.data += head % size / sharing * stride_from_end(t, back);
    head /= size;
  }
  return matrix;
}

static void find_head(const attention_job *job, int64_t number, int part, wk_head *head) {
  const wk_tensor *const *tensors = job->attention->tensors;
  for (int role = 0; role < WK_ATTENTION_ROLES; role++)
    if (tensors[role])
      head->matrices[role] = matrix_of(tensors[role], tensors[WK_ATTENTION_QUERY], number);
  float *copy = job->scratch + part * job->part_floats;
  for (int i = 0; i < 2; copy += job->copies[i++]) {
    if (job->copies[i] == 0) continue;
    wk_head_matrix *m = &head->matrices[WK_ATTENTION_KEY + i];
    int64_t size = i == 0 ? head->size : head->value_size;
    wk_cpu_kernels()->gemm->copy(copy, size, m->data, m->row, m->column, head->keys, size);
    *m = (wk_head_matrix){copy, size, 1};
  }
}

static void attention_part(void *argument, int part, int parts) {
  const attention_job *job = argument;
  wk_head_scratch scratch = scratch_of(job, part);
  wk_head head = job->sizes;
  wk_range tasks = wk_share(job->tasks, part, parts);
  for (int64_t task = tasks.begin; task < tasks.end; task++) {
    int64_t turn = task % job->tasks_per_head;
    if (turn == 0 || task == tasks.begin) find_head(job, task / job->tasks_per_head, part, &head);
    /* From both ends in turn, since later queries see more keys when attention is causal. */
    int64_t block = turn % 2 ? job->tasks_per_head - 1 - turn / 2 : turn / 2;
    if (job->is_backward)
      job->kernels->backward(&head, &scratch);
    else
      job->kernels->forward(&head, block * job->kernels->width, &scratch);
  }
}

void wk_tiled_attention_run(const wk_tiled_attention *attention, int threads, void *scratch) {
  attention_job job = job_for(attention, threads);
  job.scratch = scratch;
  wk_parallel(job.parts, attention_part, &job);
}
