/* Planning a program without running it. */
#ifndef WK_GRAPH_FORESEE_H
#define WK_GRAPH_FORESEE_H

#include "graph/plan.h"

/* The plan for contiguous inputs of the program's own shapes, which the caller releases. There is
 * none for a program without nodes, or with a node that must run before planning can go on. */
wk_status wk_foresee(wk_context *ctx, wk_program *program, wk_plan **plan,
                     const wk_program_node **obstacle);

#endif
