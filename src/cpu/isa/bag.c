/* The loops over one looked-up row, which the compiler vectorises for each instruction set. */
#include "cpu/bag.h"

#include <math.h>

#include "cpu/cpu.h"

static void add_f32(double *restrict totals, const float *row, double scale, int64_t count) {
  for (int64_t i = 0; i < count; i++) totals[i] += scale * row[i];
}

static void add_f64(double *restrict totals, const double *row, double scale, int64_t count) {
  for (int64_t i = 0; i < count; i++) totals[i] += scale * row[i];
}

static void keep_larger(double *restrict peaks, int64_t *restrict winners, const double *row,
                        int64_t id, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    bool wins = (winners[i] == 0) | (!(row[i] <= peaks[i]) & !isnan(peaks[i]));
    peaks[i] = wins ? row[i] : peaks[i];
    winners[i] = wins ? id : winners[i];
  }
}

const wk_bag_kernels WK_ISA_SYMBOL(wk_bag_kernels) = {add_f32, add_f64, keep_larger};
