/* Shares heads, and in the forward pass their blocks of queries, among the threads. */
#include "cpu/tiled_attention.h"

#include "base/threads.h"
#include "cpu/cpu.h"
#include "cpu/gemm_kernels.h"

enum {
  GRAIN = 1 << 17,   /* multiplications */
  SPREAD = 64 << 10, /* keys or values that span more floats are first copied together */
};

typedef struct attention_job {
  wk_layout layouts[WK_ATTENTION_ROLES];
  float *data[WK_ATTENTION_ROLES];
  const wk_attention_kernels *kernels;
  wk_head sizes;
  bool is_backward, has_few_queries;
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
static int64_t floats_to_gather(const wk_layout *t) {
  int64_t rows = t->shape[t->ndim - 2], size = t->shape[t->ndim - 1], step = t->stride[t->ndim - 2];
  return step > size && wk_size_mul(rows, step) > SPREAD ? whole_lines(rows, size) : 0;
}

static void measure_scratch(attention_job *job) {
  const wk_head *sizes = &job->sizes;
  int64_t width = job->kernels->width, lanes = job->kernels->lanes;
  int64_t widest = wk_max(sizes->size, sizes->value_size);
  bool is_few = job->has_few_queries;
  job->strips = is_few ? whole_lines(wk_round_up(sizes->keys, lanes), sizes->queries)
                       : whole_lines(sizes->keys, width);
  job->features = whole_lines(wk_round_up(widest, lanes), is_few ? sizes->queries : width);
  for (int i = 0; !is_few && i < 2; i++)
    job->copies[i] = floats_to_gather(&job->layouts[WK_ATTENTION_KEY + i]);
  job->part_floats = job->copies[0] + job->copies[1] + job->strips + job->features;
  if (!job->is_backward) return;
  job->query_rows = whole_lines(width, wk_round_up(widest, lanes));
  job->key_sums = whole_lines(sizes->keys, wk_round_up(sizes->size, lanes));
  job->value_sums = whole_lines(sizes->keys, wk_round_up(sizes->value_size, lanes));
  job->part_floats += job->strips + job->query_rows + job->key_sums + job->value_sums;
}

static int64_t size_from_end(const wk_layout *t, int back) {
  return back > t->ndim ? 1 : t->shape[t->ndim - back];
}

/* 0 where the tensor is broadcast. */
static int64_t stride_from_end(const wk_layout *t, int back) {
  return size_from_end(t, back) == 1 ? 0 : t->stride[t->ndim - back];
}

/* Heads of one query that share keys become the queries of one head, which reads them once. Enough
 * heads are left for the threads. */
static void stack_heads(attention_job *job, int threads) {
  wk_layout *layouts = job->layouts, *query = &layouts[WK_ATTENTION_QUERY];
  int64_t groups = size_from_end(&layouts[WK_ATTENTION_KEY], 3), heads = size_from_end(query, 3);
  if (size_from_end(query, 2) != 1 || groups != size_from_end(&layouts[WK_ATTENTION_VALUE], 3))
    return;
  int64_t stacked = heads / groups, all = wk_size_product(query->ndim - 2, query->shape);
  while (stacked > 1 && (all / stacked < threads || heads / groups % stacked != 0)) stacked--;
  static const int ROLES[] = {WK_ATTENTION_QUERY, WK_ATTENTION_MASK, WK_ATTENTION_OUTPUT};
  for (int i = 0; stacked > 1 && i < WK_LENGTH(ROLES); i++) {
    wk_layout *t = &layouts[ROLES[i]];
    if (size_from_end(t, 3) == 1) continue;
    t->shape[t->ndim - 2] = stacked;
    t->stride[t->ndim - 2] = t->stride[t->ndim - 3];
    t->shape[t->ndim - 3] /= stacked;
    t->stride[t->ndim - 3] *= stacked;
  }
}

static bool has_few_queries(const attention_job *job) {
  for (int role = WK_ATTENTION_QUERY; role <= WK_ATTENTION_VALUE; role++)
    if (job->layouts[role].stride[job->layouts[role].ndim - 1] != 1) return false;
  return !job->is_backward && job->sizes.queries < job->kernels->lanes * 3 / 4;
}

static void start_job(attention_job *job, const wk_tiled_attention *attention, int threads) {
  *job = (attention_job){.kernels = wk_cpu_kernels()->attention,
                         .is_backward = attention->tensors[WK_ATTENTION_GRAD_QUERY] != NULL};
  for (int role = 0; role < WK_ATTENTION_ROLES; role++) {
    if (!attention->tensors[role]) continue;
    job->layouts[role] = attention->tensors[role]->layout;
    job->data[role] = attention->tensors[role]->data;
  }
  const wk_layout *query = &job->layouts[WK_ATTENTION_QUERY];
  const wk_layout *value = &job->layouts[WK_ATTENTION_VALUE];
  int64_t keys = size_from_end(value, 2);
  threads =
      wk_parts(threads, wk_size_mul(attention->tensors[WK_ATTENTION_QUERY]->numel, keys), GRAIN);
  if (!job->is_backward && !attention->options.is_causal) stack_heads(job, threads);
  job->sizes = (wk_head){.queries = size_from_end(query, 2),
                         .keys = keys,
                         .size = size_from_end(query, 1),
                         .value_size = size_from_end(value, 1),
                         .options = attention->options};
  job->has_few_queries = has_few_queries(job);
  job->tasks_per_head = job->is_backward ? 1 : wk_ceil_div(job->sizes.queries, job->kernels->width);
  job->tasks = wk_size_product(query->ndim - 2, query->shape) * job->tasks_per_head;
  job->parts = (int)wk_min(job->tasks, threads);
  measure_scratch(job);
}

int64_t wk_tiled_attention_scratch(const wk_tiled_attention *attention, int threads) {
  attention_job job;
  start_job(&job, attention, threads);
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

static wk_head_matrix matrix_of(const attention_job *job, int role, int64_t head) {
  const wk_layout *t = &job->layouts[role], *query = &job->layouts[WK_ATTENTION_QUERY];
  wk_head_matrix matrix = {job->data[role], stride_from_end(t, 2), stride_from_end(t, 1)};
  for (int back = 3; back <= t->ndim; back++) {
    int64_t size = size_from_end(query, back), sharing = size / size_from_end(t, back);
    matrix.data += head % size / sharing * stride_from_end(t, back);
    head /= size;
  }
  return matrix;
}

static void find_head(const attention_job *job, int64_t number, int part, wk_head *head) {
  for (int role = 0; role < WK_ATTENTION_ROLES; role++)
    if (job->data[role]) head->matrices[role] = matrix_of(job, role, number);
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
  for (int64_t task = tasks.begin, unpolled = 0; task < tasks.end; task++) {
    int64_t turn = task % job->tasks_per_head;
    if (turn == 0 || task == tasks.begin) find_head(job, task / job->tasks_per_head, part, &head);
    /* From both ends in turn, since later queries see more keys when attention is causal. */
    int64_t block = turn % 2 ? job->tasks_per_head - 1 - turn / 2 : turn / 2;
    if (job->is_backward)
      job->kernels->backward(&head, &scratch);
    else if (job->has_few_queries)
      job->kernels->forward_few(&head, &scratch);
    else
      job->kernels->forward(&head, block * job->kernels->width, &scratch);
    if (wk_stops_after(&unpolled, head.keys * head.size)) return;
  }
}

void wk_tiled_attention_run(const wk_tiled_attention *attention, int threads, void *scratch) {
  attention_job job;
  start_job(&job, attention, threads);
  job.scratch = scratch;
  wk_parallel(job.parts, attention_part, &job);
}
