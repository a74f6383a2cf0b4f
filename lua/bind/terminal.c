#include "lua/bind/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80, USUAL_ROWS = 24 };

/* core.terminal_size(descriptor) gives the columns and rows, or nothing for what is no terminal. */
static int terminal_size(lua_State *L) {
  int descriptor = (int)luaL_checkinteger(L, 1);
  if (!isatty(descriptor)) return 0;
  struct winsize size = {0};
  ioctl(descriptor, TIOCGWINSZ, &size);
  lua_pushinteger(L, size.ws_col ? size.ws_col : USUAL_COLUMNS);
  lua_pushinteger(L, size.ws_row ? size.ws_row : USUAL_ROWS);
  return 2;
}

void wk_open_terminal(lua_State *L) {
  lua_pushcfunction(L, terminal_size);
  lua_setfield(L, -2, "terminal_size");
}
