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

/* Every result as bytes, eagerly and compiled. They include infinities and NaNs. */
static const char RESULTS[] = LOAD_WORK
    "wick.set_num_threads(3)\n"
    "local x = wick.cat{wick.linspace(-100, 100, 2^16 + 1), wick.tensor{0.5, 2.5, 1e38}}\n"
    "local ops = {wick.round, wick.exp, wick.log, wick.sin, wick.tanh, wick.erf, wick.sqrt,\n"
    "  wick.reciprocal, wick.sum, function(t) return t:half() end,\n"
    "  function(t) return t:softmax(1) end,\n"
    "  function(t) wick.manual_seed(1) return wick.no_grad(wick.randn_like, t) end,\n"
    "  function(t) t = t:detach():requires_grad_() return wick.grad(t:log():sum(), t) end}\n"
    "function results()\n"
    "  local all = {}\n"
    "  for i, op in ipairs(ops) do\n"
    "    all[i] = op(x):tobytes() .. op(x:double()):tobytes()\n"
    "    if i < 12 then all[i] = all[i] .. wick.compile(op)(x):tobytes() end\n"
    "  end\n"
    "  return all\n"
    "end\n"
    "usual, numbers = results(), {0.1, 1 / 3, 2 / 3, 1e-300, 123.456}";

START_TEST(rounding_and_traps_change_no_bit) {
  lua_State *L = new_state(luaopen_wick);
  run(L, RESULTS);
  MODES[_i]();
  run_and_keep_mode(
      L, "for i, bytes in ipairs(results()) do assert(bytes == usual[i], 'op ' .. i) end\n"
         "assert(table.concat(wick.round{0.5, 1.5, -2.75}:long():totable()) == '02-3')\n"
         "for i, number in ipairs(wick.io.loads(wick.io.dumps(numbers))) do\n"
         "  assert(number == numbers[i], 'number ' .. i)\n"
         "end");
  lua_close(L);
}

START_TEST(a_host_that_traps_gets_an_infinity_from_c) {
  float data[] = {0, -1};
  wk_context *ctx;
  wk_tensor *x, *y;
  ASSERT_OK(wk_context_new(&ctx));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){2}, data, NULL, NULL, &x));
  trap();
  ASSERT_OK(wk_run_op(ctx, "log", &(wk_value){.kind = WK_TENSOR, .tensor = x}, 1, &y, &(int){1}));
  fesetenv(FE_DFL_ENV);
  const float *logs = wk_tensor_data(y);
  ck_assert(logs[0] == -INFINITY && isnan(logs[1]));
  wk_tensor_release(y);
  wk_tensor_release(x);
  wk_context_free(ctx);
}

void add_tests(TCase *tests) {
  /* Not with traps, which Lua's own arithmetic sets off. */
  tcase_add_loop_test(tests, models_give_their_results_and_the_mode_stays, 0, 4);
#ifndef NO_FLUSHING
  tcase_add_test(tests, the_pool_takes_on_the_callers_mode);
  tcase_add_test(tests, every_thread_flushes_to_zero_just_when_the_caller_does);
#endif
  tcase_add_loop_test(tests, rounding_and_traps_change_no_bit, 1, 5);
  tcase_add_test(tests, a_host_that_traps_gets_an_infinity_from_c);
}
