/* wick.cli.system: the system calls that Lua's own library lacks. A function that fails returns
 * nil and a message, as those of `io` do. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "lua/cli/cli.h"

static int check_descriptor(lua_State *L, int index) {
  const luaL_Stream *stream = luaL_checkudata(L, index, LUA_FILEHANDLE);
  return stream->closef ? fileno(stream->f) : -1;
}

/* is_terminal(file) */
static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(check_descriptor(L, 1)));
  return 1;
}

/* kind(path) gives "folder", "file" or "other", and whether the path is a link to that. */
static int kind(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  struct stat target, entry;
  if (stat(path, &target) || lstat(path, &entry)) return luaL_fileresult(L, 0, path);
  lua_pushstring(L, S_ISDIR(target.st_mode)   ? "folder"
                    : S_ISREG(target.st_mode) ? "file"
                                              : "other");
  lua_pushboolean(L, S_ISLNK(entry.st_mode));
  return 2;
}

/* list(folder) gives the names in it, in no order. */
static int list(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  lua_newtable(L);
  DIR *folder = opendir(path);
  if (!folder) return luaL_fileresult(L, 0, path);
  lua_Integer count = 0;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    lua_pushstring(L, entry->d_name);
    lua_rawseti(L, -2, ++count);
  }
  closedir(folder);
  return 1;
}

/* resolve(path) gives the absolute path, without links. */
static int resolve(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  char resolved[PATH_MAX];
  if (!realpath(path, resolved)) return luaL_fileresult(L, 0, path);
  lua_pushstring(L, resolved);
  return 1;
}

/* setenv(name, value) */
static int set_variable(lua_State *L) {
  return luaL_fileresult(L, !setenv(luaL_checkstring(L, 1), luaL_checkstring(L, 2), 1), NULL);
}

static int process_id(lua_State *L) {
  lua_pushinteger(L, getpid());
  return 1;
}

/* processors() gives how many this process may use. */
static int processors(lua_State *L) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  lua_pushinteger(L, count > 0 ? count : 1);
  return 1;
}

/* contents(file) gives all of it, and leaves alone the position, which a child may share. */
static int contents(lua_State *L) {
  int descriptor = check_descriptor(L, 1);
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  for (;;) {
    char *room = luaL_prepbuffsize(&text, BUFSIZ);
    ssize_t count = pread(descriptor, room, BUFSIZ, (off_t)luaL_bufflen(&text));
    if (count < 0) return luaL_fileresult(L, 0, "cannot read");
    if (count == 0) break;
    luaL_addsize(&text, count);
  }
  luaL_pushresult(&text);
  return 1;
}

static int call_without_self(lua_State *L) {
  lua_remove(L, 1);
  return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

/* as_call_metamethod(fn) gives a __call that is one of Lua's own C functions, in the same frame. */
static int as_call_metamethod(lua_State *L) {
  luaL_argexpected(L, lua_iscfunction(L, 1) && !lua_getupvalue(L, 1, 1), 1, "plain C function");
  lua_settop(L, 1);
  lua_pushcclosure(L, call_without_self, 1);
  return 1;
}

static const int WATCHED[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
enum { WATCHED_COUNT = sizeof WATCHED / sizeof *WATCHED };
static struct sigaction unwatched[WATCHED_COUNT];
static volatile sig_atomic_t stop_signal;

static void note_signal(int number) {
  if (number != SIGCHLD) stop_signal = number;
}

static void adopt_orphans(int wanted) {
#ifdef __linux__
  prctl(PR_SET_CHILD_SUBREAPER, wanted);
#endif
  (void)wanted;
}

static void restore_signals(void) {
  for (int i = 0; i < WATCHED_COUNT; i++) sigaction(WATCHED[i], &unwatched[i], NULL);
}

/* supervise() comes before fork and wait. It puts off the signals that would end this process, so
 * that it can end its children first. */
static int supervise(lua_State *L) {
  (void)L;
  stop_signal = 0;
  adopt_orphans(1);
  for (int i = 0; i < WATCHED_COUNT; i++) {
    bool is_child = WATCHED[i] == SIGCHLD;
    struct sigaction note = {.sa_handler = note_signal, .sa_flags = is_child ? SA_RESTART : 0};
    sigaction(WATCHED[i], NULL, &unwatched[i]);
    if (is_child || unwatched[i].sa_handler != SIG_IGN) sigaction(WATCHED[i], &note, NULL);
  }
  return 0;
}

/* release() undoes that. A signal that was put off now has its effect, unless it was Ctrl-C. */
static int release(lua_State *L) {
  (void)L;
  adopt_orphans(0);
  restore_signals();
  if (stop_signal && stop_signal != SIGINT) raise(stop_signal);
  return 0;
}

/* is_interrupted() tells whether a signal has been put off. */
static int is_interrupted(lua_State *L) {
  lua_pushboolean(L, stop_signal);
  return 1;
}

/* A group of its own lets the parent end whatever the child starts. */
static void detach(int output) {
  setpgid(0, 0);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  restore_signals();
  signal(SIGINT, SIG_DFL);
  signal(SIGCHLD, SIG_DFL);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  int nothing = open("/dev/null", O_RDONLY);
  if (nothing <= STDIN_FILENO) return;
  dup2(nothing, STDIN_FILENO);
  close(nothing);
}

/* fork(output) gives the child's id, and 0 in the child, which has no input and prints to the file
 * `output`. */
static int fork_child(lua_State *L) {
  int output = check_descriptor(L, 1);
  fflush(NULL);
  pid_t child = fork();
  if (child < 0) return luaL_fileresult(L, 0, "cannot start a process");
  if (child == 0)
    detach(output);
  else
    setpgid(child, child);
  lua_pushinteger(L, child);
  return 1;
}

static pid_t check_child(lua_State *L) {
  lua_Integer child = luaL_checkinteger(L, 1);
  luaL_argcheck(L, child > 1 && child <= INT_MAX, 1, "not a child");
  return (pid_t)child;
}

/* stop(child) ends a child that has not been reaped, and its group. Until then, no other process
 * can take its id. */
static int stop_child(lua_State *L) {
  pid_t child = check_child(L);
  kill(-child, SIGKILL);
  kill(child, SIGKILL);
  return 0;
}

/* reap(child) waits for it, and gives "exit" and its status, or "signal" and the signal's name. */
static int reap_child(lua_State *L) {
  pid_t child = check_child(L);
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR) return luaL_fileresult(L, 0, "cannot wait");
  lua_pushstring(L, WIFEXITED(status) ? "exit" : "signal");
  if (WIFEXITED(status))
    lua_pushinteger(L, WEXITSTATUS(status));
  else
    lua_pushstring(L, strsignal(WTERMSIG(status)));
  return 2;
}

static pid_t ended_child(void) {
  siginfo_t ended = {0};
  return waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | WNOHANG) ? 0 : ended.si_pid;
}

/* wait(seconds) gives the id of a child that has ended, or nothing after that time or a signal. */
static int wait_child(lua_State *L) {
  double seconds = luaL_checknumber(L, 1);
  luaL_argcheck(L, seconds >= 0 && seconds <= INT_MAX, 1, "out of range");
  struct timespec most = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
  /* Signals wait until pselect, or one that came just before it would be slept through. */
  sigset_t watched, before, asleep;
  sigemptyset(&watched);
  for (int i = 0; i < WATCHED_COUNT; i++) sigaddset(&watched, WATCHED[i]);
  sigprocmask(SIG_BLOCK, &watched, &before);
  asleep = before;
  sigdelset(&asleep, SIGCHLD);
  if (!ended_child() && !stop_signal) pselect(0, NULL, NULL, NULL, &most, &asleep);
  sigprocmask(SIG_SETMASK, &before, NULL);
  pid_t child = ended_child();
  lua_pushinteger(L, child);
  return child != 0;
}

int wk_open_system(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"as_call_metamethod", as_call_metamethod},
      {"contents", contents},
      {"fork", fork_child},
      {"is_interrupted", is_interrupted},
      {"is_terminal", is_terminal},
      {"kind", kind},
      {"list", list},
      {"process_id", process_id},
      {"processors", processors},
      {"reap", reap_child},
      {"release", release},
      {"resolve", resolve},
      {"setenv", set_variable},
      {"stop", stop_child},
      {"supervise", supervise},
      {"wait", wait_child},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  return 1;
}
