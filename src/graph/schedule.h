/* A program cut into segments, at the nodes whose sizes depend on values. Each segment is planned
 * once its inputs are known. Values pass between segments in numbered slots: first the program's
 * inputs, then its captures, then what segments produce. */
#ifndef WK_GRAPH_SCHEDULE_H
#define WK_GRAPH_SCHEDULE_H

#include "graph/program.h"

/* Enough for every length of text that an encoder commonly meets. */
enum { WK_CACHED_PLANS = 128 };

/* Within a segment, values have small local numbers. */
typedef struct wk_crossing {
  int slot, local;
  bool is_capture;
  bool resets_grad; /* its .grad is set before anything can read the old one */
  bool is_last_use; /* of a value that an earlier segment made, and that is no result */
} wk_crossing;

typedef struct wk_segment {
  wk_program_node *const *nodes;
  int node_count;
  bool is_eager;   /* it is replayed on real tensors and never planned */
  bool keeps_tape; /* so are its blocks, for a gradient that a later segment takes */
  bool uses_grads; /* some node reads or changes a .grad */

  WK_ARRAY(wk_crossing) inputs, outputs;
  WK_ARRAY(int) links;    /* for each node, the locals of its operands, dest and results */
  WK_ARRAY(int) last_use; /* for each local, a node; or node_count if it is an output */
  size_t largest_args;

  struct wk_plan *plans[WK_CACHED_PLANS]; /* latest used first */
  int plan_count;
} wk_segment;

typedef struct wk_schedule {
  WK_ARRAY(wk_segment) segments;
  int slot_count, most_inputs, most_outputs;
  int *output_slots;
  struct wk_effects *_Atomic effects; /* NULL until they are asked for */
  struct wk_fold_store *folds;
  bool has_effects; /* some node does */
} wk_schedule;

/* Whether the node, or one in a block of it, does more than compute, as `print` does. */
bool wk_node_has_effects(const wk_program_node *node);

/* On failure `*schedule` may be set, and is to be freed. */
wk_status wk_schedule_new(const wk_program *program, wk_schedule **schedule);

/* Both accept NULL, and the first must come first. */
void wk_schedule_drop_plans(wk_schedule *schedule);
void wk_schedule_free(wk_schedule *schedule);

/* Sends a segment's nodes through dispatch, which runs, plans or records them. The caller releases
 * `outputs`, which are set only on success. `*current`, if asked for, follows the node in hand. */
wk_status wk_replay(wk_context *ctx, const wk_segment *segment, wk_tensor *const *inputs,
                    wk_tensor **outputs, const wk_program_node **current);

#endif
