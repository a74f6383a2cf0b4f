"""Lookups that are pooled in bags."""

import torch
from samples import at, const, rand, sample, tensor
from torch.nn import functional


def whole(data: object, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return tensor(data, dtype)


def by_frequency(ids: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """PyTorch's own bags look the counts up at the wrong places."""
    return functional.embedding(ids, weight, scale_grad_by_freq=True).mean(1)


def shrunk(ids: torch.Tensor, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return functional.embedding_bag(ids, weight, max_norm=1.5, norm_type=1, mode="sum"), weight


BAG = "nn.embedding_bag"
table, nothing = rand(5, 3), whole([])
ids, grid = whole([2, 5, 2, 1, 4, 4, 3]), whole([[1, 3, 3], [5, 2, 1]])
starts, closed = whole([1, 1, 4, 5, 8]), whole([1, 3, 3, 8])

for mode in "sum", "mean", "max":
    sample(BAG, at(ids), table, at(starts), mode=mode)
    sample(BAG, at(ids), table, at(closed), mode=mode, include_last_offset=True)
    sample(BAG, at(ids.int()), table, at(starts.int()), mode=mode, padding_idx=at(1))
    sample(BAG, at(grid), table, mode=mode, padding_idx=-3)
    sample(BAG, at(nothing), table, at(whole([1, 1])), mode=mode)
sample(BAG, at(grid), table, include_last_offset=True)
sample(BAG, at(ids), table, at(starts), mode="sum", per_sample_weights=rand(7))
sample(BAG, at(grid), const(table), mode="sum", per_sample_weights=rand(2, 3), padding_idx=at(3))
sample(BAG, at(whole([[1, 2]])), tensor([[1, -2], [1, -1]]), mode="max").skip("second")  # a tie
# The gradient is scaled on purpose.
sample(BAG, at(grid), table, scale_grad_by_freq=True).ref(by_frequency).skip("second")
SHRINK = "shrink = function(i, w) w = w * 1 "
SHRINK += "return wick.nn.embedding_bag(i, w, nil, 1.5, 1, false, 'sum'), w end"
sample(SHRINK, at(grid), const(table)).ref(shrunk)
