/* Many Lua states at once, from their first use of everything. It is meant for ThreadSanitizer. */
#include <pthread.h>

#include "hosting.h"
#include "wick_lua.h"

enum { STATES = 6 };

static pthread_barrier_t start;
static wk_tensor *shared;

/* Each begins with another part, so that different parts meet too. */
static void *use_a_state(void *number) {
  pthread_barrier_wait(&start);
  lua_State *L = new_state(luaopen_wick);
  run(L, LOAD_WORK);
  lua_pushinteger(L, *(int *)number);
  lua_setglobal(L, "number");
  wk_lua_push(L, shared);
  lua_setglobal(L, "shared");
  run(L, "local parts = {work.threads, work.training, work.libraries}\n"
         "if number % 2 == 0 then wick.profiler.start() end\n"
         "for i = 1, 3 do parts[(number + i) % 3 + 1]() end\n"
         "assert(wick.compile(function(x) return shared:t():matmul(x) end)(shared):sum():item() == "
         "72)\n"
         "work.models()");
  lua_close(L);
  return NULL;
}

START_TEST(states_on_many_threads_train_compile_and_load_at_once) {
  float weights[] = {1, 2, 3, 3, 2, 1, 0, 0, 0};
  wk_context *ctx;
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 2, (int64_t[]){3, 3}, weights, NULL, NULL, &shared));
  pthread_t threads[STATES];
  int numbers[STATES];
  pthread_barrier_init(&start, NULL, STATES);
  for (int i = 0; i < STATES; i++) {
    numbers[i] = i;
    ck_assert_int_eq(pthread_create(&threads[i], NULL, use_a_state, &numbers[i]), 0);
  }
  for (int i = 0; i < STATES; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&start);
  wk_tensor_release(shared);
  wk_context_free(ctx);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, states_on_many_threads_train_compile_and_load_at_once);
}
