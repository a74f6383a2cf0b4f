/* The host's allocator, caps and interrupts, from C and against scripts that want more. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "hosting.h"
#include "wick_lua.h"

enum { MB = 1 << 20 };

/* An allocator that keeps each block's size in front of it, to check what comes back. */
static struct {
  atomic_size_t bytes, peak, most;
  atomic_int wrong_sizes;
} bank;

static void *lend(void *data, size_t bytes) {
  if (data != &bank || (bank.most && bank.bytes + bytes > bank.most)) return NULL;
  size_t *block = malloc(bytes + 16), now = atomic_fetch_add(&bank.bytes, bytes) + bytes;
  if (now > bank.peak) bank.peak = now;
  *block = bytes;
  return (char *)block + 16;
}

static void take_back(void *data, void *memory, size_t bytes) {
  size_t *block = (size_t *)((char *)memory - 16);
  bank.wrong_sizes += data != &bank || *block != bytes;
  bank.bytes -= bytes;
  free(block);
}

static const wk_allocator BANK = {lend, take_back, &bank};

static void expect_all_back(void) { ck_assert(bank.bytes == 0 && bank.wrong_sizes == 0); }

static wk_status new_bytes(wk_context *ctx, int64_t count, wk_tensor **t) {
  return wk_tensor_new(ctx, WK_UINT8, 1, &count, t);
}

START_TEST(the_allocator_serves_until_the_last_tensor_is_gone) {
  wk_context *ctx;
  wk_tensor *t;
  ASSERT_OK(wk_context_new_with(&BANK, &ctx));
  ASSERT_OK(new_bytes(ctx, MB, &t));
  ck_assert(bank.bytes > MB && wk_context_memory(ctx) == bank.bytes);
  ck_assert_int_eq((uintptr_t)wk_tensor_data(t) % 64, 0);
  wk_context_free(ctx);
  ck_assert(bank.bytes > MB);
  wk_tensor_release(t);
  expect_all_back();
}

START_TEST(an_allocator_that_is_incomplete_or_refuses_gives_an_error) {
  wk_context *ctx;
  ck_assert_int_eq(wk_context_new_with(&(wk_allocator){.allocate = lend}, &ctx), WK_ERR_ARGUMENT);
  for (bank.most = 1; wk_context_new_with(&BANK, &ctx) != WK_OK; bank.most += 64) {
    ck_assert(!ctx && strstr(wk_last_error(), "out of memory"));
    expect_all_back();
  }
  wk_tensor *t;
  ck_assert_int_eq(new_bytes(ctx, MB, &t), WK_ERR_MEMORY);
  wk_context_free(ctx);
  expect_all_back();
}

START_TEST(the_cap_counts_kept_blocks_and_gives_them_up_first) {
  wk_context *ctx;
  wk_tensor *a, *b;
  ASSERT_OK(wk_context_new_with(&BANK, &ctx));
  wk_context_limit_memory(ctx, 8 * (size_t)MB);
  ASSERT_OK(new_bytes(ctx, 3L * MB, &a));
  ck_assert_int_eq(new_bytes(ctx, 6L * MB, &b), WK_ERR_MEMORY);
  ck_assert_ptr_nonnull(strstr(wk_last_error(), "the host's limit of 8388608"));
  wk_tensor_release(a);
  ck_assert(wk_context_memory(ctx) > 3 * (size_t)MB);
  ASSERT_OK(new_bytes(ctx, 6L * MB, &b));
  ck_assert(bank.peak <= 8 * (size_t)MB);

  wk_context_limit_memory(ctx, MB); /* below what is in use */
  ck_assert_int_eq(new_bytes(ctx, 10000, &a), WK_ERR_MEMORY);
  wk_tensor_release(b);
  ck_assert(wk_context_memory(ctx) <= MB);
  wk_context_limit_memory(ctx, 0);
  ASSERT_OK(new_bytes(ctx, 16L * MB, &a));
  wk_tensor_release(a);
  wk_context_free(ctx);
  expect_all_back();
}

static int set_allocator(lua_State *L) {
  wk_lua_set_allocator(L, &BANK);
  return 0;
}

static lua_State *open_on_the_bank(void) {
  lua_State *L = new_state(luaopen_wick);
  set_allocator(L);
  run(L, LOAD_WORK);
  return L;
}

START_TEST(a_state_gives_back_all_that_it_took) {
  lua_State *L = open_on_the_bank();
  run(L, "wick.profiler.start() work.all() kept = wick.ones(2^20)");
  ck_assert(bank.bytes > 4 * (size_t)MB && wk_context_memory(wk_lua_get_context(L)) == bank.bytes);
  lua_register(L, "set_allocator", set_allocator);
  run(L, "assert(select(2, pcall(set_allocator)):find 'wick is open already')");
  lua_close(L);
  expect_all_back();
}

/* Each wants more than 4 MB. */
static const char *const GREEDY[] = {
    "wick.set_memory_limit(nil) wick.ones(2^21)",
    "wick.set_memory_limit(2^40) wick.ones(2^21)",
    "local all = {} for i = 1, 1e6 do all[i] = wick.empty(0) end",
    "local y = wick.ones(1, {requires_grad = true}) for _ = 1, 1e6 do y = y + 1 end",
    "wick.static.trace(function(x) for _ = 1, 1e6 do x = x + 1 end return x end, spec)",
    "wick.static.trace(grow, spec)({1})",
    "wick.static.trace(function(x) return wick.Stream('s'):run(grow, x) + x end, spec)({1})",
    "wick.static.trace(grow, spec):start({1}):wait()",
    "coroutine.wrap(wick.ones)(2^21)",
    "wick.io.loads(wick.io.dumps(wick.ones(1):expand{2^21}))",
    "wick.frombytes(('x'):rep(2^23), {dtype = 'uint8'})",
};

START_TEST(no_script_gets_past_the_cap_on_memory) {
  lua_State *L = open_on_the_bank();
  wk_context_limit_memory(wk_lua_get_context(L), 4 * (size_t)MB);
  run(L, lua_pushfstring(L,
                         "spec = {wick.spec('x', {1})}\n"
                         "function grow(x) return x:expand{2^21}:cumsum(1):sum() end\n"
                         "local ok, message = pcall(function() %s end)\n"
                         "assert(not ok and message:find \"host's limit of 4194304\", message)\n"
                         "work.training()",
                         GREEDY[_i]));
  ck_assert(bank.peak <= 4 * (size_t)MB);
  lua_close(L);
  expect_all_back();
}

START_TEST(garbage_and_the_profiler_stay_under_the_cap) {
  lua_State *L = open_on_the_bank();
  wk_context_limit_memory(wk_lua_get_context(L), MB);
  run(L, "for _ = 1, 200 do assert(wick.ones(2^16):sum():item() == 2^16) end\n"
         "wick.profiler.start()\n"
         "local x = wick.zeros(1)\n"
         "pcall(function() for _ = 1, 50000 do x:add_(1) end end)\n"
         "wick.profiler.stop()");
  ck_assert(bank.peak <= MB && bank.peak > MB / 2);
  lua_close(L);
  expect_all_back();
}

static const char THREAD_HUNGRY[] =
    "wick.set_num_threads(64) work.pool() work.openblas() work.streams()\n"
    "local nn, x = wick.nn, wick.ones(4, 16, 64, 64)\n"
    "local function many(t)\n"
    "  local sum = 0\n"
    "  for i = 1, 8 do sum = sum + wick.Stream('s' .. i):run(wick.cumsum, t + i, 1):sum() end\n"
    "  return sum + nn.max_pool2d(nn.conv2d(t, wick.ones(16, 16, 3, 3)), 2):softmax(2):sum()\n"
    "end\n"
    "wick.profiler.start() many(x) wick.compile(many)(x) wick.rand(2^19):sort()\n"
    "wick.static.trace(many, {wick.spec('x', x.shape)}):start(x):wait()";

START_TEST(no_script_gets_past_the_cap_on_threads) {
  int cap = _i, before = count_threads();
  lua_State *L = open_on_the_bank();
  wk_context_limit_threads(wk_lua_get_context(L), cap);
  run(L, THREAD_HUNGRY);
  run(L, lua_pushfstring(L, "assert(wick.get_num_threads() == %d)", cap));
  /* The caller is one of those that share an op, and of those that run streams. */
  ck_assert_int_eq(count_threads() - before, cap == 1 ? 0 : 2 * (cap - 1) + 1);
  lua_close(L);
}

START_TEST(a_raised_or_lifted_cap_gives_the_threads_back) {
  setenv("WICK_THREADS", "6", true);
  lua_State *L = open_on_the_bank();
  static const int CAPS[][2] = {{1, 1}, {4, 4}, {2, 2}, {9, 6}, {3, 3}, {0, 6}};
  for (size_t i = 0; i < sizeof CAPS / sizeof *CAPS; i++) {
    wk_context_limit_threads(wk_lua_get_context(L), CAPS[i][0]);
    run(L, lua_pushfstring(L, "assert(wick.get_num_threads() == %d)", CAPS[i][1]));
  }
  run(L, "wick.set_num_threads(2)");
  wk_context_limit_threads(wk_lua_get_context(L), 4);
  wk_context_limit_threads(wk_lua_get_context(L), 0);
  run(L, "assert(wick.get_num_threads() == 2)");
  lua_close(L);
}

static sem_t begun;

static int begin(lua_State *L) {
  (void)L;
  sem_post(&begun);
  return 0;
}

static void *interrupt(void *ctx) {
  sem_wait(&begun);
  nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL); /* mostly into the op; either will do */
  if (wk_context_memory(ctx) > 0) wk_context_interrupt(ctx);
  return NULL;
}

/* Each would take hours. */
static const char *const ENDLESS[] = {
    "begin() x:sum()",
    "begin() coroutine.wrap(wick.sum)(x)",
    "wick.profiler.start() begin() x:sum()",
    "local f = trace(function(t) return wick.Stream('s'):run(wick.sum, t) + t[1] end) begin() f(x)",
    "local f = trace(wick.sum) begin() f:start(x):wait()",
    "local f = trace(wick.sum) begin() f:start(x) wick.synchronize()",
    "begin() wick.while_loop(function(t) return t:gt(0) end, wick.abs, {x[1]})",
};

START_TEST(another_thread_interrupts_a_script) {
  lua_State *L = open_on_the_bank();
  lua_register(L, "begin", begin);
  sem_init(&begun, 0, 0);
  pthread_t thread;
  ck_assert_int_eq(pthread_create(&thread, NULL, interrupt, wk_lua_get_context(L)), 0);
  run(L,
      lua_pushfstring(L,
                      "x = wick.ones(1):expand{2^44}\n"
                      "function trace(f) return wick.static.trace(f, {wick.spec('x', {'n'})}) end\n"
                      "local ok, message = pcall(function() %s end)\n"
                      "assert(not ok and message:find 'interrupted', message)\n"
                      "assert(wick.ones(3):sum():item() == 3)",
                      ENDLESS[_i]));
  pthread_join(thread, NULL);
  lua_close(L);
  expect_all_back();
}

#define ADD_EACH(test, cases) tcase_add_loop_test(tests, test, 0, sizeof(cases) / sizeof *(cases))

void add_tests(TCase *tests) {
  tcase_add_test(tests, the_allocator_serves_until_the_last_tensor_is_gone);
  tcase_add_test(tests, an_allocator_that_is_incomplete_or_refuses_gives_an_error);
  tcase_add_test(tests, the_cap_counts_kept_blocks_and_gives_them_up_first);
  tcase_add_test(tests, a_state_gives_back_all_that_it_took);
  ADD_EACH(no_script_gets_past_the_cap_on_memory, GREEDY);
  tcase_add_test(tests, garbage_and_the_profiler_stay_under_the_cap);
  tcase_add_loop_test(tests, no_script_gets_past_the_cap_on_threads, 1, 4);
  tcase_add_test(tests, a_raised_or_lifted_cap_gives_the_threads_back);
  ADD_EACH(another_thread_interrupts_a_script, ENDLESS);
}
