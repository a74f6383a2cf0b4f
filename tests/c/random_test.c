#include <math.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/random_kernels.h"
#include "suite.h"

enum { BLOCKS = 4096, WORDS = BLOCKS * WK_BLOCK_WORDS };

static uint64_t joined(const uint32_t *words) { return (uint64_t)words[1] << 32 | words[0]; }

/* The known-answer vectors that come with Random123. */
START_TEST(philox_gives_the_published_answers_in_every_lane) {
  static const struct {
    uint32_t counter[4], key[2], answer[4];
  } KNOWN[] = {
      {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {{~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
       {0xa4093822, 0x299f31d0},
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  };
  wk_random random = {joined(KNOWN[_i].key), joined(KNOWN[_i].counter + 2)};
  uint32_t words[2 * WK_GROUP_BLOCKS][WK_BLOCK_WORDS];
  for (int isa = 0; wk_cpu_available(isa); isa++) {
    for (int lane = 0; lane < WK_LENGTH(words); lane++) {
      wk_cpu_available(isa)->random->philox(random, joined(KNOWN[_i].counter) - lane, lane + 1,
                                            words[0]);
      ck_assert_mem_eq(words[lane], KNOWN[_i].answer, sizeof words[lane]);
    }
  }
}

/* Random words, after blocks of the lowest and the highest. */
static const uint32_t *sample_words(void) {
  static uint32_t words[WORDS];
  wk_cpu_available(0)->random->philox((wk_random){7, 0}, 0, BLOCKS, words);
  memset(words, 0, 16);
  memset(words + WK_BLOCK_WORDS, 0xFF, 16);
  return words;
}

/* Box and Muller's pair from two numbers of `bits` bits, by the C library. */
static void check_pair(uint64_t length, uint64_t turn, int bits, const double *pair, double error) {
  long double square = -2 * logl(ldexpl((long double)(length >> 1) + 0.5L, 1 - bits));
  long double quarters = ldexpl((long double)turn, 2 - bits), whole = floorl(quarters);
  long double angle = acosl(0) * (quarters - whole < 0.5L ? quarters : quarters - 1);
  double radius = hypot(pair[0], pair[1]);
  if (fabsl(radius * radius - square) > error * (1 + square) ||
      fabsl(pair[0] - radius * cosl(angle)) > error * radius ||
      fabsl(pair[1] - radius * sinl(angle)) > error * radius || !isfinite(radius))
    ck_abort_msg("%d-bit pair %.17g, %.17g is off", bits, pair[0], pair[1]);
}

START_TEST(normal_values_match_the_c_library) {
  static float singles[WORDS];
  static double doubles[WORDS / 2];
  const uint32_t *words = sample_words();
  wk_cpu_kernels()->random->f32.normal(words, WORDS, 0, 1, singles);
  wk_cpu_kernels()->random->f64.normal(words, WORDS / 2, 0, 1, doubles);
  for (int i = 0; i < WORDS; i += 2)
    check_pair(words[i], words[i + 1], 32, (double[]){singles[i], singles[i + 1]}, 1e-6);
  for (int i = 0; i < WORDS; i += 4)
    check_pair(joined(words + i), joined(words + i + 2), 64, doubles + i / 2, 2e-15);
}

START_TEST(the_extreme_words_stay_within_bounds) {
  const uint32_t words[] = {0, ~0U};
  const wk_random_loops *loops = &wk_cpu_kernels()->random->f32;
  float values[2];
  loops->uniform(words, 2, 0, 1, values);
  ck_assert(values[0] == 0 && values[1] == 1 - 0x1p-24F);
  loops->uniform(words, 2, 100, 101, values);
  ck_assert(values[0] == 100 && values[1] < 101);
  loops->mask(words, 2, 0, 3, values);
  ck_assert(values[0] == 0 && values[1] == 0);
  loops->mask(words, 2, 1, 3, values);
  ck_assert(values[0] == 3 && values[1] == 3);
}

static void run_loops(const wk_random_kernels *kernels, double (*out)[WORDS / 2]) {
  const uint32_t *words = sample_words();
  const wk_random_loops *both[] = {&kernels->f32, &kernels->f64};
  for (int i = 0; i < 2; i++, out += 3) {
    both[i]->uniform(words, WORDS / 2, -0.3, 1.7, out[0]);
    both[i]->normal(words, WORDS / 2, 0.1, 0.7, out[1]);
    both[i]->mask(words, WORDS / 2, 0.3, 1.1, out[2]);
  }
}

START_TEST(every_instruction_set_gives_the_same_bits) {
  static double lowest[6][WORDS / 2], other[6][WORDS / 2];
  run_loops(wk_cpu_available(0)->random, lowest);
  for (int isa = 1; wk_cpu_available(isa); isa++) {
    run_loops(wk_cpu_available(isa)->random, other);
    ck_assert(memcmp((char *)lowest, (char *)other, sizeof other) == 0);
  }
}

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, philox_gives_the_published_answers_in_every_lane, 0, 3);
  tcase_add_test(tests, normal_values_match_the_c_library);
  tcase_add_test(tests, the_extreme_words_stay_within_bounds);
  tcase_add_test(tests, every_instruction_set_gives_the_same_bits);
}
