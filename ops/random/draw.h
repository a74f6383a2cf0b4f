/* What the random ops share. */
#ifndef WK_OPS_RANDOM_DRAW_H
#define WK_OPS_RANDOM_DRAW_H

#include "cpu/random.h"
#include "op/op.h"

static inline wk_draw wk_draw_of(const wk_call *call) {
  return (wk_draw){call->random, call->out[0], call->threads};
}

/* NaN passes: it stands for an unknown argument. */
static inline wk_status wk_check_probability(double p) {
  WK_REQUIRE(!(p < 0 || p > 1), "p must be between 0 and 1, got %g", p);
  return WK_OK;
}

static inline wk_status wk_set_drawn_output(wk_inference *inf, wk_value size, wk_dtype dtype) {
  WK_TRY(wk_check_rank(size.count));
  wk_set_output(inf, 0, dtype, size.count, size.ints);
  return WK_OK;
}

static inline wk_status wk_set_drawn_floats(wk_inference *inf, wk_value size, wk_dtype dtype) {
  WK_REQUIRE(wk_is_float(dtype), "dtype must be floating-point, got %s; randint draws integers",
             wk_dtype_name(dtype));
  return wk_set_drawn_output(inf, size, dtype);
}

/* Draws from `generator`, or if that is absent from the context's. `twin` is an op of keyed.c, and
 * `args` are its arguments but the key. */
wk_tensor *wk_draw_from(wk_scope *s, wk_value generator, const wk_op *twin, const wk_value *args);

#define WK_DRAW(s, generator, law, ...)                                                            \
  wk_draw_from(s, generator, &wk_op_keyed_##law, (wk_value[]){__VA_ARGS__})

#endif
