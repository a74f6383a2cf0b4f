/* Resizing one dim. Each output is a weighted sum of a few inputs, so a resize is a sparse matrix,
 * and its gradient is the transposed one. */
#ifndef WK_CPU_RESAMPLE_H
#define WK_CPU_RESAMPLE_H

#include "base/status.h"

typedef enum wk_filter {
  WK_FILTER_NEAREST,
  WK_FILTER_LINEAR,
  WK_FILTER_CUBIC,
  WK_FILTER_AREA,         /* the mean of all inputs that an output touches */
  WK_FILTER_OVERLAP,      /* the same, weighted by how much of each it covers */
  WK_FILTER_OVERLAP_PAIR, /* OpenCV's stand-in for that, with two taps, when any dim grows */
  WK_FILTER_WIDE_LINEAR,  /* these three widen as the size shrinks, against aliasing */
  WK_FILTER_WIDE_CUBIC,
  WK_FILTER_WIDE_LANCZOS,
} wk_filter;

/* What input and output have in common: their outer edges, the centres of their first and last
 * elements, or the centre of the first alone. */
typedef enum wk_alignment { WK_ALIGN_EDGES, WK_ALIGN_CORNERS, WK_ALIGN_FIRST } wk_alignment;

typedef struct wk_resampling {
  int64_t input, output; /* both positive */
  double scale;          /* outputs for each input; 0 takes it from the sizes */
  wk_filter filter;
  wk_alignment alignment;
} wk_resampling;

typedef struct wk_tap {
  int64_t source;
  union {
    double f64;
    float f32;
  };
} wk_tap;

/* Output o has the taps from `starts[o]` to just before `starts[o + 1]`. */
typedef struct wk_taps {
  int64_t input, output;
  int64_t *starts;
  wk_tap *taps;
} wk_taps;

/* The memory that wk_make_taps needs, a multiple of 8. */
int64_t wk_taps_bytes(const wk_resampling *r, bool transposed);

wk_taps wk_make_taps(const wk_resampling *r, bool transposed, wk_dtype dtype, void *memory);

/* Packed float32 or float64 [outer, size, inner]. Transposed, it goes from output to input size. */
typedef struct wk_resample_job {
  wk_resampling resampling;
  bool transposed;
  wk_dtype dtype;
  int64_t outer, inner;
  int threads;
} wk_resample_job;

int64_t wk_resample_scratch(const wk_resample_job *job);
void wk_resample(const wk_resample_job *job, void *to, const void *from, void *scratch);

/* No instruction set takes more rows at once in `blend_columns`. */
enum { WK_RESAMPLE_ROWS = 16 };

typedef struct wk_resample_kernels {
  /* Outputs `first` to just before `end` of one [size, inner] matrix. */
  void (*blend_rows)(const wk_taps *t, float *to, const float *from, int64_t inner, int64_t first,
                     int64_t end);

  /* Resizes each of `rows` packed rows. `room` has WK_RESAMPLE_ROWS floats for each input. */
  void (*blend_columns)(const wk_taps *t, float *to, const float *from, int64_t rows, float *room);
} wk_resample_kernels;

#endif
