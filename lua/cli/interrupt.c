/* The signal handler sets the core's flag, which kernels poll, and a hook on the running coroutine.
 * Whichever clears the flag raises the error, so there is exactly one. The hook then stays a while,
 * to see whether a loop swallows that error and tries again. */
#include "lua/cli/interrupt.h"

#include <lauxlib.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lua/bind/state.h"

enum { IDLE, ASKED, RAISED };
enum { MOST_CATCHES = 16, PLACE_LEVELS = 8, MOST_WATCHED_EVENTS = 1000000, PAUSE_MS = 1000 };

static const char WARNING[] =
    "\nwick: this call cannot be stopped, and Ctrl-C takes effect when it returns.\n"
    "To end wick and lose the session, wait a second and press Ctrl-C again.\n";

static lua_State *main_thread, *volatile running;
static atomic_bool *core_flag;
static volatile sig_atomic_t stage, has_warned, was_interrupted;
static bool guards_session;

static lua_CFunction stock_pcall, stock_xpcall;
/* The calls that caught the error. A line can hold several, so it must also have been run anew. */
static struct {
  uintptr_t place;
  bool is_repeated;
} catches[MOST_CATCHES];
static int catch_count, watched_events;

static void on_event(lua_State *L, lua_Debug *event);
static int resume(lua_State *L);

/* Setting a hook is the one thing that Lua allows in a signal handler. */
static void set_hook(lua_State *L, int for_stage) {
  int mask = LUA_MASKCALL | LUA_MASKRET | (for_stage == ASKED ? LUA_MASKCOUNT : LUA_MASKLINE);
  lua_sethook(L, on_event, for_stage == IDLE ? 0 : mask, 1);
}

static void raise_interrupt(lua_State *L) {
  lua_pushliteral(L, "interrupted!");
  lua_error(L);
}

/* A hash of the line that is running at a level of the stack, and of those that led to it. */
static uintptr_t place_at(lua_State *L, int level) {
  uintptr_t place = 0;
  lua_Debug frame;
  for (int i = 0; i < PLACE_LEVELS && lua_getstack(L, level + i, &frame); i++) {
    lua_getinfo(L, "Sl", &frame);
    place = (place * 31 + (uintptr_t)frame.source) * 1000003 + (uintptr_t)frame.currentline;
  }
  return place;
}

/* Whether a protected call is returning our error, or what a message handler made of it. */
static bool returns_interrupt(lua_State *L, const lua_Debug *event) {
  if (event->ntransfer != 2 || !lua_getlocal(L, event, event->ftransfer)) return false;
  if (lua_toboolean(L, -1) || !lua_getlocal(L, event, event->ftransfer + 1)) return false;
  return lua_type(L, -1) != LUA_TSTRING || strstr(lua_tostring(L, -1), "interrupted");
}

static void watch_for_retry(lua_State *L, lua_Debug *event) {
  if (event->event == LUA_HOOKLINE) {
    uintptr_t place = catch_count > 0 ? place_at(L, 0) : 0;
    for (int i = 0; i < catch_count; i++) catches[i].is_repeated |= catches[i].place == place;
    return;
  }
  lua_getinfo(L, "fr", event);
  lua_CFunction called = lua_tocfunction(L, -1);
  if (called != stock_pcall && called != stock_xpcall && called != resume) return;
  uintptr_t place = place_at(L, 1);
  if (event->event == LUA_HOOKRET) {
    if (catch_count == MOST_CATCHES || !returns_interrupt(L, event)) return;
    catches[catch_count].place = place;
    catches[catch_count++].is_repeated = false;
    return;
  }
  for (int i = 0; i < catch_count; i++)
    if (catches[i].is_repeated && catches[i].place == place) raise_interrupt(L);
}

static void on_event(lua_State *L, lua_Debug *event) {
  if (stage == ASKED) {
    set_hook(L, RAISED);
    set_hook(main_thread, RAISED);
    catch_count = watched_events = 0;
    stage = RAISED;
    if (atomic_exchange(core_flag, false)) raise_interrupt(L);
  }
  if (stage == IDLE || watched_events == MOST_WATCHED_EVENTS) {
    set_hook(L, IDLE);
  } else if (event->event != LUA_HOOKCOUNT) {
    watched_events++;
    watch_for_retry(L, event);
  }
}

/* Keys that are pressed in a flurry were not pressed by someone who has read the warning. */
static bool comes_after_a_pause(void) {
  static int64_t last_ms;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  int64_t before_ms = last_ms;
  last_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
  return last_ms - before_ms >= PAUSE_MS;
}

static void on_signal(int number) {
  bool is_deliberate = comes_after_a_pause();
  if (stage != ASKED) {
    has_warned = false;
  } else if (!has_warned) {
    has_warned = write(STDERR_FILENO, WARNING, sizeof WARNING - 1) > 0;
  } else if (is_deliberate) {
    signal(number, SIG_DFL);
    raise(number);
  }
  stage = ASKED;
  was_interrupted = true;
  atomic_store(core_flag, true);
  set_hook(main_thread, ASKED);
  set_hook(running, ASKED);
}

int wk_call_interruptibly(lua_State *L, int argument_count, int handler) {
  struct sigaction catch = {.sa_handler = on_signal}, before;
  if (!guards_session) catch.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &catch, &before);
  int status = lua_pcall(L, argument_count, LUA_MULTRET, handler);
  sigaction(SIGINT, &before, NULL);
  stage = IDLE;
  atomic_store(core_flag, false);
  if (lua_gethook(L) == on_event) set_hook(L, IDLE);
  return status;
}

void wk_guard_session(void) {
  guards_session = true;
  signal(SIGINT, SIG_IGN);
}

bool wk_take_interrupted(void) {
  bool was = was_interrupted;
  was_interrupted = false;
  return was;
}

/* Hooks belong to one coroutine, and Lua does not tell which is running. So coroutine.resume and
 * coroutine.wrap are replaced by ones that keep track. */

static lua_CFunction stock_resume, stock_close;

static void switch_to(lua_State *thread) {
  running = thread;
  if (stage != IDLE) set_hook(thread, stage);
}

static int resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  switch_to(lua_tothread(L, 1));
  int count = stock_resume(L); /* which returns the coroutine's errors */
  switch_to(L);
  return count;
}

static int resume_wrapped(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  int count = resume(L);
  if (lua_toboolean(L, -count)) return count - 1;
  if (lua_status(lua_tothread(L, 1)) > LUA_YIELD) stock_close(L);
  if (lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

static int wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_State *thread = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, thread, 1);
  lua_pushcclosure(L, resume_wrapped, 1);
  return 1;
}

static lua_CFunction function_in(lua_State *L, const char *table, const char *name) {
  lua_getglobal(L, table);
  lua_getfield(L, -1, name);
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_pop(L, 2);
  return function;
}

void wk_prepare_interrupts(lua_State *L) {
  running = main_thread = L;
  core_flag = &wk_lua_open_state(L)->ctx->interrupted;
  stock_pcall = function_in(L, LUA_GNAME, "pcall");
  stock_xpcall = function_in(L, LUA_GNAME, "xpcall");
  stock_resume = function_in(L, "coroutine", "resume");
  stock_close = function_in(L, "coroutine", "close");
  lua_getglobal(L, "coroutine");
  luaL_setfuncs(L, (const luaL_Reg[]){{"resume", resume}, {"wrap", wrap}, {NULL, NULL}}, 0);
  lua_pop(L, 1);
}
