#include "io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "io/messages.h"
#include "io/signals.h"

enum { MOST_LINKS = 40, MOST_NAMES_TRIED = 10000, LARGEST_WRITE = 1 << 30 };

/* Up to and including the last slash. */
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

static wk_status refuse(int error) {
  errno = error;
  return wk_system_error("cannot write it");
}

/* Links such as /dev/stdout lead through /proc to a file that is already open. */
static bool names_open_file(const struct stat *link) {
  struct stat proc;
  return lstat("/proc/self", &proc) == 0 && proc.st_dev == link->st_dev;
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static wk_status follow_links(char *path, bool *already_open) {
  for (int i = 0; i < MOST_LINKS; i++) {
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISLNK(info.st_mode)) return WK_OK;
    *already_open = names_open_file(&info);
    if (*already_open) return WK_OK;
    char next[PATH_MAX];
    ssize_t length = readlink(path, next, sizeof next);
    if (length <= 0) return refuse(errno);
    int kept = next[0] == '/' ? 0 : folder_length(path);
    if (kept + length >= PATH_MAX) return refuse(ENAMETOOLONG);
    memcpy(path + kept, next, length);
    path[kept + length] = '\0';
  }
  return refuse(ELOOP);
}

static wk_status open_in_place(wk_sink *sink) {
  /* Without O_NONBLOCK, opening a pipe would wait for a reader. */
  sink->file = open(sink->target, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (sink->file < 0 && errno == ENXIO)
    return wk_fail(WK_ERR_IO, "cannot write it: it is a socket, or a pipe that nothing reads");
  if (sink->file < 0) return refuse(errno);
  fcntl(sink->file, F_SETFL, O_APPEND);
  return WK_OK;
}

static bool has_name(int file, const char *path) {
  struct stat held, named;
  return fstat(file, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

/* A writer locks its temporary file, so one without a lock is from a process that was killed. */
static void remove_if_abandoned(const char *path) {
  struct stat info;
  if (lstat(path, &info) != 0 || !S_ISREG(info.st_mode)) return;
  int file = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  if (flock(file, LOCK_EX | LOCK_NB) == 0 && has_name(file, path)) unlink(path);
  close(file);
}

/* Every save tries the same names, and so clears away what was abandoned. They differ between
 * machines, which may share a folder but not their locks. `take` fails with EEXIST to go on. */
static bool take_a_name(wk_sink *sink, bool (*take)(wk_sink *sink, const char *name)) {
  struct utsname machine = {0};
  uname(&machine);
  unsigned long mark = crc32(0, (const Bytef *)machine.nodename, strlen(machine.nodename));
  for (int i = 0; i < MOST_NAMES_TRIED; i++) {
    char name[PATH_MAX];
    if (snprintf(name, sizeof name, "%.*s.wick-%08lx-%d.tmp", folder_length(sink->target),
                 sink->target, mark, i) >= PATH_MAX) {
      errno = ENAMETOOLONG;
      return false;
    }
    remove_if_abandoned(name);
    if (take(sink, name)) {
      strcpy(sink->temporary, name);
      return true;
    }
    if (errno != EEXIST) break;
  }
  return false;
}

static bool create_as(wk_sink *sink, const char *name) {
  sink->file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, sink->mode);
  if (sink->file < 0) return false;
  /* Until it is locked, another writer may take it for abandoned. Some file systems have no locks.
   */
  bool is_taken = flock(sink->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_taken && has_name(sink->file, name)) return true;
  close(sink->file);
  sink->file = -1;
  errno = EEXIST;
  return false;
}

static bool link_as(wk_sink *sink, const char *name) {
  return linkat(AT_FDCWD, sink->temporary, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static int open_folder_of(const char *path, int flags, mode_t mode) {
  char name[PATH_MAX + 1];
  snprintf(name, sizeof name, "%.*s.", folder_length(path), path);
  return open(name, flags | O_CLOEXEC, mode);
}

/* A file without a name goes with its process. Not every file system has them. */
static bool create_unnamed(wk_sink *sink) {
#ifdef O_TMPFILE
  int file = open_folder_of(sink->target, O_WRONLY | O_TMPFILE, sink->mode);
  if (file < 0) return false;
  flock(file, LOCK_EX | LOCK_NB);
  snprintf(sink->temporary, PATH_MAX, "/proc/self/fd/%d", file);
  sink->is_unnamed = access(sink->temporary, F_OK) == 0;
  if (sink->is_unnamed)
    sink->file = file;
  else
    close(file);
#endif
  return sink->is_unnamed;
}

static wk_status create_temporary(wk_sink *sink, int64_t size, mode_t mode) {
  sink->mode = mode;
  if ((size > 0 && create_unnamed(sink)) || take_a_name(sink, create_as)) return WK_OK;
  if (errno == ENAMETOOLONG) return refuse(errno);
  if (errno == ENOENT) return wk_fail(WK_ERR_IO, "cannot write it: its folder does not exist");
  return wk_system_error("cannot create a file in its folder");
}

static wk_status open_replacement(wk_sink *sink, int64_t size, const struct stat *old) {
  /* Renaming would get round a file's own protection. */
  if (faccessat(AT_FDCWD, sink->target, W_OK, AT_EACCESS) != 0) return refuse(errno);
  WK_TRY(create_temporary(sink, size, S_IRUSR | S_IWUSR));
  /* Only root may give a file away. Another group must not inherit the old one's rights. */
  bool same_group = fchown(sink->file, old->st_uid, old->st_gid) == 0 ||
                    fchown(sink->file, (uid_t)-1, old->st_gid) == 0;
  /* This fails on file systems that have no permissions, which is harmless. */
  fchmod(sink->file, old->st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : 0)));
  return WK_OK;
}

wk_status wk_sink_open(wk_heap *heap, const char *path, int64_t size, wk_sink *sink) {
  *sink = (wk_sink){.file = -1};
  if (!path) {
    sink->bytes = wk_alloc(heap, size);
    return sink->bytes ? WK_OK : WK_ERR_MEMORY;
  }
  if (snprintf(sink->target, PATH_MAX, "%s", path) >= PATH_MAX) return refuse(ENAMETOOLONG);
  bool already_open = false;
  WK_TRY(follow_links(sink->target, &already_open));
  struct stat old;
  if (stat(sink->target, &old) != 0)
    return errno == ENOENT ? create_temporary(sink, size, 0666) : refuse(errno);
  if (S_ISDIR(old.st_mode)) return wk_fail(WK_ERR_IO, "it is a folder, not a file");
  return already_open || !S_ISREG(old.st_mode) ? open_in_place(sink)
                                               : open_replacement(sink, size, &old);
}

static ssize_t write_without_signals(int file, const void *bytes, size_t size) {
  sigset_t before = wk_hold_write_signals();
  ssize_t count = write(file, bytes, size);
  wk_drop_write_signals(&before, count != (ssize_t)size);
  return count;
}

wk_status wk_sink_write(wk_sink *sink, const void *bytes, int64_t size) {
  if (sink->bytes && size > 0) memcpy(sink->bytes + sink->size, bytes, size);
  for (int64_t done = 0; !sink->bytes && done < size;) {
    ssize_t count = write_without_signals(sink->file, (const char *)bytes + done,
                                          wk_min(size - done, LARGEST_WRITE));
    if (count == 0) return refuse(ENOSPC);
    if (count < 0 && errno != EINTR) return refuse(errno);
    done += wk_max(count, 0);
  }
  sink->size += size;
  return WK_OK;
}

/* Makes the new name last. The file is in place by now, so a folder that refuses is no failure. */
static void sync_folder(const char *path) {
  int folder = open_folder_of(path, O_RDONLY | O_DIRECTORY, 0);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

static wk_status replace_target(wk_sink *sink) {
  if (fsync(sink->file) != 0 && errno != EINVAL) return refuse(errno);
  /* Some file systems report a full disk only at a close. Closing a copy keeps the lock. */
  int copy = fcntl(sink->file, F_DUPFD_CLOEXEC, 0);
  if (copy >= 0 && close(copy) != 0) return refuse(errno);
  if (sink->is_unnamed && !take_a_name(sink, link_as))
    return wk_system_error("cannot create a file in its folder");
  if (!has_name(sink->file, sink->temporary))
    return wk_fail(WK_ERR_IO, "cannot write it: its temporary file was removed");
  return rename(sink->temporary, sink->target) == 0 ? WK_OK : wk_system_error("cannot replace it");
}

wk_status wk_sink_close(wk_sink *sink, wk_status status) {
  if (sink->file < 0) {
    if (status == WK_OK) return WK_OK;
    wk_free(sink->bytes);
    sink->bytes = NULL;
    return status;
  }
  if (!sink->temporary[0])
    return close(sink->file) != 0 && status == WK_OK ? refuse(errno) : status;
  if (status == WK_OK) status = replace_target(sink);
  if (status != WK_OK && has_name(sink->file, sink->temporary)) unlink(sink->temporary);
  close(sink->file);
  if (status == WK_OK) sync_folder(sink->target);
  return status;
}
