/* Named numbers that all threads and Lua states of a process share. They last as long as it does.
 */
#ifndef WK_BASE_COUNTERS_H
#define WK_BASE_COUNTERS_H

#include <stdatomic.h>

#include "base/status.h"

enum { WK_MOST_COUNTERS = 1024, WK_COUNTER_NAME_SIZE = 128 };

typedef struct wk_named_counter {
  char name[WK_COUNTER_NAME_SIZE];
  _Atomic double value;
} wk_named_counter;

/* Makes it, at 0, if it is new. */
wk_status wk_counter_named(const char *name, wk_named_counter **counter);

/* Gives the new value. */
double wk_counter_add(wk_named_counter *counter, double change);

/* All that there are so far. */
wk_named_counter *wk_all_counters(int *count);

#endif
