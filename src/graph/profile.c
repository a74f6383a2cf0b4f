#include "graph/profile.h"

#include <time.h>

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void attach(wk_profile *profile, wk_program *program) {
  program->profile = profile;
  for (int i = 0; i < program->nodes.count; i++) {
    const wk_program_node *node = program->nodes.items[i];
    for (int j = 0; j < node->arg_count; j++)
      if (node->args[j].kind == WK_BLOCK) attach(profile, node->args[j].block);
  }
}

static wk_status add_nodes(wk_profile *profile, const wk_program *program) {
  for (int i = 0; i < program->nodes.count; i++) {
    const wk_program_node *node = program->nodes.items[i];
    if (wk_pointer_map_get(&profile->positions, node) >= 0) return WK_OK; /* a shared block */
    WK_TRY(wk_pointer_map_put(program->heap, &profile->positions, node, profile->times.count));
    WK_TRY(WK_PUSH(program->heap, profile->times, (wk_node_time){.node = node}));
    for (int j = 0; j < node->arg_count; j++)
      if (node->args[j].kind == WK_BLOCK) WK_TRY(add_nodes(profile, node->args[j].block));
  }
  return WK_OK;
}

wk_status wk_profile_begin(wk_profile *profile, wk_program *program) {
  WK_TRY(add_nodes(profile, program));
  attach(profile, program);
  return WK_OK;
}

void wk_profile_end(wk_profile *profile, wk_program *program) {
  attach(NULL, program);
  wk_free(profile->times.items);
  wk_free(profile->positions.entries);
}

wk_lap wk_lap_begin(const wk_profile *profile) { return (wk_lap){now(), profile->nanoseconds}; }

void wk_lap_end(wk_profile *profile, wk_lap lap, const wk_program_node *node, bool has_inner) {
  int64_t time = now() - lap.start;
  if (has_inner) time = wk_max(0, time - (profile->nanoseconds - lap.counted));
  int position = node ? wk_pointer_map_get(&profile->positions, node) : -1;
  if (position < 0) return;
  profile->times.items[position].nanoseconds += time;
  profile->nanoseconds += time;
}
