/* The passes that name ops. docs/passes.md says what each does. */
#ifndef WK_OPS_REWRITE_PASSES_H
#define WK_OPS_REWRITE_PASSES_H

#include "generated/ops.h"
#include "graph/rewrite.h"

wk_status wk_group_elementwise(wk_rewriter *r, const wk_step *step);

#endif
