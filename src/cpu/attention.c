#include "cpu/attention.h"

#include <math.h>

#include "cpu/cpu.h"
#include "cpu/softmax.h"
#include "tensor/sizes.h"

enum { GRAIN = 1 << 14 };

typedef struct attention_job {
  const wk_attention *attention;
  char *scratch;
} attention_job;

static int64_t key_count(const wk_tensor *t) { return t->ndim > 0 ? t->shape[t->ndim - 1] : 1; }

static int parts_for(const wk_tensor *scores, int threads) {
  return (int)wk_min(scores->numel / key_count(scores), wk_parts(threads, scores->numel, GRAIN));
}

static int64_t part_bytes(const wk_attention *attention) {
  int64_t row = key_count(attention->scores) * (int64_t)wk_dtype_size(attention->scores->dtype);
  return attention->mask ? wk_round_up(row, WK_ALIGNMENT) : 0;
}

int64_t wk_attention_scratch(const wk_attention *attention, int threads) {
  return wk_size_mul(part_bytes(attention), parts_for(attention->scores, threads));
}

/* Where the mask has its values for a row of the scores, in elements. */
static int64_t mask_offset(const wk_tensor *scores, const wk_tensor *mask, int64_t row) {
  int64_t offset = 0;
  for (int back = 2; back <= mask->ndim; back++) {
    int64_t size = scores->shape[scores->ndim - back], axis = mask->ndim - back;
    if (mask->shape[axis] != 1) offset += row % size * mask->stride[axis];
    row /= size;
  }
  return offset;
}

static void add_f32(float *restrict out, const float *x, const float *mask, bool is_one,
                    int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = x[i] + (is_one ? mask[0] : mask[i]);
}

static void add_f64(double *restrict out, const double *x, const double *mask, bool is_one,
                    int64_t count) {
  for (int64_t i = 0; i < count; i++) out[i] = x[i] + (is_one ? mask[0] : mask[i]);
}

static void add_mask(const wk_attention *attention, int64_t row, const wk_softmax *line,
                     void *out) {
  const wk_tensor *mask = attention->mask;
  int64_t at = mask_offset(attention->scores, mask, row);
  if (line->dtype == WK_FLOAT32)
    add_f32(out, line->input, (const float *)mask->data + at, key_count(mask) == 1, line->size);
  else
    add_f64(out, line->input, (const double *)mask->data + at, key_count(mask) == 1, line->size);
}

static bool is_all_masked(const wk_softmax *line) {
  const float *singles = line->input;
  const double *doubles = line->input;
  for (int64_t i = 0; i < line->size; i++)
    if ((line->dtype == WK_FLOAT32 ? singles[i] : doubles[i]) != -INFINITY) return false;
  return true;
}

static void attention_part(void *argument, int part, int parts) {
  const attention_job *job = argument;
  const wk_attention *attention = job->attention;
  const wk_tensor *scores = attention->scores;
  const wk_softmax_kernels *loops = wk_cpu_kernels()->softmax;
  wk_softmax_loop *loop = scores->dtype == WK_FLOAT32 ? loops->f32 : loops->f64;
  int64_t keys = key_count(scores), queries = scores->shape[scores->ndim - 2];
  int64_t item = wk_dtype_size(scores->dtype);
  wk_range rows = wk_share(scores->numel / keys, part, parts);
  for (int64_t row = rows.begin, unpolled = 0; row < rows.end; row++) {
    char *out = (char *)attention->weights->data + row * keys * item;
    wk_softmax line = {.dtype = scores->dtype,
                       .outer = 1,
                       .size = attention->is_causal ? wk_min(keys, row % queries + 1) : keys,
                       .inner = 1,
                       .input = (const char *)scores->data + row * keys * item,
                       .output = out};
    if (attention->mask) {
      char *masked = job->scratch + part * part_bytes(attention);
      add_mask(attention, row, &line, masked);
      line.input = masked;
    }
    int64_t done = is_all_masked(&line) ? 0 : line.size;
    if (done > 0) loop(&line, (wk_range){0, 1});
    memset(out + done * item, 0, (keys - done) * item);
    if (wk_stops_after(&unpolled, keys)) return;
  }
}

void wk_attention_run(const wk_attention *attention, int threads, void *scratch) {
  wk_parallel(parts_for(attention->scores, threads), attention_part,
              &(attention_job){attention, scratch});
}
