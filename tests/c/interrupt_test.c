/* Interrupts that land inside a kernel. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/threads.h"
#include "graph/execute.h"
#include "lua/bind/state.h"
#include "traced.h"

/* A case gives a function and its arguments. Each is tried in four ways. */
static const char PRELUDE[] =
    "nn, R = wick.nn, wick.randn\n"
    "function D(...) return R(...):double() end\n"
    "function wide(x, ...) return x:expand { ... } end\n"
    "function ints(...) return wick.randint(1, 9, { ... }) end\n"
    "function with(fn, ...) local rest = { ... }\n"
    "  return function(x) return fn(x, table.unpack(rest)) end end\n"
    "function gradient(fn) return function(x, ...) x = x:detach():requires_grad_()\n"
    "  return wick.grad(fn(x, ...):sum(), x) end end\n"
    "function each_way(check, fn, ...) for threads = 1, 2 do wick.set_num_threads(threads)\n"
    "  check(fn, ...) check(wick.compile(fn), ...) end end\n"
    /* A kernel that does not ask ends well and leaves the request standing. */
    "function stops(fn, ...) arm() local ok, message = pcall(fn, ...) local is_left = disarm()\n"
    "  assert(ok or message:find 'interrupted' and not is_left, message) return not ok end\n"
    "function must_stop(fn, ...) assert(stops(fn, ...), 'it ran to its end') end\n"
    "function stop_once(fn, ...) for _ = 1, 500 do wick.manual_seed(1)\n"
    "  if stops(fn, ...) then return end end error 'it never stopped' end\n"
    "function recovers(fn, ...) wick.manual_seed(1) local expected = fn(...)\n"
    "  stop_once(fn, ...) assert(fn(...):equal(expected), 'the next call differs') end\n";

static wk_context *hosted;
static volatile sig_atomic_t was_raised;

/* Waits for a kernel, and raises the request once. */
static void on_tick(int signal_number) {
  (void)signal_number;
  if (!wk_current_watch || was_raised) return;
  was_raised = true;
  wk_context_interrupt(hosted);
}

static void tick_every(int microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static int arm(lua_State *L) {
  (void)L;
  was_raised = false;
  tick_every(200);
  return 0;
}

static int disarm(lua_State *L) {
  tick_every(0);
  lua_pushboolean(L, wk_context_clear_interrupt(hosted));
  return 1;
}

static void run(const char *format, const char *text) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "wick", luaopen_wick, 1);
  hosted = wk_lua_open_state(L)->ctx;
  lua_register(L, "arm", arm);
  lua_register(L, "disarm", disarm);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
  const char *code = lua_pushfstring(L, format, text);
  ck_assert_msg(luaL_dostring(L, PRELUDE) == LUA_OK && luaL_dostring(L, code) == LUA_OK, "%s: %s",
                text, lua_tostring(L, -1));
  lua_close(L);
}

/* Each would take from minutes to years, in little memory. */
static const char *const ENDLESS[] = {
    "wick.matmul, wide(R(1), 64, 2^40), wide(R(1), 2^40, 64)",
    "function(x) return x:matmul(x:t()):relu() end, wide(R(1), 64, 2^40)",
    "wick.matmul, wide(D(1), 64, 2^40), wide(D(1), 2^40, 64)",
    "wick.matmul, wide(ints(1), 64, 2^40), wide(ints(1), 2^40, 64)",
    "wick.matmul, wide(R(1), 2^18, 2, 2^24), wide(R(1), 2^18, 2^24, 2)",
    "with(nn.conv2d, R(1, 1, 1200, 1200), { padding = 1199 }), R(1, 1, 1200, 1200)",
    "with(nn.conv2d, D(1, 1, 600, 600), { padding = 599 }), D(1, 1, 600, 600)",
    "with(nn.max_pool2d, 1001, 1, 500), D(1, 1, 1000, 1000)",
    "with(nn.avg_pool2d, 1501, 1, 750), R(1, 1, 1500, 1500)",
    "function(x) return nn.scaled_dot_product_attention(x, x, x) end, wide(R(1), 1, 1, 2^19, 1)",
    "with(wick.topk, 3), wide(R(1), 2^44)",
    "with(wick.kthvalue, 3), wide(R(2^19), 2^19, 2^19)",
    "wick.sum, wide(R(1), 2^44)",
    "wick.var, wide(D(1), 2^44)",
    "with(wick.amax, 1), wide(R(64), 2^40, 64)",
    "wick.sum, wide(R(64), 2^40, 64)",
    "with(wick.scatter_add, 1, wide(ints(1), 2^44), wide(R(1), 2^44)), R(9)",
};

START_TEST(an_endless_op_stops) { run("each_way(must_stop, %s)", ENDLESS[_i]); }

/* Each takes some milliseconds, nearly all in kernels of its family. */
static const char *const BRIEF[] = {
    "wick.matmul, R(300, 700), R(700, 300)",
    "wick.matmul, R(8, 64):t(), R(8, 20000)",
    "nn.linear, R(4, 200), R(10000, 200)",
    "wick.matmul, R(60, 64, 64), R(60, 64, 64)",
    "with(function(x, w) return x:matmul(w):tanh() end, R(700, 500)), R(200, 700)",
    "wick.matmul, D(60, 64, 64), D(60, 64, 64)",
    "wick.matmul, ints(100, 100), ints(100, 100)",
    "nn.conv2d, R(2, 16, 40, 40), R(32, 16, 7, 7)",
    "nn.conv2d, R(4, 64, 32, 32), R(64, 64, 3, 3)",
    "with(nn.conv2d, R(32, 16, 7, 7)), R(2, 16, 40, 40)",
    "with(nn.conv2d, R(64, 64, 3, 3)), R(4, 64, 32, 32)",
    "with(nn.conv2d, R(16, 1, 15, 15), { groups = 16 }), R(2, 16, 64, 64)",
    "nn.conv_transpose2d, R(2, 16, 40, 40), R(16, 32, 7, 7)",
    "gradient(function(w, x) return nn.conv2d(x, w) end), R(32, 16, 7, 7), R(2, 16, 40, 40)",
    "gradient(function(w, x) return nn.conv2d(x, w) end), R(64, 64, 3, 3), R(4, 64, 32, 32)",
    "gradient(with(nn.max_pool2d, 20, 1)), R(1, 2, 80, 80)",
    "gradient(function(x) return nn.scaled_dot_product_attention(x, x, x) end), R(1, 2, 400, 16)",
    "nn.LSTM(2, 64), R(100, 8, 2)",
    "gradient(nn.GRU(2, 64)), R(100, 8, 2)",
    "wick.argsort, R(100000)",
    "wick.median, R(2, 100000)",
    "wick.unique, ints(70000)",
    "wick.fft.rfft, R(300, 2000)",
    "wick.fft.rfft, R(40009)",
    "wick.linalg.inv, R(400, 16, 16)",
    "with(nn.interpolate, { size = { 1100, 1000 }, mode = 'bicubic' }), R(1, 1, 8, 1000)",
    "wick.sin, wide(R(1), 2^20 + 2^18)",
    "function(x) return (x + 1):sin() end, wide(R(1), 2^20 + 2^18)",
    "function() return R(2^21) end, R(1)",
    "with(wick.multinomial, 100000, true), wick.rand(100)",
    "with(wick.logcumsumexp, 1), R(50000)",
    "with(wick.vision.nms, R(1500), 0.5), R(1500, 4)",
};

START_TEST(a_stopped_call_gives_the_same_bits_next_time) {
  run("each_way(recovers, %s)", BRIEF[_i]);
}

/* A fold that was stopped is computed again, from the capture's present value. */
START_TEST(a_stopped_fold_is_not_kept) {
  run("local w, x = ints(400, 700):float(), ints(2, 400):float()\n"
      "local function fn(x) return x:matmul(w:matmul(w:t())) end\n"
      "local compiled = wick.compile(fn)\n"
      "for _ = 1, 3 do repeat w:copy_(ints(400, 700) %% 2) until stops(compiled, x)\n"
      "  assert(compiled(x):equal(fn(x))) end",
      "");
}

static const char *const WRITES[] = {
    "function(x) x:add_(1) end",
    "function(x) wick.add(x, 1, { out = x }) end",
    "function(x) x:copy_(wide(x[1] + 1, 2^21)) end",
    "function(x) x:scatter_add_(1, places, wide(wick.ones(1), 2^21)) end",
};

START_TEST(a_write_is_made_whole_or_not_at_all) {
  run("local places = wick.ones(2^21):long():cumsum(1)\n"
      "each_way(function(fn, x) for _ = 1, 2 do\n"
      "  local before = x[1]:item() local expected = stops(fn, x) and before or before + 1\n"
      "  assert(x:amin():item() == expected and x:amax():item() == expected) end\n"
      "end, %s, wick.zeros(2^21))",
      WRITES[_i]);
}

/* If the first stream to notice used the request up, the other would never end. */
START_TEST(every_stream_stops) {
  run("must_stop(wick.compile(function(x)\n"
      "  return wick.Stream('a'):run(wick.sum, x) + wick.Stream('b'):run(wick.amax, x) + x:var()\n"
      "end), wide(R(1), 2^44))",
      "");
}

/* ---- From C ---- */

static void *interrupt_soon(void *context) {
  usleep(2000); /* any moment will do, but this one is likely in the kernel */
  wk_context_interrupt(context);
  return NULL;
}

START_TEST(another_thread_stops_a_program) {
  open_context();
  wk_program *endless = trace("return x:expand({ 2^32, 4096 }):sum()", "");
  wk_program *brief = trace("return x + 1", "");
  pthread_t thread;
  float result;
  pthread_create(&thread, NULL, interrupt_soon, ctx);
  ck_assert_int_eq(run_on(ctx, endless, 1, &result), WK_ERR_INTERRUPTED);
  pthread_join(thread, NULL);
  ck_assert(!wk_context_clear_interrupt(ctx) && gives(ctx, brief, 1, 2));

  wk_context_interrupt(ctx);
  ck_assert(wk_context_clear_interrupt(ctx) && gives(ctx, brief, 2, 3));
  wk_program_release(endless);
  wk_program_release(brief);
  close_context();
}

static wk_status stop_and_withdraw(const wk_call *call) {
  (void)call;
  wk_context_interrupt(ctx);
  ck_assert(wk_should_stop() && wk_context_clear_interrupt(ctx) && wk_should_stop());
  return WK_OK;
}

START_TEST(a_kernel_that_has_stopped_fails_though_the_request_is_withdrawn) {
  open_context();
  wk_program *program = trace("return x:neg()", "");
  wk_plan *plan = plan_of(program);
  wk_op spy = *plan->steps.items[0].op;
  spy.kernel = stop_and_withdraw;
  plan->steps.items[0].op = &spy;
  wk_free_run_states(plan);
  float result;
  ck_assert_int_eq(run_on(ctx, program, 1, &result), WK_ERR_INTERRUPTED);
  ck_assert(!wk_should_stop());
  wk_program_release(program);
  close_context();
}

void add_tests(TCase *tests) {
  unsetenv("WICK_GEMM"); /* the sizes suit our own kernels; float64 covers OpenBLAS */
  tcase_add_loop_test(tests, an_endless_op_stops, 0, WK_LENGTH(ENDLESS));
  tcase_add_loop_test(tests, a_stopped_call_gives_the_same_bits_next_time, 0, WK_LENGTH(BRIEF));
  tcase_add_test(tests, a_stopped_fold_is_not_kept);
  tcase_add_loop_test(tests, a_write_is_made_whole_or_not_at_all, 0, WK_LENGTH(WRITES));
  tcase_add_test(tests, every_stream_stops);
  tcase_add_test(tests, another_thread_stops_a_program);
  tcase_add_test(tests, a_kernel_that_has_stopped_fails_though_the_request_is_withdrawn);
}
