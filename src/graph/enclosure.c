#include "graph/enclosure.h"

#include "autograd/tape.h"

/* The history of a block's input that was computed outside. */
typedef struct crossing {
  wk_tape_node node;
  wk_enclosure *enclosure; /* used only while that block is being traced */
  wk_tape_node *outside;   /* a reference, but no edge: a backward pass ends here */
} crossing;

static const wk_tensor *origin_of(const wk_enclosure *enclosure, const wk_tensor *leaf) {
  for (; enclosure; enclosure = enclosure->outer) {
    int place = wk_pointer_map_get(&enclosure->places, leaf);
    if (place >= 0) return enclosure->leaves.items[place].origin;
  }
  return leaf;
}

static bool has(const wk_pointer_map *set, const void *key) {
  return wk_pointer_map_get(set, key) >= 0;
}

static wk_status foresee_grad(wk_context *ctx, wk_tensor *leaf) {
  return leaf->grad ? WK_OK : wk_tensor_make(ctx, &leaf->layout, &leaf->grad);
}

typedef struct walk {
  wk_heap *heap;
  WK_ARRAY(const wk_tape_node *) waiting;
  wk_pointer_map seen; /* nodes, and the origins of their leaves */
} walk;

static wk_status meet(walk *w, const wk_tape_node *node) {
  if (!node || has(&w->seen, node)) return WK_OK;
  WK_TRY(wk_pointer_map_put(w->heap, &w->seen, node, 0));
  return WK_PUSH(w->heap, w->waiting, node);
}

static wk_status note(wk_heap *heap, wk_pointer_map *set, const void *key) {
  return has(set, key) ? WK_OK : wk_pointer_map_put(heap, set, key, 0);
}

static wk_status find_leaves(walk *w, const crossing *start) {
  WK_TRY(meet(w, start->outside));
  while (w->waiting.count > 0) {
    const wk_tape_node *node = w->waiting.items[--w->waiting.count];
    if (node->class == start->node.class) WK_TRY(meet(w, ((const crossing *)node)->outside));
    for (int i = 0; i < node->edge_count; i++) WK_TRY(meet(w, node->edges[i].node));
    if (!node->history.leaf) continue;
    const wk_tensor *origin = origin_of(start->enclosure, node->history.leaf);
    WK_TRY(note(w->heap, &w->seen, origin));
    WK_TRY(note(w->heap, &start->enclosure->reached, origin));
  }
  return WK_OK;
}

static wk_status lead_out(wk_context *ctx, const wk_tape_node *node) {
  const crossing *self = (const crossing *)node;
  walk w = {.heap = ctx->heap};
  wk_status status = find_leaves(&w, self);
  for (int i = 0; status == WK_OK && i < self->enclosure->leaves.count; i++) {
    const wk_enclosed_leaf *leaf = &self->enclosure->leaves.items[i];
    if (has(&w.seen, leaf->origin)) status = foresee_grad(ctx, leaf->stand_in);
  }
  wk_free(w.waiting.items);
  wk_free(w.seen.entries);
  return status;
}

static void destroy(wk_tape_node *node) { wk_tape_node_release(((crossing *)node)->outside); }

static wk_status add_crossing(wk_context *ctx, wk_enclosure *enclosure, wk_tensor *stand_in,
                              wk_tensor *outer) {
  static const wk_tape_class CROSSING_CLASS = {.destroy = destroy, .lead_out = lead_out};
  wk_edge edge;
  WK_TRY(wk_tape_edge(ctx, outer, &edge));
  if (!edge.node) return WK_OK;
  wk_tape_node *node;
  WK_TRY(wk_tape_node_new(ctx, &CROSSING_CLASS, "input", sizeof(crossing), 0, NULL, 1, &node));
  atomic_fetch_add(&edge.node->history.refs, 1);
  ((crossing *)node)->enclosure = enclosure;
  ((crossing *)node)->outside = edge.node;
  wk_tape_attach(stand_in, (wk_edge){node, 0});
  wk_tape_node_release(node);
  return WK_OK;
}

static wk_status enclose(wk_context *ctx, wk_enclosure *enclosure, wk_tensor *stand_in,
                         const wk_tensor *outer) {
  /* A history from before the trace stays out of reach. */
  if (!wk_requires_grad(outer) || (!outer->trace && !wk_is_leaf(outer))) return WK_OK;
  if (!wk_is_leaf(outer)) return add_crossing(ctx, enclosure, stand_in, (wk_tensor *)outer);
  wk_enclosed_leaf leaf = {stand_in, origin_of(enclosure, outer)};
  WK_TRY(WK_PUSH(ctx->heap, enclosure->leaves, leaf));
  WK_TRY(wk_pointer_map_put(ctx->heap, &enclosure->places, stand_in, enclosure->leaves.count - 1));
  /* From the block that has `outer` as an input outwards, its own .grad tells. */
  for (const wk_enclosure *e = enclosure; e && !has(&e->places, outer); e = e->outer)
    if (has(&e->reached, leaf.origin)) return foresee_grad(ctx, stand_in);
  return WK_OK;
}

wk_status wk_enclose(wk_context *ctx, wk_enclosure *enclosure, wk_tensor *stand_in,
                     const wk_tensor *outer) {
  wk_stage stage = ctx->stage;
  ctx->stage = WK_STAGE_SHAPES;
  wk_status status = enclose(ctx, enclosure, stand_in, outer);
  ctx->stage = stage;
  return status;
}

void wk_enclosure_end(wk_enclosure *enclosure) {
  wk_free(enclosure->leaves.items);
  wk_free(enclosure->places.entries);
  wk_free(enclosure->reached.entries);
}
