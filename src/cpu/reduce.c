/* Results are made a tile at a time, each by one or two folds over the tile's elements. */
#include "cpu/reduce.h"

#include <math.h>

#include "base/threads.h"
#include "cpu/cpu.h"
#include "tensor/convert.h"

enum {
  TILE = 1024,
  STAGED = 2 * TILE,
  GRAIN = 1 << 16,
  CACHED = 1 << 13, /* elements that a second fold still finds in the cache */
  LONGEST_CHAIN = 256,
  BRANCHES = 64,
};

typedef union total {
  double real;
  int64_t integer;
} total;

/* One fold for neighbouring results. */
typedef struct tile {
  const wk_reduce_plan *plan;
  char *input;
  int64_t width;
  total *partials; /* room for each split's totals */
  wk_fold fold;
  const total *centres;
} tile;

static wk_dtype total_type(const wk_reduce_plan *plan) {
  return plan->what.compute == WK_INT64 ? WK_INT64 : WK_FLOAT64;
}

static wk_fold_loop *loop_for(wk_dtype compute) {
  const wk_reduce_kernels *loops = wk_cpu_kernels()->reduce;
  return compute == WK_FLOAT32 ? loops->f32 : compute == WK_FLOAT64 ? loops->f64 : loops->i64;
}

/* The fold that puts partial totals together. */
static wk_fold joining(wk_fold fold) {
  return fold == WK_FOLD_FIND ? WK_FOLD_MIN : fold > WK_FOLD_MIN ? WK_FOLD_SUM : fold;
}

static void start_fold(wk_fold fold, wk_dtype compute, int64_t count, total *totals) {
  static const double REALS[] = {0, 1, -INFINITY, INFINITY};
  static const int64_t INTEGERS[] = {0, 1, INT64_MIN, INT64_MAX};
  total start = {.real = REALS[joining(fold)]};
  if (compute == WK_INT64) start.integer = INTEGERS[joining(fold)];
  for (int64_t i = 0; i < count; i++) totals[i] = start;
}

static void start_totals(const tile *t, total *totals) {
  start_fold(t->fold, t->plan->what.compute, t->width, totals);
}

void wk_fold_columns(wk_fold fold, wk_dtype compute, const void *elements, int64_t rows,
                     int64_t columns, void *totals) {
  wk_fold_block block = {elements, rows, columns, columns, .by_columns = true, .totals = totals};
  if (columns == 1) block = (wk_fold_block){elements, 1, rows, .totals = totals};
  start_fold(fold, compute, columns, totals);
  loop_for(compute)(fold, &block);
}

static void join_totals(const tile *t, const total *partials, int count, total *totals) {
  wk_fold_block block = {partials, count, t->width, t->width, .by_columns = true, .totals = totals};
  loop_for(total_type(t->plan))(joining(t->fold), &block);
}

/* ---- Folding ---- */

/* For elements of another dtype or with gaps. The steps are in bytes. */
static void fold_staged(const tile *t, const wk_fold_block *whole, int64_t row_step, int64_t step) {
  _Alignas(64) char staged[STAGED * sizeof(total)];
  wk_dtype compute = t->plan->what.compute;
  int64_t size = wk_dtype_size(compute), rows = wk_max(1, STAGED / whole->columns);
  for (int64_t row = 0, unpolled = 0; row < whole->rows; row += rows) {
    for (int64_t column = 0; column < whole->columns; column += STAGED) {
      wk_fold_block part = *whole;
      part.elements = staged;
      part.rows = wk_min(rows, whole->rows - row);
      part.stride = part.columns = wk_min(STAGED, whole->columns - column);
      part.position += part.by_columns ? row : column;
      if (!part.by_columns) {
        part.totals = (total *)whole->totals + row;
        part.centres = t->centres ? t->centres + row : NULL;
      }
      const char *from = (const char *)whole->elements + row * row_step + column * step;
      int64_t together = row_step == part.columns * step ? part.rows : 1;
      for (int64_t i = 0; i < part.rows; i += together)
        wk_convert(staged + i * part.columns * size, compute, size, from + i * row_step,
                   t->plan->source, step, together * part.columns);
      loop_for(compute)(t->fold, &part);
      if (wk_stops_after(&unpolled, STAGED)) return;
    }
  }
}

/* Rows that overlap, as after expand, can be far more work than their memory suggests. */
static __attribute__((noinline)) void fold_overlapping(const tile *t, wk_fold_block block) {
  for (int64_t left = block.rows; left > 0 && !wk_should_stop(); left -= block.rows) {
    block.rows = wk_min(left, TILE);
    loop_for(t->plan->source)(t->fold, &block);
    block.elements = (const char *)block.elements + block.rows * t->plan->reduced.stride[0][0];
    block.position += block.rows;
  }
}

static void fold_runs(const tile *t, wk_range range, total *totals) {
  const wk_reduce_plan *plan = t->plan;
  bool by_columns = plan->by_columns;
  int64_t across = plan->kept.stride[0][0], along = plan->reduced.stride[0][0];
  int64_t row_step = by_columns ? along : across, step = by_columns ? across : along;
  int size = wk_dtype_size(plan->source);
  wk_fold_block block = {.stride = row_step / size,
                         .by_columns = by_columns,
                         .position = range.begin + 1,
                         .totals = totals,
                         .centres = t->centres};
  wk_cursor at;
  wk_cursor_start(&at, &plan->reduced, (void *[]){t->input}, range.begin, range.end);
  for (int64_t unpolled = 0; wk_cursor_next(&at); block.position += at.count) {
    block.elements = at.data[0];
    block.rows = by_columns ? at.count : t->width;
    block.columns = by_columns ? t->width : at.count;
    if (plan->source != plan->what.compute || step != size)
      fold_staged(t, &block, row_step, step);
    else if (by_columns && block.rows > WK_WORK_PER_POLL && block.stride < block.columns)
      fold_overlapping(t, block);
    else
      loop_for(plan->source)(t->fold, &block);
    if (wk_stops_after(&unpolled, at.count * t->width)) return;
  }
}

static void fold_range(const tile *t, wk_range range, total *totals);

static __attribute__((noinline)) void fold_branches(const tile *t, wk_range range, int branches,
                                                    total *totals) {
  total partial[TILE];
  for (int i = 0; i < branches; i++) {
    wk_range share = wk_share(range.end - range.begin, i, branches);
    fold_range(t, (wk_range){range.begin + share.begin, range.begin + share.end}, partial);
    join_totals(t, partial, 1, totals);
    if (wk_stops_amid((range.end - range.begin) * t->width)) return;
  }
}

/* Sums of float64 have no wider type to keep their precision, so long ones are made as a tree. */
static void fold_range(const tile *t, wk_range range, total *totals) {
  int64_t leaf = t->plan->by_columns ? LONGEST_CHAIN : 8 * LONGEST_CHAIN;
  int64_t count = range.end - range.begin;
  start_totals(t, totals);
  if (count > leaf && t->plan->what.compute == WK_FLOAT64 && joining(t->fold) == WK_FOLD_SUM)
    fold_branches(t, range, (int)wk_min(BRANCHES, wk_ceil_div(count, leaf)), totals);
  else
    fold_runs(t, range, totals);
}

static void fold_split(void *argument, int part, int parts) {
  const tile *t = argument;
  total totals[TILE]; /* apart from the other threads' cache lines */
  fold_range(t, wk_share(t->plan->reduced.total, part, parts), totals);
  memcpy(t->partials + part * t->width, totals, t->width * sizeof *totals);
}

static void fold_tile(tile *t, wk_fold fold, const total *centres, total *totals) {
  t->fold = fold;
  t->centres = centres;
  if (t->plan->splits == 1) {
    fold_range(t, (wk_range){0, t->plan->reduced.total}, totals);
    return;
  }
  wk_parallel(t->plan->splits, fold_split, t);
  start_totals(t, totals);
  join_totals(t, t->partials, t->plan->splits, totals);
}

/* ---- Reducers, from folds ---- */

static void find_means(tile *t, total *means) {
  fold_tile(t, WK_FOLD_SUM, NULL, means);
  for (int64_t i = 0; i < t->width; i++) means[i].real /= (double)t->plan->reduced.total;
}

static void find_spreads(tile *t, total *means, total *spreads) {
  const wk_reduction *what = &t->plan->what;
  double freedom = fmax(0, (double)t->plan->reduced.total - what->correction);
  find_means(t, means);
  fold_tile(t, WK_FOLD_SQUARES, means, spreads);
  for (int64_t i = 0; i < t->width; i++) {
    double variance = spreads[i].real / freedom;
    spreads[i].real = what->reducer == WK_REDUCE_STD ? sqrt(variance) : variance;
  }
}

static void find_norms(tile *t, total *origins, total *norms) {
  for (int64_t i = 0; i < t->width; i++) origins[i].real = 0;
  fold_tile(t, WK_FOLD_SQUARES, origins, norms);
  for (int64_t i = 0; i < t->width; i++) norms[i].real = sqrt(norms[i].real);
}

static void find_truths(tile *t, int64_t needed, total *truths) {
  fold_tile(t, WK_FOLD_NONZERO, NULL, truths);
  for (int64_t i = 0; i < t->width; i++) {
    if (total_type(t->plan) == WK_INT64)
      truths[i].integer = truths[i].integer >= needed;
    else
      truths[i].real = truths[i].real >= (double)needed;
  }
}

static void find_values(tile *t, total *spare, total *values) {
  switch (t->plan->what.reducer) {
  case WK_REDUCE_SUM: fold_tile(t, WK_FOLD_SUM, NULL, values); break;
  case WK_REDUCE_PROD: fold_tile(t, WK_FOLD_PRODUCT, NULL, values); break;
  case WK_REDUCE_MAX: fold_tile(t, WK_FOLD_MAX, NULL, values); break;
  case WK_REDUCE_MIN: fold_tile(t, WK_FOLD_MIN, NULL, values); break;
  case WK_REDUCE_MEAN: find_means(t, values); break;
  case WK_REDUCE_ALL: find_truths(t, t->plan->reduced.total, values); break;
  case WK_REDUCE_ANY: find_truths(t, 1, values); break;
  case WK_REDUCE_VAR:
  case WK_REDUCE_STD: find_spreads(t, spare, values); break;
  case WK_REDUCE_NORM: find_norms(t, spare, values); break;
  }
}

typedef struct reduce_job {
  const wk_reduce_plan *plan;
  char *input, *values, *positions;
  total *partials;
} reduce_job;

static void store(const tile *t, char *results, wk_dtype dtype, int64_t first, const total *from) {
  int size = wk_dtype_size(dtype);
  wk_convert(results + first * size, dtype, t->plan->kept.stride[0][1] * size, from,
             total_type(t->plan), sizeof *from, t->width);
}

static void reduce_part(void *argument, int part, int parts) {
  const reduce_job *job = argument;
  const wk_reduce_plan *plan = job->plan;
  const int64_t *step = plan->kept.stride[0];
  char *origin = job->values ? job->values : job->positions;
  total values[TILE], spare[TILE];
  wk_range share = wk_share(plan->kept.total, part, parts);
  wk_cursor at;
  wk_cursor_start(&at, &plan->kept, (void *[]){job->input, origin}, share.begin, share.end);
  for (int64_t unpolled = 0; wk_cursor_next(&at);) {
    for (int64_t done = 0; done < at.count; done += plan->width) {
      tile t = {plan, at.data[0] + done * step[0], wk_min(plan->width, at.count - done),
                .partials = job->partials};
      int64_t first = at.data[1] - origin + done * step[1];
      find_values(&t, spare, values);
      if (wk_stops_after(&unpolled, t.width * plan->reduced.total)) return;
      if (job->values) store(&t, job->values, plan->what.result, first, values);
      if (!job->positions) continue;
      fold_tile(&t, WK_FOLD_FIND, values, spare);
      store(&t, job->positions, job->values ? WK_INT64 : plan->what.result, first, spare);
    }
  }
}

void wk_reduce_run(const wk_reduce_plan *plan, void *input, void *values, void *positions,
                   void *scratch) {
  reduce_job job = {plan, input, values, positions, scratch};
  wk_parallel(plan->parts, reduce_part, &job);
}

/* ---- Planning ---- */

static void plan_loops(wk_reduce_plan *plan, const wk_layout *input) {
  wk_layout kept = *input, reduced = *input, results;
  for (int i = 0; i < input->ndim; i++) (plan->what.axes >> i & 1 ? &kept : &reduced)->shape[i] = 1;
  /* With a byte for each result, the loop's steps count results. */
  wk_layout_contiguous(&results, WK_UINT8, kept.ndim, kept.shape);
  wk_loop_init(&plan->kept, 2, (const wk_layout *[]){&kept, &results});
  wk_loop_init(&plan->reduced, 1, (const wk_layout *[]){&reduced});
}

int64_t wk_reduce_prepare(wk_reduce_plan *plan, const wk_reduction *what, const wk_layout *input,
                          int threads) {
  plan->what = *what;
  plan->source = input->dtype;
  plan_loops(plan, input);
  int64_t results = plan->kept.total, count = wk_max(1, plan->reduced.total);
  plan->by_columns =
      results > 1 && (count == 1 || plan->kept.stride[0][0] < plan->reduced.stride[0][0]);
  int64_t widest = plan->by_columns ? TILE : wk_max(1, CACHED / wk_max(1, plan->reduced.shape[0]));
  plan->width = (int)wk_min(wk_min(widest, TILE), plan->kept.shape[0]);
  plan->parts = (int)wk_min(results, wk_parts(threads, results * count, GRAIN));
  plan->splits = 1;
  bool few_results = results < (plan->by_columns ? TILE : 4) * (int64_t)threads;
  if (few_results) plan->splits = wk_parts(threads, plan->width * count, GRAIN);
  if (plan->splits == 1) return 0;
  plan->parts = 1;
  return (int64_t)sizeof(total) * plan->splits * plan->width;
}
