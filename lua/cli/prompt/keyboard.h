/* The bytes and signals that come while a line is edited. Unlike libedit's own reader, it can look
 * ahead, which tells a paste from typing, and it misses no signal between two reads. */
#ifndef WK_CLI_KEYBOARD_H
#define WK_CLI_KEYBOARD_H

#include <stdbool.h>
#include <stddef.h>

/* Between these two, signals wait for wk_keyboard_signal. What was read ahead then goes back to
 * stdin, where io.read finds it; `drops_read_ahead` forgets it, as the terminal does at Ctrl-C. */
void wk_keyboard_open(bool drops_read_ahead);
void wk_keyboard_close(void);

/* The bytes that have come, with every line end as "\n". If there are none, it waits for some, for
 * a signal or for `seconds`; a negative time has no end. */
const char *wk_keyboard_peek(double seconds, size_t *count);
void wk_keyboard_skip(size_t count);
bool wk_keyboard_has_ended(void);

/* Takes a signal that has come, or gives 0. */
int wk_keyboard_signal(void);

/* Lets a signal do what it would have done, such as to stop or end the process. */
void wk_keyboard_pass_on(int number);

#endif
