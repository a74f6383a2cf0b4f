/* How pooling picks a maximum: the first of equal values, and the last NaN. */
#ifndef WK_CPU_ISA_MAXIMA_H
#define WK_CPU_ISA_MAXIMA_H

#include "cpu/isa/tiles.h"

/* Where `next` replaces `best`. */
VEC_INLINE vec_int beats(vec next, vec best) { return (next > best) | vec_is_nan(next); }

VEC_INLINE vec better(vec next, vec best) {
  return vec_select(vec_is_nan(next), next, vec_max(next, best));
}

#endif
