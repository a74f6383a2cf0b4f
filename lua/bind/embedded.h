/* Lua modules that are compiled into a binary. */
#ifndef WK_BIND_EMBEDDED_H
#define WK_BIND_EMBEDDED_H

#include "lua/bind/compat.h"
#include "wick.h"

/* Starts the name of every chunk of ours, so that errors can skip them and blame the caller. */
#define WK_CHUNK_PREFIX "=[wick]/"

typedef struct wk_embedded {
  const char *module, *chunk_name;
  const char *code; /* bytecode, or source if the build could not run Lua */
  size_t size;
  size_t full_size; /* if the code is deflated, or else 0 */
} wk_embedded;

extern const wk_embedded wk_library_modules[];

/* Pushes a module's chunk. */
void wk_load_embedded(lua_State *L, const wk_embedded *entry);

/* Lets `require` find each module of a list, which ends with a NULL name. */
void wk_preload(lua_State *L, const wk_embedded *modules);

/* Opens wick, then pushes one of its submodules. */
int wk_open_submodule(lua_State *L, const char *module);

#endif
