/* Which inputs make each output of a resize, and by what weights. */
#include <math.h>

#include "cpu/resample.h"
#include "tensor/dtype.h"
#include "tensor/sizes.h"

/* Keeps a place that should be whole from rounding to just below it. */
#define NUDGE 1e-9
#define PI 3.14159265358979323846

/* `count` outputs as a number of inputs. Dividing last keeps whole results exact. */
static double in_inputs(const wk_resampling *r, double count) {
  double input = (double)r->input, output = (double)r->output;
  if (r->alignment == WK_ALIGN_CORNERS) return output > 1 ? count * (input - 1) / (output - 1) : 0;
  return r->scale > 0 ? count / r->scale : count * input / output;
}

/* Where an output's centre lies, with the inputs' centres at 0, 1, 2... */
static double centre_of(const wk_resampling *r, double o) {
  return r->alignment == WK_ALIGN_EDGES ? in_inputs(r, o + 0.5) - 0.5 : in_inputs(r, o);
}

static int64_t whole_within(double place, int64_t highest) {
  return !(place > 0) ? 0 : place < (double)highest ? (int64_t)place : highest;
}

static double cubic(double distance, double a) {
  double x = fabs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

static double sinc(double x) { return x == 0 ? 1 : x == floor(x) ? 0 : sin(PI * x) / (PI * x); }

static double wide_weight(wk_filter filter, double x) {
  if (filter == WK_FILTER_WIDE_LINEAR) return fmax(0, 1 - fabs(x));
  if (filter == WK_FILTER_WIDE_CUBIC) return cubic(x, -0.5);
  return fabs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

/* How far to either side an output of a filter of varying width reaches. */
static double reach_of(const wk_resampling *r) {
  double radius = r->filter < WK_FILTER_WIDE_LINEAR ? 0.5 : r->filter - WK_FILTER_WIDE_LINEAR + 1;
  return radius * fmax(in_inputs(r, 1), 1);
}

static int64_t most_taps(const wk_resampling *r) {
  switch (r->filter) {
  case WK_FILTER_NEAREST: return 1;
  case WK_FILTER_LINEAR:
  case WK_FILTER_OVERLAP_PAIR: return 2;
  case WK_FILTER_CUBIC: return 4;
  default: return whole_within(2 * reach_of(r) + 3, r->input);
  }
}

/* The taps of one output. */
typedef struct row {
  const wk_resampling *r;
  wk_tap *taps;
  int64_t count;
} row;

/* The edges repeat outwards. A weight of 0 is left out, or it would spread an infinity as NaN. */
static void add_tap(row *w, double place, double weight) {
  if (weight == 0) return;
  w->taps[w->count++] = (wk_tap){whole_within(place, w->r->input - 1), .f64 = weight};
}

static void add_pair(row *w, double left, double fraction) {
  if (left >= (double)(w->r->input - 1)) fraction = 0;
  add_tap(w, left, 1 - fraction);
  add_tap(w, left + 1, fraction);
}

static void add_window(row *w, double o) {
  const wk_resampling *r = w->r;
  bool is_box = r->filter < WK_FILTER_WIDE_LINEAR;
  double centre = in_inputs(r, o + 0.5), widening = fmax(in_inputs(r, 1), 1), total = 0;
  double low = is_box ? in_inputs(r, o) : centre - reach_of(r);
  double high = is_box ? in_inputs(r, o + 1) : centre + reach_of(r);
  int64_t first = whole_within(low, r->input - 1);
  int64_t end = wk_min(whole_within(ceil(high), r->input), first + most_taps(r));
  for (int64_t i = first; i < end; i++) {
    double place = (double)i, weight = 1;
    if (r->filter == WK_FILTER_OVERLAP) weight = fmin(place + 1, high) - fmax(place, low);
    if (!is_box) weight = wide_weight(r->filter, (place + 0.5 - centre) / widening);
    add_tap(w, place, weight);
    total += weight;
  }
  for (int64_t i = 0; i < w->count; i++) w->taps[i].f64 /= total;
}

static void fill_row(row *w, double o) {
  const wk_resampling *r = w->r;
  double centre = centre_of(r, o), left;
  switch (r->filter) {
  case WK_FILTER_NEAREST:
    add_tap(w, centre + (r->alignment == WK_ALIGN_FIRST ? 0 : 0.5) + NUDGE, 1);
    break;
  case WK_FILTER_LINEAR:
    centre = fmax(centre, 0);
    add_pair(w, floor(centre), centre - floor(centre));
    break;
  case WK_FILTER_CUBIC:
    for (int i = -1; i < 3; i++)
      add_tap(w, floor(centre) + i, cubic(floor(centre) + i - centre, -0.75));
    break;
  case WK_FILTER_OVERLAP_PAIR:
    left = floor(in_inputs(r, o) + NUDGE);
    add_pair(w, left, fmod(fmax(o + 1 - (left + 1) / in_inputs(r, 1), 0), 1));
    break;
  default: add_window(w, o);
  }
}

static int64_t table_bytes(const wk_resampling *r, int64_t rows) {
  int64_t taps = wk_size_mul(wk_size_mul(r->output, most_taps(r)), sizeof(wk_tap));
  return wk_size_add(wk_size_mul(rows + 2, sizeof(int64_t)), taps);
}

int64_t wk_taps_bytes(const wk_resampling *r, bool transposed) {
  return wk_size_add(table_bytes(r, r->output), transposed ? table_bytes(r, r->input) : 0);
}

static wk_taps table_in(void *memory, int64_t input, int64_t output) {
  return (wk_taps){input, output, memory, (wk_tap *)((int64_t *)memory + output + 2)};
}

/* A counting sort by source. Each row's start moves down one place as the row is filled. */
static wk_taps transpose(const wk_taps *t, void *memory) {
  wk_taps result = table_in(memory, t->output, t->input);
  int64_t *starts = result.starts;
  memset(starts, 0, (t->input + 2) * sizeof *starts);
  for (int64_t i = 0; i < t->starts[t->output]; i++) starts[t->taps[i].source + 2]++;
  for (int64_t i = 2; i < t->input + 2; i++) starts[i] += starts[i - 1];
  for (int64_t o = 0; o < t->output; o++)
    for (int64_t i = t->starts[o]; i < t->starts[o + 1]; i++)
      result.taps[starts[t->taps[i].source + 1]++] = (wk_tap){o, .f64 = t->taps[i].f64};
  return result;
}

wk_taps wk_make_taps(const wk_resampling *r, bool transposed, wk_dtype dtype, void *memory) {
  wk_taps t = table_in(memory, r->input, r->output);
  t.starts[0] = 0;
  for (int64_t o = 0; o < r->output; o++) {
    row w = {r, t.taps + t.starts[o], 0};
    fill_row(&w, (double)o);
    t.starts[o + 1] = t.starts[o] + w.count;
  }
  if (transposed) t = transpose(&t, (char *)memory + table_bytes(r, r->output));
  for (int64_t i = 0; dtype == WK_FLOAT32 && i < t.starts[t.output]; i++) {
    float weight = (float)t.taps[i].f64;
    t.taps[i].f32 = weight;
  }
  return t;
}
