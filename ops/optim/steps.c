/* One step of each optimizer, for one parameter. */
#include <math.h>

#include "cpu/cpu.h"
#include "generated/ops.h"
#include "ops/optim/update.h"

static wk_status sgd_kernel(const wk_call *call) {
  WK_ARGS(sgd_step, call->args);
  wk_sgd_settings settings = {
      .lr = wk_update_rate(call),
      .sign = a->maximize.flag ? -1 : 1,
      .weight_decay = a->weight_decay.real,
      .momentum = a->momentum.real,
      .dampening = a->dampening.real,
      .nesterov = a->nesterov.flag,
      .first_step = wk_given(a->momentum_buffer) && wk_update_count_step(call) == 1,
  };
  wk_update_run(call, wk_cpu_kernels()->update->sgd, &settings);
  return WK_OK;
}

WK_OP(sgd_step,
      "(Tensor! param, Tensor? grad, Tensor lr, Tensor! step, Tensor!? momentum_buffer, "
      "float momentum, float dampening, float weight_decay, bool nesterov, bool maximize) -> ()",
      "A step of gradient descent, unless there is no gradient. `step` counts those with momentum.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = wk_update_infer,
      .prepare = wk_update_prepare, .state_size = WK_STATE_OF(wk_update_plan), .kernel = sgd_kernel,
      .expand = wk_update_skip);

static wk_status adam_kernel(const wk_call *call) {
  WK_ARGS(adam_step, call->args);
  double lr = wk_update_rate(call), step = (double)wk_update_count_step(call);
  wk_adam_settings settings = {
      .sign = a->maximize.flag ? -1 : 1,
      .weight_decay = a->decoupled.flag ? 0 : a->weight_decay.real,
      .beta1 = a->beta1.real,
      .beta2 = a->beta2.real,
      .eps = a->eps.real,
      .shrink = a->decoupled.flag ? 1 - lr * a->weight_decay.real : 1,
      .step_size = lr / (1 - pow(a->beta1.real, step)),
      .root_scale = 1 / sqrt(1 - pow(a->beta2.real, step)),
  };
  wk_update_run(call, wk_cpu_kernels()->update->adam, &settings);
  return WK_OK;
}

WK_OP(adam_step,
      "(Tensor! param, Tensor? grad, Tensor lr, Tensor! step, Tensor! exp_avg, Tensor! exp_avg_sq, "
      "Tensor!? max_exp_avg_sq, float beta1, float beta2, float eps, float weight_decay, "
      "bool decoupled, bool maximize) -> ()",
      "A step of Adam, or of AdamW if `decoupled`, unless there is no gradient.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = wk_update_infer,
      .prepare = wk_update_prepare, .state_size = WK_STATE_OF(wk_update_plan),
      .kernel = adam_kernel, .expand = wk_update_skip);
