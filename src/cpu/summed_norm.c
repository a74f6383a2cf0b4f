#include "cpu/summed_norm.h"

#include "cpu/cpu.h"

enum { GRAIN = 1 << 15, CACHED = 1 << 12 };

/* Gives row `*turn` of a term, and moves on to the next. */
static const float *next_row(const wk_norm_term *term, int64_t *turn, int64_t size) {
  int64_t row = *turn;
  *turn = row + 1 == term->period ? 0 : row + 1;
  if (term->ids) row = term->ids[row] + (term->ids[row] > 0 ? -1 : term->count);
  return term->rows + row * size;
}

static void summed_part(void *argument, int part, int parts) {
  const wk_summed_norm *summed = argument;
  const wk_norm_kernels *kernels = wk_cpu_kernels()->norm;
  wk_norm norm = summed->norm;
  norm.input = norm.output;
  int64_t size = norm.channels, most = wk_max(1, CACHED / size), turns[WK_MOST_NORM_TERMS];
  wk_range rows = wk_share(norm.outer, part, parts);
  for (int i = 0; i < summed->term_count; i++) turns[i] = rows.begin % summed->terms[i].period;
  for (int64_t first = rows.begin; first < rows.end; first += most) {
    wk_range some = {first, wk_min(first + most, rows.end)};
    for (int64_t row = some.begin; row < some.end; row++) {
      const float *terms[WK_MOST_NORM_TERMS];
      for (int i = 0; i < summed->term_count; i++)
        terms[i] = next_row(&summed->terms[i], &turns[i], size);
      kernels->add_rows((float *)norm.output + row * size, terms, summed->term_count, size);
    }
    kernels->f32.rows(&norm, some, NULL);
  }
}

void wk_summed_norm_run(const wk_summed_norm *summed, int threads) {
  int64_t rows = summed->norm.outer;
  wk_parallel((int)wk_min(rows, wk_parts(threads, rows * summed->norm.channels, GRAIN)),
              summed_part, (void *)summed);
}
