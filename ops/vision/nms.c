/* Greedy suppression of boxes that overlap better ones. */
#include <math.h>

#include "base/threads.h"
#include "ops/index/picking.h"
#include "ops/vision/sampling.h"

enum { GRAIN = 1 << 10 };

typedef struct box {
  double x1, y1, x2, y2, area;
  int64_t group;
} box;

typedef struct contest {
  const wk_suppress_boxes_args *args;
  int64_t lists, count;
  uint8_t *survives;
  box *kept; /* `count` for each part */
} contest;

/* Rounding each step as the dtype would settles an overlap at the threshold as others do. */
static double held(double x, bool is_single) { return is_single ? (float)x : x; }

static double area_of(double width, double height, bool is_single) {
  return held(held(width, is_single) * held(height, is_single), is_single);
}

static box read_box(const wk_tensor *boxes, int64_t row) {
  bool is_single = boxes->dtype == WK_FLOAT32;
  double c[4];
  for (int64_t i = 0, at = 4 * row; i < 4; i++, at++)
    c[i] = is_single ? ((const float *)boxes->data)[at] : ((const double *)boxes->data)[at];
  return (box){c[0], c[1], c[2], c[3], .area = area_of(c[2] - c[0], c[3] - c[1], is_single)};
}

static double shared_length(double low_a, double high_a, double low_b, double high_b) {
  double length = (high_a < high_b ? high_a : high_b) - (low_a > low_b ? low_a : low_b);
  return length > 0 ? length : 0;
}

/* Intersection over union; NaN if the union is empty. */
static double overlap(const box *a, const box *b, bool is_single) {
  double both = area_of(shared_length(a->x1, a->x2, b->x1, b->x2),
                        shared_length(a->y1, a->y2, b->y1, b->y2), is_single);
  return held(both / held(held(a->area + b->area, is_single) - both, is_single), is_single);
}

static void suppress_list(const contest *c, int64_t list, box *kept) {
  const wk_suppress_boxes_args *a = c->args;
  const wk_tensor *boxes = a->boxes.tensor;
  const int64_t *order = (const int64_t *)a->order.tensor->data + list * c->count;
  const int64_t *groups = wk_data_of(a->groups);
  int64_t first = list / a->order.tensor->shape[1] * c->count, count = 0;
  int64_t most = wk_given(a->limit) ? a->limit.integer : c->count;
  double threshold = a->iou_threshold.real;
  bool is_single = boxes->dtype == WK_FLOAT32;
  for (int64_t rank = 0, unpolled = 0; rank < c->count && count < most; rank++) {
    if (wk_stops_after(&unpolled, count)) return;
    if (order[rank] == 0) continue;
    box next = read_box(boxes, first + order[rank] - 1);
    next.group = groups ? groups[order[rank] - 1] : 0;
    bool is_beaten = false;
    for (int64_t i = 0; i < count && !is_beaten; i++)
      is_beaten = kept[i].group == next.group && overlap(&kept[i], &next, is_single) > threshold;
    if (is_beaten) continue;
    kept[count++] = next;
    c->survives[list * c->count + rank] = true;
  }
}

static void suppress_part(void *job, int part, int parts) {
  const contest *c = job;
  wk_range lists = wk_share(c->lists, part, parts);
  for (int64_t list = lists.begin; list < lists.end && !wk_should_stop(); list++)
    suppress_list(c, list, c->kept + part * c->count);
}

static int parts_for(const wk_call *call) {
  const wk_tensor *out = call->out[0];
  int threads = wk_parts(call->threads, wk_size_product(2, out->shape), 1);
  return wk_parts(threads, out->numel, GRAIN);
}

static wk_status suppress_prepare(wk_call *call) {
  call->scratch_bytes = wk_size_mul(call->out[0]->shape[2], parts_for(call) * (int64_t)sizeof(box));
  return WK_OK;
}

static wk_status suppress_kernel(const wk_call *call) {
  WK_ARGS(suppress_boxes, call->args);
  const wk_tensor *out = call->out[0];
  contest c = {a, out->shape[0] * out->shape[1], out->shape[2], out->data, call->scratch};
  const int64_t *order = a->order.tensor->data;
  for (int64_t i = 0; i < out->numel; i++)
    WK_REQUIRE(order[i] >= 0 && order[i] <= c.count, "there is no box %" PRId64, order[i]);
  memset(out->data, 0, out->numel);
  wk_parallel(parts_for(call), suppress_part, &c);
  return WK_OK;
}

static wk_status suppress_infer(wk_inference *inf) {
  WK_ARGS(suppress_boxes, inf->args);
  const wk_tensor *boxes = a->boxes.tensor, *order = a->order.tensor;
  const wk_tensor *groups = wk_optional_tensor(a->groups);
  WK_REQUIRE(boxes->ndim == 3 && order->ndim == 3 && wk_sizes_agree(boxes->shape[2], 4) &&
                 wk_sizes_agree(boxes->shape[0], order->shape[0]) &&
                 wk_sizes_agree(boxes->shape[1], order->shape[2]),
             "boxes [N, K, 4] need scores [N, classes, K], got %s and %s", WK_SHAPE_OF(boxes),
             WK_SHAPE_OF(order));
  WK_REQUIRE(!groups || (groups->ndim == 1 && wk_sizes_agree(groups->shape[0], boxes->shape[1])),
             "idxs must have an item for each box, got shape %s", WK_SHAPE_OF(groups));
  WK_TRY(wk_check_positions(order, "order"));
  if (groups) WK_TRY(wk_check_positions(groups, "idxs"));
  wk_need(inf, &a->boxes, wk_compute_type(boxes->dtype), WK_CONTIGUOUS);
  wk_need(inf, &a->order, WK_INT64, WK_CONTIGUOUS);
  wk_need(inf, &a->groups, WK_INT64, WK_CONTIGUOUS);
  wk_set_output(inf, 0, WK_BOOL, 3, order->shape);
  return WK_OK;
}

WK_OP(suppress_boxes,
      "(Tensor boxes, Index order, Index? groups, float iou_threshold, int? limit) -> Tensor",
      "Which entries of `order`, `[N, lists, K]`, survive. Each list has positions in the boxes "
      "`[N, K, 4]` from the best down, or 0, and keeps at most `limit`. Only boxes of one group "
      "suppress each other.",
      .flags = WK_OP_INTERNAL, .dtypes = WK_FLOATS, .infer = suppress_infer,
      .prepare = suppress_prepare, .kernel = suppress_kernel);

/* `options` are iou_threshold, score_threshold and top_k. */
static wk_status emit_survivors(wk_scope *s, wk_tensor *boxes, wk_tensor *scores, wk_tensor *groups,
                                const wk_value *options) {
  wk_value least = options[1], top_k = options[2];
  WK_REQUIRE(boxes->ndim == 2 && wk_sizes_agree(boxes->shape[1], 4), "boxes must be [K, 4], got %s",
             WK_SHAPE_OF(boxes));
  WK_REQUIRE(scores->ndim == 1 && wk_sizes_agree(scores->shape[0], boxes->shape[0]),
             "scores must have an item for each of the boxes %s, got shape %s", WK_SHAPE_OF(boxes),
             WK_SHAPE_OF(scores));
  WK_REQUIRE(!wk_given(top_k) || top_k.integer >= 0 || !wk_known(top_k.integer),
             "top_k must not be negative, got %" PRId64, top_k.integer);
  wk_sort_results sorted = op_sort(s, op_detach(s, scores), 1, true, true);
  wk_tensor *order = sorted.indices;
  if (wk_given(least)) order = op_mul(s, order, op_gt(s, sorted.values, wk_number(s, least)));
  order = op_unsqueeze(s, op_unsqueeze(s, order, 1), 1);
  boxes = op_unsqueeze(s, op_detach(s, boxes), 1);
  wk_tensor *survives = op_suppress_boxes(s, boxes, order, groups, options[0].real, top_k);
  return wk_emit(s, op_masked_select(s, order, survives));
}

static wk_status nms_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(vision_nms, args);
  return emit_survivors(s, a->boxes.tensor, a->scores.tensor, NULL, args + 2);
}

WK_OP(vision_nms,
      "(Tensor boxes, Tensor scores, float iou_threshold, *, float? score_threshold, int? top_k) "
      "-> Tensor",
      "The positions of the boxes `(x1, y1, x2, y2)` that no better one that is kept overlaps by "
      "more than `iou_threshold`, from the best down: at most `top_k`, all with scores above "
      "`score_threshold`. Of equal scores the earlier is better.",
      .dtypes = WK_FLOATS, .expand = nms_expand);

static wk_status batched_nms_expand(wk_scope *s, const wk_value *args) {
  WK_ARGS(vision_batched_nms, args);
  return emit_survivors(s, a->boxes.tensor, a->scores.tensor, a->idxs.tensor, args + 3);
}

WK_OP(vision_batched_nms,
      "(Tensor boxes, Tensor scores, Index idxs, float iou_threshold, *, float? score_threshold, "
      "int? top_k) -> Tensor",
      "`vision.nms` in which only boxes with the same integer in `idxs` suppress each other.",
      .dtypes = WK_FLOATS, .expand = batched_nms_expand);
