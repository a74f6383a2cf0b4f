#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/library.h"
#include "base/threads.h"
#include "suite.h"

START_TEST(data_is_aligned_counted_and_capped) {
  wk_heap *heap = wk_heap_new();
  void *data;
  void *first = wk_alloc_data(heap, 24, 1000, &data);
  ck_assert_uint_eq((uintptr_t)data % WK_ALIGNMENT, 0);
  ck_assert_int_eq(wk_heap_measure(heap).live_bytes, 1000);
  wk_heap_set_limit(heap, 1500);
  ck_assert_ptr_null(wk_alloc_data(heap, 24, 501, &data));
  ck_assert_ptr_nonnull(strstr(wk_last_error(), "limit of 1500"));
  wk_free(first);
  ck_assert_int_eq(wk_heap_measure(heap).live_bytes, 0);
  ck_assert_int_eq(wk_heap_measure(heap).peak_bytes, 1000);
  ck_assert_int_eq(wk_heap_total_bytes(heap), 0);
  wk_heap_close(heap);
}

START_TEST(large_blocks_are_reused_and_outlive_the_owner) {
  wk_heap *heap = wk_heap_new();
  void *first, *second;
  wk_free(wk_alloc_data(heap, 8, 1 << 20, &first));
  void *block = wk_alloc_data(heap, 8, (1 << 20) + 100, &second);
  ck_assert_ptr_eq(first, second);
  wk_heap_close(heap);
  memset(second, 1, 1 << 20);
  wk_free(block);
}

START_TEST(one_chosen_request_fails) {
  wk_heap *heap = wk_heap_new();
  wk_heap_fail_at(heap, 2);
  for (int i = 1; i <= 3; i++) {
    void *block = wk_alloc(heap, 8);
    ck_assert((block == NULL) == (i == 2));
    wk_free(block);
  }
  ck_assert_ptr_null(wk_alloc_zeroed(heap, SIZE_MAX / 2, 4));
  wk_heap_close(heap);
}

enum { ITEMS = 1001 };

static void count_visits(void *job, int part, int parts) {
  wk_range share = wk_share(ITEMS, part, parts);
  for (int64_t i = share.begin; i < share.end; i++) ((int *)job)[i]++;
}

static bool visits_each_item_once(int rounds) {
  int visits[ITEMS] = {0};
  for (int round = 0; round < rounds; round++) wk_parallel(1 + round % 5, count_visits, visits);
  for (int i = 0; i < ITEMS; i++)
    if (visits[i] != rounds) return false;
  return true;
}

START_TEST(the_pool_runs_every_part_once_also_after_fork) {
  ck_assert(visits_each_item_once(500));
  pid_t child = fork();
  if (child == 0) _exit(visits_each_item_once(50) ? 0 : 1);
  int status;
  waitpid(child, &status, 0);
  ck_assert_int_eq(status, 0);
}

START_TEST(a_library_that_is_missing_or_too_old_names_its_package) {
  const char *(*table[1])(void);
  wk_symbol symbol = {"noSuchFunction", 0};
  wk_library library = {"zlib", "zlib1g", {"libno-such.so.1"}, &symbol, 1, table, false};
  ck_assert_int_eq(wk_library_load(&library), WK_ERR_UNSUPPORTED);
  ck_assert_str_eq(wk_last_error(),
                   "this needs zlib (libno-such.so.1): install the package zlib1g");
  library.files[1] = "libz.so.1";
  ck_assert_int_eq(wk_library_load(&library), WK_ERR_UNSUPPORTED);
  ck_assert_ptr_nonnull(strstr(wk_last_error(), "noSuchFunction: update the package zlib1g"));
  symbol.name = "zlibVersion";
  ASSERT_OK(wk_library_load(&library));
  ck_assert_int_eq(table[0]()[0], '1');
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, a_library_that_is_missing_or_too_old_names_its_package);
  tcase_add_test(tests, data_is_aligned_counted_and_capped);
  tcase_add_test(tests, large_blocks_are_reused_and_outlive_the_owner);
  tcase_add_test(tests, one_chosen_request_fails);
  tcase_add_test(tests, the_pool_runs_every_part_once_also_after_fork);
}
