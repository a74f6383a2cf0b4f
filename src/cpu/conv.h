/* Convolution in two or three dims and its gradients, on contiguous data.
 *
 * Prepare once for given sizes, then run any number of times, from any thread. Nothing here
 * allocates, and one plan always gives the same bits for the same data.
 *
 * Large float32 layers with 3 by 3 kernels use Winograd's method. Its error is relative to the
 * largest result nearby, and an infinity or NaN may turn a whole tile of 4 by 4 results into NaN.
 */
#ifndef WK_CPU_CONV_H
#define WK_CPU_CONV_H

#include "cpu/gemm.h"
#include "cpu/window.h"

/* input   [batch][in_channels][z.input][y.input][x.input]
 * weight  [out_channels][in_channels / groups][z.kernel][y.kernel][x.kernel]
 * bias    [out_channels]
 * output  [batch][out_channels][z.output][y.output][x.output]
 * Each must have a size in bytes that fits int64_t, and may be empty. */
typedef struct wk_conv_shape {
  wk_dtype dtype; /* WK_FLOAT32 or WK_FLOAT64 */
  int64_t batch, in_channels, out_channels, groups;
  wk_window y, x;
  wk_window z; /* all zeros for images */
} wk_conv_shape;

typedef enum wk_conv_pass {
  WK_CONV_FORWARD,
  WK_CONV_INPUT_GRAD, /* which is also a transposed convolution */
  WK_CONV_WEIGHT_GRAD,
} wk_conv_pass;

/* Plain data, which may be copied. Only the first two fields are for the caller. */
typedef struct wk_conv_plan {
  int64_t scratch_bytes;
  bool rectifies; /* with one input channel in each group, set it to read the input through relu */

  wk_conv_shape shape;
  wk_gemm_options options;
  wk_conv_pass pass;
  int method;
  bool pools;
  bool has_gaps; /* some inputs lie under no tap */
} wk_conv_plan;

/* Fails for impossible options, and when OpenBLAS is needed and missing. */
wk_status wk_conv_prepare(wk_conv_plan *plan, const wk_conv_shape *shape, wk_conv_pass pass,
                          wk_gemm_options options);

/* Each takes a plan of its own pass, and overwrites its results. `scratch` is plan->scratch_bytes
 * long and aligned to 64 bytes. `bias` and `bias_grad` may be NULL; a bias has a value for each
 * channel of the result. */
void wk_conv_forward(const wk_conv_plan *plan, const void *input, const void *weight,
                     const void *bias, void *output, void *scratch);
void wk_conv_input_grad(const wk_conv_plan *plan, const void *output_grad, const void *weight,
                        const void *bias, void *input_grad, void *scratch);
void wk_conv_weight_grad(const wk_conv_plan *plan, const void *input, const void *output_grad,
                         void *weight_grad, void *bias_grad, void *scratch);

/* Has a plan make, or take the gradient of, the maxima of 2 by 2 windows that tile the output, in
 * place of the output itself. False, with the plan unchanged, if its method cannot. */
bool wk_conv_add_pooling(wk_conv_plan *plan);

/* The arguments of any pass. What it writes is `result`, and `bias_grad` if given. */
typedef struct wk_conv_data {
  const void *source, *weight, *bias, *target_grad;
  void *result, *bias_grad;
  void *scratch;
  uint8_t *choices; /* with pooling, channels last: which corners won in the forward pass */
} wk_conv_data;

void wk_conv_run(const wk_conv_plan *plan, wk_conv_data data);

#endif
