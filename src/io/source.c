#include "io/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/messages.h"

enum { LARGEST_READ = 1 << 30 };

static wk_status measure(wk_source *source) {
  struct stat info;
  if (fstat(source->file, &info) != 0) return wk_system_error("cannot read it");
  if (S_ISDIR(info.st_mode)) return wk_fail(WK_ERR_IO, "it is a folder, not a file");
  if (!S_ISREG(info.st_mode))
    return wk_fail(WK_ERR_IO, "it is a pipe or a device; copy its contents to a file first");
  source->size = info.st_size;
  return WK_OK;
}

wk_status wk_source_open(const char *path, wk_source *source) {
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  *source = (wk_source){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  if (source->file < 0) return wk_system_error("cannot open it");
  wk_status status = measure(source);
  if (status != WK_OK) wk_source_close(source);
  return status;
}

void wk_source_close(wk_source *source) {
  if (source->file >= 0) close(source->file);
  *source = wk_source_of_bytes(NULL, 0);
}

wk_status wk_source_read(const wk_source *source, int64_t offset, void *to, int64_t size) {
  WK_EXPECT(size <= source->size - offset, "it is truncated");
  if (source->file < 0) {
    if (size > 0) memcpy(to, source->bytes + offset, size);
    return WK_OK;
  }
  for (int64_t done = 0; done < size;) {
    ssize_t count =
        pread(source->file, (char *)to + done, wk_min(size - done, LARGEST_READ), offset + done);
    if (count < 0 && errno != EINTR) return wk_system_error("cannot read it");
    WK_EXPECT(count != 0, "it was truncated while being read");
    done += wk_max(count, 0);
  }
  return WK_OK;
}
