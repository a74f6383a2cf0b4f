/* Kernels are written for rounding to nearest, and make NaNs and infinities on purpose. So a host's
 * other rounding and its traps are put aside during a call. Flushing to zero stays its choice. */
#ifndef WK_BASE_FLOAT_MODE_H
#define WK_BASE_FLOAT_MODE_H

#include <fenv.h>

#include "base/status.h"

static inline bool wk_float_mode_is_plain(void) {
#if defined(__x86_64__)
  enum { ROUNDING = 0x6000, TRAP_MASKS = 0x1f80 };
  return (__builtin_ia32_stmxcsr() & (ROUNDING | TRAP_MASKS)) == TRAP_MASKS;
#elif defined(__GLIBC__)
  return fegetround() == FE_TONEAREST && fegetexcept() <= 0;
#else
  return fegetround() == FE_TONEAREST;
#endif
}

/* Gives the value of a call that is made in the plain mode. */
#define WK_IN_PLAIN_MODE(call)                                                                     \
  __extension__({                                                                                  \
    fenv_t wk_hosts_mode;                                                                          \
    feholdexcept(&wk_hosts_mode);                                                                  \
    fesetround(FE_TONEAREST);                                                                      \
    __auto_type wk_result = (call);                                                                \
    fesetenv(&wk_hosts_mode);                                                                      \
    wk_result;                                                                                     \
  })

#endif
