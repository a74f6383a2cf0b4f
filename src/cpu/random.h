/* Random tensors. An element depends only on the seed, the draw and its position. */
#ifndef WK_CPU_RANDOM_H
#define WK_CPU_RANDOM_H

#include "tensor/tensor.h"

/* One draw, and the contiguous tensor that it fills. */
typedef struct wk_draw {
  wk_random random;
  const wk_tensor *out;
  int threads;
} wk_draw;

/* Floats from `low` up to but without `high`. One that rounds to `high` becomes `low`. */
void wk_draw_uniform(wk_draw draw, double low, double high);
void wk_draw_normal(wk_draw draw, double mean, double deviation);

/* The part of a normal distribution from `low` to `high`, which may be infinite. */
void wk_draw_truncated(wk_draw draw, double mean, double deviation, double low, double high);

/* Counts, with a finite rate for each element. */
void wk_draw_poisson(wk_draw draw, const double *rates);

/* `value` with the given chance, and otherwise 0. */
void wk_draw_mask(wk_draw draw, double chance, double value);

/* 1 or 0, with a chance for each element. */
void wk_draw_trials(wk_draw draw, const double *chances);

/* Integers from `low` up to but without `high`. */
void wk_draw_integers(wk_draw draw, int64_t low, int64_t high);

/* The positions of an int64 tensor, shuffled. */
void wk_draw_permutation(wk_draw draw);

#endif
