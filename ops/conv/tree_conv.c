/* Tree-based convolution. A node's patch is three weighted sums, for left, right and top, of the
 * nodes below it; the filters then apply to the patches as a matrix. */
#include "base/threads.h"
#include "generated/ops.h"
#include "ops/conv/sliding.h"
#include "ops/index/picking.h"

enum { SIDES = 3 };

/* Nodes are numbered from 1, as in the edges, so that 0 is no node. */
typedef struct node {
  int64_t parent, children;
  int64_t rank;       /* how many siblings come before it */
  int64_t reached_by; /* the first node whose way up passed here */
} node;

static wk_status read_tree(const int64_t *edges, int64_t edge_count, node *nodes, int64_t count) {
  memset(nodes, 0, (count + 1) * sizeof *nodes);
  for (int64_t i = 0; i < edge_count; i++) {
    int64_t parent = edges[2 * i], child = edges[2 * i + 1];
    if (parent == 0 && child == 0) continue;
    WK_REQUIRE(parent != 0 && child != 0, "an edge names node 0, but positions start at 1; add 1");
    WK_REQUIRE(parent >= 1 && parent <= count && child >= 1 && child <= count,
               "edges must join nodes from 1 to %" PRId64 ", got %" PRId64 " and %" PRId64, count,
               parent, child);
    WK_REQUIRE(!nodes[child].parent, "edges give node %" PRId64 " more than one parent", child);
    nodes[child].parent = parent;
    nodes[child].rank = nodes[parent].children++;
  }
  for (int64_t start = 1; start <= count; start++) {
    int64_t at = start;
    for (; at && !nodes[at].reached_by; at = nodes[at].parent) nodes[at].reached_by = start;
    WK_REQUIRE(nodes[at].reached_by != start, "edges form a cycle through node %" PRId64, at);
  }
  return WK_OK;
}

/* `to` and `from` count rows of features. */
static void add_row(const wk_call *call, int64_t to, int64_t from, double share) {
  const wk_tensor *source = call->args[0].tensor;
  int64_t width = source->shape[source->ndim - 1];
  if (share == 0) return;
  if (source->dtype == WK_FLOAT32) {
    float *sums = (float *)call->out[0]->data + to * width;
    const float *row = (const float *)source->data + from * width;
    for (int64_t i = 0; i < width; i++) sums[i] += (float)share * row[i];
  } else {
    double *sums = (double *)call->out[0]->data + to * width;
    const double *row = (const double *)source->data + from * width;
    for (int64_t i = 0; i < width; i++) sums[i] += share * row[i];
  }
}

/* Adds a node to its own patch and its ancestors', or takes its gradient from them. Node n has the
 * row `base + n`. */
static void visit(const wk_call *call, const node *nodes, int64_t base, int64_t own) {
  WK_ARGS(tree_patches, call->args);
  int64_t siblings = nodes[nodes[own].parent].children, levels = a->max_depth.integer;
  double place = siblings > 1 ? (double)nodes[own].rank / (double)(siblings - 1) : 0.5;
  for (int64_t at = own, depth = 0; at && depth < levels; at = nodes[at].parent, depth++) {
    double below = (double)depth / (double)levels, left = below * place;
    double shares[SIDES] = {left, below * (1 - left), 1 - below};
    for (int side = 0; side < SIDES; side++) {
      int64_t patch = (base + at) * SIDES + side;
      if (a->backward.flag)
        add_row(call, base + own, patch, shares[side]);
      else
        add_row(call, patch, base + own, shares[side]);
    }
  }
}

static wk_status patches_kernel(const wk_call *call) {
  WK_ARGS(tree_patches, call->args);
  const wk_tensor *edges = a->edges.tensor, *out = call->out[0];
  int64_t count = out->shape[1], edge_count = edges->shape[1];
  node *nodes = call->scratch;
  memset(out->data, 0, out->numel * wk_dtype_size(out->dtype));
  for (int64_t tree = 0; tree < out->shape[0]; tree++) {
    const int64_t *list = edge_count ? (const int64_t *)edges->data + tree * edge_count * 2 : NULL;
    WK_TRY(read_tree(list, edge_count, nodes, count));
    for (int64_t own = 1; own <= count && !wk_should_stop(); own++)
      if (own == 1 || nodes[own].parent || nodes[own].children)
        visit(call, nodes, tree * count - 1, own);
  }
  return WK_OK;
}

static wk_status patches_infer(wk_inference *inf) {
  WK_ARGS(tree_patches, inf->args);
  const wk_tensor *x = a->input.tensor, *edges = a->edges.tensor;
  bool backward = a->backward.flag;
  WK_REQUIRE(backward ? x->ndim == 4 && x->shape[2] == SIDES : x->ndim == 3,
             "input must be [batch, nodes, %sfeatures], got %s", backward ? "3, " : "",
             WK_SHAPE_OF(x));
  WK_TRY(wk_check_positions(edges, "edges"));
  WK_REQUIRE(edges->ndim == 3 && wk_sizes_agree(edges->shape[0], x->shape[0]) &&
                 wk_sizes_agree(edges->shape[2], 2),
             "edges must be [batch, edges, 2] for input %s, got %s", WK_SHAPE_OF(x),
             WK_SHAPE_OF(edges));
  WK_TRY(wk_check_at_least(a->max_depth.integer, 1, "max_depth"));
  wk_need(inf, &a->input, x->dtype, WK_CONTIGUOUS);
  wk_need(inf, &a->edges, WK_INT64, WK_CONTIGUOUS);
  int64_t width = x->shape[x->ndim - 1];
  int64_t sizes[] = {x->shape[0], x->shape[1], backward ? width : SIDES, width};
  wk_set_output(inf, 0, x->dtype, backward ? 3 : 4, sizes);
  return WK_OK;
}

static wk_status patches_prepare(wk_call *call) {
  const wk_tensor *out = call->out[0];
  call->scratch_bytes = out->numel ? wk_size_mul(out->shape[1] + 1, sizeof(node)) : 0;
  return WK_OK;
}

static void patches_grad(wk_scope *s, wk_backward *b) {
  WK_ARGS(tree_patches, b->args);
  wk_give(b, &a->input,
          op_tree_patches(s, b->grad[0], a->edges.tensor, a->max_depth.integer, !a->backward.flag));
}

WK_OP(tree_patches, "(Tensor input, Index edges, int max_depth, bool backward) -> Tensor",
      "The patches `[batch, nodes, 3, features]` of `tree_conv`, or the transpose of that map.",
      .flags = WK_OP_INTERNAL | WK_OP_WIDENS, .dtypes = WK_FLOATS, .infer = patches_infer,
      .prepare = patches_prepare, .kernel = patches_kernel, .grad = patches_grad,
      .reads = "input: edges");

static wk_status tree_conv_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(tree_conv, args);
  wk_tensor *x = a->input.tensor, *weight = a->weight.tensor;
  wk_tensor *patches =
      op_tree_patches(s, wk_widened(s, x), a->edges.tensor, a->max_depth.integer, false);
  WK_TRY(s->status);
  WK_REQUIRE(weight->ndim == 4, "weight must be [features, 3, out_features, filters], got %s",
             WK_SHAPE_OF(weight));
  wk_layout expected;
  wk_layout_contiguous(&expected, x->dtype, 4,
                       (int64_t[]){x->shape[2], SIDES, weight->shape[2], weight->shape[3]});
  WK_TRY(wk_check_like(weight, &expected, "weight"));
  wk_tensor *matrix = op_flatten(s, op_transpose(s, wk_widened(s, weight), 1, 2), 1, 2);
  patches = op_flatten(s, patches, 3, 4);
  wk_tensor *result = op_matmul(s, patches, op_flatten(s, matrix, 2, 3));
  result = op_reshape(s, result,
                      WK_INTS_OF(x->shape[0], x->shape[1], weight->shape[2], weight->shape[3]));
  return wk_emit(s, op_to_dtype(s, result, x->dtype));
}

WK_OP(
    tree_conv, "(Tensor input, Index edges, Tensor weight, int max_depth = 2) -> Tensor",
    "Convolves each node of `[batch, nodes, features]` with the `max_depth` levels of the tree "
    "that "
    "start at it. `edges` is `[batch, edges, 2]`: parent and child, with siblings in order, or two "
    "zeros for no edge. `weight` is `[features, 3, out_features, filters]`, for left, right and "
    "top. "
    "A node in no edge, except the first, is padding and gives zeros.",
    .flags = WK_OP_NN, .dtypes = WK_FLOATS, .expand = tree_conv_expand);
