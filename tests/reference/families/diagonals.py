"""Diagonals, rolls and repeats."""

import numpy as np
import torch
from samples import at, bools, const, ints, rand, sample, tensor

x, square, cube, vector, scalar = rand(3, 4), rand(3, 3), rand(2, 3, 4), rand(3), tensor(0.625)
whole, empty = ints(2, 3, dtype=torch.int16), rand(0, 3)

for offset in 0, 1, -2, 9:
    sample("diagonal", x, offset)
    sample("diag", x, offset)
sample("diagonal", cube, 1, at(3), at(1))
sample("diagonal", cube, dim1=at(-2), dim2=at(-1), offset=-1)
sample("diagonal", empty)
for offset in 0, 1, -2:
    sample("diag", vector, offset)
sample("diag", whole)
sample("diag", bools(2))
sample("diag", rand(0), 1)
sample("diag_embed", rand(2, 2))
sample("diag_embed", rand(2, 2), 1, at(3), at(1))
sample("diag_embed", whole, -1, at(1), at(3))
sample("diagflat", rand(2, 2), -1)
sample("diagflat", scalar)

sample("diagonal_scatter", square, vector)
sample("diagonal_scatter", x, rand(2), -1)
sample("diagonal_scatter", cube, rand(3, 2), -2, at(3), at(1))
sample("diagonal_scatter", x, rand(0), 7)
sample("diagonal_scatter", whole, ints(2), 1)
sample("fill_diagonal_", x, 2.5)
sample("fill_diagonal_", const(rand(7, 2)), -1, True)
sample("fill_diagonal_", const(rand(2, 2, 2)), 3)

sample("trace", square)
sample("trace", whole)
sample("trace", empty)
for offset, first, second in (1, 1, 2), (-1, 3, 2), (0, 1, 3), (5, 1, 2):
    dims = offset, first - 1, second - 1
    sample("trace", cube, offset, first, second).ref(
        lambda x, dims=dims: x.diagonal(*dims).sum(-1)
    ).confirm(lambda x, dims=dims: np.trace(x.numpy(), *dims))

sample("roll", x, 1)
sample("roll", x, -14)
sample("roll", x, 1, at(1))
sample("roll", x, 8, at(2))
sample("roll", cube, [1, -5], at([1, -1]))
sample("roll", whole, [1, 1], dims=at([2, 2]))
sample("roll", scalar, 3)
sample("roll", empty, 1, at(1))
sample("roll", x, tensor([2, 1], torch.int64), [1, 2]).ref(lambda x, _: x.roll([2, 1], [0, 1]))

counts = tensor([2, 0, 3], torch.int64)
sample("repeat_interleave", x, 2)
sample("repeat_interleave", x, 2, at(1))
sample("repeat_interleave", whole, 3, dim=at(-1))
sample("repeat_interleave", x, 0, at(2))
sample("repeat_interleave", x, counts, at(1))
sample("repeat_interleave", square, counts.int(), at(2), output_size=5)
sample("repeat_interleave", vector, counts * 0)
sample("repeat_interleave", vector, counts[:1])
sample("repeat_interleave", scalar, 2)
sample("repeat_interleave", empty, 2, at(2))
sample("repeat_interleave", counts).positions(1)
