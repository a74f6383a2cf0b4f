/* Reporting failures, and the smallest shared helpers. */
#ifndef WK_BASE_STATUS_H
#define WK_BASE_STATUS_H

#include "wick.h"

#define WK_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define WK_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { WK_MESSAGE_SIZE = 1024 };

void wk_set_error(const char *format, ...) WK_PRINTF(1, 2);

/* Puts text before this thread's message. */
void wk_prefix_error(const char *format, ...) WK_PRINTF(1, 2);

/* Sets the message and gives `status`. A macro, so that analysers see the value. */
#define wk_fail(status, ...) (wk_set_error(__VA_ARGS__), (status))

#define WK_TRY(call)                                                                               \
  do {                                                                                             \
    wk_status tried_ = (call);                                                                     \
    if (tried_ != WK_OK) return tried_;                                                            \
  } while (0)

/* Returns an argument error unless `condition` holds. */
#define WK_REQUIRE(condition, ...)                                                                 \
  do {                                                                                             \
    if (!(condition)) return wk_fail(WK_ERR_ARGUMENT, __VA_ARGS__);                                \
  } while (0)

static inline int64_t wk_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wk_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t wk_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t wk_round_up(int64_t a, int64_t b) { return wk_ceil_div(a, b) * b; }

#endif
