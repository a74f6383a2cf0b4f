/* A closed pipe or socket, or a limit on file size, would end the host by a signal. */
#ifndef WK_IO_SIGNALS_H
#define WK_IO_SIGNALS_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

static inline sigset_t wk_write_signals(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  return signals;
}

/* Blocks them on this thread, and gives its earlier mask. */
static inline sigset_t wk_hold_write_signals(void) {
  sigset_t signals = wk_write_signals(), before;
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  return before;
}

/* Restores the mask, and first discards a signal if a write `may_have_failed`. errno is kept. */
static inline void wk_drop_write_signals(const sigset_t *before, bool may_have_failed) {
  int error = errno;
  sigset_t signals = wk_write_signals();
  if (may_have_failed) sigtimedwait(&signals, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, before, NULL);
  errno = error;
}

#endif
