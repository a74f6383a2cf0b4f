/* The passes that need to know no op. */
#ifndef WK_GRAPH_PASSES_H
#define WK_GRAPH_PASSES_H

#include "graph/rewrite.h"

wk_status wk_remove_dead_code(wk_rewriter *r);
wk_status wk_separate_overwrites(wk_rewriter *r);
wk_status wk_merge_common_code(wk_rewriter *r);
wk_status wk_fold_constants(wk_rewriter *r);

#endif
