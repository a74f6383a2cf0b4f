/* The plain loops of pooling. pool.c includes this once for each REAL, with TYPED naming them. */

/* Inlined, so that `taps_of` is too. */
static inline __attribute__((always_inline)) void
TYPED(scan)(const wk_pool_shape *shape, wk_pool_taps (*taps_of)(const wk_window *, int64_t),
            const REAL *input, wk_pool_run run, REAL *values, int64_t *indices) {
  int64_t width = shape->x.input, plane_at = run.plane * shape->y.input * width;
  wk_pool_taps rows = taps_of(&shape->y, run.row);
  for (int64_t o = 0; o < run.count; o++) {
    wk_pool_taps columns = taps_of(&shape->x, run.first + o);
    REAL best = -INFINITY;
    int64_t found = 0;
    for (int64_t y = rows.first; y < rows.end; y += shape->y.dilation) {
      for (int64_t x = columns.first; x < columns.end; x += shape->x.dilation) {
        REAL next = input[plane_at + y * width + x];
        if (next <= best && found) continue;
        if (isnan(best) && !isnan(next)) continue;
        best = next;
        found = y * width + x + 1;
      }
    }
    values[o] = best;
    if (indices) indices[o] = found;
  }
}

static void TYPED(maxima)(const wk_pool_plan *plan, const REAL *input, wk_pool_run run,
                          REAL *values, int64_t *indices) {
  if (plan->kernels)
    plan->kernels->reduce(&plan->shape, (const void *)input, run, (void *)values, indices);
  else
    TYPED(scan)(&plan->shape, wk_pool_taps_of, input, run, values, indices);
}

static __attribute__((noinline)) void TYPED(adaptive_maxima)(const pool_job *job, wk_pool_run run,
                                                             int64_t at) {
  REAL *values = (REAL *)job->result + at;
  TYPED(scan)(&job->plan->shape, adaptive_taps, job->input, run, values, job->indices + at);
}

/* Gives false for an index outside the plane. */
static bool TYPED(scatter)(const pool_job *job, wk_pool_run run, int64_t at,
                           const int64_t *indices) {
  int64_t area = job->plan->shape.y.input * job->plan->shape.x.input;
  const REAL *grad = (const REAL *)job->output_grad + at;
  REAL *result = job->result;
  for (int64_t o = 0; o < run.count; o++) {
    if (indices[o] < 0 || indices[o] > area) return false;
    if (indices[o]) result[run.plane * area + indices[o] - 1] += grad[o];
  }
  return true;
}

static double TYPED(sum)(const REAL *from, int64_t count) {
  double a = 0, b = 0, c = 0, d = 0;
  for (; count >= 4; count -= 4, from += 4) {
    a += from[0];
    b += from[1];
    c += from[2];
    d += from[3];
  }
  for (; count > 0; count--) a += *from++;
  return (a + b) + (c + d);
}

static void TYPED(average)(const pool_job *job, wk_pool_run run, int64_t at,
                           const extent *columns) {
  const wk_pool_shape *shape = &job->plan->shape;
  extent rows = extent_of(shape, &shape->y, run.row);
  REAL *result = (REAL *)job->result + at;
  if (job->plan->kernels) {
    job->plan->kernels->reduce(shape, job->input, run, (void *)result, NULL);
    for (int64_t o = 0; o < run.count; o++) result[o] /= (REAL)divisor_of(shape, rows, columns[o]);
    return;
  }
  int64_t width = shape->x.input, top = (run.plane * shape->y.input + rows.first) * width;
  for (int64_t o = 0; o < run.count; o++) {
    /* Whole rows are one long row. */
    int64_t together = columns[o].length == width ? rows.length : 1;
    double sum = 0;
    for (int64_t y = 0; columns[o].length && y < rows.length; y += together)
      sum += TYPED(sum)((const REAL *)job->input + top + y * width + columns[o].first,
                        columns[o].length * together);
    result[o] = (REAL)(sum / divisor_of(shape, rows, columns[o]));
  }
}

static void TYPED(spread)(const pool_job *job, wk_pool_run run, int64_t at, const extent *columns) {
  const wk_pool_shape *shape = &job->plan->shape;
  extent rows = extent_of(shape, &shape->y, run.row);
  int64_t width = shape->x.input, top = (run.plane * shape->y.input + rows.first) * width;
  const REAL *grad = (const REAL *)job->output_grad + at;
  REAL *result = job->result;
  for (int64_t o = 0; o < run.count; o++) {
    REAL share = grad[o] / (REAL)divisor_of(shape, rows, columns[o]);
    int64_t corner = top + columns[o].first, length = columns[o].length;
    for (int64_t y = 0; y < rows.length; y++, corner += width)
      for (int64_t x = 0; x < length; x++) result[corner + x] += share;
  }
}

/* `at` is the place of the run in the output. Only averages read `columns`. */
static bool TYPED(pool_run)(const pool_job *job, wk_pool_run run, int64_t at,
                            const extent *columns) {
  if (job->plan->shape.kind != WK_POOL_MAX) {
    if (job->plan->shape.kind == WK_POOL_ADAPTIVE_MAX)
      TYPED(adaptive_maxima)(job, run, at);
    else
      (job->backward ? TYPED(spread) : TYPED(average))(job, run, at, columns);
    return true;
  }
  if (!job->backward) {
    TYPED(maxima)
    (job->plan, job->input, run, (REAL *)job->result + at, job->indices ? job->indices + at : NULL);
    return true;
  }
  if (job->given_indices) return TYPED(scatter)(job, run, at, job->given_indices + at);
  REAL values[RUN_LENGTH];
  int64_t indices[RUN_LENGTH];
  TYPED(maxima)(job->plan, job->input, run, values, indices);
  return TYPED(scatter)(job, run, at, indices);
}

#undef REAL
#undef TYPED
