/* Discrete Fourier transforms of any length in O(n log n), computed in float64. */
#ifndef WK_CPU_FFT_H
#define WK_CPU_FFT_H

#include "base/status.h"

typedef double wk_complex __attribute__((vector_size(16)));

static inline wk_complex wk_conjugate(wk_complex z) { return z * (wk_complex){1, -1}; }

/* The tables for transforms of `n` complex or real values. Threads can share them. */
typedef struct wk_fft {
  int64_t n;
  int64_t length; /* of the complex transform: real values go in pairs if n is even */
  int64_t padded; /* of the passes: longer than that if it has a large prime factor */
  wk_complex *roots, *chirp, *filter, *turns;
} wk_fft;

/* The sizes alone, for an `n` of at most WK_LONGEST_FFT. */
wk_fft wk_fft_plan(int64_t n, bool real);
#define WK_LONGEST_FFT (INT64_C(1) << 40)

/* In complex values: the tables, and the buffer that a transform works in. */
int64_t wk_fft_table_size(const wk_fft *fft);
static inline int64_t wk_fft_buffer_size(const wk_fft *fft) { return 2 * fft->padded + 1; }

void wk_fft_make_tables(wk_fft *fft, wk_complex *tables, wk_complex *buffer);

/* These take their input at the start of the buffer, and leave their result there, unscaled. */

/* n complex values, by exp(-2 pi i j k / n). */
void wk_fft_forward(const wk_fft *fft, wk_complex *buffer);

/* n doubles to the first n / 2 + 1 complex values of their transform, and the inverse. */
void wk_fft_from_real(const wk_fft *fft, wk_complex *buffer);
void wk_fft_to_real(const wk_fft *fft, wk_complex *buffer);

#endif
