/* What a run of a program may do to the tensors that it is given, known before it runs. */
#ifndef WK_GRAPH_EFFECTS_H
#define WK_GRAPH_EFFECTS_H

#include "graph/program.h"

enum {
  WK_MAY_WRITE = 1 << 0,  /* its elements, perhaps through a view */
  WK_MAY_RETURN = 1 << 1, /* it, or a view of it */
  WK_MAY_NAME_GRAD = 1 << 2,
  WK_MAY_SET_REQUIRES_GRAD = 1 << 3,
};

typedef struct wk_effects {
  bool draws, turns_grad_on, changes_hooks;
  uint8_t marks[]; /* for each input, and then each capture */
} wk_effects;

/* Worked out at first need, and kept with the schedule. */
wk_status wk_program_effects(wk_program *program, const wk_effects **effects);

/* Whether a node that has no effect may draw random numbers. */
wk_status wk_node_draws(const wk_program *program, const wk_program_node *node, bool *draws);

/* The inputs and then the captures, by the index of their marks. */
static inline wk_tensor *wk_given_tensor(const wk_program *program, wk_tensor *const *inputs,
                                         int index) {
  int capture = index - program->inputs.count;
  return capture < 0 ? inputs[index] : program->captures.items[capture].tensor;
}

/* Whether the run may read or replace the tensor's .grad, or write to that. */
static inline bool wk_may_use_grad(const wk_program *program, const wk_tensor *t, unsigned marks) {
  return program->uses_grads &&
         (wk_requires_grad(t) || marks & (WK_MAY_NAME_GRAD | WK_MAY_SET_REQUIRES_GRAD));
}

/* Waits for the pending runs that a run on these inputs must follow. */
wk_status wk_await_program(wk_context *ctx, wk_program *program, wk_tensor *const *inputs);

#endif
