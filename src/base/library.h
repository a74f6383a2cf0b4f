/* Libraries that are loaded at first use, so that a host which never needs one need not have it. */
#ifndef WK_BASE_LIBRARY_H
#define WK_BASE_LIBRARY_H

#include <stddef.h>

#include "base/status.h"

typedef struct wk_symbol {
  const char *name;
  size_t offset; /* of its pointer in the table */
} wk_symbol;

/* For a list of names written as X(name): the members of a table, and where each symbol goes. */
#define WK_LIBRARY_MEMBER(name) __typeof__(name) *name;
#define WK_LIBRARY_SYMBOL(table_type, name) {#name, offsetof(table_type, name)},

typedef struct wk_library {
  const char *title, *packages; /* for the error: "libpng", "libpng16-16 or libpng" */
  const char *files[3];         /* tried in order */
  const wk_symbol *symbols;
  int symbol_count;
  void *table;
  bool is_loaded;
} wk_library;

/* Fills the table, once. Any thread may call it; after a failure the next call tries again. */
wk_status wk_library_load(wk_library *library);

#endif
