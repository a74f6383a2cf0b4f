#include "injection.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

/* The loader allocates before a sanitizer has started. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

fault injected;
_Atomic int64_t heap_blocks, malloc_blocks;
bool has_unnamed_files = true;

/* Lua and the heap make room and ask once more, so for them one failure is two in a row. */
static UNCHECKED bool fails(fault_kind kind) {
  if (injected.kind != kind) return false;
  int64_t past = ++injected.requests - injected.nth;
  bool is_retried = kind == FAULT_LUA || kind == FAULT_ALLOCATOR;
  if (past < 0 || (past > is_retried && !injected.lasts)) return false;
  errno = kind == FAULT_DISK ? ENOSPC : ENOMEM;
  return true;
}

#ifdef __GLIBC__

const bool can_fail_malloc = true;

/* The functions below stand before a sanitizer's if there is one, and else before glibc's. */
#define DECLARE(result, name, parameters)                                                          \
  result __libc_##name parameters;                                                                 \
  __attribute__((weak, visibility("default"))) result __interceptor_##name parameters
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
DECLARE(void *, malloc, (size_t));
DECLARE(void *, calloc, (size_t, size_t));
DECLARE(void *, realloc, (void *, size_t));
DECLARE(void *, memalign, (size_t, size_t));
DECLARE(void, free, (void *));

static UNCHECKED void *counted(void *block) {
  malloc_blocks += block != NULL;
  return block;
}

#pragma GCC visibility push(default)
UNCHECKED void *malloc(size_t size) {
  return fails(FAULT_MALLOC) ? NULL : counted(REAL(malloc)(size));
}
UNCHECKED void *calloc(size_t count, size_t size) {
  return fails(FAULT_MALLOC) ? NULL : counted(REAL(calloc)(count, size));
}
UNCHECKED void *realloc(void *block, size_t size) {
  if (!block) return malloc(size);
  return fails(FAULT_MALLOC) ? NULL : REAL(realloc)(block, size);
}
UNCHECKED void *aligned_alloc(size_t alignment, size_t size) {
  return fails(FAULT_MALLOC) ? NULL : counted(REAL(memalign)(alignment, size));
}
UNCHECKED int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}
UNCHECKED void free(void *block) {
  malloc_blocks -= block != NULL;
  REAL(free)(block);
}
#pragma GCC visibility pop

#else

const bool can_fail_malloc = false;
#define REAL(name) name

#endif

void *allocate_for_lua(void *unused, void *block, size_t old_size, size_t size) {
  (void)unused;
  if (size == 0) {
    REAL(free)(block);
    return NULL;
  }
  bool grows = !block || size > old_size;
  return grows && fails(FAULT_LUA) ? NULL : REAL(realloc)(block, size);
}

void *allocate_for_heap(void *unused, size_t size) {
  (void)unused;
  void *block = fails(FAULT_ALLOCATOR) ? NULL : REAL(malloc)(size);
  heap_blocks += block != NULL;
  return block;
}

void release_for_heap(void *unused, void *block, size_t size) {
  (void)unused, (void)size;
  heap_blocks--;
  REAL(free)(block);
}

/* The linker sends wick's calls of NAME to __wrap_NAME. */

static bool is_disk_full(void) {
  if (fails(FAULT_KILL)) raise(SIGKILL);
  return fails(FAULT_DISK);
}

#define WRAP(result, name, parameters, arguments)                                                  \
  result __real_##name parameters;                                                                 \
  result __wrap_##name parameters { return is_disk_full() ? -1 : __real_##name arguments; }

WRAP(int, fsync, (int file), (file))
WRAP(int, rename, (const char *from, const char *to), (from, to))
WRAP(int, linkat, (int at, const char *from, int to_at, const char *to, int flags),
     (at, from, to_at, to, flags))

/* Short writes put a fault in the middle of the data too. */
ssize_t __real_write(int file, const void *bytes, size_t size);
ssize_t __wrap_write(int file, const void *bytes, size_t size) {
  enum { LONGEST_WRITE = 256 };
  bool is_cut = injected.kind >= FAULT_DISK && size > LONGEST_WRITE;
  return is_disk_full() ? -1 : __real_write(file, bytes, is_cut ? LONGEST_WRITE : size);
}

int __real_close(int file);
int __wrap_close(int file) {
  bool is_full = (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY && is_disk_full();
  int result = __real_close(file);
  if (is_full) errno = ENOSPC;
  return is_full ? -1 : result;
}

static int open_or_fail(const char *path, int flags, va_list rest) {
  bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE, creates = is_unnamed || (flags & O_CREAT);
  if (is_unnamed && !has_unnamed_files) return errno = EOPNOTSUPP, -1;
  if (creates && is_disk_full()) return -1;
  return openat(AT_FDCWD, path, flags, creates ? va_arg(rest, mode_t) : 0);
}

#define WRAP_OPEN(name)                                                                            \
  int __wrap_##name(const char *path, int flags, ...) {                                            \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    int file = open_or_fail(path, flags, rest);                                                    \
    va_end(rest);                                                                                  \
    return file;                                                                                   \
  }

WRAP_OPEN(open)
WRAP_OPEN(open64)
