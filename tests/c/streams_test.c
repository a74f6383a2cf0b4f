/* The waits that plans get, and the threads that run their streams. */
#include <dirent.h>
#include <fenv.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "graph/execute.h"
#include "traced.h"

/* -x + |x| + x * x, whose first three steps are on the streams a, b and the default one. */
static const char BRANCHES[] = "local a, b = on('a', wick.neg, x), on('b', wick.abs, x)\n"
                               "return x * x + a + b";

/* Such as "neg@a add<1", where the number is that of an awaited step. */
static const char *outline(const wk_plan *plan) {
  static char text[1024];
  char *end = text;
  for (int i = 0; i < plan->steps.count; i++) {
    const wk_step *step = &plan->steps.items[i];
    end += sprintf(end, "%s%s", i > 0 ? " " : "", step->op->name);
    if (step->stream > 0) end += sprintf(end, "@%s", plan->streams.items[step->stream]);
    for (int j = 0; j < step->wait_count; j++)
      end += sprintf(end, "<%d", plan->waits.items[step->first_wait + j] + 1);
  }
  return text;
}

static const char *const OUTLINES[][2] = {
    {BRANCHES, "neg@a abs@b mul add<1 add<2"},
    /* One wait brings along all that the awaited step has waited for. */
    {"local a = on('a', wick.neg, x) return on('b', wick.abs, a) * a + a",
     "neg@a abs@b<1 mul<2 add"},
    /* A write waits for each reader of any view, and the next write for that one. */
    {"local a, b = on('a', wick.neg, x[1]), on('b', wick.abs, x) on('c', x.sin_, x[2]) x:cos_()"
     "return a + b",
     "neg@a abs@b sin@c<2<1 cos<3 add"},
    /* The values that die on one stream are no reason for the other to wait. */
    {"local function twice() return x:softmax(1):softmax(1):sum() end "
     "return on('a', twice) + on('b', twice)",
     "softmax@a softmax@a sum@a softmax@b softmax@b sum@b add<6<3"},
    /* Of the steps that are ready the lowest priority goes first, and then the oldest. */
    {"local function at(p, ...) return wick.static.attribute_scope({priority = p}, ...) end "
     "local a, b, c = at(1, wick.sin, x), x:cos(), x:tan() "
     "return a + at(-1, wick.neg, b) + at(-2, wick.abs, x) + c",
     "abs cos neg tan sin add add add"},
    /* A gradient is taken on the stream of its op. */
    {"local w = x:clone():requires_grad_() "
     "return wick.grad(on('a', wick.neg, w), w, {grad_outputs = x}) + 1",
     "neg@a add<1"},
};

START_TEST(plans_have_the_fewest_waits) {
  wk_program *program = trace(OUTLINES[_i][0], "");
  ck_assert_str_eq(outline(plan_of(program)), OUTLINES[_i][1]);
  wk_program_release(program);
}

/* ---- Kernels that stand in for the first three of BRANCHES ---- */

enum { SPIES = 3 };

static wk_op spies[SPIES];

static wk_program *with_spies(wk_status (*kernel)(const wk_call *)) {
  wk_program *program = trace(BRANCHES, "");
  wk_plan *plan = plan_of(program);
  for (int i = 0; i < SPIES; i++) {
    spies[i] = *plan->steps.items[i].op;
    spies[i].kernel = kernel;
    plan->steps.items[i].op = &spies[i];
  }
  wk_free_run_states(plan);
  return program;
}

static pthread_barrier_t meeting;
static struct {
  pthread_t thread;
  int rounding;
  sigset_t blocked;
} seen[SPIES];

static wk_status meet_the_others(const wk_call *call) {
  seen[call->op - spies].thread = pthread_self();
  seen[call->op - spies].rounding = fegetround();
  pthread_sigmask(SIG_BLOCK, NULL, &seen[call->op - spies].blocked);
  pthread_barrier_wait(&meeting);
  return WK_OK;
}

START_TEST(streams_run_at_once_on_polite_threads_that_are_reused) {
  wk_program *program = with_spies(meet_the_others);
  pthread_barrier_init(&meeting, NULL, SPIES);
  static const int MODES[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST};
  pthread_t first[SPIES];
  for (int run = 0; run < WK_LENGTH(MODES); run++) {
    float result;
    fesetround(MODES[run]);
    ASSERT_OK(run_on(ctx, program, 1, &result));
    ck_assert_int_eq(fegetround(), MODES[run]);
    for (int i = 0; i < SPIES; i++) {
      bool is_default = i == SPIES - 1;
      if (run == 0) first[i] = seen[i].thread;
      ck_assert(pthread_equal(seen[i].thread, first[i]));
      ck_assert(is_default == !!pthread_equal(seen[i].thread, pthread_self()));
      ck_assert(is_default == !sigismember(&seen[i].blocked, SIGINT));
      ck_assert_int_eq(seen[i].rounding, FE_TONEAREST);
    }
  }
  wk_program_release(program);
}

static sem_t turn;

static wk_status fail_in_reverse(const wk_call *call) {
  if (call->op == &spies[2]) return WK_OK;
  if (call->op == &spies[0]) {
    sem_wait(&turn);
    usleep(1000);
  } else {
    sem_post(&turn);
  }
  return wk_fail(call->op == spies ? WK_ERR_ARGUMENT : WK_ERR_STATE, "100%% wrong");
}

START_TEST(the_first_failure_in_the_plan_is_reported_though_it_comes_last) {
  wk_program *program = with_spies(fail_in_reverse);
  float result;
  sem_init(&turn, 0, 0);
  ck_assert_int_eq(run_on(ctx, program, 1, &result), WK_ERR_ARGUMENT);
  ck_assert_msg(!strncmp(wk_last_error(), "neg (", 5) && strstr(wk_last_error(), "): 100% wrong"),
                "%s", wk_last_error());
  wk_program_release(program);
}

static wk_status interrupt_from_a(const wk_call *call) {
  if (call->op == spies) ctx->interrupted = true;
  return WK_OK;
}

START_TEST(an_interrupt_stops_every_stream_and_is_used_up) {
  wk_program *program = with_spies(interrupt_from_a), *whole = trace(BRANCHES, "");
  float result;
  for (int i = 0; i < 100; i++) {
    ck_assert_int_eq(run_on(ctx, program, 1, &result), WK_ERR_INTERRUPTED);
    ctx->interrupted = true;
    ck_assert_int_eq(run_on(ctx, whole, 1, &result), WK_ERR_INTERRUPTED);
    ck_assert(strstr(wk_last_error(), "interrupted") && gives(ctx, whole, -2, 8));
  }
  wk_program_release(program);
  wk_program_release(whole);
}

/* ---- Where threads are scarce ---- */

/* 40 * x, in a relay through 40 streams, each of which also has work of its own. */
static const char RELAY[] = "local sum = x * 0 for i = 1, 40 do "
                            "sum = on('s' .. i, function() return sum - x:neg() end) end "
                            "return sum";

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  while (tasks && readdir(tasks)) count++;
  if (tasks) closedir(tasks);
  return count;
}

START_TEST(a_run_ends_when_few_threads_or_none_can_start) {
  wk_program *branches = trace(BRANCHES, ""), *relay = trace(RELAY, "");
  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
  for (int round = 0; round < 2; round++) {
    int before = count_threads();
    ck_assert_int_eq(pthread_setattr_default_np(&impossible), 0);
    ck_assert(gives(ctx, relay, 2, 80));
    ck_assert_int_eq(count_threads(), before);
    pthread_setattr_default_np(&usual);
    ck_assert(gives(ctx, branches, -2, 8));
  }
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  wk_program_release(branches);
  wk_program_release(relay);
}

static void *run_relays(void *program) {
  wk_context *own = NULL;
  bool right = wk_context_new(&own) == WK_OK;
  for (int i = 0; right && i < 20; i++) right = gives(own, program, (float)i, 40 * (float)i);
  wk_context_free(own);
  return right ? program : NULL;
}

START_TEST(many_hosts_run_one_program_with_more_streams_than_threads) {
  wk_program *program = trace(RELAY, _i ? "plan_memory = false" : "");
  pthread_t hosts[4];
  for (int i = 0; i < WK_LENGTH(hosts); i++) pthread_create(&hosts[i], NULL, run_relays, program);
  for (int i = 0; i < WK_LENGTH(hosts); i++) {
    void *result;
    pthread_join(hosts[i], &result);
    ck_assert_ptr_nonnull(result);
  }
  wk_program_release(program);
}

START_TEST(a_child_of_fork_gets_threads_of_its_own) {
  wk_program *program = trace(BRANCHES, "");
  ck_assert(gives(ctx, program, -2, 8));
  pid_t child = fork();
  if (child == 0) _exit(!gives(ctx, program, -3, 15));
  int status;
  ck_assert(waitpid(child, &status, 0) == child && status == 0 && gives(ctx, program, -4, 24));
  wk_program_release(program);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, open_context, close_context);
  tcase_add_loop_test(tests, plans_have_the_fewest_waits, 0, WK_LENGTH(OUTLINES));
  tcase_add_test(tests, streams_run_at_once_on_polite_threads_that_are_reused);
  tcase_add_test(tests, the_first_failure_in_the_plan_is_reported_though_it_comes_last);
  tcase_add_test(tests, an_interrupt_stops_every_stream_and_is_used_up);
  tcase_add_test(tests, a_run_ends_when_few_threads_or_none_can_start);
  tcase_add_loop_test(tests, many_hosts_run_one_program_with_more_streams_than_threads, 0, 2);
  /* ThreadSanitizer cannot follow threads that start after a fork. */
  if (!getenv("TSAN_OPTIONS")) tcase_add_test(tests, a_child_of_fork_gets_threads_of_its_own);
}
