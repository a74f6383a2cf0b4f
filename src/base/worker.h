/* A thread that does jobs in the order given. Unlike the pool, it does not hold up its caller.
 *
 * A fork waits for the jobs, so that the child gets none half done. An exit interrupts them. */
#ifndef WK_BASE_WORKER_H
#define WK_BASE_WORKER_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

typedef struct wk_job {
  void (*run)(struct wk_job *job, bool is_cancelled);
  struct wk_job *next;
  bool is_held;
  atomic_bool is_done; /* after which the worker leaves it alone */
} wk_job;

typedef struct wk_worker {
  struct wk_worker *next;
  atomic_bool *interrupt; /* that the job in hand watches */
  pthread_t thread;

  pthread_mutex_t lock; /* guards the rest */
  pthread_cond_t changed;
  wk_job *first, *last; /* those not done */
  bool has_thread, is_stopping;
} wk_worker;

void wk_worker_open(wk_worker *worker, atomic_bool *interrupt);

/* Interrupts the job in hand, cancels the rest, and returns when all are done. */
void wk_worker_close(wk_worker *worker);

/* Starts the thread if there is none, and says whether there is one now. */
bool wk_worker_wake(wk_worker *worker);

/* Needs the thread. A job that `is_held` does not begin until someone waits for it. */
void wk_worker_add(wk_worker *worker, wk_job *job);

/* Waits for a few milliseconds at most, and says whether the job is done. */
bool wk_worker_wait(wk_worker *worker, wk_job *job);

#endif
