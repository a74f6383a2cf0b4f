/* The tape node of a call whose backward function is the user's. */
#ifndef WK_OPS_CUSTOM_NODE_H
#define WK_OPS_CUSTOM_NODE_H

#include "autograd/tape.h"
#include "op/callback.h"

typedef struct wk_custom_step {
  const wk_value *details;
  wk_value grads;  /* one for each output */
  wk_value saved;  /* with their histories; the items follow those of `grads` */
  wk_value wanted; /* for each input, 1 or 0 */
} wk_custom_step;

/* Adds a gradient, or NULL, for each input; those at the end may be left out. */
typedef wk_status wk_custom_rule(wk_scope *s, const wk_custom_step *step, wk_tensors *gradients);

typedef struct wk_custom_call {
  const char *name;
  wk_value inputs, outputs, saved; /* lists of tensors; the first and last may have holes */
  int checked_count;               /* of the first saved tensors, which must not change */
  wk_value constants;              /* positions of outputs that have no gradient, or none */
  bool leaves_holes;               /* the rule gets NULL, not zeros, where no gradient arrived */

  wk_custom_rule *rule;
  int detail_count;
  const wk_value *details; /* kept for the rule; anything but tensors */
} wk_custom_call;

/* Emits a tensor for each output, with the same elements and a history that leads to the inputs. */
wk_status wk_emit_custom_results(wk_scope *s, const wk_custom_call *call);

#endif
