#include "base/fork.h"

#include <time.h>

/* A holder may itself be waiting for the fork: in an allocator that has fork handlers, or in
 * pthread_atfork before glibc 2.36. The parent at least must get on. */
enum { PATIENCE_SECONDS = 10, PAUSE_NANOSECONDS = 50000 };

#ifdef PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
#define OPEN_GATE                                                                                  \
  PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP /* or busy threads starve it                   \
                                                     */
#else
#define OPEN_GATE PTHREAD_RWLOCK_INITIALIZER
#endif

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static wk_fork_guard *guards;
static bool is_gate_shut;

static pthread_rwlock_t gate = OPEN_GATE;
static _Thread_local int delays;

static void release_locks(void) {
  for (wk_fork_guard *g = guards; g; g = g->next) {
    if (g->is_held) pthread_mutex_unlock(g->lock);
    g->is_held = false;
  }
  pthread_mutex_unlock(&list_lock);
}

/* The locks have no order among them, so it only tries each. Says whether it got all. */
static bool take_locks(void) {
  bool has_all = true;
  pthread_mutex_lock(&list_lock);
  for (wk_fork_guard *g = guards; g; g = g->next) {
    g->is_held = pthread_mutex_trylock(g->lock) == 0;
    has_all &= g->is_held;
  }
  return has_all;
}

static void before_fork(void) {
  struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
  while (!take_locks() && time(NULL) < deadline.tv_sec) {
    release_locks();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
  }
  is_gate_shut = pthread_rwlock_timedwrlock(&gate, &deadline) == 0;
}

static void in_parent(void) {
  if (is_gate_shut) pthread_rwlock_unlock(&gate);
  release_locks();
}

static void in_child(void) {
  gate = (pthread_rwlock_t)OPEN_GATE;
  release_locks();
}

static void add_handlers(void) { pthread_atfork(before_fork, in_parent, in_child); }

void wk_watch_for_fork(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, add_handlers);
}

void wk_guarded_lock_open(wk_fork_guard *guard, pthread_mutex_t *lock) {
  wk_watch_for_fork();
  pthread_mutex_init(lock, NULL);
  pthread_mutex_lock(&list_lock);
  *guard = (wk_fork_guard){.lock = lock, .next = guards, .link = &guards};
  if (guards) guards->link = &guard->next;
  guards = guard;
  pthread_mutex_unlock(&list_lock);
}

void wk_guarded_lock_close(wk_fork_guard *guard) {
  pthread_mutex_lock(&list_lock);
  *guard->link = guard->next;
  if (guard->next) guard->next->link = guard->link;
  pthread_mutex_unlock(&list_lock);
  pthread_mutex_destroy(guard->lock);
}

void wk_delay_forks(void) {
  wk_watch_for_fork();
  if (delays++ == 0) pthread_rwlock_rdlock(&gate);
}

void wk_allow_forks(void) {
  if (--delays == 0) pthread_rwlock_unlock(&gate);
}
