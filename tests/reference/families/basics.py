"""Casts, copies, fills, in-place forms and the structured initializers."""

import torch
from foreign import foreign
from samples import fixed, ints, rand, sample, tensor

x, image = rand(2, 3), rand(2, 3, 2, 2)
NAMES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
DTYPES = [getattr(torch, name) for name in NAMES]

CASTS = """casts = function(x, likes)
    local results = {x:float(), x:double(), x:half(), x:long(), x:byte(), x:char(), x:short()}
    for _, like in ipairs(likes) do
        results[#results + 1] = x:to(like)
        results[#results + 1] = x:to(like.dtype, {copy = true})
    end
    return results end"""


def cast(x: torch.Tensor, likes: list[torch.Tensor]) -> list[torch.Tensor]:
    results = [x.float(), x.double(), x.half(), x.long(), x.byte(), x.char(), x.short()]
    return results + [x.to(like) for like in likes for _ in range(2)]


LIKES = [torch.zeros(0, dtype=dtype) for dtype in DTYPES[:5]]
for dtype in DTYPES:
    values = tensor([0, 1, 2.75, 100]).to(dtype)
    sample(CASTS, fixed(values), LIKES).like(cast).skip("grad")  # float16 rounds the cotangent
sample("casts = function(x, y) return x:to(y), x:type_as(y) end", x, fixed(rand(1))).like(
    lambda x, y: (x.to(y), x.type_as(y))
).skip("float32", "half")  # the result is float64 whatever comes in

for source in (x, x.t(), rand(), rand(0, 3), ints(2)):
    sample("copies = function(x) return wick.clone(x) end", source).like(torch.clone)
sample("copies = function(x) return x:clone{memory_format = 'channels_last'} end", image).like(
    torch.clone
)
for target, source in ((x, rand(2, 3)), (x, rand(3)), (x, ints(2, 1)), (rand(0, 3), rand(3))):
    sample("copies = function(x, y) return (x * 2):copy_(y) + x end", target, source).like(
        lambda x, y: (x * 2).copy_(y) + x
    )

FILLS = "fills = function(x, v) return (x * 2):fill_(v) + x, (x * 3):zero_() + x end"
for target, value in ((x, 1.5), (x, rand()), (rand(0), 2), (ints(2), 7)):
    sample(FILLS, target, value).like(lambda x, v: ((x * 2).fill_(v) + x, (x * 3).zero_() + x))

CONSTANTS = """constants = function(size, value, dtype)
    local options = {dtype = dtype}
    return wick.zeros(size, options), wick.ones(size, options), wick.full(size, value, options),
        wick.empty(size, options):fill_(value) end"""
ALIKE = """alike = function(x, value, options)
    return wick.zeros_like(x, options), wick.ones_like(x, options),
        wick.full_like(x, value, options), wick.empty_like(x, options):fill_(value) end"""
for dtype in [*DTYPES, torch.int16, torch.bfloat16]:
    for size, value in (([2, 1], 3), (tensor([2, 1], torch.int32), tensor(3, torch.int64))):
        sample(CONSTANTS, size, value, dtype).like(
            lambda _, __, d: [torch.full([2, 1], v).to(d) for v in (0, 1, 3, 3)]
        ).skip("free")  # the length of a list of sizes is the rank
for like, options in [
    (x, "nil"),
    (ints(0, 2), "{device = 'cpu'}"),
    (image, "{dtype = 'int8', memory_format = 'channels_last'}"),
]:
    kind = torch.int8 if "int8" in options else None
    text = ALIKE.replace(", options)\n", f")\n local options = {options}\n", 1)
    sample(text, like, 5).ref(
        lambda x, d=kind: [torch.full_like(x, v, dtype=d) for v in (0, 1, 5, 5)]
    )
sample(
    """made_like = function(x) return x:new_zeros(2, 1), x:new_ones{}, x:new_full({2}, 3),
        x:new_tensor{1, 2}, x:new_empty(0, {dtype = "bool"}) end""",
    ints(1, dtype=torch.int16),
).like(
    lambda x: (
        *(x.new_zeros(2, 1), x.new_ones([]), x.new_full([2], 3)),
        *(x.new_tensor([1, 2]), x.new_empty(0, dtype=torch.bool)),
    )
)

sample(
    """updates = function(x, y)
    local z, out = x:clone(), x:detach():clone()
    z:add_(y):mul_(y):sub_(1):div_(y):sigmoid_()
    wick.mul(z, y, {out = out})
    return z, out end""",
    x,
    rand(3, low=0.5),
).like(lambda x, y: (z := (((x + y) * y - 1) / y).sigmoid(), z * y))

for hollow in (rand(), rand(0, 3), rand(2, 0, 1)):
    sample(
        """hollow = function(x)
        return x:clone(), x:flatten(), wick.ones(x.shape, {dtype = x.dtype}) * x end""",
        hollow,
    ).like(lambda x: (x.clone(), x.flatten(), x * 1))


@foreign("mxnet")
def bilinear(like):
    weight = mx.nd.zeros(like.shape, dtype=like.dtype)
    mx.init.Bilinear()._init_weight("weight", weight)
    return weight


@foreign("mxnet")
def lstm_bias(like):
    bias = mx.nd.ones(like.shape, dtype=like.dtype)
    mx.init.LSTMBias(2.5)._init_weight("bias", bias)
    return bias


INIT = "{} = function(x) return wick.nn.init.{}(x:detach():clone(){}) end"
for side in (1, 3, 4, 5):
    # MXNet computes these in float32.
    sample(INIT.format("structured", "bilinear_", ""), rand(2, 1, side, side)).ref(
        bilinear
    ).conditioned(100)
sample(INIT.format("structured", "lstm_bias_", ", 2.5"), rand(12)).ref(lstm_bias).skip("free")
sample(INIT.format("identities", "eye_", ""), x).ref(lambda x: torch.nn.init.eye_(x.detach() * 1))
for shape, groups in (((2, 3, 3), 1), ((6, 2, 2, 3), 2), ((2, 1, 1, 2, 3), 2)):
    sample(INIT.format("identities", "dirac_", f", {groups}"), rand(*shape)).ref(
        lambda x, g=groups: torch.nn.init.dirac_(x.detach() * 1, g)
    ).skip("free")  # the groups must divide the first size
