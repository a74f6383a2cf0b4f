/* The one thread pool. How work is cut never depends on who runs it, so results repeat. */
#ifndef WK_BASE_THREADS_H
#define WK_BASE_THREADS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

enum { WK_MAX_THREADS = 256 };

typedef void wk_task(void *job, int part, int parts);

/* Runs every part and returns when all are done. Parts must not wait for each other: when the pool
 * is busy, the caller runs them in turn. */
void wk_parallel(int parts, wk_task *task, void *job);

/* Starts a detached thread on which no signal lands; false if there is none to be had. */
bool wk_start_thread(void *(*run)(void *), void *argument);
bool wk_start_joinable_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* Whether the value got there in time. */
bool wk_spin_until(const _Atomic int64_t *value, int64_t at_least, int64_t most_nanoseconds);

/* WICK_THREADS, or else the number of processors that this process may use. */
int wk_default_threads(void);

/* How many parts `work` deserves when a part should have at least `grain` of it. */
static inline int wk_parts(int threads, int64_t work, int64_t grain) {
  return work < 2 * grain ? 1 : (int)wk_min(threads, work / grain);
}

typedef struct wk_range {
  int64_t begin, end;
} wk_range;

/* One part's share of `count` items. */
static inline wk_range wk_share(int64_t count, int part, int parts) {
  if (parts == 1) return (wk_range){0, count};
  int64_t each = count / parts, extra = count % parts;
  int64_t begin = part * each + wk_min(part, extra);
  return (wk_range){begin, begin + each + (part < extra)};
}

#endif
