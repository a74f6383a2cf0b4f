/* The weights of attention: a softmax over each row of masked scores. */
#ifndef WK_CPU_ATTENTION_H
#define WK_CPU_ATTENTION_H

#include "tensor/tensor.h"

/* All are contiguous, and float32 or float64. A row that is all -inf gives zeros. */
typedef struct wk_attention {
  const wk_tensor *scores; /* [..., queries, keys] */
  const wk_tensor *mask;   /* is added to them; it broadcasts, and may be NULL */
  bool is_causal;          /* query i sees only the first i keys */
  wk_tensor *weights;
} wk_attention;

int64_t wk_attention_scratch(const wk_attention *attention, int threads);

void wk_attention_run(const wk_attention *attention, int threads, void *scratch);

#endif
