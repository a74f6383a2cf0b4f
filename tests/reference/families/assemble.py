"""Joining, splitting, repeating, reversing and padding."""

import torch
from samples import at, bools, const, ints, rand, sample, tensor
from torch.nn import functional

x, y, cube, scalar, empty = rand(2, 3), rand(2, 3), rand(2, 3, 2), tensor(0.625), rand(0, 3)
whole = ints(2, 3, dtype=torch.int16)

sample("cat", [x, rand(1, 3), y])
sample("cat", [x, rand(2, 1), const(y), x], at(2))
sample("cat", [cube, rand(2, 0, 2), rand(2, 1, 2)], dim=at(-2))
sample("cat", [rand(0), x], at(2))
sample("cat", [empty, empty], at(2))
sample("cat", [whole, bools(2, 3), ints(1, 3, dtype=torch.int32)])
sample("cat", [whole, x])
for dim in 1, 2, -1:
    sample("stack", [x, y], at(dim))
sample("stack", [scalar, tensor(2)])
sample("stack", [whole, ints(2, 3)])
sample("stack", [empty])

wide = rand(2, 5)
sample("split", wide, 2, at(2))
sample("split", wide, 7)
sample("split", wide, [1, 0, 4], dim=at(-1))
sample("split", empty, 2)
sample("split_with_sizes", wide, [3, 2], at(2))
for chunks in 1, 2, 4, 9:
    sample("chunk", wide, chunks, at(2))
sample("chunk", empty, 2)
for sections in 1, 3, 7:
    sample("tensor_split", wide, sections, at(2))
sample("tensor_split", rand(5), 2)
sample("tensor_split", empty, 2)
sample("unbind", cube, at(2))
sample("unbind", rand(3))
sample("unbind", whole, at(-1))

for value, dims in (
    (x, [1]),
    (x, [-1]),
    (cube, [3, 2]),
    (whole, [1, 2]),
    (scalar, [1]),
    (empty, [2]),
):
    sample("flip", value, at(dims))
for value, counts in (
    (x, [2, 2]),
    (x, [3]),
    (x, [2, 1, 1]),
    (x, [0, 2]),
    (scalar, [3]),
    (whole, [1]),
):
    sample("tile", value, counts)
sample("tile", ints(1, 2, 1, 1, 2, 1, 1, 1), [2, 1, 1, 1, 1, 1, 1, 2])
sample("tile", x, tensor([2, 1, 3], torch.int64)).ref(lambda x, counts: x.repeat(*counts))
sample("tile", x, [tensor(2, torch.int32), 2]).ref(lambda x, count: x.repeat(count, 2))
sample("movedim", cube, at(1), at(-1))
sample("movedim", rand(1, 2, 3, 2), at([4, 1]), at([2, 3]))
sample("movedim", scalar, at(1), at(1))
sample("broadcast_to", rand(2, 1), [2, 2, 3])
sample("broadcast_to", whole, [1, -1, 3])

for name in "tril", "triu":
    sample(name, rand(3, 3))
    for diagonal in -4, -1, 1, 4:
        sample(name, cube, diagonal)
    sample(name, bools(3, 4), diagonal=1)
    sample(name, const(torch.full((2, 2), torch.inf, dtype=torch.float64)))
    sample(name, empty)

sample("nn.pad", x, [1, 2])
sample("nn.pad", x, [0, 1, 2, 0], "constant", -1.5)
sample("nn.pad", cube, [-1, 2, 1, -2], value=3)
sample("nn.pad", whole, [1, 0], value=7)
sample("nn.pad", empty, [0, 0, 1, 1])
sample("nn.pad", scalar, [])
image = rand(1, 3, 4)
for mode in "reflect", "replicate", "circular":
    sample("nn.pad", image, [3, 1], mode)
    sample("nn.pad", image, [0, 2, 2, 1], mode=mode)
    sample("nn.pad", image, [-1, 2], mode)
sample("nn.pad", x, [5, 0], "replicate").like(functional.pad)
