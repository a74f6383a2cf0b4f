/* Counters that threads may share. They lock the bus only once the process has a second thread. */
#ifndef WK_BASE_COUNTING_H
#define WK_BASE_COUNTING_H

#include <stdatomic.h>
#include <stdbool.h>

/* If true, only the caller can make it false, by starting a thread. */
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
static inline bool wk_is_only_thread(void) { return __libc_single_threaded; }
#else
static inline bool wk_is_only_thread(void) { return false; }
#endif

/* Adds to an atomic integer, and gives the sum. */
#define WK_COUNT(counter, amount)                                                                  \
  __extension__({                                                                                  \
    __auto_type wk_counter = (counter);                                                            \
    __typeof__(*wk_counter + 0) wk_sum = (amount);                                                 \
    if (wk_is_only_thread()) {                                                                     \
      wk_sum += atomic_load_explicit(wk_counter, memory_order_relaxed);                            \
      atomic_store_explicit(wk_counter, wk_sum, memory_order_relaxed);                             \
    } else {                                                                                       \
      wk_sum += atomic_fetch_add_explicit(wk_counter, wk_sum, memory_order_acq_rel);               \
    }                                                                                              \
    wk_sum;                                                                                        \
  })

/* Says whether it was the last. The only holder need not count: nobody else can raise the count. */
static inline bool wk_drop_reference(atomic_int *refs) {
  return atomic_load_explicit(refs, memory_order_acquire) == 1 || WK_COUNT(refs, -1) == 0;
}

#endif
