/* What the loops of matrix products, convolution and pooling share. */
#ifndef WK_CPU_ISA_TILES_H
#define WK_CPU_ISA_TILES_H

#include "cpu/cpu.h"
#include "cpu/gemm_kernels.h"
#include "cpu/vec.h"

enum { PANEL = 2 * VEC_LANES };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

/* Sums stay in registers only if every loop over them is unrolled. Given a count, clang would
 * unroll before inlining has made the loop's length known. */
#if defined(SANITIZED)
/* Instrumenting every unrolled and inlined copy would take minutes. */
#define UNROLLED _Pragma("GCC unroll 1")
#undef VEC_INLINE
#define VEC_INLINE static inline
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 24")
#endif

/* Stops the compiler from loading a vector again for each of its uses. */
#ifdef __x86_64__
#define KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define KEEP_IN_REGISTER(v) (void)(v)
#endif

VEC_INLINE vec load_some(const float *from, int count) {
  return count == VEC_LANES ? vec_load(from) : vec_load_part(from, count);
}

/* May read step * VEC_LANES floats. */
VEC_INLINE vec load_every(const float *from, int64_t step) {
  if (step == 1) return vec_load(from);
  if (step == 2) return vec_evens(vec_load(from), vec_load(from + VEC_LANES));
  vec v = vec_zero();
  UNROLLED for (int i = 0; i < VEC_LANES; i++) v[i] = from[i * step];
  return v;
}

void WK_ISA_SYMBOL(wk_stream_columns)(const wk_gemm_block *block);
void WK_ISA_SYMBOL(wk_stream_rows)(const wk_gemm_block *block);
void WK_ISA_SYMBOL(wk_copy_matrix)(float *to, int64_t to_row, const float *from, int64_t from_row,
                                   int64_t from_column, int64_t rows, int64_t columns);
void WK_ISA_SYMBOL(wk_pack_panels)(float *to, const float *from, int64_t from_row,
                                   int64_t from_column, int64_t rows, int64_t columns);

#endif
