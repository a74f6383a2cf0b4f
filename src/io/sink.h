/* What writers write to: a file that is replaced whole or not at all, or memory. */
#ifndef WK_IO_SINK_H
#define WK_IO_SINK_H

#include <limits.h>
#include <sys/types.h>

#include "base/heap.h"

typedef struct wk_piece {
  const void *bytes;
  int64_t size;
} wk_piece;

/* Bytes that are not in one place; `size` counts them all. */
typedef struct wk_pieces {
  const wk_piece *items;
  int count;
  int64_t size;
} wk_pieces;

typedef struct wk_sink {
  int file;    /* negative for memory */
  char *bytes; /* the caller frees them with wk_free */
  int64_t size;
  bool is_unnamed; /* `temporary` then leads to it through /proc */
  mode_t mode;
  char target[PATH_MAX], temporary[PATH_MAX]; /* `temporary` is empty for a pipe or a device */
} wk_sink;

/* Makes room for exactly `size` bytes, in memory when `path` is NULL. A file may have 0 for a size
 * that is not known, as a download does, and can then be seen in its folder while it grows. */
wk_status wk_sink_open(wk_heap *heap, const char *path, int64_t size, wk_sink *sink);

wk_status wk_sink_write(wk_sink *sink, const void *bytes, int64_t size);

/* Ends an open sink: keeps what was written if `status` is WK_OK, and otherwise drops it. */
wk_status wk_sink_close(wk_sink *sink, wk_status status);

#endif
