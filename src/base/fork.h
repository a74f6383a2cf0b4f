/* A child of fork has one thread, so a lock that another one held would stay locked for ever.
 * A fork therefore waits, for ten seconds at most, until no thread holds one of ours. */
#ifndef WK_BASE_FORK_H
#define WK_BASE_FORK_H

#include <pthread.h>
#include <stdbool.h>

typedef struct wk_fork_guard {
  pthread_mutex_t *lock;
  struct wk_fork_guard *next, **link;
  bool is_held;
} wk_fork_guard;

/* Make and destroy a mutex that forks wait for, at no cost to those who lock it. */
void wk_guarded_lock_open(wk_fork_guard *guard, pthread_mutex_t *lock);
void wk_guarded_lock_close(wk_fork_guard *guard);

/* Forks also wait for the code between these, such as a library's that has locks of its own.
 * They nest. That code must not use a guarded lock, or wait for the pool. */
void wk_delay_forks(void);
void wk_allow_forks(void);

/* Fork handlers that are added after this call get to prepare while our locks are still free. */
void wk_watch_for_fork(void);

#endif
