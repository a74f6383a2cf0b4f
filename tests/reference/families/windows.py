"""Windows, grids, and shapes that come from tensors."""

import torch
from foreign import foreign
from samples import at, const, ints, rand, sample, tensor
from torch.nn import functional


def sizes(*numbers: int) -> torch.Tensor:
    return tensor(numbers, torch.int64)


x, cube, vector, scalar = rand(3, 4), rand(2, 3, 4), rand(5), tensor(0.625)

sample("reshape", x, sizes(2, -1)).ref(lambda x, _: x.reshape(2, -1))
sample("expand", rand(4, 1), sizes(2, -1, 2)).ref(lambda x, _: x.expand(2, -1, 2))
sample("broadcast_to", vector, sizes(2, 5)).ref(lambda x, _: x.expand(2, 5))
sample("permute", rand(2, 1, 2, 1, 1, 3, 1, 2), at([8, 3, 1, 6, 2, 7, 5, 4]))
sample("movedim", rand(2, 1, 2, 1, 1, 3, 1, 2), at([8, 1]), at([2, 6]))
sample("unflatten", cube, at(-1), [2, -1])
sample("unflatten", rand(0, 4), at(2), [-1, 1, 2])
sample("ravel", cube)
for turns in -1, 0, 1, 2:
    sample("rot90", x, turns)
sample("rot90", cube, 5, at([3, 1]))
for name in "hstack", "vstack", "dstack", "column_stack":
    sample(name, [x, rand(3, 4)])
    sample(name, [vector, rand(5)])
    sample(name, [scalar, tensor(2)])

sample("split", x, [1, -1, 1], at(2)).ref(lambda x: x.split([1, 2, 1], 1))
sample("split", x, [-1, 3]).ref(lambda x: x.split([0, 3]))
sample("split", x, sizes(3, 1), 2).ref(lambda x, _: x.split([3, 1], 1))
sample("split", x, 1, 2, squeeze=True).ref(lambda x: x.unbind(1))
for cuts in [1, 3], [3, 1, -1, 9], []:
    sample("tensor_split", x, cuts, at(2))
sample("tensor_split", vector, indices=[2])

sample("meshgrid", vector, rand(2), indexing="ij")
sample("meshgrid", [rand(2), rand(3), scalar], indexing="xy")
sample("meshgrid", ints(3), indexing="xy")
sample("meshgrid", rand(0), rand(2), indexing="ij")
sample("broadcast_tensors", rand(3, 1), rand(2), scalar)

sample("unfold", vector, at(1), 3, 1).like(torch.Tensor.unfold)
sample("unfold", cube, at(2), 2, 1).like(torch.Tensor.unfold)
sample("unfold", x, at(-1), 1, 3).like(torch.Tensor.unfold)
sample("unfold", ints(5), dimension=at(1), size=2, step=2).like(torch.Tensor.unfold)
sample("unfold", scalar, at(1), 1, 1).like(torch.Tensor.unfold)
sample("unfold", vector, at(1), 0, 2).like(torch.Tensor.unfold)
REWRITTEN = (
    "unfold = function(x) local y = x * 2 local w = y:unfold(1, 2, 1) y:mul_(x) return w end"
)
sample(REWRITTEN, x).ref(lambda x: (2 * x * x).unfold(0, 2, 1))


@foreign("paddle")
def crop(x, **options):
    return paddle.crop(paddle.to_tensor(x), **options)


window = {"shape": [1, -1, 2], "offsets": [1, 1, 2]}
sample("crop", cube, **window).ref(lambda x: x[1:, 1:, 2:]).confirm(crop, **window)
sample("crop", cube, [2, 1, 3]).ref(lambda x: x[:, :1, :3]).confirm(crop, shape=[2, 1, 3])
sample("crop", x, sizes(2, 2), sizes(0, 1)).ref(lambda x, *_: x[:2, 1:3])
sample("crop", cube, [2, 0], [1, 2], [-1, 1]).ref(lambda x: x[2:, :, 1:3])
sample("crop", ints(3, 2), offsets=[1, 0]).ref(lambda x: x[1:])
sample("crop_as", x, const(rand(2, 2)), [1, 1]).ref(lambda x, _: x[1:, 1:3])
sample("crop_as", cube, ints(5, 2, 1), dims=[2, 3]).ref(lambda x, _: x[:, :2, :1])
sample("select_scatter", x, rand(3), at(2), at(-2))
sample("slice_scatter", x, rand(3, 2), 2, 2, 4, 2).ref(lambda x, v: x.slice_scatter(v, 1, 1, 4, 2))

sample("nn.pad", cube, [0, 0, 0, 0, 1, 1], "reflect").ref(lambda x: x[[1, 0, 1, 0]])
sample("nn.pad", x, sizes(1, 0, 0, 2), value=2).ref(
    lambda x, _: functional.pad(x, [1, 0, 0, 2], value=2)
)
sample("nn.pad_as", x, const(rand(4, 6)), value=-1).ref(
    lambda x, _: functional.pad(x, [0, 2, 0, 1], value=-1)
)
sample("nn.pad_as", x, ints(3, 5), "replicate").ref(lambda x, _: x[:, [0, 1, 2, 3, 3]])

PRETRAINED = "Embedding = function(i, w) return wick.nn.Embedding.from_pretrained(w)(i) end"
sample(PRETRAINED, at(ints(2, 1, 3, low=1, high=3, dtype=torch.int32)), const(x)).like(
    functional.embedding
).skip("compiled")  # it makes a layer, whose weight is no traced value
