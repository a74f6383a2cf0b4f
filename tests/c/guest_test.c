/* What the module leaves alone in the process that loads it. Each test has a process of its own. */
#include <dlfcn.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "hosting.h"

enum { MOST_THREADS = 32 };

static void on_signal(int number) { (void)number; }

/* As text, so that a failure shows what changed. The caller frees it. */
static char *describe_process(void) {
  char *text;
  FILE *out = open_memstream(&text, &(size_t){0});
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    if (action.sa_handler != SIG_DFL) fprintf(out, "%d: %p, ", number, (void *)action.sa_handler);
    if (sigismember(&blocked, number)) fprintf(out, "%d blocked, ", number);
  }
  uint64_t environment = 0;
  for (char **variable = environ; *variable; variable++)
    for (const char *c = *variable; *c; c++) environment = environment * 31 + (unsigned char)*c;
  cpu_set_t processors;
  sched_getaffinity(0, sizeof processors, &processors);
  fprintf(out, "locale %s and %p, environment %llx, %d processors, %d descriptors",
          setlocale(LC_ALL, NULL), (void *)uselocale(NULL), (unsigned long long)environment,
          CPU_COUNT(&processors), count_descriptors());
  fclose(out);
  return text;
}

static void expect_process(const char *expected) {
  char *found = describe_process();
  ck_assert_str_eq(found, expected);
  free(found);
}

START_TEST(signals_the_locale_and_the_environment_stay_as_they_were) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &one, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal}, NULL);
  setlocale(LC_CTYPE, "C.UTF-8");
  char *before = describe_process();
  lua_State *L = new_state(NULL);
  run(L, "require 'wick'");
  expect_process(before);
  run(L, LOAD_WORK "work.all()\n"
                   "local path = os.tmpname()\n"
                   "wick.save(path, wick.ones(2)) assert(#wick.load(path) == 2) os.remove(path)");
  expect_process(before);
  lua_close(L);
  expect_process(before);
  free(before);
}

START_TEST(threads_start_only_for_large_work) {
  lua_State *L = new_state(NULL);
  run(L, LOAD_WORK "wick.set_num_threads(3) work.training()");
  ck_assert_int_eq(count_threads(), 1);
  run(L, "wick.set_num_threads(1) work.openblas() work.libraries()");
  ck_assert_int_eq(count_threads(), 1);
  run(L, "wick.set_num_threads(3) work.pool()");
  ck_assert_int_eq(count_threads(), 3);
  lua_close(L);
}

typedef struct thread_status {
  char name[16], state;
  unsigned long long blocked, switches;
} thread_status;

/* Of all threads but the first. Gives their number. */
static int read_threads(thread_status threads[MOST_THREADS]) {
  int count = 0;
  memset(threads, 0, MOST_THREADS * sizeof *threads);
  DIR *entries = opendir("/proc/self/task");
  for (struct dirent *entry; count < MOST_THREADS && (entry = readdir(entries));) {
    long id = strtol(entry->d_name, NULL, 10);
    if (id == 0 || id == getpid()) continue;
    char line[256];
    snprintf(line, sizeof line, "/proc/self/task/%ld/status", id);
    FILE *file = fopen(line, "r");
    thread_status *t = &threads[count++];
    while (fgets(line, sizeof line, file)) {
      sscanf(line, "Name: %15s", t->name);
      sscanf(line, "State: %c", &t->state);
      if (strstr(line, "SigBlk:")) t->blocked = strtoull(strchr(line, ':') + 1, NULL, 16);
      if (strstr(line, "ctxt_switches:")) t->switches += strtoull(strchr(line, ':') + 1, NULL, 10);
    }
    fclose(file);
  }
  closedir(entries);
  return count;
}

/* One that spins is never asleep, and one that polls is switched in. Load only delays this. */
static int await_sleep(thread_status threads[MOST_THREADS]) {
  thread_status earlier[MOST_THREADS];
  for (int tries = 0; tries < 200; tries++) {
    int count = read_threads(earlier), asleep = 0;
    usleep(100 * 1000);
    read_threads(threads);
    for (int i = 0; i < count; i++)
      asleep += threads[i].state == 'S' && threads[i].switches == earlier[i].switches;
    if (asleep == count) return count;
  }
  ck_abort_msg("a thread keeps running");
}

static bool blocks(const thread_status *t, int number) { return t->blocked >> (number - 1) & 1; }

START_TEST(idle_threads_sleep_and_take_no_signal_but_a_fault) {
  lua_State *L = new_state(NULL);
  run(L, LOAD_WORK "work.threads()");
  thread_status threads[MOST_THREADS];
  int count = await_sleep(threads);
  ck_assert_int_eq(count, 4); /* two in the pool, one for a stream and one in the background */
  for (const thread_status *t = threads; t < threads + count; t++) {
    ck_assert_str_eq(t->name, "wick");
    if (!t->blocked) continue; /* gVisor does not tell */
    ck_assert(blocks(t, SIGINT) && blocks(t, SIGCHLD) && blocks(t, SIGALRM) && blocks(t, SIGPIPE));
    ck_assert(!blocks(t, SIGSEGV) && !blocks(t, SIGBUS));
  }
  lua_close(L);
}

/* Lua unloads its C modules in lua_close, while the workers still spin and a run is under way. */
START_TEST(the_state_can_close_while_workers_live) {
  for (int i = 0; i < 5; i++) {
    lua_State *L = new_state(NULL);
    run(L, LOAD_WORK "work.threads()\n"
                     "wick.static.trace(wick.sum, {wick.spec('x', {'n'})})\n"
                     "  :start(wick.ones(1):expand{2^44})\n"
                     "work.pool()");
    lua_close(L);
    ck_assert_int_gt(count_threads(), 1);
    void *module = dlopen(WK_MODULE, RTLD_LAZY | RTLD_NOLOAD);
    ck_assert_ptr_nonnull(module);
    dlclose(module);
  }
}

START_TEST(a_copy_of_openblas_that_the_host_loaded_keeps_its_threads) {
  void *library = dlopen("libopenblas.so.0", RTLD_LAZY);
  void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
  int (*get_threads)(void) = dlsym(library, "openblas_get_num_threads");
  set_threads(2);
  int before = get_threads();
  lua_State *L = new_state(NULL);
  run(L, LOAD_WORK "work.threads()");
  lua_close(L);
  ck_assert_int_eq(get_threads(), before);
}

static void use_states(int count) {
  for (int i = 0; i < count; i++) {
    lua_State *L = new_state(NULL);
    run(L, LOAD_WORK "wick.set_num_threads(3)");
    run(L, i % 10 == 0 ? "work.all()" : "work.streams()");
    lua_close(L);
  }
}

/* A sanitizer has a malloc of its own, and looks for leaks itself. */
static long bytes_in_use(void) {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33 && !defined(WK_SANITIZED)
  struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd);
#else
  return 0;
#endif
}

/* A thread that has been joined stays listed for a moment. */
static void await_thread_count(int count) {
  for (int tries = 0; tries < 10000 && count_threads() != count; tries++) usleep(1000);
  ck_assert_int_eq(count_threads(), count);
}

/* The slower tier asks for a thousand. Our runners turn off malloc's thread caches, whose blocks
 * count as in use. */
START_TEST(states_come_and_go_without_growth) {
  enum { LASTING_THREADS = 4, SLACK = 4 << 10, THREAD_CACHES = 256 << 10 };
  const char *wanted = getenv("WICK_TEST_STATES");
  use_states(10);
  await_thread_count(LASTING_THREADS);
  long bytes = bytes_in_use(), descriptors = count_descriptors();
  use_states(wanted ? (int)strtol(wanted, NULL, 10) : 20);
  await_thread_count(LASTING_THREADS);
  ck_assert_int_eq(count_descriptors(), descriptors);
  ck_assert_int_le(bytes_in_use() - bytes, getenv("GLIBC_TUNABLES") ? SLACK : THREAD_CACHES);
}

static void *run_everything(void *unused) {
  lua_State *L = new_state(NULL);
  run(L, LOAD_WORK "work.all()\n"
                   "local x = wick.ones(1, {requires_grad = true})\n"
                   "local y = x for _ = 1, 20000 do y = y + 1 end\n"
                   "y:backward() assert(x.grad:item() == 1)");
  lua_close(L);
  return unused;
}

/* The small size is the default for new threads, so ours must not take it. A sanitizer's frames
 * are larger. */
START_TEST(a_small_stack_is_enough) {
  pthread_attr_t small;
  pthread_attr_init(&small);
#ifdef WK_SANITIZED
  pthread_attr_setstacksize(&small, 1 << 20);
#else
  pthread_attr_setstacksize(&small, 128 << 10);
#endif
  pthread_setattr_default_np(&small);
  pthread_t thread;
  ck_assert_int_eq(pthread_create(&thread, NULL, run_everything, NULL), 0);
  pthread_join(thread, NULL);
  pthread_attr_destroy(&small);
}

void add_tests(TCase *tests) {
  tcase_add_test(tests, signals_the_locale_and_the_environment_stay_as_they_were);
  tcase_add_test(tests, threads_start_only_for_large_work);
  tcase_add_test(tests, idle_threads_sleep_and_take_no_signal_but_a_fault);
  tcase_add_test(tests, the_state_can_close_while_workers_live);
  tcase_add_test(tests, a_copy_of_openblas_that_the_host_loaded_keeps_its_threads);
  tcase_add_test(tests, states_come_and_go_without_growth);
  tcase_add_test(tests, a_small_stack_is_enough);
}
