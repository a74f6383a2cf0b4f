#include "tensor/convert.h"

#include "base/threads.h"
#include "tensor/half.h"
#include "tensor/transpose.h"

enum { BLOCK = 256, TILE = 32, SHORT_RUN = 4, SHORTEST_TURNED = 8, COPY_GRAIN = 1 << 16 };

/* A plain cast is undefined outside the range. */
static inline int64_t truncate_real(double x) {
  if (isnan(x)) return 0;
  return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

#define T float
#define TYPED(name) name##_f32
#define TO_INTEGER(x) truncate_real(x)
#include "tensor/convert_typed.inc"

#define T double
#define TYPED(name) name##_f64
#define TO_INTEGER(x) truncate_real(x)
#include "tensor/convert_typed.inc"

#define T int64_t
#define TYPED(name) name##_i64
#define TO_INTEGER(x) (x)
#include "tensor/convert_typed.inc"

/* Inlined with a constant size, so that each memcpy is one move. */
static inline __attribute__((always_inline)) void move_sized(char *to, int64_t to_step,
                                                             const char *from, int64_t from_step,
                                                             int64_t count, size_t size) {
  if (from_step == 0 && to_step == (int64_t)size) {
    char values[32];
    for (size_t i = 0; i < sizeof values; i += size) memcpy(values + i, from, size);
    size_t bytes = count * size, done = 0;
    for (; done + sizeof values <= bytes; done += sizeof values)
      memcpy(to + done, values, sizeof values);
    for (; done < bytes; done += size) memcpy(to + done, values, size);
  } else {
    for (int64_t i = 0; i < count; i++) memmove(to + i * to_step, from + i * from_step, size);
  }
}

static void move(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                 int size) {
  if (to_step == size && from_step == size)
    memmove(to, from, count * size);
  else if (size == 4)
    move_sized(to, to_step, from, from_step, count, 4);
  else if (size == 8)
    move_sized(to, to_step, from, from_step, count, 8);
  else if (size == 2)
    move_sized(to, to_step, from, from_step, count, 2);
  else
    move_sized(to, to_step, from, from_step, count, 1);
}

void wk_convert(void *to, wk_dtype to_dtype, int64_t to_step, const void *from, wk_dtype from_dtype,
                int64_t from_step, int64_t count) {
  int size = wk_dtype_size(to_dtype);
  wk_dtype through = wk_compute_type(from_dtype);
  if (to_dtype == from_dtype) {
    move(to, to_step, from, from_step, count, size);
  } else if (from_step == 0 && count > 1) {
    wk_convert(to, to_dtype, size, from, from_dtype, 0, 1);
    move((char *)to + to_step, to_step, to, 0, count - 1, size);
  } else if (to_dtype == WK_FLOAT32 && to_step == size) {
    load_f32(to, from, from_dtype, from_step, count);
  } else if (from_dtype == WK_FLOAT32 && from_step == sizeof(float)) {
    store_f32(to, to_dtype, to_step, from, count);
  } else if (through == WK_FLOAT32) {
    convert_f32(to, to_dtype, to_step, from, from_dtype, from_step, count);
  } else if (through == WK_FLOAT64) {
    convert_f64(to, to_dtype, to_step, from, from_dtype, from_step, count);
  } else {
    convert_i64(to, to_dtype, to_step, from, from_dtype, from_step, count);
  }
}

double wk_read_real(const void *element, wk_dtype dtype) {
  double real = 0;
  load_f64(&real, element, dtype, 0, 1);
  return real;
}

int64_t wk_read_integer(const void *element, wk_dtype dtype) {
  if (wk_is_float(dtype)) return truncate_real(wk_read_real(element, dtype));
  int64_t integer = 0;
  load_i64(&integer, element, dtype, 0, 1);
  return integer;
}

wk_value wk_read_value(const void *element, wk_dtype dtype) {
  if (wk_is_float(dtype)) return (wk_value){.kind = WK_FLOAT, .real = wk_read_real(element, dtype)};
  int64_t integer = wk_read_integer(element, dtype);
  if (dtype == WK_BOOL) return (wk_value){.kind = WK_FLAG, .flag = integer != 0};
  return (wk_value){.kind = WK_INT, .integer = integer};
}

void wk_write_value(void *element, wk_dtype dtype, wk_value number) {
  int64_t integer = number.kind == WK_FLAG ? number.flag : number.integer;
  if (number.kind == WK_FLOAT)
    store_f64(element, dtype, 0, &number.real, 1);
  else
    store_i64(element, dtype, 0, &integer, 1);
}

wk_status wk_check_fits(wk_value number, wk_dtype dtype) {
  if (!wk_is_integer(dtype) || number.kind == WK_FLAG) return WK_OK;
  bool is_real = number.kind == WK_FLOAT;
  WK_REQUIRE(!is_real || (number.real >= -0x1p63 && number.real < 0x1p63), "%g does not fit in %s",
             number.real, wk_dtype_name(dtype));
  int64_t wanted = is_real ? (int64_t)number.real : number.integer;
  int64_t highest = dtype == WK_UINT8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * wk_dtype_size(dtype));
  int64_t lowest = dtype == WK_UINT8 ? 0 : -highest - 1;
  WK_REQUIRE(wanted >= lowest && wanted <= highest, "%" PRId64 " does not fit in %s", wanted,
             wk_dtype_name(dtype));
  return WK_OK;
}

/* Where the source runs along another dim than the destination, brings that dim next to the
 * innermost, so that tiles of the two can be copied within the cache. */
static bool arrange_tiles(wk_loop *loop) {
  int best = 0;
  for (int dim = 1; dim < loop->ndim; dim++)
    if (loop->stride[dim][1] > 0 && loop->stride[dim][1] < loop->stride[best][1]) best = dim;
  bool is_turned = loop->shape[0] >= SHORTEST_TURNED && loop->shape[best] >= SHORTEST_TURNED;
  if (best == 0 || (loop->shape[0] <= TILE && !is_turned)) return false;
  wk_loop was = *loop;
  for (int dim = 1; dim <= best; dim++) {
    int from = dim == 1 ? best : dim - 1;
    loop->shape[dim] = was.shape[from];
    memcpy(loop->stride[dim], was.stride[from], sizeof loop->stride[dim]);
  }
  return true;
}

/* Each run has a cost of its own, so the next dim replaces a very short innermost one. */
static void lengthen_runs(wk_loop *loop) {
  if (loop->ndim < 2 || loop->shape[0] > SHORT_RUN || loop->shape[1] < 4 * loop->shape[0]) return;
  wk_loop was = *loop;
  for (int dim = 0; dim < 2; dim++) {
    loop->shape[dim] = was.shape[1 - dim];
    memcpy(loop->stride[dim], was.stride[1 - dim], sizeof loop->stride[dim]);
  }
}

static bool is_transposition(const wk_copy_plan *plan) {
  const wk_loop *loop = &plan->loop;
  int size = wk_dtype_size(plan->to_dtype);
  return plan->to_dtype == plan->from_dtype && loop->stride[0][0] == size &&
         loop->stride[1][1] == size && wk_min(loop->shape[0], loop->shape[1]) >= SHORTEST_TURNED;
}

void wk_copy_prepare(wk_copy_plan *plan, const wk_layout *to, const wk_layout *from, int threads) {
  wk_loop_init(&plan->loop, 2, (const wk_layout *[]){to, from});
  plan->to_dtype = to->dtype;
  plan->from_dtype = from->dtype;
  plan->tiled = arrange_tiles(&plan->loop);
  plan->transposes = plan->tiled && is_transposition(plan);
  if (!plan->tiled) lengthen_runs(&plan->loop);
  plan->parts = wk_parts(threads, plan->loop.total, COPY_GRAIN);
}

typedef struct copy_job {
  const wk_copy_plan *plan;
  void *data[2];
} copy_job;

static void copy_runs(const wk_copy_plan *plan, const wk_loop *loop, void *const *data,
                      wk_range range) {
  wk_cursor at;
  wk_cursor_start(&at, loop, data, range.begin, range.end);
  while (wk_cursor_next(&at))
    wk_convert(at.data[0], plan->to_dtype, loop->stride[0][0], at.data[1], plan->from_dtype,
               loop->stride[0][1], at.count);
}

/* Parts share the bands of all matrices. A band is a tile's length of the longer dim. */
static void transpose_part(void *argument, int part, int parts) {
  const copy_job *job = argument;
  const wk_loop *loop = &job->plan->loop;
  int cut = loop->shape[1] >= loop->shape[0];
  int64_t bands = wk_ceil_div(loop->shape[cut], WK_TRANSPOSED_TILE);
  wk_range share = wk_share(loop->total / (loop->shape[0] * loop->shape[1]) * bands, part, parts);
  for (int64_t at = share.begin, count; at < share.end; at += count) {
    int64_t first = at % bands * WK_TRANSPOSED_TILE;
    count = wk_min(share.end - at, bands - at % bands);
    wk_transposition t = {.to = (char *)job->data[0] + first * loop->stride[cut][0],
                          .from = (char *)job->data[1] + first * loop->stride[cut][1],
                          .to_step = loop->stride[1][0],
                          .from_step = loop->stride[0][1],
                          .to_runs = loop->shape[1],
                          .from_runs = loop->shape[0],
                          .size = wk_dtype_size(job->plan->to_dtype)};
    *(cut ? &t.to_runs : &t.from_runs) =
        wk_min(count * WK_TRANSPOSED_TILE, loop->shape[cut] - first);
    for (int64_t dim = 2, matrix = at / bands; dim < loop->ndim; matrix /= loop->shape[dim++]) {
      t.to += matrix % loop->shape[dim] * loop->stride[dim][0];
      t.from += matrix % loop->shape[dim] * loop->stride[dim][1];
    }
    wk_transpose(&t);
  }
}

static void copy_part(void *argument, int part, int parts) {
  const copy_job *job = argument;
  const wk_loop *loop = &job->plan->loop;
  if (!job->plan->tiled) {
    copy_runs(job->plan, loop, job->data, wk_share(loop->total, part, parts));
    return;
  }
  wk_loop strip = *loop;
  int64_t rows = loop->total / loop->shape[0];
  wk_range columns = wk_share(loop->shape[0], part, parts);
  for (int64_t first = columns.begin; first < columns.end; first += TILE) {
    strip.shape[0] = wk_min(TILE, columns.end - first);
    void *data[2] = {(char *)job->data[0] + first * loop->stride[0][0],
                     (char *)job->data[1] + first * loop->stride[0][1]};
    copy_runs(job->plan, &strip, data, (wk_range){0, rows * strip.shape[0]});
  }
}

void wk_copy_run(const wk_copy_plan *plan, void *to, const void *from) {
  wk_parallel(plan->parts, plan->transposes ? transpose_part : copy_part,
              &(copy_job){plan, {to, (void *)from}});
}

void wk_copy_elements(const wk_layout *to_layout, void *to, const wk_layout *from_layout,
                      const void *from) {
  wk_copy_plan plan;
  wk_copy_prepare(&plan, to_layout, from_layout, 1);
  wk_copy_run(&plan, to, from);
}
