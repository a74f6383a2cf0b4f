#include <pthread.h>
#include <string.h>

#include "autograd/tape.h"
#include "base/heap.h"
#include "suite.h"

#define TENSOR(t) ((wk_value){.kind = WK_TENSOR, .tensor = (t)})
#define INTEGER(n) ((wk_value){.kind = WK_INT, .integer = (n)})
#define ARGS(...) (wk_value[]){__VA_ARGS__}, WK_LENGTH(((wk_value[]){__VA_ARGS__}))

static wk_context *ctx;
static float numbers[6];
static int releases;
static int64_t bytes_at_start;
static wk_tensor *matrix; /* 2 by 3, over `numbers` */

static void count_release(void *owner) { ++*(int *)owner; }

static void set_up(void) {
  for (int i = 0; i < 6; i++) numbers[i] = (float)(i + 1);
  releases = 0;
  ASSERT_OK(wk_context_new(&ctx));
  bytes_at_start = wk_heap_total_bytes(ctx->heap);
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 2, (int64_t[]){2, 3}, numbers, count_release,
                             &releases, &matrix));
}

static void tear_down(void) {
  wk_tensor_release(matrix);
  ck_assert_int_eq(wk_heap_total_bytes(ctx->heap), bytes_at_start);
  ck_assert_int_eq(releases, 1);
  wk_context_free(ctx);
}

static wk_tensor *run(const char *name, const wk_value *args, int arg_count) {
  wk_tensor *result = NULL;
  ASSERT_OK(wk_run_op(ctx, name, args, arg_count, &result, &(int){1}));
  return result;
}

static void assert_refused(wk_status status, const char *text) {
  ck_assert_int_eq(status, WK_ERR_ARGUMENT);
  ck_assert_msg(strstr(wk_last_error(), text), "\"%s\" is not in: %s", text, wk_last_error());
}

static void assert_op_refused(const char *name, const wk_value *args, int arg_count,
                              const char *text) {
  wk_tensor *result;
  int count = 1;
  assert_refused(wk_run_op(ctx, name, args, arg_count, &result, &count), text);
  ck_assert_int_eq(count, 0);
}

static float element(const wk_tensor *t, int i) { return ((const float *)wk_tensor_data(t))[i]; }

START_TEST(a_new_tensor_describes_itself_and_outlives_its_context) {
  wk_context *other;
  wk_tensor *t;
  ASSERT_OK(wk_context_new(&other));
  ASSERT_OK(wk_tensor_new(other, WK_INT16, 3, (int64_t[]){2, 3, 4}, &t));
  wk_context_free(other);
  ck_assert_int_eq(wk_tensor_dtype(t), WK_INT16);
  ck_assert_int_eq(wk_tensor_ndim(t), 3);
  ck_assert_mem_eq(wk_tensor_shape(t), ((int64_t[]){2, 3, 4}), 3 * sizeof(int64_t));
  ck_assert_mem_eq(wk_tensor_strides(t), ((int64_t[]){12, 4, 1}), 3 * sizeof(int64_t));
  memset(wk_tensor_data(t), 0, 24 * sizeof(int16_t));
  wk_tensor_release(t);
  wk_tensor_release(wk_tensor_retain(NULL));
}

START_TEST(impossible_tensors_are_refused) {
  wk_tensor *t;
  int64_t huge[] = {INT64_MAX, 2}, one = 1;
  assert_refused(wk_tensor_new(ctx, WK_FLOAT32, 2, huge, &t), "too many elements");
  assert_refused(wk_tensor_new(ctx, WK_FLOAT32, 1, (int64_t[]){INT64_MIN}, &t), "negative");
  assert_refused(wk_tensor_new(ctx, WK_FLOAT32, -1, huge, &t), "dims");
  assert_refused(wk_tensor_new(ctx, WK_FLOAT32, 1, NULL, &t), "shape is NULL");
  assert_refused(wk_tensor_new(ctx, (wk_dtype)12, 0, NULL, &t), "not a dtype");
  assert_refused(wk_tensor_borrow(ctx, WK_INT8, 1, &one, NULL, NULL, NULL, &t), "NULL");
  assert_refused(
      wk_tensor_borrow(ctx, WK_FLOAT32, 1, &one, (char *)numbers + 1, count_release, &releases, &t),
      "aligned");
  ck_assert_int_eq(releases, 0);
}

START_TEST(borrowed_memory_is_shared_and_released_after_its_last_view) {
  wk_tensor *row = run("select", ARGS(TENSOR(matrix), INTEGER(1), INTEGER(2)));
  wk_tensor_release(matrix);
  matrix = NULL;
  ck_assert_ptr_eq(wk_tensor_data(row), numbers + 3);
  wk_tensor *same = run("add_", ARGS(TENSOR(row), {.kind = WK_FLOAT, .real = 0.5}));
  ck_assert_ptr_eq(same, row);
  ck_assert_float_eq(numbers[5], 6.5F);
  wk_tensor_release(same);
  ck_assert_int_eq(releases, 0);
  wk_tensor_release(row);
  ck_assert_int_eq(releases, 1);
}

START_TEST(two_borrowers_of_one_buffer_are_seen_to_overlap) {
  wk_tensor *head, *tail;
  int64_t five = 5;
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, &five, numbers, NULL, NULL, &head));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, &five, numbers + 1, NULL, NULL, &tail));
  wk_tensor_release(run("add_", ARGS(TENSOR(tail), TENSOR(head))));
  ck_assert_mem_eq(numbers, ((float[]){1, 3, 5, 7, 9, 11}), sizeof numbers);
  wk_tensor_release(head);
  wk_tensor_release(tail);
}

START_TEST(ops_take_lists_strings_and_defaults) {
  wk_value dims = {.kind = WK_INTS, .count = 1, .ints = (int64_t[]){2}};
  wk_tensor *sums = run("sum", ARGS(TENSOR(matrix), dims));
  ck_assert_int_eq(wk_tensor_ndim(sums), 1);
  ck_assert_float_eq(element(sums, 1), 15);
  wk_tensor *capped = run("clamp", ARGS(TENSOR(sums), {.kind = WK_NONE}, INTEGER(10)));
  ck_assert_float_eq(element(capped, 0) + element(capped, 1), 16);
  wk_tensor *ones = run("ones", ARGS(dims, {.kind = WK_STRING, .string = "uint8"}));
  ck_assert_mem_eq(wk_tensor_data(ones), "\1\1", 2);
  wk_tensor_release(sums);
  wk_tensor_release(capped);
  wk_tensor_release(ones);
}

START_TEST(bad_calls_give_a_status_and_a_message) {
  wk_value x = TENSOR(matrix);
  assert_op_refused("summ", &x, 1, "summ: there is no such op");
  assert_op_refused("", NULL, 0, "no such op");
  assert_op_refused(NULL, NULL, 0, "NULL");
  assert_op_refused("alias", &x, 1, "no such op");
  assert_op_refused("t_", &x, 1, "no such op");
  assert_op_refused("neg", NULL, 0, "argument input is missing");
  assert_op_refused("neg", NULL, 1, "NULL");
  assert_op_refused("neg", ARGS(x, x), "at most 1");
  assert_op_refused("neg", ARGS(TENSOR(NULL)), "argument 1 is NULL");
  assert_op_refused("neg", ARGS({.kind = (wk_kind)13}), "invalid value");
  assert_op_refused("neg_", ARGS(INTEGER(1)), "must be a tensor");
  assert_op_refused("sum", ARGS(x, INTEGER(0)), "positions start at 1");
  assert_op_refused("sum", ARGS(x, {.kind = WK_INTS, .count = -1}), "negative count");
  assert_op_refused("zeros", ARGS({.kind = WK_TENSORS, .count = 1, .tensors = (wk_tensor *[1]){0}}),
                    "must be a number");
  assert_refused(wk_run_op(ctx, "neg", &x, 1, NULL, &(int){0}), "room for 0");
}

START_TEST(a_failing_allocation_leaves_nothing_behind) {
  wk_status status = WK_ERR_MEMORY;
  wk_tensor *result = NULL;
  int64_t before = wk_heap_total_bytes(ctx->heap), nth = 0;
  while (status == WK_ERR_MEMORY) {
    ck_assert_int_eq(wk_heap_total_bytes(ctx->heap), before);
    wk_heap_fail_at(ctx->heap, ++nth);
    status = wk_run_op(ctx, "pow", ARGS(TENSOR(matrix), INTEGER(3)), &result, &(int){1});
  }
  ASSERT_OK(status);
  ck_assert_int_gt(nth, 3);
  ck_assert_float_eq(element(result, 5), 216);
  wk_tensor_release(result);
}

static void *square_many_times(void *right) {
  wk_context *own;
  if (wk_context_new(&own) != WK_OK) return NULL;
  for (int i = 0; i < 2000; i++) {
    wk_tensor *t;
    if (wk_run_op(own, "square", ARGS(TENSOR(matrix)), &t, &(int){1}) != WK_OK) break;
    *(int *)right += element(t, 5) == 36;
    wk_tensor_release(t);
  }
  wk_context_free(own);
  return NULL;
}

START_TEST(threads_with_their_own_contexts_share_a_tensor) {
  pthread_t threads[3];
  int right[3] = {0};
  for (int i = 0; i < 3; i++)
    ck_assert_int_eq(pthread_create(&threads[i], NULL, square_many_times, &right[i]), 0);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  ck_assert_int_eq(right[0] + right[1] + right[2], 6000);
}

START_TEST(a_history_of_a_million_nodes_is_freed_without_recursion) {
  static const wk_tape_class BARE = {0};
  for (int i = 0; i < 1000000; i++) {
    wk_tape_node *node;
    if (wk_tape_node_new(ctx, &BARE, "step", sizeof *node, 1, &matrix, 1, &node) != WK_OK) break;
    wk_tape_attach(matrix, (wk_edge){node, 0});
    wk_tape_node_release(node);
  }
  ck_assert_int_gt(wk_heap_total_bytes(ctx->heap), 1000000 * sizeof(wk_tape_node));
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, set_up, tear_down);
  tcase_add_test(tests, a_new_tensor_describes_itself_and_outlives_its_context);
  tcase_add_test(tests, impossible_tensors_are_refused);
  tcase_add_test(tests, borrowed_memory_is_shared_and_released_after_its_last_view);
  tcase_add_test(tests, two_borrowers_of_one_buffer_are_seen_to_overlap);
  tcase_add_test(tests, ops_take_lists_strings_and_defaults);
  tcase_add_test(tests, bad_calls_give_a_status_and_a_message);
  tcase_add_test(tests, a_failing_allocation_leaves_nothing_behind);
  tcase_add_test(tests, threads_with_their_own_contexts_share_a_tensor);
  tcase_add_test(tests, a_history_of_a_million_nodes_is_freed_without_recursion);
}
