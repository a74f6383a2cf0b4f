/* What batch and layer normalisation share. */
#ifndef WK_OPS_NN_NORM_H
#define WK_OPS_NN_NORM_H

#include "cpu/norm.h"
#include "generated/ops.h"

/* Checks an optional float argument with a value for each channel. */
wk_status wk_check_per_channel(const char *name, wk_value arg, int ndim, const int64_t *shape);

wk_status wk_check_eps(wk_value eps);

/* Has every tensor argument made contiguous and of the dtype of the first, which is the input. */
void wk_need_alike(wk_inference *inf);

/* Checks `grad`, and lays out the gradients of the input, the weight and the bias. */
wk_status wk_infer_norm_backward(wk_inference *inf, wk_value grad, int ndim, const int64_t *shape);

/* For the expansions of backward passes. */
typedef struct wk_standardised {
  wk_tensor *values; /* (x - mean) * scale */
  wk_tensor *scale;  /* 1 / sqrt(variance + eps) */
} wk_standardised;

wk_standardised wk_standardise(wk_scope *s, wk_tensor *x, wk_tensor *mean, wk_tensor *variance,
                               wk_value eps);

/* With the moments of `x` itself over `dims`. */
wk_standardised wk_standardise_over(wk_scope *s, wk_tensor *x, wk_value dims, wk_value eps);

/* The gradient of the input of wk_standardise_over, from that of its values. */
wk_tensor *wk_standardise_backward(wk_scope *s, wk_standardised z, wk_tensor *grad, wk_value dims);

#endif
