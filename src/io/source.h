/* What readers read from: a file or a string. Their messages leave its name to the caller. */
#ifndef WK_IO_SOURCE_H
#define WK_IO_SOURCE_H

#include "base/status.h"

typedef struct wk_source {
  int file; /* negative for bytes in memory */
  const unsigned char *bytes;
  int64_t size;
} wk_source;

static inline wk_source wk_source_of_bytes(const void *bytes, size_t size) {
  return (wk_source){.file = -1, .bytes = bytes, .size = (int64_t)size};
}

/* Only regular files are opened: sizes in a header are checked against the size of the file. */
wk_status wk_source_open(const char *path, wk_source *source);
void wk_source_close(wk_source *source);

wk_status wk_source_read(const wk_source *source, int64_t offset, void *to, int64_t size);

/* Returns a format error unless `condition` holds. */
#define WK_EXPECT(condition, ...)                                                                  \
  do {                                                                                             \
    if (!(condition)) return wk_fail(WK_ERR_FORMAT, __VA_ARGS__);                                  \
  } while (0)

#endif
