"""Losses."""

from math import inf

import torch
from samples import at, const, ints, rand, sample, tensor

REDUCTIONS = ("mean", "sum", "none")
scores, maps, weight = rand(4, 3), rand(2, 3, 2, 2), const(rand(3, low=0.5, high=2))
labels, label_maps = at(tensor([3, 1, 2, 3], torch.int64)), at(ints(2, 2, 2, low=1, high=3))
gaps = at(tensor([3, -100, 1, 1], torch.int64))

for name in ("nn.nll_loss", "nn.cross_entropy"):
    for reduction in REDUCTIONS:
        sample(name, scores, labels, reduction=reduction)
        sample(name, scores, gaps, weight, reduction=reduction)
        sample(name, maps, label_maps, weight, ignore_index=at(2), reduction=reduction)
    sample(name, rand(3), at(tensor(2, torch.int64)), weight, reduction="none")
    sample(name, scores, at(tensor([3, 1, 2, 3], torch.uint8)))
    sample(name, rand(2, 3), at(tensor([-100, -100], torch.int64)))
    sample(name, rand(0, 3), at(ints(0)), reduction="sum")
    sample(name, tensor([[-inf, 0.5, 1], [1000, 0, -inf]]), at(tensor([2, 2], torch.int64)))

name = "nn.cross_entropy"
for reduction in REDUCTIONS:
    sample(name, scores, gaps, label_smoothing=0.25, reduction=reduction)
    sample(name, maps, label_maps, weight, label_smoothing=0.1, reduction=reduction)
    sample(name, scores, rand(4, 3, low=0, high=1), reduction=reduction)
sample(name, scores, gaps, weight, label_smoothing=1)
sample(name, rand(3), at(tensor(2, torch.int64)), label_smoothing=0.5)
sample(name, maps, rand(2, 3, 2, 2, low=0, high=1), weight, label_smoothing=0.2)
sample(name, rand(3), rand(3, low=0, high=1), weight)

x, y = rand(2, 3), rand(2, 3)
for name in ("nn.mse_loss", "nn.l1_loss"):
    for reduction in REDUCTIONS:
        sample(name, x, y, reduction=reduction)
        sample(name, x, y, reduction=reduction, weight=const(rand(2, 3, low=0.5, high=2)))
    sample(name, rand(43), const(rand(43, low=3, high=4)))
    sample(name, x, rand(3))
    sample(name, rand(), rand())
    sample(name, rand(0, 2), rand(0, 2))
