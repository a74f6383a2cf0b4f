/* What a warm run asks of the C library. These functions replace glibc's for the whole process, so
 * they also see what it allocates by itself, as for a new thread. A sanitizer has its own. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "traced.h"

#if defined(__GLIBC__) && !defined(WK_SANITIZED)

static atomic_int requests;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static void *counted(void *block) {
  requests++;
  return block;
}

#pragma GCC visibility push(default)
void *malloc(size_t size) { return counted(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return counted(__libc_realloc(block, size)); }
void *aligned_alloc(size_t alignment, size_t size) {
  return counted(__libc_memalign(alignment, size));
}
int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}
void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
  return counted((void *)syscall(SYS_mmap, at, size, protection, flags, file, offset));
}
#pragma GCC visibility pop

#define LAYERS                                                                                     \
  "local function layers(h) "                                                                      \
  "  h = h:reshape(64, 64) "                                                                       \
  "  for _ = 1, 3 do h = wick.nn.dropout(h:matmul(h:t()):softmax(1)) end "                         \
  "  return wick.nn.conv2d(h:reshape(1, 1, 64, 64), wick.ones(1, 1, 3, 3), {padding = 1}) "        \
  "end "

START_TEST(a_warm_run_calls_malloc_only_for_its_result) {
  enum { RUNS = 50 };
  bool has_streams = _i & 1, reuses_outputs = _i & 2;
  wk_program *program =
      trace(has_streams ? LAYERS "return on('a', layers, x) + on('b', layers, x)"
                        : LAYERS "return layers(x) + layers(x)",
            reuses_outputs ? "passes = true, reuse_outputs = true" : "passes = true");
  static float zeros[LENGTH];
  wk_tensor *x, *y;
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){LENGTH}, zeros, NULL, NULL, &x));
  int failures = 0, before = requests, cold = 0;
  for (int run = 0; run <= RUNS; run++) {
    failures += wk_program_run(ctx, program, &x, 1, &y, 1) != WK_OK;
    wk_tensor_release(y);
    if (run == 0) cold = requests - before;
  }
  int warm = requests - before - cold;
  ck_assert(failures == 0 && cold > 1 && program->stats.streams == (has_streams ? 3 : 1));
  /* The heap keeps headers and large blocks for reuse, but none of the result's size. */
  ck_assert_int_eq(warm, reuses_outputs ? 0 : RUNS);
  wk_tensor_release(x);
  wk_program_release(program);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, open_context, close_context);
  tcase_add_loop_test(tests, a_warm_run_calls_malloc_only_for_its_result, 0, 4);
}

#else

void add_tests(TCase *tests) { (void)tests; }

#endif
