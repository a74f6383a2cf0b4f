#ifndef WK_BIND_TERMINAL_H
#define WK_BIND_TERMINAL_H

#include "lua/bind/compat.h"

/* Sets `terminal_size` in the table on top of the stack. */
void wk_open_terminal(lua_State *L);

#endif
