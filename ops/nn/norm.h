/* What the normalisations share. */
#ifndef WK_OPS_NN_NORM_H
#define WK_OPS_NN_NORM_H

#include "cpu/norm.h"
#include "generated/ops.h"

/* Checks an optional float argument with a value for each channel. */
wk_status wk_check_per_channel(const char *name, wk_value arg, int ndim, const int64_t *shape);

/* Finds the dim that has the channels, which is 2 unless the caller says otherwise. */
wk_status wk_channel_axis(const wk_tensor *x, wk_value dim, int *axis);

/* A view with dim `from` moved to `to`. */
wk_tensor *wk_move_dim(wk_scope *s, wk_tensor *x, int64_t from, int64_t to);

/* A view of one value for each channel that broadcasts along `axis` of `ndim` dims. */
wk_tensor *wk_along_axis(wk_scope *s, wk_value values, int axis, int ndim);

/* Checks running moments. Unless `needed` is NULL they must be given, and it says when. */
wk_status wk_check_running(wk_value mean, wk_value var, const int64_t *channels,
                           const char *needed);

/* Moves running moments toward those of `count` values, whose variance is biased. */
void wk_move_running(wk_scope *s, wk_value running_mean, wk_value running_var, wk_value momentum,
                     wk_tensor *mean, wk_tensor *var, double count);

/* The `prepare` and the kernel of a backward pass over rows. */
wk_status wk_prepare_rows_backward(wk_call *call, wk_norm norm);
wk_status wk_run_rows_backward(const wk_call *call, wk_norm norm, wk_value grad);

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
