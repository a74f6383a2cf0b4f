/* Threads for parts that wait for each other, which those of the pool must not do. */
#ifndef WK_BASE_CREW_H
#define WK_BASE_CREW_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/threads.h"

enum { WK_LARGEST_CREW = 32 };

/* Runs from 1 to `most_parts` parts, as many as there are threads to be had, all at once. Part 0
 * runs on the calling thread, and the others in its floating-point mode. */
void wk_together(int most_parts, wk_task *task, void *job);

/* A number that one thread raises and others wait for. It has a cache line to itself. */
typedef struct wk_counter {
  _Alignas(64) _Atomic int64_t value;
  atomic_int sleepers;
  pthread_mutex_t lock;
  pthread_cond_t raised;
} wk_counter;

/* Starts it at 0. */
void wk_counter_open(wk_counter *counter);
void wk_counter_close(wk_counter *counter);

void wk_counter_raise(wk_counter *counter, int64_t value);

/* Spins briefly, and then sleeps. */
void wk_counter_await(wk_counter *counter, int64_t at_least);

#endif
