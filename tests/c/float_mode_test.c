/* Hosts that flush to zero, round another way, or trap. */
#include <fenv.h>
#include <math.h>

#include "base/threads.h"
#include "hosting.h"
#include "wick_lua.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSHING = 0x8040, RAISED_FLAGS = 0x3f };
static uint64_t control_bits(void) { return _mm_getcsr() & ~RAISED_FLAGS; }
static void flush_to_zero(void) { _mm_setcsr(_mm_getcsr() | FLUSHING); }
#elif defined(__aarch64__)
static uint64_t control_bits(void) {
  uint64_t bits;
  __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
static void flush_to_zero(void) {
  __asm__ volatile("msr fpcr, %0" ::"r"(control_bits() | 1 << 24));
}
#else
#define NO_FLUSHING
static uint64_t control_bits(void) { return 0; }
static void flush_to_zero(void) {}
#endif

static void round_up(void) { fesetround(FE_UPWARD); }
static void round_down(void) { fesetround(FE_DOWNWARD); }
static void round_to_zero(void) { fesetround(FE_TOWARDZERO); }
static void trap(void) { feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW); }

static void (*const MODES[])(void) = {flush_to_zero, round_up, round_down, round_to_zero, trap};

static void run_and_keep_mode(lua_State *L, const char *code) {
  uint64_t bits = control_bits();
  int rounding = fegetround(), traps = fegetexcept();
  run(L, code);
  ck_assert(control_bits() == bits && fegetround() == rounding && fegetexcept() == traps);
}

START_TEST(models_give_their_results_and_the_mode_stays) {
  MODES[_i]();
  lua_State *L = new_state(luaopen_wick);
  run_and_keep_mode(L, LOAD_WORK "work.all() assert(not pcall(wick.matmul, {1}, {1, 2}))");
  lua_close(L);
}

#ifndef NO_FLUSHING
static pthread_barrier_t meeting;

/* They meet, so that the caller cannot take both parts. */
static void note_control_bits(void *seen, int part, int parts) {
  (void)parts;
  ((uint64_t *)seen)[part] = control_bits();
  pthread_barrier_wait(&meeting);
}

START_TEST(the_pool_takes_on_the_callers_mode) {
  pthread_barrier_init(&meeting, NULL, 2);
  for (int round = 0; round < 3; round++) {
    uint64_t seen[2];
    fesetenv(FE_DFL_ENV);
    if (round == 1) flush_to_zero();
    wk_parallel(2, note_control_bits, seen);
    ck_assert(seen[0] == control_bits() && seen[1] == control_bits());
  }
}

/* The workers exist before the mode changes, so they cannot have inherited it. */
START_TEST(every_thread_flushes_to_zero_just_when_the_caller_does) {
  lua_State *L = new_state(luaopen_wick);
  run(L, LOAD_WORK
      "work.threads()\n"
      "local x = wick.full({2^20}, 2^-100)\n"
      "local function shrink(t) return (t * 2^-40) * 2^40 end\n"
      "local function aside(t) return wick.Stream('side'):run(shrink, t), shrink(-t) end\n"
      "local program = wick.static.trace(aside, {wick.spec('x', {2^20})}, {passes = false})\n"
      "function survivors()\n"
      "  local results = {shrink(x), program(x), (program:start(x):wait())}\n"
      "  return wick.cat(results):count_nonzero():item()\n"
      "end");
  run(L, "assert(survivors() == 3 * 2^20)");
  flush_to_zero();
  run(L, "assert(survivors() == 0)");
  fesetenv(FE_DFL_ENV);
  run(L, "assert(survivors() == 3 * 2^20)");
  lua_close(L);
}
#endif

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, models_give_their_results_and_the_mode_stays, 0, 1);
#ifndef NO_FLUSHING
  tcase_add_test(tests, the_pool_takes_on_the_callers_mode);
  tcase_add_test(tests, every_thread_flushes_to_zero_just_when_the_caller_does);
#endif
}
