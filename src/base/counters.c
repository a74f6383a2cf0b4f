#include "base/counters.h"

#include <pthread.h>
#include <string.h>

static wk_named_counter counters[WK_MOST_COUNTERS];
static atomic_int counter_count; /* a counter has its name before it is counted here */
static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&naming); }
static void unlock(void) { pthread_mutex_unlock(&naming); }
static void watch_for_fork(void) { pthread_atfork(lock, unlock, unlock); }

wk_status wk_counter_named(const char *name, wk_named_counter **counter) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  size_t size = strlen(name) + 1;
  WK_REQUIRE(size <= WK_COUNTER_NAME_SIZE, "a counter's name may have at most %d bytes, got %zu",
             WK_COUNTER_NAME_SIZE - 1, size - 1);
  pthread_once(&once, watch_for_fork);
  lock();
  int at = 0;
  while (at < counter_count && strcmp(counters[at].name, name) != 0) at++;
  if (at == counter_count && at < WK_MOST_COUNTERS) {
    memcpy(counters[at].name, name, size);
    counter_count++;
  }
  unlock();
  WK_REQUIRE(at < WK_MOST_COUNTERS, "a process can have at most %d counters", WK_MOST_COUNTERS);
  *counter = &counters[at];
  return WK_OK;
}

double wk_counter_add(wk_named_counter *counter, double change) {
  double old = counter->value;
  while (!atomic_compare_exchange_weak(&counter->value, &old, old + change)) continue;
  return old + change;
}

wk_named_counter *wk_all_counters(int *count) {
  *count = counter_count;
  return counters;
}
