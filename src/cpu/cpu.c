#include "cpu/cpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

extern const wk_cpu wk_cpu_baseline, wk_cpu_avx2, wk_cpu_avx512;

const wk_cpu *wk_cpu_available(int index) {
  if (index == 0) return &wk_cpu_baseline;
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
  if (index == 1) return &wk_cpu_avx2;
  if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return &wk_cpu_avx512;
#endif
  return NULL;
}

static const wk_cpu *choose(void) {
  const char *ceiling = getenv("WICK_ISA");
  int index = 0;
  while (wk_cpu_available(index + 1) &&
         !(ceiling && strcmp(ceiling, wk_cpu_available(index)->name) == 0))
    index++;
  return wk_cpu_available(index);
}

const wk_cpu *wk_cpu_kernels(void) {
  static const wk_cpu *_Atomic chosen;
  const wk_cpu *cpu = atomic_load_explicit(&chosen, memory_order_relaxed);
  if (!cpu) atomic_store_explicit(&chosen, cpu = choose(), memory_order_relaxed);
  return cpu;
}
