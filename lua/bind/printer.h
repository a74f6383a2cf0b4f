#ifndef WK_BIND_PRINTER_H
#define WK_BIND_PRINTER_H

#include "lua/bind/state.h"

/* Has the lines that programs print go to the global `print`, if there is one. */
void wk_open_printer(wk_lua_state *state);

#endif
