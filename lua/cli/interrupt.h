/* Ctrl-C while the user's code runs; docs/prompt.md gives the rules. */
#ifndef WK_CLI_INTERRUPT_H
#define WK_CLI_INTERRUPT_H

#include <lua.h>
#include <stdbool.h>

/* Takes the main thread, with Lua's libraries open. */
void wk_prepare_interrupts(lua_State *L);

/* lua_pcall for all results, during which Ctrl-C raises an error. A second one ends the process. */
int wk_call_interruptibly(lua_State *L, int argument_count, int handler);

/* From now on Ctrl-C ends the process only after a warning, and does nothing between calls. */
void wk_guard_session(void);

/* Whether Ctrl-C came during any call since this was last asked. */
bool wk_take_interrupted(void);

#endif
