/* The packed forms of filters. Each lies in the order in which its method reads it. */
#include "cpu/conv_packed_methods.h"

enum { GRAIN = 1 << 16, WIDEST_PANEL = 64 };

typedef struct {
  const wk_filter_shape *shape;
  const wk_cpu *cpu;
  const float *weight;
  float *packed;
} pack_job;

static bool is_winograd(wk_packing packing) {
  return packing == WK_PACK_WINOGRAD_2 || packing == WK_PACK_WINOGRAD_4;
}

bool wk_can_pack_filters(const wk_filter_shape *shape, const wk_cpu *cpu) {
  int64_t lanes = cpu->conv->lanes;
  double floats = (double)shape->groups * ((double)shape->targets + (double)lanes) *
                  (double)shape->sources * (double)shape->height * (double)shape->width;
  if (floats > 0x1p40 || wk_min(wk_min(shape->groups, shape->targets), shape->sources) < 1 ||
      wk_min(shape->height, shape->width) < 1)
    return false;
  if (shape->packing == WK_PACK_DEPTHWISE)
    return shape->sources == shape->targets && lanes % shape->sources == 0;
  if (!is_winograd(shape->packing)) return shape->packing == WK_PACK_DIRECT;
  return shape->height == 3 && shape->width == 3 && shape->sources % lanes == 0 &&
         shape->targets % lanes == 0;
}

/* The rows of a panel. */
static int64_t depth_of(const wk_filter_shape *shape) {
  int side = wk_winograd_tile(shape->packing) + 2;
  return shape->sources *
         (is_winograd(shape->packing) ? side * side : shape->height * shape->width);
}

/* Depthwise filters are packed as if all were in one group. */
static int64_t groups_of(const wk_filter_shape *shape) {
  return shape->packing == WK_PACK_DEPTHWISE ? 1 : shape->groups;
}

static int64_t targets_of(const wk_filter_shape *shape) {
  return shape->groups * shape->targets / groups_of(shape);
}

int64_t wk_packed_filter_floats(const wk_filter_shape *shape, const wk_cpu *cpu) {
  return groups_of(shape) * wk_round_up(targets_of(shape), cpu->conv->lanes) * depth_of(shape);
}

/* One tap of one source channel in `count` filters, and then zeros up to `width`. */
static void gather_row(const pack_job *job, int64_t first, int64_t count, int64_t at, int64_t width,
                       float *row) {
  int64_t step = job->shape->sources * job->shape->height * job->shape->width;
  const float *from = job->weight + first * step + at;
  for (int64_t i = 0; i < count; i++) row[i] = from[i * step];
  for (int64_t i = count; i < width; i++) row[i] = 0;
}

static void pack_panel(const pack_job *job, int64_t first, int64_t count, float *to) {
  const wk_filter_shape *shape = job->shape;
  int64_t width = wk_round_up(count, job->cpu->conv->lanes), area = shape->height * shape->width;
  for (int64_t s = 0; s < shape->sources; s++) {
    for (int64_t tap = 0; tap < area; tap++) {
      int64_t row =
          shape->packing == WK_PACK_DIRECT
              ? tap * shape->sources + s
              : (tap / shape->width * shape->sources + s) * shape->width + tap % shape->width;
      gather_row(job, first, count, s * area + tap, width, to + row * width);
    }
  }
}

static void transform_panel(const pack_job *job, int64_t first, int64_t count, float *to) {
  float taps[9][WIDEST_PANEL];
  wk_winograd_square square = {.operand = WK_WINOGRAD_WEIGHT,
                               .tile = wk_winograd_tile(job->shape->packing),
                               .channels = count,
                               .point_stride = job->shape->sources * count};
  for (int64_t s = 0; s < job->shape->sources; s++) {
    for (int tap = 0; tap < 9; tap++) {
      square.cells[tap] = taps[tap];
      gather_row(job, first, count, s * 9 + tap, count, taps[tap]);
    }
    square.points = to + s * count;
    job->cpu->conv->to_points(&square);
  }
}

static void pack_part(void *data, int part, int parts) {
  const pack_job *job = data;
  const wk_filter_shape *shape = job->shape;
  int64_t lanes = job->cpu->conv->lanes, targets = targets_of(shape);
  int64_t width = shape->packing == WK_PACK_DEPTHWISE ? lanes : wk_filter_panel(job->cpu, targets);
  int64_t each = wk_ceil_div(targets, width);
  wk_range panels = wk_share(groups_of(shape) * each, part, parts);
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    int64_t group = panel / each, first = panel % each * width;
    float *to = job->packed + (group * wk_round_up(targets, lanes) + first) * depth_of(shape);
    (is_winograd(shape->packing) ? transform_panel : pack_panel)(
        job, group * targets + first, wk_min(width, targets - first), to);
  }
}

void wk_pack_filters(const wk_filter_shape *shape, const wk_cpu *cpu, const float *weight,
                     float *packed, int threads) {
  int64_t floats = wk_packed_filter_floats(shape, cpu);
  wk_parallel_in_slices(wk_parts(threads, floats, GRAIN), floats, floats, pack_part,
                        &(pack_job){shape, cpu, weight, packed});
}
