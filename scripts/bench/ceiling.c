/* The most that this machine can do, as a rate per second.
 * Usage: ceiling THREADS SECONDS [BYTES]
 * With BYTES it reads that much memory over and over, and otherwise it multiplies and adds. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Enough independent sums to fill the pipelines, and few enough for 16 registers. */
enum { SUMS = 12, READS = 4, STEPS = 1 << 16, MOST_THREADS = 256, PAGE = 4096 };
enum { LEAST_BYTES_PER_ROUND = 4 << 20 };

/* Each gives the FLOPs or bytes that it got through. */
typedef double loop(const char *data, size_t bytes);

#define DEFINE_LOOPS(name, width, attributes)                                                      \
  typedef float name##_floats __attribute__((vector_size(width)));                                 \
  typedef int32_t name##_bits __attribute__((vector_size(width)));                                 \
  attributes static double name##_multiply(const char *data, size_t bytes) {                       \
    (void)data, (void)bytes;                                                                       \
    volatile name##_floats opaque = (name##_floats){0} + 0.5F;                                     \
    name##_floats sums[SUMS], half = opaque;                                                       \
    _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++) sums[i] = opaque;                      \
    for (int step = 0; step < STEPS; step++) {                                                     \
      _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * half + half;     \
    }                                                                                              \
    _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++) opaque = sums[i];                      \
    return 2.0 * STEPS * SUMS * (width) / sizeof(float);                                           \
  }                                                                                                \
  attributes static double name##_read(const char *data, size_t bytes) {                           \
    volatile name##_bits opaque = {0};                                                             \
    name##_bits sum = opaque;                                                                      \
    const name##_bits *at = (const name##_bits *)data, *end = at + bytes / (width);                \
    for (; at < end; at += READS) sum ^= (at[0] ^ at[1]) ^ (at[2] ^ at[3]);                        \
    opaque = sum;                                                                                  \
    return (double)bytes;                                                                          \
  }

DEFINE_LOOPS(plain, 16, )
#ifdef __x86_64__
DEFINE_LOOPS(avx2, 32, __attribute__((target("avx2,fma"))))
DEFINE_LOOPS(avx512, 64, __attribute__((target("avx512f"))))
#endif

static loop *widest_loop(int reads) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return reads ? avx512_read : avx512_multiply;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return reads ? avx2_read : avx2_multiply;
#endif
  return reads ? plain_read : plain_multiply;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef struct team {
  pthread_barrier_t barrier;
  size_t bytes_each;
  double seconds, stop, round_start, best_rate;
  int threads, is_done;
} team;

/* Between rounds, one thread notes the rate of all. */
static void end_round(team *t, double work_each) {
  double time = now(), rate = work_each * t->threads / (time - t->round_start);
  if (rate > t->best_rate) t->best_rate = rate;
  if (work_each == 0) t->stop = time + t->seconds;
  t->is_done = work_each > 0 && time > t->stop;
  t->round_start = time;
}

static void *take_part(void *argument) {
  team *t = argument;
  loop *run = widest_loop(t->bytes_each > 0);
  char *data = aligned_alloc(PAGE, t->bytes_each + PAGE);
  if (!data) {
    fputs("ceiling: out of memory\n", stderr);
    _Exit(EXIT_FAILURE);
  }
  memset(data, 1, t->bytes_each);
  for (double work = 0;;) {
    if (pthread_barrier_wait(&t->barrier) != 0) end_round(t, work);
    pthread_barrier_wait(&t->barrier);
    if (t->is_done) break;
    for (work = 0; work < LEAST_BYTES_PER_ROUND;) work += run(data, t->bytes_each);
  }
  free(data);
  return NULL;
}

int main(int argc, char **argv) {
  long threads = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
  double bytes = argc > 3 ? strtod(argv[3], NULL) : 0;
  if (threads < 1 || threads > MOST_THREADS || !(bytes >= 0 && bytes < 1e12)) {
    fputs("usage: ceiling THREADS SECONDS [BYTES]\n", stderr);
    return EXIT_FAILURE;
  }
  team t = {.threads = (int)threads, .seconds = strtod(argv[2], NULL)};
  t.bytes_each = ((size_t)bytes / threads + PAGE - 1) / PAGE * PAGE;
  pthread_t others[MOST_THREADS];
  if (pthread_barrier_init(&t.barrier, NULL, t.threads) != 0) return EXIT_FAILURE;
  for (int i = 1; i < threads; i++)
    if (pthread_create(&others[i], NULL, take_part, &t) != 0) _Exit(EXIT_FAILURE);
  take_part(&t);
  for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
  printf("%.6g\n", t.best_rate);
  return EXIT_SUCCESS;
}
