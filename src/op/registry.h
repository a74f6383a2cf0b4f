/* Finding ops by name. */
#ifndef WK_OP_REGISTRY_H
#define WK_OP_REGISTRY_H

#include "op/op.h"

/* Generated, in order of name. */
extern const wk_op *const wk_ops[];
extern const int wk_op_count;

/* NULL if there is none. */
const wk_op *wk_find_op(const char *name);

/* The parameter's index, or -1. */
int wk_find_param(const wk_op *op, const char *name);

#endif
