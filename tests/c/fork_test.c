/* Children of fork, as a server that loads a model once and then forks its workers has. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fork.h"
#include "hosting.h"
#include "lua/bind/program.h"
#include "wick_lua.h"

enum { CHILD_SECONDS = 60 };

/* A child that hangs ends by its alarm. */
static void in_child(bool (*check)(void *data), void *data) {
  pid_t child = fork();
  if (child == 0) {
    signal(SIGALRM, SIG_DFL);
    alarm(CHILD_SECONDS);
    _exit(check(data) ? 0 : 1);
  }
  int status;
  ck_assert_int_eq(waitpid(child, &status, 0), child);
  ck_assert_int_eq(status, 0);
}

static bool works_on_new_threads(void *L) {
  bool starts_alone = count_threads() == 1;
  return starts_alone && luaL_dostring(L, "work.all()") == LUA_OK && count_threads() == 5;
}

static bool works_and_forks_again(void *L) {
  bool works = works_on_new_threads(L);
  in_child(works_on_new_threads, L);
  lua_close(L);
  return works;
}

START_TEST(a_child_and_a_grandchild_start_threads_of_their_own) {
  lua_State *L = new_state(luaopen_wick);
  run(L, LOAD_WORK "work.all()");
  in_child(works_and_forks_again, L);
  run(L, "work.all()");
  lua_close(L);
}

static pthread_mutex_t lock;
static atomic_bool is_inside, has_left, is_forking;

/* Added last, so it is the first to prepare. */
static void note_fork(void) { is_forking = true; }

static void *stay_inside(void *uses_lock) {
  if (uses_lock) pthread_mutex_lock(&lock);
  if (!uses_lock) wk_delay_forks();
  is_inside = true;
  while (!is_forking) usleep(100);
  usleep(20 * 1000); /* long enough for a fork that does not wait */
  wk_delay_forks();
  wk_allow_forks();
  has_left = true;
  if (uses_lock) pthread_mutex_unlock(&lock);
  if (!uses_lock) wk_allow_forks();
  return NULL;
}

static bool finds_all_free(void *unused) {
  (void)unused;
  wk_delay_forks();
  wk_allow_forks();
  return has_left && pthread_mutex_trylock(&lock) == 0;
}

START_TEST(a_fork_waits_for_a_guarded_lock_and_for_a_delay) {
  wk_fork_guard guard;
  wk_guarded_lock_open(&guard, &lock);
  pthread_atfork(note_fork, NULL, NULL);
  pthread_t thread;
  ck_assert_int_eq(pthread_create(&thread, NULL, stay_inside, _i ? &lock : NULL), 0);
  while (!is_inside) usleep(100);
  in_child(finds_all_free, NULL);
  pthread_join(thread, NULL);
  wk_guarded_lock_close(&guard);
}

/* Each makes a function `step` that spends much of its time under one of the locks. */
static const char *const STEPS[] = {
    /* the loader's */
    "step = work.libraries",
    /* OpenBLAS's own */
    "local x = wick.ones(1, 2, 300, {dtype = 'float64'}):expand{512, 2, 300}\n"
    "local y = wick.ones(512, 300, 1, {dtype = 'float64'})\n"
    "wick.set_num_threads(1)\n"
    "function step() assert(x:matmul(y):sum():item() == 1024 * 300) end",
    "local x = wick.eye(2):expand{64, 2, 2}\n"
    "function step() assert(wick.linalg.inv(x):sum():item() == 128) end",
    /* the hooks' */
    "local x = wick.ones(1, {requires_grad = true})\n"
    "for _ = 1, 2000 do x:register_hook(print) end\n"
    "function step() x:register_hook(print):remove() end",
};

static atomic_bool should_end;
static atomic_int steps;

static bool takes_a_step(void *L) { return luaL_dostring(L, "step()") == LUA_OK; }

static void *keep_stepping(void *L) {
  for (; !should_end; steps++)
    if (!takes_a_step(L)) ck_abort_msg("%s", lua_tostring(L, -1));
  return NULL;
}

/* A sanitizer's malloc may itself be locked in the child. */
#ifdef WK_SANITIZED
enum { FORKS = 0 };
#else
enum { FORKS = 40 };
#endif

START_TEST(a_child_works_though_another_thread_was_inside) {
  lua_State *states[2];
  for (int i = 0; i < 2; i++) {
    states[i] = new_state(luaopen_wick);
    run(states[i], LOAD_WORK);
    run(states[i], STEPS[_i]);
  }
  pthread_t thread;
  ck_assert_int_eq(pthread_create(&thread, NULL, keep_stepping, states[0]), 0);
  for (int i = 0; i < FORKS; i++) {
    in_child(takes_a_step, states[1]);
    for (int seen = steps; steps == seen;) usleep(100);
  }
  should_end = true;
  pthread_join(thread, NULL);
  for (int i = 0; i < 2; i++) lua_close(states[i]);
}

/* Gives a new size each time, so that plans are made and weights are folded again and again. */
static bool runs_the_program(void *program) {
  static float zeros[1024];
  wk_context *ctx;
  wk_tensor *x = NULL, *y = NULL;
  bool ran = wk_context_new(&ctx) == WK_OK &&
             wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){1 + steps % 1024}, zeros, NULL, NULL,
                              &x) == WK_OK &&
             wk_program_run(ctx, program, &x, 1, &y, 1) == WK_OK &&
             *(float *)wk_tensor_data(y) == 2 << 16;
  wk_tensor_release(y);
  wk_tensor_release(x);
  wk_context_free(ctx);
  return ran;
}

static void *keep_running(void *program) {
  for (; !should_end; steps++)
    if (!runs_the_program(program)) ck_abort_msg("%s", wk_last_error());
  return NULL;
}

START_TEST(a_child_can_run_the_program_that_another_thread_was_running) {
  lua_State *L = new_state(luaopen_wick);
  run(L, LOAD_WORK "local weight = wick.ones(2^16)\n"
                   "local function net(x) return x + (weight + x:size(1) * 0 + 1):sum() end\n"
                   "return wick.static.trace(net, {wick.spec('x', {'n'})})._handle");
  wk_program *program = wk_lua_check_program(L, -1);
  pthread_t thread;
  ck_assert_int_eq(pthread_create(&thread, NULL, keep_running, program), 0);
  for (int i = 0; i < FORKS; i++) in_child(runs_the_program, program);
  should_end = true;
  pthread_join(thread, NULL);
  lua_close(L);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, a_child_and_a_grandchild_start_threads_of_their_own);
  tcase_add_loop_test(tests, a_fork_waits_for_a_guarded_lock_and_for_a_delay, 0, 2);
  tcase_add_loop_test(tests, a_child_works_though_another_thread_was_inside, 0, WK_LENGTH(STEPS));
  tcase_add_test(tests, a_child_can_run_the_program_that_another_thread_was_running);
}
