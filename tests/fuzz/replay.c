/* Stands in for libFuzzer: runs a target on each file, and on mutations that repeat every time.
 * Usage: fuzz_NAME MUTATIONS FILE... */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "target.h"

enum { LARGEST_INPUT = 1 << 16, LONGEST_RUN = 24, MOST_EDITS = 3 };

typedef struct input {
  size_t size;
  uint8_t bytes[LARGEST_INPUT];
} input;

static const char *const NUMBERS[] = {
    "0", "1",  "2",   "3",    "5",    "9",          "-1",         "-2",
    "4", "[]", "0.5", "null", "true", "2147483648", "4294967297", "9223372036854775807",
};

static size_t below(size_t bound) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 33) % bound;
}

static void splice(input *in, size_t at, size_t removed, const void *added, size_t added_size) {
  if (in->size - removed + added_size > LARGEST_INPUT) return;
  memmove(in->bytes + at + added_size, in->bytes + at + removed, in->size - at - removed);
  memcpy(in->bytes + at, added, added_size);
  in->size += added_size - removed;
}

/* This keeps JSON well formed, so the edit reaches the checks behind the parser. */
static void replace_number(input *in, size_t at) {
  while (at < in->size && !isdigit(in->bytes[at])) at++;
  size_t end = at;
  while (end < in->size && isdigit(in->bytes[end])) end++;
  const char *number = NUMBERS[below(WK_LENGTH(NUMBERS))];
  splice(in, at, end - at, number, strlen(number));
}

static void edit(input *in, const input *original) {
  size_t at = below(in->size), from = below(original->size), run = 1 + below(LONGEST_RUN);
  switch (below(8)) {
  case 0: in->bytes[at] ^= 1 << below(8); break;
  case 1: splice(in, at, run < in->size - at ? run : in->size - at, "", 0); break;
  case 2: splice(in, at, 0, original->bytes + from, run < original->size - from ? run : 1); break;
  default: replace_number(in, at);
  }
}

/* A copy of the exact size lets a sanitizer see a read past the end. */
static void run_target(const input *in) {
  uint8_t *copy = malloc(in->size > 0 ? in->size : 1);
  if (!copy) abort();
  LLVMFuzzerTestOneInput(memcpy(copy, in->bytes, in->size), in->size);
  free(copy);
}

int main(int argc, char **argv) {
  static input original, mutant;
  if (argc < 3) {
    fprintf(stderr, "usage: %s MUTATIONS FILE...\n", argv[0]);
    return 2;
  }
  for (int i = 2; i < argc; i++) {
    FILE *file = fopen(argv[i], "rb");
    if (!file) {
      perror(argv[i]);
      return 1;
    }
    original.size = fread(original.bytes, 1, LARGEST_INPUT, file);
    fclose(file);
    run_target(&original);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
      mutant = original;
      for (size_t edits = 1 + below(MOST_EDITS); edits > 0 && mutant.size > 0; edits--)
        edit(&mutant, &original);
      run_target(&mutant);
    }
  }
  return 0;
}
