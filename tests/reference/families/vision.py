"""Sampling at points, regions and boxes. The committed values are from torchvision 0.29.2."""

import torch
from samples import const, ints, rand, sample, tensor
from torch.nn import functional
from torchvision import ops

image, volume = rand(2, 2, 3, 4), rand(1, 2, 2, 3, 2)
grid, volume_grid = rand(2, 2, 2, 2, low=-1.6, high=1.6), rand(1, 1, 2, 2, 3, low=-1.6, high=1.6)
for padding in ("zeros", "border", "reflection"):
    for corners in (False, True):
        for mode in ("bilinear", "nearest", "bicubic"):
            sample("nn.grid_sample", image, grid, mode, padding, corners)
        for mode in ("bilinear", "nearest"):
            sample("nn.grid_sample", volume, volume_grid, mode, padding, corners)
far = rand(1, 1, 4, 2, low=-9, high=9)
for padding in ("zeros", "border", "reflection"):
    sample("nn.grid_sample", rand(1, 1, 3, 2), far, padding_mode=padding, align_corners=False)
    sample("nn.grid_sample", rand(1, 2, 1, 1), far, "bicubic", padding, True)
sample("nn.grid_sample", rand(0, 2, 3, 4), rand(0, 2, 2, 2), align_corners=False)

for corners in (False, True):
    sample("nn.affine_grid", rand(2, 2, 3), [2, 1, 2, 3], corners)
    sample("nn.affine_grid", rand(1, 3, 4), [1, 2, 2, 1, 3], corners)


def flow_grid(flow, align_corners):
    height, width = flow.shape[2:]
    same = torch.eye(2, 3, dtype=flow.dtype).expand(len(flow), 2, 3)
    sizes = torch.tensor([width, height], dtype=flow.dtype) - int(align_corners)
    moves = flow.permute(0, 2, 3, 1) * 2 / sizes
    return functional.affine_grid(same, flow.shape, align_corners) + moves


for corners in (False, True):
    sample("vision.flow_grid", rand(2, 2, 2, 3), corners).like(flow_grid)


def deform(*args, **options):
    return sample("vision.deform_conv2d", *args, **options).like(ops.deform_conv2d)


deform(rand(2, 1, 3, 3), rand(2, 8, 2, 2), rand(2, 1, 2, 2))
deform(rand(1, 4, 3, 2), rand(1, 8, 2, 2), rand(2, 2, 2, 1), rand(2), mask=rand(1, 4, 2, 2))
deform(rand(1, 2, 3, 4), rand(1, 4, 3, 2), rand(2, 1, 1, 2), None, [2, 1], [1, 0], [1, 2])
deform(rand(1, 2, 2, 2), rand(1, 4, 2, 2), rand(1, 2, 1, 1), stride=2, padding=1)


def align_rows(x, boxes, *args, **options):
    return ops.roi_align(x, boxes - torch.eye(1, 5, dtype=boxes.dtype), *args, **options)


features = rand(2, 2, 4, 5)
regions = tensor([[2, 0.5, 0.25, 4.25, 3], [1, -2.75, 1, 7.5, 6.25], [2, 1.25, 1.5, 1.5, 1.75]])
for aligned in (False, True):
    for ratio in (-1, 2):
        sample("vision.roi_align", features, const(regions), [2, 1], 1, ratio, aligned).like(
            align_rows
        )
sample("vision.roi_align", features, const(regions), 2, spatial_scale=0.5).like(align_rows)
sample("vision.roi_align", features, const(regions[:0]), 2).like(align_rows)
sample("vision.roi_align", features, [const(regions[:1, 1:]), const(regions[1:, 1:])], 1).like(
    ops.roi_align
)


def limited(kept, scores, score_threshold=-torch.inf, top_k=None):
    return kept[scores[kept] > score_threshold][:top_k]


def nms(boxes, scores, threshold, **limits):
    return limited(ops.nms(boxes, scores, threshold), scores, **limits)


def batched_nms(boxes, scores, idxs, threshold, **limits):
    return limited(ops.batched_nms(boxes, scores, idxs, threshold), scores, **limits)


starts = ints(12, 2, low=0, high=4).double()
boxes = torch.cat([starts, starts + ints(12, 2, low=2, high=5)], 1)
scores, classes = rand(12), ints(12, low=1, high=3)
for count, threshold, limits in (
    (12, 0.3, {}),
    (12, 0, {}),
    (12, 0.3, {"top_k": 3}),
    (12, 0.3, {"score_threshold": 0.1}),
    (0, 0.5, {}),
):
    some = boxes[:count], scores[:count]
    sample("vision.nms", *some, threshold, **limits).like(nms).positions(1)
    sample("vision.batched_nms", *some, classes[:count], threshold, **limits).like(
        batched_nms
    ).positions(1)
