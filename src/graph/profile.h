/* Timing the nodes of a program as it runs. The usual loop over steps knows nothing of this. */
#ifndef WK_GRAPH_PROFILE_H
#define WK_GRAPH_PROFILE_H

#include "base/pointer_map.h"
#include "graph/program.h"

typedef struct wk_node_time {
  const wk_program_node *node;
  _Atomic int64_t nanoseconds; /* of a branch or loop, without the nodes in its blocks */
} wk_node_time;

typedef struct wk_profile {
  WK_ARRAY(wk_node_time) times;
  wk_pointer_map positions;
  _Atomic int64_t nanoseconds; /* of all nodes */
} wk_profile;

/* Has a zeroed profile follow the program and its blocks, which must not be running now or when it
 * ends. It is to be ended also after a failure. */
wk_status wk_profile_begin(wk_profile *profile, wk_program *program);
void wk_profile_end(wk_profile *profile, wk_program *program);

typedef struct wk_lap {
  int64_t start, counted;
} wk_lap;

wk_lap wk_lap_begin(const wk_profile *profile);

/* Adds the time since then to a node, if it is one of the profile's. With `has_inner`, what other
 * nodes got meanwhile is left out. */
void wk_lap_end(wk_profile *profile, wk_lap lap, const wk_program_node *node, bool has_inner);

#endif
