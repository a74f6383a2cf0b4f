/* wick.cli.system: the system calls that Lua's own library lacks. A function that fails returns
 * nil and a message, as those of `io` do. */
#include <dirent.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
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

/* A group of its own lets the parent end whatever the child starts. */
static void detach(int output) {
  setpgid(0, 0);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  signal(SIGINT, SIG_DFL);
  signal(SIGALRM, SIG_DFL);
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

/* stop(child) ends a child that has not been waited for, and all that it started. */
static int stop_child(lua_State *L) {
  lua_Integer child = luaL_checkinteger(L, 1);
  luaL_argcheck(L, child > 1 && child <= INT_MAX, 1, "not a child");
  kill(-(pid_t)child, SIGKILL);
  return 0;
}

/* wait() gives the id of a child that ended, then "exit" and its status, "signal" and the signal's
 * name, or "timeout". */
static int wait_child(lua_State *L) {
  siginfo_t ended = {0};
  if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT)) return luaL_fileresult(L, 0, "cannot wait");
  /* Until the child is reaped, no other process can take its id. */
  kill(-ended.si_pid, SIGKILL);
  waitpid(ended.si_pid, NULL, 0);
  lua_pushinteger(L, ended.si_pid);
  if (ended.si_code == CLD_EXITED) {
    lua_pushliteral(L, "exit");
    lua_pushinteger(L, ended.si_status);
  } else {
    lua_pushstring(L, ended.si_status == SIGALRM ? "timeout" : "signal");
    lua_pushstring(L, strsignal(ended.si_status));
  }
  return 3;
}

/* limit_time(seconds) ends this process that long from now, even inside C; 0 lifts the limit. */
static int limit_time(lua_State *L) {
  double seconds = luaL_checknumber(L, 1);
  luaL_argcheck(L, seconds >= 0 && seconds <= INT_MAX, 1, "out of range");
  long long microseconds = seconds > 0 && seconds < 1e-6 ? 1 : (long long)(seconds * 1e6);
  struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
  return luaL_fileresult(L, !setitimer(ITIMER_REAL, &timer, NULL), NULL);
}

int wk_open_system(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"fork", fork_child}, {"is_terminal", is_terminal},
      {"kind", kind},       {"limit_time", limit_time},
      {"list", list},       {"process_id", process_id},
      {"resolve", resolve}, {"setenv", set_variable},
      {"stop", stop_child}, {"wait", wait_child},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  return 1;
}
