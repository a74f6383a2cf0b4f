/* The tensors that a caller lends to a run on another thread.
 *
 * The run works on stand-ins over the same storage, so the threads share no tensor and no tape,
 * and only storage and .grads have to be kept in order. */
#ifndef WK_GRAPH_LOAN_H
#define WK_GRAPH_LOAN_H

#include "graph/effects.h"
#include "op/pending.h"

typedef struct wk_lent_grad {
  wk_tensor *owner;    /* the caller's tensor; NULL if the run leaves its .grad alone */
  wk_storage *storage; /* of the owner's present .grad, which the run may write to */
  wk_tensor *relay;    /* its .grad passes from one pending run to the next */
  wk_tensor *outcome;  /* the .grad that the run left; without storage if none */
} wk_lent_grad;

typedef struct wk_lent {
  wk_storage *storage;
  int64_t offset;
  uint64_t version;
  unsigned marks;
  bool is_copied;
  wk_lent_grad grad;
} wk_lent;

typedef struct wk_loan {
  struct wk_loan *older, *newer; /* among the pending ones */
  const wk_program *program;
  bool writes;
  int count;
  wk_lent *items; /* the inputs and then the captures, as are the stand-ins */
  wk_tensor **stand_ins;
} wk_loan;

/* Whether stand-ins would not do, since the run follows or changes the caller's tape or hooks. */
bool wk_needs_callers_tape(const wk_context *ctx, const wk_program *program,
                           const wk_effects *effects, wk_tensor *const *inputs);

/* Fills a loan that has only `older` set. It is to be cleared even after a failure. */
wk_status wk_lend(wk_context *ctx, const wk_program *program, const wk_effects *effects,
                  wk_tensor *const *inputs, wk_loan *loan);

/* Whether that access must wait for this loan, or for an older one. */
bool wk_loans_bar(const wk_loan *loan, wk_access access, const void *object);

/* The other thread calls these two around the run. The second lets the stand-ins go. */
void wk_loan_begin(wk_loan *loan);
void wk_loan_end(wk_loan *loan);

/* Between those, after a run that succeeded: fails if it wrote where that was not foreseen. */
wk_status wk_loan_check(const wk_loan *loan);

/* Replaces each result with one that has no history, over the caller's storage and not a copy. */
wk_status wk_loan_detach(wk_context *ctx, const wk_loan *loan, wk_tensors *results);

/* Back on the caller's thread: gives its tensors the .grads that the run left. */
void wk_loan_repay(wk_loan *loan);

void wk_loan_clear(wk_loan *loan);

#endif
