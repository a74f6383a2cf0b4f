/* The last part of dispatch: from inferred layouts to a kernel call. */
#ifndef WK_OP_LAUNCH_H
#define WK_OP_LAUNCH_H

#include "op/op.h"

/* Makes the results that `out` lacks, converts arguments as inference asked, and runs the kernel or
 * hands it to the planner. On failure `out` may hold results, for the caller to release. */
wk_status wk_launch(wk_scope *s, const wk_inference *inf, wk_tensor **out);

/* Runs the kernel of a call whose state is ready, with its scratch and its draw. */
wk_status wk_run_prepared(wk_context *ctx, wk_call *call);

#endif
