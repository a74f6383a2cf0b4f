"""Views that rearrange, reshape or cut, and copies."""

import torch
from samples import at, bools, ints, rand, sample

x, matrix, vector, scalar, empty = rand(2, 3, 2), rand(3, 4), rand(5), rand(), rand(0, 3)

sample("permute", x, at([3, 1, 2]))
sample("permute", x, at(-1), at(2), at(1)).like(torch.Tensor.permute)
sample("permute", scalar, [])
sample("transpose", x, at(1), at(2))
sample("transpose", x, at(-1), at(3))
sample("transpose", scalar, at(1), at(-1))
sample("transpose", empty, at(1), at(2))
for value in (matrix, vector, scalar, ints(2, 3)):
    sample("t", value)
sample("expand", rand(3, 1), 2, 3, 2)
sample("expand", rand(3, 1), [-1, 4])
sample("expand", rand(1, 3), 0, 3)
sample("expand", scalar, 2, 2)
sample("expand_as", rand(3, 1), x)
for size in ([3, 1], [2, 1, 2], [2], [], [2, 3, 2]):
    sample("sum_to_size", x, size)
sample("sum_to_size", empty, [1, 3])

sample("reshape", x, 4, 3).like(torch.Tensor.reshape)
for size in ([-1], [2, -1], [3, 1, -1, 2]):
    sample("reshape", x, size)
sample("reshape", scalar, [1, 1])
sample("reshape", rand(1, 1), [])
sample("reshape", empty, [3, 0, 2])
sample("reshape_as", x, matrix)
sample("view_as", matrix, rand(3, 1, 4))
sample("view", matrix, 3, 2, 2)
sample("view", x, [2, -1]).skip("strided", "compiled")  # only contiguous dims merge
sample("flatten", x)
sample("flatten", x, at(2))
sample("flatten", x, start_dim=at(1), end_dim=at(2))
sample("flatten", scalar)
sample("flatten", empty)
sample("squeeze", rand(1, 3, 1))
sample("squeeze", rand(2, 1, 1), at(-1))
sample("squeeze", rand(1, 3, 1), at([1, 2]))
sample("squeeze", scalar)
for dim in (1, 2, 3, -1, -3):
    sample("unsqueeze", matrix, at(dim))
sample("unsqueeze", scalar, at(1))

sample("select", x, at(2), at(3))
sample("select", x, at(1), at(-1))
sample("select", vector, at(1), at(2))
sample("select", empty, at(2), at(1))
sample("narrow", matrix, at(2), at(2), 2)
sample("narrow", matrix, at(1), at(-2), 2)
sample("narrow", matrix, at(2), at(5), 0)
sample("slice", matrix, 2, 2, 3).ref(lambda x: x[:, 1:3])
sample("slice", matrix, 1, -2).ref(lambda x: x[-2:])
sample("slice", vector, step=2).ref(lambda x: x[::2])
sample("slice", vector, 1, 2, 99, 3).ref(lambda x: x[1::3])
sample("slice", vector, 1, 1, -2).ref(lambda x: x[:-1])
sample("slice", vector, 1, 3, 2).ref(lambda x: x[2:2])
sample("slice", empty).ref(lambda x: x[:])

for value in (x, scalar, empty, bools(2, 3)):
    sample("clone", value)
    sample("contiguous", value)
sample("clone", rand(2, 3, 2, 2), memory_format="channels_last").ref(torch.clone)
sample("contiguous", rand(2, 3, 2, 2), memory_format="channels_last").ref(torch.clone)
sample("detach", matrix)
for dtype in (torch.float64, torch.float32, torch.float16, torch.int64, torch.int8, torch.bool):
    sample(":to", matrix, dtype)
    sample(":to", ints(2, 3), dtype)
sample("copy_", matrix, rand(3, 4))
sample("copy_", matrix, rand(4))
sample("copy_", matrix, ints(3, 1))
sample("copy_", ints(3, 4), matrix)
sample("fill_", matrix, 2.5)
sample("fill_", matrix, scalar)
sample("fill_", bools(3), True)
sample("zero_", matrix)
sample("zero_", ints(2))
