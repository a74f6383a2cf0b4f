/* The order of a plan's steps: what each needs, which goes first, and how streams wait. */
#ifndef WK_GRAPH_ORDER_H
#define WK_GRAPH_ORDER_H

#include "graph/plan.h"

/* Step `later` must not start before step `earlier` has ended. */
typedef struct wk_dependency {
  int earlier, later;
} wk_dependency;

typedef WK_ARRAY(wk_dependency) wk_dependencies;

/* Lists them by their later step, with repeats. None leads from the forward steps to the backward
 * ones, which are a run of their own. The caller frees the items, also on failure. */
wk_status wk_find_dependencies(wk_heap *heap, const wk_plan *plan, wk_dependencies *found);

int64_t wk_priority_of(const wk_step *step);

/* Of the steps that are ready, the one with the lowest priority goes next, and then the oldest. */
wk_status wk_order_by_priority(wk_heap *heap, wk_plan *plan);

/* Which steps are sure to have ended when another starts. It is needed only while planning. */
typedef struct wk_timeline {
  const wk_plan *plan;

  /* For each step and stream, one more than the latest position there that is the step or precedes
   * it. NULL where there is one stream; otherwise the block to free. */
  int *clocks;

  int *by_stream; /* the positions, stream after stream */
  int starts[WK_MOST_STREAMS + 1];
} wk_timeline;

/* Gives each step its stream, and the fewest waits that keep the dependencies. The caller frees the
 * timeline's clocks, also on failure. */
wk_status wk_plan_streams(wk_heap *heap, wk_plan *plan, wk_timeline *timeline);

static inline bool wk_precedes(const wk_timeline *t, int earlier, int later) {
  if (earlier >= later || !t->clocks) return earlier < later;
  const int *clock = &t->clocks[(size_t)later * t->plan->streams.count];
  return clock[t->plan->steps.items[earlier].stream] > earlier;
}

/* The first position before `end` that is or follows each of the two; otherwise `end`. */
int wk_first_after_both(const wk_timeline *timeline, int a, int b, int end);

#endif
