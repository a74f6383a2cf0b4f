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

/* What lets a kernel stop early. The threads that run its parts share it. */
typedef struct wk_watch {
  const atomic_bool *request;
  bool must_finish;
  atomic_bool has_stopped; /* it stays set, even if the request is withdrawn */
} wk_watch;

/* Of the kernel that this thread works for, or NULL. */
extern _Thread_local wk_watch *wk_current_watch;

/* Long loops ask this now and then, and leave if so. From then on it is true on all of
 * the kernel's threads, and the caller of the kernel throws its results away. */
bool wk_should_stop(void);

/* In elements or multiplications: too little work to notice, and enough to hide the asking. */
enum { WK_WORK_PER_POLL = 1 << 16, WK_WORK_PER_SLICE = 1 << 19 };

/* `wk_should_stop`, but free in a small piece of work. */
static inline bool wk_stops_amid(int64_t work) {
  return work >= WK_WORK_PER_POLL && wk_should_stop();
}

/* `wk_should_stop` for loops whose turns may be short. `*unpolled` starts at 0. */
static inline bool wk_stops_after(int64_t *unpolled, int64_t work) {
  if (__builtin_expect(work < WK_WORK_PER_POLL - *unpolled, 1)) {
    *unpolled += work;
    return false;
  }
  *unpolled = 0;
  return wk_should_stop();
}

/* `wk_parallel` for a task that shares out `items`, keeps no scratch for each part, and gives the
 * same bits however they are cut. Much `work` is cut into more parts, between which it can stop. */
void wk_parallel_in_slices(int parts, int64_t items, int64_t work, wk_task *task, void *job);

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

/* Moves on to the next slice before `end`, unless there is none or the kernel should stop. */
static inline bool wk_next_slice(wk_range *slice, int64_t end) {
  *slice = (wk_range){slice->end, slice->end + wk_min(WK_WORK_PER_SLICE, end - slice->end)};
  return slice->begin < end && !wk_stops_amid(end);
}

/* One part's share of `count` items. */
static inline wk_range wk_share(int64_t count, int part, int parts) {
  if (parts == 1) return (wk_range){0, count};
  int64_t each = count / parts, extra = count % parts;
  int64_t begin = part * each + wk_min(part, extra);
  return (wk_range){begin, begin + each + (part < extra)};
}

#endif
