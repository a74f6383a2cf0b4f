"""Pyramid pooling, and convolutions that PyTorch lacks. Paddle confirms the formulas."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from foreign import foreign
from samples import rand, sample, tensor


@foreign("fluid")
def operator(*arrays: "Any", kind: str, names: "list[str]", **attrs: "Any") -> "Any":
    program = fluid.Program()  # noqa: F821
    block = program.global_block()
    arrays = tuple(a.astype("int32" if a.dtype.kind == "i" else "float32") for a in arrays)
    feed = {names[i]: array for i, array in enumerate(arrays)}
    inputs = {n: block.create_var(name=n, shape=a.shape, dtype=a.dtype) for n, a in feed.items()}
    out = block.create_var(name="Out", dtype="float32")
    block.append_op(type=kind, inputs=inputs, outputs={"Out": out}, attrs=attrs)
    return fluid.Executor(fluid.CPUPlace()).run(program, feed, [out])[0]  # noqa: F821


def pyramid(x: torch.Tensor, height: int, kind: str) -> torch.Tensor:
    def cells(size: int, bins: int) -> list[slice]:
        side = math.ceil(size / bins)
        before = (side * bins - size + 1) // 2
        return [slice(max(i * side - before, 0), (i + 1) * side - before) for i in range(bins)]

    def level(bins: int) -> torch.Tensor:
        reduce = torch.amax if kind == "max" else torch.mean
        rows, columns = cells(x.size(-2), bins), cells(x.size(-1), bins)
        return torch.stack([reduce(x[..., r, c], (-2, -1)) for r in rows for c in columns], -1)

    return torch.cat([level(2**i).flatten(-2) for i in range(height)], -1)


for kind in ("max", "avg"):
    for x, height in ((rand(2, 2, 3, 4), 2), (rand(1, 1, 7, 10), 3)):
        sample("nn.spatial_pyramid_pool", x, height, kind).ref(
            lambda x, height=height, kind=kind: pyramid(x, height, kind)
        ).confirm(operator, kind="spp", names=["X"], pyramid_height=height, pooling_type=kind)
# Paddle's finest grid has empty cells here.
sample("nn.spatial_pyramid_pool", rand(1, 2, 6), 3).ref(
    lambda x: torch.cat([F.adaptive_max_pool2d(x, bins).flatten() for bins in (1, 2, 4)])
)
sample("nn.spatial_pyramid_pool", rand(0, 2, 3, 3), 2).ref(lambda x: pyramid(x, 2, "max"))


def flow(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x.unsqueeze(-3) * y.unsqueeze(-4)).mean((-2, -1))


sample("nn.fsp_matrix", rand(2, 2, 2, 3), rand(2, 3, 2, 3)).ref(flow).confirm(
    operator, kind="fsp", names=["X", "Y"]
)
sample("nn.fsp_matrix", rand(1, 2, 2), rand(2, 2, 2)).ref(flow)
sample("nn.fsp_matrix", rand(0, 1, 2, 2), rand(0, 2, 2, 2)).ref(flow)


def shift(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    taps = w.size(1)
    return torch.stack([x.roll(taps // 2 - j, 1) * w[:, j, None] for j in range(taps)]).sum(0)


for length, taps in ((6, 3), (5, 5), (2, 1)):
    sample("nn.circular_conv", rand(3, length), rand(3, taps)).ref(shift).confirm(
        operator, kind="conv_shift", names=["X", "Y"]
    )
sample("nn.circular_conv", rand(0, 4), rand(0, 3)).ref(shift)


def over_trees(x: torch.Tensor, edges: torch.Tensor, w: torch.Tensor, levels: int) -> torch.Tensor:
    shares = torch.zeros(x.size(0), x.size(1), x.size(1), 3, dtype=x.dtype)
    for tree, pairs in enumerate(edges.tolist()):
        for root in {1, *(node for pair in pairs for node in pair if node)}:
            layer = [(root, 0.5)]
            for depth in range(levels):
                below, deeper = depth / levels, []
                for node, place in layer:
                    sides = [below * place, below * (1 - below * place), 1 - below]
                    shares[tree, root - 1, node - 1] = tensor(sides)
                    children = [child for parent, child in pairs if parent == node]
                    last = len(children) - 1
                    deeper += [(c, i / last if last else 0.5) for i, c in enumerate(children)]
                layer = deeper
    return torch.einsum("brns,bnf,fsok->brok", shares, x, w)


forest = [[[1, 4], [1, 2], [1, 3], [2, 5], [5, 6]], [[2, 1], [1, 3], [1, 4], [2, 6], [4, 5]]]
nodes, filters = rand(2, 6, 2), rand(2, 3, 2, 2, low=-1, high=1)
for depth in (2, 3, 9):
    sample("nn.tree_conv", nodes, tensor(forest, torch.int64), filters, depth).ref(
        lambda x, edges, w, depth=depth: over_trees(x, edges, w, depth)
    ).confirm(
        operator, kind="tree_conv", names=["NodesVector", "EdgeSet", "Filter"], max_depth=depth
    )
# Paddle's results for nodes that are padding mean nothing.
for edges in (tensor([[[1, 3], [0, 0], [1, 2]]], torch.int64), torch.zeros(1, 0, 2).int()):
    sample("nn.tree_conv", rand(1, 4, 2), edges, filters).ref(
        lambda x, edges, w: over_trees(x, edges, w, 2)
    )
