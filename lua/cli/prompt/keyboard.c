#include "lua/cli/prompt/keyboard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <unistd.h>

static const int SIGNALS[] = {SIGHUP, SIGTERM, SIGQUIT, SIGINT, SIGTSTP, SIGCONT, SIGWINCH};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS, CONTROL_D = 4 };

static struct sigaction usual_actions[SIGNAL_COUNT];
static sigset_t usual_mask;
static volatile sig_atomic_t has_come[SIGNAL_COUNT];

static char queue[4096];
static size_t first, end, given_back;
static bool has_ended;

static void note_signal(int number) {
  for (int i = 0; i < SIGNAL_COUNT; i++)
    if (SIGNALS[i] == number) has_come[i] = 1;
}

static void hold_signals(void) {
  sigset_t held;
  sigemptyset(&held);
  for (int i = 0; i < SIGNAL_COUNT; i++) sigaddset(&held, SIGNALS[i]);
  pthread_sigmask(SIG_BLOCK, &held, &usual_mask);
  for (int i = 0; i < SIGNAL_COUNT; i++)
    sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = note_signal}, &usual_actions[i]);
}

static void release_signals(void) {
  for (int i = 0; i < SIGNAL_COUNT; i++) sigaction(SIGNALS[i], &usual_actions[i], NULL);
  pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
}

static void add_byte(char byte) {
  static char open_line_end; /* the last byte, if it may be the first of CR LF */
  bool ends_line = byte == '\r' || byte == '\n';
  bool is_second = ends_line && open_line_end && byte != open_line_end;
  open_line_end = (char)(ends_line && !is_second ? byte : 0);
  if (!is_second) queue[end++] = (char)(ends_line ? '\n' : byte);
}

/* Adds what has come, without waiting. */
static void fill(void) {
  memmove(queue, queue + first, end - first);
  end -= first;
  first = 0;
  int flags = fcntl(STDIN_FILENO, F_GETFL);
  fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
  clearerr(stdin);
  for (int byte; end < sizeof queue && (byte = getc(stdin)) != EOF;) add_byte((char)byte);
  has_ended = feof(stdin) || (ferror(stdin) && errno != EAGAIN && errno != EINTR);
  clearerr(stdin);
  fcntl(STDIN_FILENO, F_SETFL, flags);
}

void wk_keyboard_open(bool drops_read_ahead) {
  hold_signals();
  fill();
  if (drops_read_ahead) wk_keyboard_skip(given_back);
  /* Linux turns a Ctrl-D that was typed ahead into a zero when the terminal's mode changes. */
  for (size_t i = first; i < end; i++)
    if (queue[i] == '\0') queue[i] = CONTROL_D;
}

void wk_keyboard_close(void) {
  for (given_back = 0; end > first && ungetc((unsigned char)queue[end - 1], stdin) != EOF; end--)
    given_back++;
  release_signals();
}

const char *wk_keyboard_peek(double seconds, size_t *count) {
  if (first == end || seconds == 0) fill();
  if (first == end && !has_ended) {
    fd_set input;
    FD_ZERO(&input);
    FD_SET(STDIN_FILENO, &input);
    struct timespec limit = {(time_t)seconds, (long)(seconds * 1e9) % 1000000000};
    if (pselect(STDIN_FILENO + 1, &input, NULL, NULL, seconds < 0 ? NULL : &limit, &usual_mask) > 0)
      fill();
  }
  *count = end - first;
  return queue + first;
}

void wk_keyboard_skip(size_t count) { first += count < end - first ? count : end - first; }

bool wk_keyboard_has_ended(void) { return first == end && has_ended; }

int wk_keyboard_signal(void) {
  /* pselect lets no signal in while there is input, and a Ctrl-C came before that input. */
  sigset_t held;
  pthread_sigmask(SIG_SETMASK, &usual_mask, &held);
  pthread_sigmask(SIG_SETMASK, &held, NULL);
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    if (!has_come[i]) continue;
    has_come[i] = 0;
    return SIGNALS[i];
  }
  return 0;
}

void wk_keyboard_pass_on(int number) {
  release_signals();
  raise(number);
  hold_signals();
}
