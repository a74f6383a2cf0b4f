/* Stockham's passes of mixed radix, and Bluestein's convolution for large prime factors. */
#include "cpu/fft.h"

#include <math.h>
#include <string.h>

#include "base/threads.h"

enum { LARGEST_RADIX = 31, FINE_ROOTS = 32 };

static inline wk_complex times_i(wk_complex z) { return (wk_complex){-z[1], z[0]}; }
static inline wk_complex times(wk_complex z, wk_complex w) { return z * w[0] + times_i(z) * w[1]; }

/* exp(-2 pi i j / n), which is exact at quarter turns. */
static wk_complex root(int64_t j, int64_t n) {
  int64_t quarters = (8 * j + n) / (2 * n);
  double angle = M_PI_2 * (double)(4 * j - quarters * n) / (double)n;
  wk_complex z = {cos(angle), sin(angle)};
  for (; quarters > 0; quarters--) z = times_i(z);
  return wk_conjugate(z);
}

/* Most are the product of two, which is far cheaper than a sine and within an ulp or two. */
static void fill_roots(wk_complex *roots, int64_t count, int64_t n) {
  for (wk_range s = {0}; wk_next_slice(&s, count);) {
    for (int64_t j = s.begin; j < s.end; j++) {
      int64_t fine = j % FINE_ROOTS;
      roots[j] = j == fine || fine == 0 ? root(j, n) : times(roots[j - fine], roots[fine]);
    }
  }
}

/* 0 if every factor is too large. */
static int radix_of(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= LARGEST_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static bool has_only_small_factors(int64_t n) {
  while (n > 1 && radix_of(n)) n /= radix_of(n);
  return n == 1;
}

/* Opposite values of an odd radix share their cosines and sines. */
static inline __attribute__((always_inline)) void odd_butterfly(int radix, const wk_complex *x,
                                                                int64_t step,
                                                                const wk_complex *units,
                                                                wk_complex *y) {
  wk_complex sums[LARGEST_RADIX / 2 + 1], gaps[LARGEST_RADIX / 2 + 1];
  y[0] = x[0];
#pragma GCC unroll 2
  for (int j = 1; j <= radix / 2; j++) {
    sums[j] = x[j * step] + x[(radix - j) * step];
    gaps[j] = x[j * step] - x[(radix - j) * step];
    y[0] += sums[j];
  }
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; k++) {
    wk_complex even = x[0], odd = {0, 0};
#pragma GCC unroll 2
    for (int j = 1, turn = k; j <= radix / 2; j++) {
      even += sums[j] * units[turn][0];
      odd += gaps[j] * units[turn][1];
      turn += turn + k < radix ? k : k - radix;
    }
    y[k] = even + times_i(odd);
    y[radix - k] = even - times_i(odd);
  }
}

/* Splits the first `some` of `count` interleaved transforms into `radix` shorter ones, at some
 * `places`. */
static inline __attribute__((always_inline)) void pass(int radix, const wk_fft *fft, int64_t count,
                                                       wk_range places, int64_t some,
                                                       const wk_complex *restrict from,
                                                       wk_complex *restrict to) {
  int64_t step = fft->padded / radix;
  wk_complex units[LARGEST_RADIX], twiddles[LARGEST_RADIX], y[LARGEST_RADIX];
  for (int k = 0; k < radix; k++) units[k] = fft->roots[k * step];
  for (int64_t p = places.begin; p < places.end; p++) {
#pragma GCC unroll 4
    for (int k = 1; k < radix; k++) twiddles[k] = fft->roots[p * k * count];
    for (int64_t q = 0; q < some; q++) {
      const wk_complex *x = from + p * count + q;
      if (radix == 2) {
        y[0] = x[0] + x[step], y[1] = x[0] - x[step];
      } else if (radix == 4) {
        wk_complex a = x[0] + x[2 * step], b = x[step] + x[3 * step];
        wk_complex c = x[0] - x[2 * step], d = times_i(x[step] - x[3 * step]);
        y[0] = a + b, y[1] = c - d, y[2] = a - b, y[3] = c + d;
      } else {
        odd_butterfly(radix, x, step, units, y);
      }
      wk_complex *out = to + p * radix * count + q;
      out[0] = y[0];
#pragma GCC unroll 4
      for (int k = 1; k < radix; k++) out[k * count] = p > 0 ? times(y[k], twiddles[k]) : y[k];
    }
  }
}

static __attribute__((noinline)) void run_pass(int radix, const wk_fft *fft, int64_t count,
                                               wk_range places, int64_t some,
                                               const wk_complex *from, wk_complex *to) {
  switch (radix) {
  case 2: pass(2, fft, count, places, some, from, to); break;
  case 3: pass(3, fft, count, places, some, from, to); break;
  case 4: pass(4, fft, count, places, some, from, to); break;
  case 5: pass(5, fft, count, places, some, from, to); break;
  default: pass(radix | 1, fft, count, places, some, from, to);
  }
}

/* Gives false if the kernel should stop. */
static bool run_long_pass(int radix, const wk_fft *fft, int64_t count, const wk_complex *from,
                          wk_complex *to) {
  int64_t rest = fft->padded / radix / count, together = wk_ceil_div(WK_WORK_PER_POLL, count);
  for (int64_t p = 0; p < rest; p += together) {
    for (wk_range some = {0}; wk_next_slice(&some, count);)
      run_pass(radix, fft, count, (wk_range){p, wk_min(p + together, rest)}, some.end - some.begin,
               from + some.begin, to + some.begin);
    if (wk_should_stop()) return false;
  }
  return true;
}

static void run_passes(const wk_fft *fft, wk_complex *buffer) {
  wk_complex *from = buffer, *to = buffer + fft->padded;
  for (int64_t count = 1; count < fft->padded;) {
    int64_t length = fft->padded / count;
    int radix = radix_of(length);
    if (fft->padded < WK_WORK_PER_SLICE)
      run_pass(radix, fft, count, (wk_range){0, length / radix}, count, from, to);
    else if (!run_long_pass(radix, fft, count, from, to))
      return;
    wk_complex *made = to;
    to = from, from = made, count *= radix;
  }
  if (from != buffer) memcpy(buffer, from, fft->padded * sizeof *buffer);
}

wk_fft wk_fft_plan(int64_t n, bool real) {
  int64_t length = real && n % 2 == 0 ? n / 2 : n, padded = 1;
  if (has_only_small_factors(length)) return (wk_fft){n, length, .padded = length};
  while (padded < 2 * length - 1) padded *= 2;
  if (padded / 4 * 3 >= 2 * length - 1) padded = padded / 4 * 3;
  return (wk_fft){n, length, .padded = padded};
}

static int64_t turn_count(const wk_fft *fft) {
  return fft->length < fft->n ? fft->length / 2 + 1 : 0;
}

int64_t wk_fft_table_size(const wk_fft *fft) {
  return fft->padded + turn_count(fft) +
         (fft->padded > fft->length ? fft->length + fft->padded : 0);
}

void wk_fft_make_tables(wk_fft *fft, wk_complex *tables, wk_complex *buffer) {
  int64_t length = fft->length, padded = fft->padded;
  fft->roots = tables;
  fft->turns = fft->roots + padded;
  fill_roots(fft->roots, padded, padded);
  fill_roots(fft->turns, turn_count(fft), fft->n);
  if (padded == length || wk_should_stop()) return;
  fft->chirp = fft->turns + turn_count(fft);
  fft->filter = fft->chirp + length;
  memset(buffer, 0, padded * sizeof *buffer);
  for (int64_t j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), j++) {
    if (j % WK_WORK_PER_POLL == 0 && wk_should_stop()) return;
    fft->chirp[j] = root(square, 2 * length);
    buffer[j] = buffer[j > 0 ? padded - j : 0] = wk_conjugate(fft->chirp[j]) / (double)padded;
  }
  run_passes(fft, buffer);
  if (!wk_should_stop()) memcpy(fft->filter, buffer, padded * sizeof *buffer);
}

void wk_fft_forward(const wk_fft *fft, wk_complex *buffer) {
  int64_t length = fft->length, padded = fft->padded;
  if (padded == length) return run_passes(fft, buffer);
  for (int64_t j = 0; j < length; j++) buffer[j] = times(buffer[j], fft->chirp[j]);
  memset(buffer + length, 0, (padded - length) * sizeof *buffer);
  run_passes(fft, buffer);
  for (wk_range s = {0}; wk_next_slice(&s, padded);)
    for (int64_t j = s.begin; j < s.end; j++)
      buffer[j] = wk_conjugate(times(buffer[j], fft->filter[j]));
  run_passes(fft, buffer);
  for (int64_t j = 0; j < length; j++) buffer[j] = times(wk_conjugate(buffer[j]), fft->chirp[j]);
}

void wk_fft_from_real(const wk_fft *fft, wk_complex *buffer) {
  int64_t length = fft->length;
  if (length == fft->n) {
    for (int64_t j = length - 1; j >= 0; j--) buffer[j] = (wk_complex){((double *)buffer)[j], 0};
    wk_fft_forward(fft, buffer);
    buffer[0][1] = 0;
    return;
  }
  /* The even values went in as real parts and the odd ones as imaginary parts. */
  wk_fft_forward(fft, buffer);
  wk_complex first = buffer[0];
  buffer[0] = (wk_complex){first[0] + first[1], 0};
  buffer[length] = (wk_complex){first[0] - first[1], 0};
  for (int64_t k = 1; k <= length / 2; k++) {
    wk_complex a = buffer[k] * 0.5, b = wk_conjugate(buffer[length - k]) * 0.5;
    wk_complex odd = times(times_i(b - a), fft->turns[k]);
    buffer[k] = a + b + odd;
    buffer[length - k] = wk_conjugate(a + b - odd);
  }
}

/* An inverse transform is the conjugate of the forward one of the conjugates. */
void wk_fft_to_real(const wk_fft *fft, wk_complex *buffer) {
  int64_t length = fft->length;
  if (length == fft->n) {
    buffer[0][1] = 0;
    for (int64_t k = 1; k <= length / 2; k++) {
      buffer[length - k] = buffer[k];
      buffer[k] = wk_conjugate(buffer[k]);
    }
    wk_fft_forward(fft, buffer);
    for (int64_t j = 0; j < length; j++) ((double *)buffer)[j] = buffer[j][0];
    return;
  }
  buffer[0] = (wk_complex){buffer[0][0] + buffer[length][0], buffer[length][0] - buffer[0][0]};
  for (int64_t k = 1; k <= length / 2; k++) {
    wk_complex a = wk_conjugate(buffer[k]), b = buffer[length - k];
    wk_complex odd = times(times_i(b - a), fft->turns[k]);
    buffer[k] = a + b + odd;
    buffer[length - k] = wk_conjugate(a + b - odd);
  }
  wk_fft_forward(fft, buffer);
  for (int64_t j = 0; j < length; j++) buffer[j] = wk_conjugate(buffer[j]);
}
