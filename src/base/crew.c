#include "base/crew.h"

#include <fenv.h>

/* About what a sleep and a wake cost. Longer would starve the others where cores are few. */
enum { SPIN_NANOSECONDS = 30000, MOST_MEMBERS = 2 * WK_LARGEST_CREW };

void wk_counter_open(wk_counter *counter) {
  atomic_init(&counter->value, 0);
  atomic_init(&counter->sleepers, 0);
  pthread_mutex_init(&counter->lock, NULL);
  pthread_cond_init(&counter->raised, NULL);
}

void wk_counter_close(wk_counter *counter) {
  pthread_cond_destroy(&counter->raised);
  pthread_mutex_destroy(&counter->lock);
}

void wk_counter_raise(wk_counter *counter, int64_t value) {
  atomic_store(&counter->value, value);
  if (atomic_load(&counter->sleepers) == 0) return;
  /* A sleeper holds the lock from its last look at the value until it waits. */
  pthread_mutex_lock(&counter->lock);
  pthread_mutex_unlock(&counter->lock);
  pthread_cond_broadcast(&counter->raised);
}

void wk_counter_await(wk_counter *counter, int64_t at_least) {
  if (wk_spin_until(&counter->value, at_least, SPIN_NANOSECONDS)) return;
  /* The other parts use the caller's stack, so it must not be cancelled here. */
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  pthread_mutex_lock(&counter->lock);
  atomic_fetch_add(&counter->sleepers, 1);
  while (atomic_load(&counter->value) < at_least)
    pthread_cond_wait(&counter->raised, &counter->lock);
  atomic_fetch_sub(&counter->sleepers, 1);
  pthread_mutex_unlock(&counter->lock);
  pthread_setcancelstate(cancel_state, NULL);
}

typedef struct order {
  wk_task *task;
  void *job;
  int parts;
  fenv_t float_mode;
} order;

typedef struct member {
  wk_counter given, finished; /* numbers of parts */
  atomic_bool is_hired;       /* guards the rest */
  bool has_thread;
  int part;
  const order *order;
} member;

static member members[MOST_MEMBERS];

static void *serve(void *argument) {
  member *self = argument;
  for (int64_t turn = 1;; turn++) {
    wk_counter_await(&self->given, turn);
    fesetenv(&self->order->float_mode);
    self->order->task(self->order->job, self->part, self->order->parts);
    wk_counter_raise(&self->finished, turn);
  }
  return NULL;
}

/* A child of fork has none of the threads. */
static void forget_members(void) {
  for (int i = 0; i < MOST_MEMBERS; i++) members[i].is_hired = members[i].has_thread = false;
}

static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_members); }

static bool start(member *m) {
  wk_counter_open(&m->given);
  wk_counter_open(&m->finished);
  m->has_thread = wk_start_thread(serve, m);
  if (m->has_thread) return true;
  wk_counter_close(&m->given);
  wk_counter_close(&m->finished);
  return false;
}

static int hire(int wanted, member **hired) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_fork);
  int count = 0;
  for (member *m = members; count < wanted && m < members + MOST_MEMBERS; m++) {
    if (atomic_exchange(&m->is_hired, true)) continue;
    if (!m->has_thread && !start(m)) {
      atomic_store(&m->is_hired, false);
      break;
    }
    hired[count++] = m;
  }
  return count;
}

void wk_together(int most_parts, wk_task *task, void *job) {
  member *hired[WK_LARGEST_CREW];
  int count = hire((int)wk_min(most_parts, WK_LARGEST_CREW) - 1, hired);
  order shared = {.task = task, .job = job, .parts = count + 1};
  fegetenv(&shared.float_mode);
  for (int i = 0; i < count; i++) {
    hired[i]->order = &shared;
    hired[i]->part = i + 1;
    wk_counter_raise(&hired[i]->given, hired[i]->given.value + 1);
  }
  task(job, 0, count + 1);
  for (int i = 0; i < count; i++) {
    wk_counter_await(&hired[i]->finished, hired[i]->given.value);
    hired[i]->order = NULL;
    atomic_store(&hired[i]->is_hired, false);
  }
}
