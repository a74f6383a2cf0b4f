/* Following a value back through steps whose results have no other use. */
#ifndef WK_OPS_REWRITE_CHAINS_H
#define WK_OPS_REWRITE_CHAINS_H

#include "ops/rewrite/passes.h"

/* The call of `op` that made argument `param` of `reader` for it alone, or NULL. So is `reader`
 * allowed to be, which lets calls of this be nested. */
static inline const wk_step *wk_feeder(const wk_rewriter *r, const wk_step *reader, int param,
                                       const wk_op *op) {
  const wk_step_operand *operand = reader ? wk_arg_of(r, reader, param) : NULL;
  const wk_step *step = wk_made_by(r, operand, op);
  return step && wk_is_only_reader(r, reader, operand) ? step : NULL;
}

static inline bool wk_is_last_dim(wk_value dim, int ndim) {
  return dim.integer == -1 || dim.integer == ndim;
}

/* Whether it has one value for each place along the last dim of `whole`, and that one's dtype. */
static inline bool wk_is_row_of(const wk_step_operand *row, const wk_step_operand *whole) {
  const wk_layout *ours = &row->layout, *theirs = &whole->layout;
  return ours->dtype == theirs->dtype && ours->ndim >= 1 && ours->ndim <= theirs->ndim &&
         row->numel == theirs->shape[theirs->ndim - 1] && row->numel == ours->shape[ours->ndim - 1];
}

#endif
