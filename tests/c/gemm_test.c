#include <dirent.h>
#include <dlfcn.h>

#include "cpu/gemm.h"
#include "cpu/openblas.h"
#include "numbers.h"

_Static_assert(sizeof(wk_gemm_plan) <= 400, "a plan must fit an op's prepared state");

enum { ROW_MAJOR, COLUMN_MAJOR, PADDED, SCATTERED, SAME_ROWS, SAME_COLUMNS, LAYOUTS };

static wk_gemm_strides strides_of(int layout, int64_t rows, int64_t columns) {
  switch (layout) {
  case ROW_MAJOR: return (wk_gemm_strides){columns, 1};
  case COLUMN_MAJOR: return (wk_gemm_strides){1, rows};
  case PADDED: return (wk_gemm_strides){columns + 3, 1};
  case SCATTERED: return (wk_gemm_strides){2, 2 * rows + 1};
  case SAME_ROWS: return (wk_gemm_strides){0, 1};
  default: return (wk_gemm_strides){1, 0};
  }
}

static int64_t span(int64_t rows, int64_t columns, wk_gemm_strides strides) {
  return rows && columns ? (rows - 1) * strides.row + (columns - 1) * strides.column + 1 : 0;
}

static void run(const wk_gemm_shape *shape, wk_gemm_options options, wk_gemm_args args) {
  wk_gemm_plan plan;
  ASSERT_OK(wk_gemm_prepare(&plan, shape, options));
  void *scratch = poisoned(plan.scratch_bytes);
  wk_gemm_run(&plan, &args, scratch);
  free(scratch);
}

static void multiply_plainly(const wk_gemm_shape *s, const wk_gemm_args *args, wk_gemm_batch at,
                             double *c) {
  for (int64_t i = 0; i < s->m; i++) {
    for (int64_t j = 0; j < s->n; j++) {
      double sum = 0, *result = &c[at.c + i * s->c_row + j];
      for (int64_t p = 0; p < s->k; p++)
        sum += get(s->dtype, args->a, at.a + i * s->a.row + p * s->a.column) *
               get(s->dtype, args->b, at.b + p * s->b.row + j * s->b.column);
      *result = args->alpha * sum + (args->beta != 0 ? args->beta * *result : 0) +
                (args->bias ? get(s->dtype, args->bias, j) : 0);
    }
  }
}

/* Checks an outer by inner batch on every instruction set, and through OpenBLAS. */
static void check(wk_dtype dtype, int64_t m, int64_t n, int64_t k, int a_layout, int b_layout,
                  int64_t outer, int64_t inner) {
  wk_gemm_shape s = {.dtype = dtype, .m = m, .n = n, .k = k, .c_row = n + draw(0, 1) * 5};
  s.a = strides_of(a_layout, m, k);
  s.b = strides_of(b_layout, k, n);
  int64_t a_count = span(m, k, s.a), b_count = span(k, n, s.b);
  int64_t c_count = span(m, n, (wk_gemm_strides){s.c_row, 1});
  s.batch_dims = outer * inner == 1 ? 0 : 2;
  for (int d = 1; d >= 0; d--) {
    int64_t size = d ? inner : outer;
    s.batch[d] = (wk_gemm_batch){size, draw(0, 3) ? a_count : 0, draw(0, 1) * b_count, c_count};
    a_count += (size - 1) * s.batch[d].a;
    b_count += (size - 1) * s.batch[d].b;
    c_count *= size;
  }
  void *a = whole_numbers(dtype, a_count), *b = whole_numbers(dtype, b_count);
  void *bias = whole_numbers(dtype, n), *start = whole_numbers(dtype, c_count);
  wk_gemm_args args = {a,    b,          draw(0, 1) ? bias : NULL,
                       NULL, .alpha = 1, .beta = (double)draw(0, 1)};
  if (dtype != WK_INT64 && draw(0, 1)) {
    args.alpha = -0.5;
    args.beta *= 2;
  }
  double *expected = malloc(c_count * sizeof(double));
  for (int64_t i = 0; i < c_count; i++) {
    if (dtype != WK_INT64 && args.beta == 0) put(dtype, start, i, NAN);
    expected[i] = get(dtype, start, i);
  }
  for (int64_t i = 0; i < outer * inner; i++) {
    wk_gemm_batch x = s.batch[0], y = s.batch[1];
    int64_t p = i / inner, q = i % inner;
    wk_gemm_batch at = {1, p * x.a + q * y.a, p * x.b + q * y.b, p * x.c + q * y.c};
    multiply_plainly(&s, &args, at, expected);
  }

  args.c = malloc(bytes_of(dtype, c_count));
  for (int isa = -1; isa < 0 || wk_cpu_available(isa); isa++) {
    wk_gemm_options options = {wk_cpu_available(isa < 0 ? 0 : isa), (int)draw(1, 6), isa < 0};
    memcpy(args.c, start, bytes_of(dtype, c_count));
    run(&s, options, args);
    int64_t wrong = first_difference(dtype, args.c, expected, c_count, 0);
    ck_assert_msg(wrong < 0, "%dx%dx%d, layouts %d and %d, set %d, %d threads: wrong at %d", (int)m,
                  (int)n, (int)k, a_layout, b_layout, isa, options.threads, (int)wrong);
  }
  void *buffers[] = {a, b, bias, start, expected, args.c};
  for (int i = 0; i < WK_LENGTH(buffers); i++) free(buffers[i]);
}

static const wk_dtype dtypes[] = {WK_FLOAT32, WK_FLOAT64, WK_INT64};

static int any_layout(void) { return (int)draw(0, draw(0, 1) ? COLUMN_MAJOR : LAYOUTS - 1); }

START_TEST(small_products_match_plain_loops) {
  for (int64_t m = 0; m <= 15; m++)
    for (int64_t n = 0; n <= 35; n++)
      for (int i = 0; i < 4; i++)
        check(dtypes[_i], m, n, i ? draw(1, 70) : draw(0, 1), any_layout(), any_layout(), 1, 1);
}

START_TEST(wide_tiles_meet_narrow_and_ragged_ones) {
  static const int64_t widths[] = {63, 64, 65, 80, 96, 111, 128, 161};
  for (int64_t m = 1; m <= 15; m++)
    for (int i = 0; i < WK_LENGTH(widths); i++)
      for (int layouts = 0; layouts < 4; layouts++)
        check(WK_FLOAT32, m, widths[i], draw(1, 70), layouts / 2, layouts % 2, 1, 1);
}

static const int64_t large[][3] = {
    {1, 2101, 530}, {2101, 1, 530}, {1, 1, 40001}, {3, 333, 2100}, {11, 2130, 67}, {301, 7, 700},
    {53, 290, 330}, {270, 131, 97}, {14, 2200, 9}, {5, 3, 9000},   {600, 600, 1},  {1, 77, 40},
};

START_TEST(large_products_match_plain_loops) {
  const int64_t *size = large[_i];
  for (int layouts = 0; layouts < 4; layouts++)
    check(WK_FLOAT32, size[0], size[1], size[2], layouts / 2, layouts % 2, 1, 1);
  for (int i = 0; i < WK_LENGTH(dtypes); i++)
    check(dtypes[i], size[0], size[1], size[2], (int)draw(PADDED, LAYOUTS - 1),
          (int)draw(PADDED, LAYOUTS - 1), 1, 1);
}

START_TEST(batches_match_plain_loops) {
  for (int i = 0; i < 300; i++)
    check(dtypes[_i], draw(1, 9), draw(0, 2) ? draw(1, 20) : 1, draw(0, 20), any_layout(),
          any_layout(), draw(1, 3), draw(1, 4));
  for (int i = 0; i < 12; i++)
    check(dtypes[_i], draw(40, 70), draw(40, 70), 80, any_layout(), any_layout(), draw(1, 3), 4);
}

START_TEST(threaded_products_repeat_bit_for_bit) {
  enum { SIDE = 200, AREA = SIDE * SIDE };
  float *a = fractions(AREA), *b = fractions(AREA), *first = fractions(AREA), *c = fractions(AREA);
  wk_gemm_shape shape = {WK_FLOAT32,          0, SIDE, SIDE, SIDE, {SIDE, 1}, {1, SIDE}, SIDE,
                         .b_is_packed = false};
  for (int i = 0; i < 10; i++) {
    run(&shape, wk_gemm_defaults(4),
        (wk_gemm_args){.a = a, .b = b, .c = i ? c : first, .alpha = 1});
    if (i) ck_assert_mem_eq(c, first, AREA * sizeof(float));
  }
  free(a);
  free(b);
  free(first);
  free(c);
}

START_TEST(an_empty_batch_touches_nothing) {
  wk_gemm_shape shape = {WK_FLOAT32, 1, 2, 2, 2, {2, 1}, {2, 1}, 2, .batch = {{0, 4, 4, 4}}};
  float c = 7;
  run(&shape, wk_gemm_defaults(2), (wk_gemm_args){.c = &c, .alpha = 1});
  ck_assert(c == 7);
}

START_TEST(integers_wrap_around) {
  int64_t a[] = {INT64_MAX, 3}, b[] = {2, 5}, c;
  wk_gemm_shape shape = {.dtype = WK_INT64, .m = 1, .n = 1, .k = 2, .a = {2, 1}, .b = {1, 1}};
  run(&shape, wk_gemm_defaults(1), (wk_gemm_args){.a = a, .b = b, .c = &c, .alpha = 1});
  ck_assert_int_eq(c, 13);
}

START_TEST(other_dtypes_are_refused) {
  wk_gemm_plan plan;
  wk_gemm_shape shape = {.dtype = WK_INT8};
  ck_assert_int_eq(wk_gemm_prepare(&plan, &shape, wk_gemm_defaults(1)), WK_ERR_ARGUMENT);
}

#ifdef __linux__
static int count_threads(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  ck_assert_ptr_nonnull(tasks);
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

START_TEST(openblas_starts_no_thread) {
  int before = count_threads();
  double *a = whole_numbers(WK_FLOAT64, 200 * 200), *c = whole_numbers(WK_FLOAT64, 200 * 200);
  wk_gemm_shape shape = {WK_FLOAT64,          0, 200, 200, 200, {200, 1}, {200, 1}, 200,
                         .b_is_packed = false};
  run(&shape, wk_gemm_defaults(1), (wk_gemm_args){.a = a, .b = a, .c = c, .alpha = 1});
  ck_assert_int_eq(count_threads(), before);
  free(a);
  free(c);
}

START_TEST(a_hosts_openblas_keeps_its_settings) {
  void *library = dlopen("libopenblas.so.0", RTLD_LAZY);
  ck_assert_ptr_nonnull(library);
  __typeof__(openblas_set_num_threads) *set_threads = dlsym(library, "openblas_set_num_threads");
  __typeof__(openblas_get_num_threads) *threads = dlsym(library, "openblas_get_num_threads");
  set_threads(2);
  int before = threads();
  check(WK_FLOAT64, 130, 140, 150, ROW_MAJOR, COLUMN_MAJOR, 1, 1);
  ck_assert_int_eq(threads(), before);
}
#endif

void add_tests(TCase *tests) {
#ifdef __linux__
  tcase_add_test(tests, openblas_starts_no_thread);
  tcase_add_test(tests, a_hosts_openblas_keeps_its_settings);
#endif
  tcase_add_loop_test(tests, small_products_match_plain_loops, 0, WK_LENGTH(dtypes));
  tcase_add_test(tests, wide_tiles_meet_narrow_and_ragged_ones);
  tcase_add_loop_test(tests, large_products_match_plain_loops, 0, WK_LENGTH(large));
  tcase_add_loop_test(tests, batches_match_plain_loops, 0, WK_LENGTH(dtypes));
  tcase_add_test(tests, threaded_products_repeat_bit_for_bit);
  tcase_add_test(tests, an_empty_batch_touches_nothing);
  tcase_add_test(tests, integers_wrap_around);
  tcase_add_test(tests, other_dtypes_are_refused);
}
