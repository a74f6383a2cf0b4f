/* Saved programs as a C host uses them. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "suite.h"

static wk_program *load(const char *path) {
  wk_context *ctx;
  wk_program *program;
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(wk_program_load(ctx, path, &program));
  wk_context_free(ctx);
  return program;
}

START_TEST(ports_are_described) {
  wk_program *program = load("fixtures/program_v1.wick");
  wk_port_info x;
  ck_assert_int_eq(wk_program_input_count(program), 2);
  ASSERT_OK(wk_program_input(program, 1, &x));
  ck_assert_str_eq(x.name, "x");
  ck_assert(x.dtype == WK_FLOAT32 && x.ndim == 4 && x.shape[0] == -1 && x.shape[3] == 3);
  ASSERT_OK(wk_program_output(program, 2, &x));
  ck_assert_str_eq(x.name, "output1.scores");
  ck_assert_int_eq(wk_program_output(program, 0, &x), WK_ERR_ARGUMENT);
  wk_program_release(program);
}

enum { THREADS = 4, RUNS = 200, MOST_ROWS = 160, PIXELS = 9, SCORES = 6 };

/* Every row is the same image, whose first score PyTorch gives as below. There are more batch
 * sizes than a program keeps plans, so threads also evict plans that others are running. */
static bool run_rows(wk_context *ctx, wk_program *program, int64_t rows) {
  float pixels[MOST_ROWS * PIXELS], scale = -0.25F;
  for (int i = 0; i < rows * PIXELS; i++) pixels[i] = (float)(i % PIXELS) / 8 - 0.5F;
  wk_tensor *in[2] = {NULL}, *out[3] = {NULL};
  bool right = !wk_tensor_borrow(ctx, WK_FLOAT32, 4, (int64_t[]){rows, 1, 3, 3}, pixels, NULL, NULL,
                                 &in[0]) &&
               !wk_tensor_borrow(ctx, WK_FLOAT32, 0, NULL, &scale, NULL, NULL, &in[1]) &&
               !wk_program_run(ctx, program, in, 2, out, 3) &&
               *(int64_t *)wk_tensor_data(out[2]) == rows;
  for (int64_t row = 0; right && row < rows; row++) {
    float error = ((float *)wk_tensor_data(out[1]))[row * SCORES + 3] - 0.3367229F;
    right = error * error < 1e-12F;
  }
  for (int i = 0; i < 2; i++) wk_tensor_release(in[i]);
  for (int i = 0; i < 3; i++) wk_tensor_release(out[i]);
  return right;
}

static void *run_many(void *program) {
  wk_context *ctx = NULL;
  bool right = wk_context_new(&ctx) == WK_OK;
  for (int i = 0; right && i < RUNS; i++) right = run_rows(ctx, program, 1 + i * 7 % MOST_ROWS);
  wk_context_free(ctx);
  return right ? program : NULL;
}

START_TEST(one_program_serves_many_threads_and_sizes) {
  wk_program *program = load("fixtures/program_v1.wick");
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run_many, program);
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    ck_assert_ptr_nonnull(result);
  }
  wk_program_release(program);
}

START_TEST(failures_are_named_and_leave_the_program_usable) {
  wk_context *ctx;
  wk_program *program = load("fixtures/flow_v1.wick"), *other;
  ASSERT_OK(wk_context_new(&ctx));
  ck_assert_int_eq(wk_program_load(ctx, "fixtures/absent", &other), WK_ERR_IO);
  ck_assert_int_eq(wk_program_load(ctx, "fixtures/value_v1.wick", &other), WK_ERR_FORMAT);
  ck_assert_str_eq(wk_last_error(), "fixtures/value_v1.wick: it holds tensors, not a program");

  int64_t start = 27;
  wk_tensor *right, *wrong, *steps;
  ASSERT_OK(wk_tensor_borrow(ctx, WK_INT64, 0, NULL, &start, NULL, NULL, &right));
  ASSERT_OK(wk_tensor_new(ctx, WK_FLOAT32, 0, NULL, &wrong));
  ck_assert_int_eq(wk_program_run(ctx, program, &right, 1, &steps, 0), WK_ERR_ARGUMENT);
  ck_assert_int_eq(wk_program_run(ctx, program, &wrong, 1, &steps, 1), WK_ERR_ARGUMENT);
  ck_assert(!steps && strstr(wk_last_error(), "input \"n\" must be int64"));
  ASSERT_OK(wk_program_run(ctx, program, &right, 1, &steps, 1));
  wk_program_release(program);
  wk_context_free(ctx);
  ck_assert_int_eq(*(int64_t *)wk_tensor_data(steps), 111);
  wk_tensor_release(steps);
  wk_tensor_release(wrong);
  wk_tensor_release(right);
}

enum { LINE_ROOM = 64 };

static wk_status keep_line(void *room, const char *line) {
  snprintf(room, LINE_ROOM, "%s", line);
  return WK_OK;
}

START_TEST(lines_go_to_the_printer_if_there_is_one) {
  char line[LINE_ROOM] = "";
  float elements[] = {1, 2, 3};
  wk_context *ctx;
  wk_tensor *x, *out[4];
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){3}, elements, NULL, NULL, &x));
  for (int run = 0; run < 2; run++) {
    wk_program *program = load("fixtures/loops_v1.wick");
    ASSERT_OK(wk_program_run(ctx, program, &x, 1, out, 4));
    for (int i = 0; i < 4; i++) wk_tensor_release(out[i]);
    wk_program_release(program);
    wk_context_set_printer(ctx, keep_line, line);
  }
  ck_assert_str_eq(line, "sums: float32 [3] {6, 5, 3}");
  wk_tensor_release(x);
  wk_context_free(ctx);
}

START_TEST(a_warm_run_allocates_only_its_results) {
  enum { HEADERS = 3, STORAGES = 2, OWN_COPY_OF_THE_SIZE = 2, PLENTY = 1000 };
  wk_context *ctx;
  wk_program *program = load("fixtures/program_v1.wick");
  wk_tensor *in[2], *out[3];
  int64_t shape[] = {1, 1, 3, 3};
  float pixels[PIXELS] = {0};
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 4, shape, pixels, NULL, NULL, &in[0]));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 0, NULL, pixels, NULL, NULL, &in[1]));
  for (int run = 0; run < 2; run++) {
    wk_heap_fail_at(ctx->heap, PLENTY);
    ASSERT_OK(wk_program_run(ctx, program, in, 2, out, 3));
    for (int i = 0; i < 3; i++) wk_tensor_release(out[i]);
  }
  ck_assert_int_eq(PLENTY - wk_heap_fail_at(ctx->heap, 0),
                   HEADERS + STORAGES + OWN_COPY_OF_THE_SIZE);
  for (int i = 0; i < 2; i++) wk_tensor_release(in[i]);
  wk_program_release(program);
  wk_context_free(ctx);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, ports_are_described);
  tcase_add_test(tests, one_program_serves_many_threads_and_sizes);
  tcase_add_test(tests, lines_go_to_the_printer_if_there_is_one);
  tcase_add_test(tests, a_warm_run_allocates_only_its_results);
  tcase_add_test(tests, failures_are_named_and_leave_the_program_usable);
}
