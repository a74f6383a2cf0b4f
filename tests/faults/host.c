/* Usage: fault_host SCRIPT [ARG...]
 * A host in which requests can be made to fail. The script gets a table of the functions below, and
 * the arguments. */
#include <dirent.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/context.h"
#include "injection.h"
#include "wick_lua.h"

enum { KIND_AT = 1, NTH_AT, LASTS_AT, WORK_AT, JUDGE_AT };
enum { DESCRIPTORS_SEEN = 64, SECONDS_TO_HANG = 100 };

/* What a trial's process leaves for its parent. */
static struct report {
  int64_t requests, heap_blocks, malloc_blocks, descriptors, mappings;
  bool is_sound;
  size_t length;
  char verdict[1 << 20];
} * report;

static int count_descriptors(void) {
  int count = 0;
  for (int file = 0; file < DESCRIPTORS_SEEN; file++) count += fcntl(file, F_GETFD) >= 0;
  return count;
}

static int count_mapped_fixtures(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  if (!maps) return 0;
  int count = 0;
  for (char line[4096]; fgets(line, sizeof line, maps);) count += !!strstr(line, "/fixtures/");
  fclose(maps);
  return count;
}

static int call_with_fault(lua_State *L, fault_kind kind) {
  int64_t nth = lua_tointeger(L, NTH_AT);
  wk_heap *heap = NULL;
  if (kind == FAULT_HEAP || kind == FAULT_ALLOCATOR) heap = wk_lua_get_context(L)->heap;
  if (kind == FAULT_HEAP) wk_heap_fail_at(heap, nth);
  if (kind == FAULT_ALLOCATOR) wk_heap_set_ceiling(heap, 0); /* drops the blocks that it keeps */
  lua_pushvalue(L, WORK_AT);
  injected = (fault){.kind = kind, .nth = nth, .lasts = lua_toboolean(L, LASTS_AT)};
  int status = lua_pcall(L, 0, 1, 0);
  injected.kind = FAULT_NONE;
  report->requests = kind == FAULT_HEAP ? nth - wk_heap_fail_at(heap, 0) : injected.requests;
  return status;
}

static _Noreturn void run_trial(lua_State *L, fault_kind kind) {
  alarm(SECONDS_TO_HANG);
  lua_pushboolean(L, call_with_fault(L, kind) == LUA_OK);
  lua_insert(L, -2);
  report->is_sound = lua_pcall(L, 2, 1, 0) == LUA_OK;
  const char *verdict = luaL_tolstring(L, -1, &report->length);
  report->length = wk_min(report->length, sizeof report->verdict);
  memcpy(report->verdict, verdict, report->length);
  lua_close(L);
  report->heap_blocks = heap_blocks;
  report->malloc_blocks = malloc_blocks;
  report->descriptors = count_descriptors();
  report->mappings = count_mapped_fixtures();
  _exit(0);
}

static void set_count(lua_State *L, const char *name, int64_t count) {
  lua_pushinteger(L, count);
  lua_setfield(L, -2, name);
}

/* trial(kind, nth, lasts, work, judge) calls `judge(pcall(work))` in a copy of this process, with
 * the fault in `work` alone. It gives the wait `status`, the `requests` of that kind, whether the
 * judge returned (`is_sound`), its `verdict` or error, and what was held after lua_close. */
static int trial(lua_State *L) {
  static const char *const KINDS[] = {"none",   "heap", "allocator", "lua",
                                      "malloc", "disk", "kill",      NULL};
  fault_kind kind = luaL_checkoption(L, KIND_AT, NULL, KINDS);
  lua_settop(L, JUDGE_AT);
  memset(report, 0, offsetof(struct report, verdict));
  int64_t blocks_before = malloc_blocks;
  pid_t child = fork();
  if (child == 0) run_trial(L, kind);
  int status;
  if (child < 0 || waitpid(child, &status, 0) != child) return luaL_error(L, "cannot fork");
  lua_newtable(L);
  set_count(L, "status", status);
  set_count(L, "requests", report->requests);
  set_count(L, "heap_blocks", report->heap_blocks);
  set_count(L, "malloc_blocks", report->malloc_blocks - blocks_before);
  set_count(L, "descriptors", report->descriptors);
  set_count(L, "mappings", report->mappings);
  lua_pushboolean(L, report->is_sound);
  lua_setfield(L, -2, "is_sound");
  lua_pushlstring(L, report->verdict, report->length);
  lua_setfield(L, -2, "verdict");
  return 1;
}

/* list(folder) gives the names in it. */
static int list(lua_State *L) {
  DIR *folder = opendir(luaL_checkstring(L, 1));
  luaL_argcheck(L, folder, 1, "cannot be listed");
  lua_newtable(L);
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (entry->d_name[strspn(entry->d_name, ".")] == '\0') continue;
    lua_pushstring(L, entry->d_name);
    lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
  }
  closedir(folder);
  return 1;
}

static int offers_unnamed_files(lua_State *L) {
  int file = open(luaL_checkstring(L, 1), O_WRONLY | O_TMPFILE, 0600);
  lua_pushboolean(L, file >= 0 && close(file) == 0);
  return 1;
}

static int forbid_unnamed_files(lua_State *L) {
  (void)L;
  has_unnamed_files = false;
  return 0;
}

static int run_script(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"trial", trial},
                                       {"list", list},
                                       {"offers_unnamed_files", offers_unnamed_files},
                                       {"forbid_unnamed_files", forbid_unnamed_files},
                                       {NULL, NULL}};
  char **words = lua_touserdata(L, 1);
  luaL_openlibs(L);
  wk_lua_set_allocator(L, &(wk_allocator){allocate_for_heap, release_for_heap, NULL});
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_wick);
  lua_setfield(L, -2, "wick");
  if (luaL_loadfile(L, *words) != LUA_OK) return lua_error(L);
  int script = lua_gettop(L);
  luaL_newlib(L, FUNCTIONS);
  lua_pushboolean(L, can_fail_malloc);
  lua_setfield(L, -2, "can_fail_malloc");
  while (*++words) lua_pushstring(L, *words);
  lua_call(L, lua_gettop(L) - script, 0);
  return 0;
}

int main(int count, char **words) {
  report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (count < 2 || report == MAP_FAILED) return 2;
  lua_State *L = lua_newstate(allocate_for_lua, NULL);
  lua_pushcfunction(L, run_script);
  lua_pushlightuserdata(L, words + 1);
  int status = lua_pcall(L, 1, 0, 0);
  if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  return status != LUA_OK;
}
