/* The ways to compute a convolution, among which conv.c chooses. */
#ifndef WK_CPU_CONV_METHODS_H
#define WK_CPU_CONV_METHODS_H

#include "base/heap.h"
#include "base/threads.h"
#include "cpu/conv.h"

/* Counting from 0, result i sums, over taps t, source i * step + origin + t * dilation times weight
 * first_tap + t * tap_step. It goes to target i * target_step + target_origin. */
typedef struct wk_conv_axis {
  int64_t results, taps;
  int64_t source_size, step, origin, dilation;
  int64_t first_tap, tap_step;
  int64_t target_size, target_step, target_origin;
} wk_conv_axis;

/* The float32 methods see every pass as correlations. The forward pass is one. The input's gradient
 * is one for each position within a stride, from the output's gradient with the taps reversed. The
 * weight's gradient has the geometry of the forward pass, but reads the target. */
typedef struct wk_correlation {
  const wk_cpu *cpu;
  int threads;
  wk_conv_pass pass;
  bool rectifies, pools;
  int64_t batch, groups;
  int64_t sources, targets; /* channels in each group */
  int64_t planes;           /* sources * z.taps, which one slice of the results reads */
  int64_t depth;            /* planes * y.taps * x.taps */
  wk_conv_axis z, y, x;
  int64_t kernel_width, kernel_area, kernel_volume;
} wk_correlation;

/* conv_weights.c. Packed weights are, for each group and each panel of `width` target channels,
 * `depth` rows of weights and then a row of biases. Their gradients are summed in the same form. */
static inline int64_t wk_conv_panel_floats(const wk_correlation *c, int64_t width) {
  return (c->depth + 1) * width;
}

static inline int64_t wk_conv_packed_floats(const wk_correlation *c, int64_t width) {
  return c->groups * wk_ceil_div(c->targets, width) * wk_conv_panel_floats(c, width);
}

/* `panel` counts on through the groups. */
void wk_conv_pack_panel(const wk_correlation *c, const wk_conv_data *data, int64_t width,
                        int64_t panel, float *packed);

/* Writes the gradients: the total of `copies` packed ones, which lie `stride` floats apart. */
void wk_conv_unpack_gradients(const wk_correlation *c, const wk_conv_data *data, int64_t width,
                              float *packed, int copies, int64_t stride);

/* conv_direct.c. The bytes are negative if a band of the padded image is too large. */
int64_t wk_conv_direct_bytes(const wk_correlation *c);
void wk_conv_direct_run(const wk_correlation *c, const wk_conv_data *data);

/* conv_winograd.c. The bytes are negative unless the method applies and pays. */
int64_t wk_conv_winograd_bytes(const wk_correlation *c);
void wk_conv_winograd_run(const wk_correlation *c, const wk_conv_data *data);

/* conv_columns.c, for any dtype and geometry. */
void wk_conv_start_results(const wk_conv_plan *plan, const wk_conv_data *data); /* bias, or 0 */
wk_status wk_conv_columns_prepare(wk_conv_plan *plan);
void wk_conv_columns_run(const wk_conv_plan *plan, const wk_conv_data *data);

enum { WK_LINE_FLOATS = WK_ALIGNMENT / sizeof(float) };

/* Sets aside whole cache lines for `floats` at `*end`, and gives their place. */
static inline int64_t wk_take_lines(int64_t *end, int64_t floats) {
  int64_t at = *end;
  *end += wk_round_up(floats, WK_LINE_FLOATS);
  return at;
}

/* Runs an odd number of cache lines apart do not compete for the same sets. */
static inline int64_t wk_odd_lines(int64_t floats) {
  return wk_round_up(floats, WK_LINE_FLOATS) | WK_LINE_FLOATS;
}

static inline int wk_conv_parts(const wk_correlation *c) {
  double results = (double)c->batch * (double)(c->groups * c->targets) * (double)c->z.results *
                   (double)c->y.results * (double)c->x.results;
  double work = results * ((double)c->depth + 16);
  return wk_parts(c->threads, work < 1e18 ? (int64_t)work : INT64_MAX, 1 << 19);
}

#endif
