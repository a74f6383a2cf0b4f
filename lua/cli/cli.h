/* What the command has and the library does not. */
#ifndef WK_CLI_H
#define WK_CLI_H

#include "lua/bind/embedded.h"

extern const wk_embedded wk_command_modules[];

/* Open the modules wick.cli.system, wick.cli.editor and wick.cli.history_file. */
int wk_open_system(lua_State *L);
int wk_open_editor(lua_State *L);
int wk_open_history_file(lua_State *L);

#endif
