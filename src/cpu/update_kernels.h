/* The loops of the optimizers, over contiguous arrays of one type. */
#ifndef WK_CPU_UPDATE_KERNELS_H
#define WK_CPU_UPDATE_KERNELS_H

#include "base/status.h"

enum { WK_UPDATE_ARRAYS = 5 };

/* `arrays` has the parameter, its gradient and the optimizer's state, with NULL for what is unused.
 * All but the gradient are updated. */
typedef void wk_update_loop(const void *settings, void *const *arrays, int64_t count);

/* The state is the momentum buffer, if any. */
typedef struct wk_sgd_settings {
  double lr, sign, weight_decay, momentum, dampening;
  bool nesterov, first_step;
} wk_sgd_settings;

/* The state is the two moments and, for AMSGrad, the largest second moment so far. */
typedef struct wk_adam_settings {
  double sign, weight_decay, beta1, beta2, eps;
  double shrink;     /* of the parameter, for decoupled decay */
  double step_size;  /* the rate, corrected for the bias of the first moment */
  double root_scale; /* corrects the root of the second moment */
} wk_adam_settings;

/* Each for float32, then for float64. */
typedef struct wk_update_kernels {
  wk_update_loop *sgd[2], *adam[2];
} wk_update_kernels;

#endif
