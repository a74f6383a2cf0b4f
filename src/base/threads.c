#include "base/threads.h"

#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum { SPIN_NANOSECONDS = 100000, SPINS_PER_CHECK = 64 };

/* The host may have made the default too small for a kernel. */
enum { LEAST_STACK = 2 << 20 };

static struct {
  atomic_flag in_use; /* guards the next six fields */
  int workers;
  wk_task *task;
  void *job;
  int parts;
  fenv_t float_mode;
  wk_watch *watch;

  _Atomic int64_t unclaimed;
  atomic_int unfinished, sleepers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
} pool = {.in_use = ATOMIC_FLAG_INIT,
          .lock = PTHREAD_MUTEX_INITIALIZER,
          .wake = PTHREAD_COND_INITIALIZER};

_Thread_local wk_watch *wk_current_watch;

bool wk_should_stop(void) {
  wk_watch *watch = wk_current_watch;
  if (!watch || watch->must_finish) return false;
  if (atomic_load(watch->request)) atomic_store(&watch->has_stopped, true);
  return atomic_load(&watch->has_stopped);
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

bool wk_spin_until(const _Atomic int64_t *value, int64_t at_least, int64_t most_nanoseconds) {
  if (atomic_load(value) >= at_least) return true;
  for (int64_t deadline = wk_nanoseconds() + most_nanoseconds; wk_nanoseconds() < deadline;) {
    for (int i = 0; i < SPINS_PER_CHECK; i++) {
      if (atomic_load(value) >= at_least) return true;
      relax();
    }
  }
  return false;
}

/* A blocked fault would end the process without a word to the host's crash reporter. */
static sigset_t all_but_faults(void) {
  static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  sigset_t signals;
  sigfillset(&signals);
  for (int i = 0; i < WK_LENGTH(FAULTS); i++) sigdelset(&signals, FAULTS[i]);
  return signals;
}

bool wk_start_joinable_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  pthread_attr_t attributes;
  size_t stack = 0;
  if (pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_getstacksize(&attributes, &stack);
  if (stack < LEAST_STACK) pthread_attr_setstacksize(&attributes, LEAST_STACK);
  sigset_t blocked = all_but_faults(), previous;
  pthread_sigmask(SIG_SETMASK, &blocked, &previous); /* which the thread inherits */
  bool started = pthread_create(thread, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
#ifdef __linux__
  if (started) pthread_setname_np(*thread, "wick");
#endif
  return started;
}

bool wk_start_thread(void *(*run)(void *), void *argument) {
  pthread_t thread;
  bool started = wk_start_joinable_thread(&thread, run, argument);
  if (started) pthread_detach(thread);
  return started;
}

/* A claimed part keeps the job alive, so its fields are read only after the claim. */
static void run_unclaimed_parts(bool is_worker) {
  for (int64_t left = atomic_load(&pool.unclaimed); left > 0;) {
    if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) continue;
    if (is_worker) {
      fesetenv(&pool.float_mode);
      wk_current_watch = pool.watch;
    }
    pool.task(pool.job, pool.parts - (int)left, pool.parts);
    atomic_fetch_sub(&pool.unfinished, 1);
    left = atomic_load(&pool.unclaimed);
  }
}

static void await_work(void) {
  if (wk_spin_until(&pool.unclaimed, 1, SPIN_NANOSECONDS)) return;
  pthread_mutex_lock(&pool.lock);
  atomic_fetch_add(&pool.sleepers, 1);
  while (atomic_load(&pool.unclaimed) == 0) pthread_cond_wait(&pool.wake, &pool.lock);
  atomic_fetch_sub(&pool.sleepers, 1);
  pthread_mutex_unlock(&pool.lock);
}

static void *work(void *unused) {
  for (;;) {
    run_unclaimed_parts(true);
    await_work();
  }
  return unused;
}

/* A child of fork has none of the workers. */
static void forget_workers(void) {
  pool.workers = 0;
  atomic_store(&pool.unclaimed, 0);
  atomic_store(&pool.sleepers, 0);
  pthread_mutex_init(&pool.lock, NULL);
  pthread_cond_init(&pool.wake, NULL);
  atomic_flag_clear(&pool.in_use);
}

static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

/* Failing to start a worker only costs speed. */
static void start_workers(int wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_fork);
  while (pool.workers < wanted && wk_start_thread(work, NULL)) pool.workers++;
}

void wk_parallel(int parts, wk_task *task, void *job) {
  if (parts <= 1 || atomic_flag_test_and_set(&pool.in_use)) {
    for (int part = 0; part < parts; part++) task(job, part, parts);
    return;
  }
  int wanted = (int)wk_min(parts, WK_MAX_THREADS) - 1;
  if (pool.workers < wanted) start_workers(wanted);
  pool.task = task;
  pool.job = job;
  pool.parts = parts;
  pool.watch = wk_current_watch;
  fegetenv(&pool.float_mode);
  atomic_store(&pool.unfinished, parts);
  atomic_store(&pool.unclaimed, parts);
  if (atomic_load(&pool.sleepers) > 0) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
  }
  run_unclaimed_parts(false);
  for (int64_t spins = 0; atomic_load(&pool.unfinished) > 0; spins++) {
    /* The worker that we wait for may need this very core. */
    if (spins < 1024)
      relax();
    else
      sched_yield();
  }
  atomic_flag_clear(&pool.in_use);
}

typedef struct sliced_job {
  wk_task *task;
  void *job;
  int slices; /* of each part */
} sliced_job;

static void run_slices(void *argument, int part, int parts) {
  const sliced_job *s = argument;
  for (int i = 0; i < s->slices && !wk_should_stop(); i++)
    s->task(s->job, part * s->slices + i, parts * s->slices);
}

void wk_parallel_in_slices(int parts, int64_t items, int64_t work, wk_task *task, void *job) {
  if (work < WK_WORK_PER_SLICE || parts == 0) return wk_parallel(parts, task, job);
  int64_t most = wk_min(wk_min(items, work / WK_WORK_PER_SLICE), INT_MAX) / parts;
  int slices = 1; /* a power of two, so that slices of round sizes stay aligned */
  while (slices <= most / 2) slices *= 2;
  wk_parallel(parts, run_slices, &(sliced_job){task, job, slices});
}

int wk_default_threads(void) {
  const char *setting = getenv("WICK_THREADS");
  long count = setting ? strtol(setting, NULL, 10) : 0;
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (count < 1 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  if (count < 1) count = sysconf(_SC_NPROCESSORS_ONLN);
  return (int)wk_min(wk_max(count, 1), WK_MAX_THREADS);
}
