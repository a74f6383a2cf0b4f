#include "lua/bind/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80 };

/* The width of the terminal on stderr, or nothing when it is not one. */
static int stderr_columns(lua_State *L) {
  if (!isatty(STDERR_FILENO)) return 0;
  struct winsize size = {0};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  lua_pushinteger(L, size.ws_col ? size.ws_col : USUAL_COLUMNS);
  return 1;
}

void wk_open_terminal(lua_State *L) {
  lua_pushcfunction(L, stderr_columns);
  lua_setfield(L, -2, "stderr_columns");
}
