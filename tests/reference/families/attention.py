"""Attention, the products around it, and position signals."""

from math import inf, nan
from typing import Any

import torch
import torch.nn.functional as F
from foreign import foreign
from samples import at, bools, const, ints, rand, sample, tensor

ATTEND = "nn.scaled_dot_product_attention"
q, k, v = rand(2, 2, 3, 2), rand(2, 2, 4, 2), rand(2, 2, 4, 1)
sample(ATTEND, q, k, v)
sample(ATTEND, q, k, v, is_causal=True)
sample(ATTEND, rand(4, 2), rand(2, 2), rand(2, 3), is_causal=True, scale=0.25)
sample(ATTEND, rand(2, 3), rand(11, 3), rand(11, 1), rand(11))
sample(ATTEND, q, k, v, bools(2, 1, 3, 4))
sample(ATTEND, q, k, v, rand(2, 1, 4))
sample(ATTEND, q, rand(1, 4, 2), rand(4, 2))
sample(
    ATTEND, rand(2, 4, 2, 2), rand(2, 2, 3, 2), rand(2, 1, 3, 1), bools(4, 2, 3), enable_gqa=True
)
sample(ATTEND, rand(4, 3, 2), rand(2, 3, 2), rand(2, 3, 2), is_causal=True, enable_gqa=True)
q, k, v = rand(3, 2), rand(3, 2), rand(3, 2)
sample(ATTEND, q, k, v, tensor([[True], [False], [True]], torch.bool))
sample(ATTEND, q, k, v, const(tensor([[-inf, -inf, -inf], [0, -inf, 1], [-inf, 2, -inf]])))
sample(ATTEND, q, k, v, dropout_p=1)
sample(ATTEND, q, k, v, dropout_p=0.5, training=False).ref(F.scaled_dot_product_attention)
allowed = tensor([[True, True, True], [False, True, True], [True, False, True]], torch.bool)
sample(ATTEND, q, k, v, allowed, is_causal=True).ref(
    lambda q, k, v, mask: F.scaled_dot_product_attention(q, k, v, mask.tril())
)
sample(ATTEND, tensor([[nan, 1], [1, 2]]), k, v)
sample(ATTEND, rand(0, 2), k, v)
sample(ATTEND, q, rand(0, 2), rand(0, 3))

sample("nn.linear", rand(2, 2, 3), rand(2, 3), rand(2))
sample("nn.linear", rand(3), rand(2, 3))
sample("nn.bilinear", rand(4, 2), rand(4, 3), rand(2, 2, 3), rand(2))
sample("nn.bilinear", rand(2, 1, 3), rand(2, 1, 2), rand(1, 3, 2))
sample("nn.bilinear", rand(2), rand(3), rand(2, 2, 3), rand(2))
sample("nn.bilinear", rand(0, 2), rand(0, 3), rand(2, 2, 3), rand(2))


def by_heads(x: torch.Tensor, y: torch.Tensor, heads: int) -> torch.Tensor:
    """From the description of Paddle's matmul, whose wheels lack `head_number`."""
    parts = y.chunk(heads, -2 if y.size(-2) == x.size(-1) else -1)
    return torch.cat([a @ b for a, b in zip(x.chunk(heads, -1), parts, strict=True)], -1)


sample("nn.multihead_matmul", rand(3, 2, 4), rand(3, 4, 2), 2).like(by_heads)
sample("nn.multihead_matmul", rand(2, 2, 6), rand(2, 6), 3).like(by_heads)
sample("nn.multihead_matmul", ints(3, 4), ints(4, 1), 1).like(by_heads)


@foreign("fluid")
def position_encoding(x, alpha, beta, lengths=None):
    with fluid.program_guard(fluid.Program()):
        place = fluid.CPUPlace()
        given = fluid.data("x", x.shape, "float64", lod_level=1 if lengths else 0)
        result = fluid.layers.add_position_encoding(given, alpha, beta)
        feed = {"x": fluid.create_lod_tensor(x, [lengths], place) if lengths else x}
        return (
            fluid.Executor(place)
            .run(feed=feed, fetch_list=[result], return_numpy=False)[0]
            .__array__()
        )


def encoded(x: torch.Tensor, alpha: float, beta: float, positions: Any = None) -> torch.Tensor:
    half = x.size(-1) // 2
    powers = torch.linspace(0 if half > 1 else 1, 1, half, dtype=torch.float64)
    angles = (torch.arange(x.size(-2)) if positions is None else positions)[:, None] / 10000**powers
    return (alpha * x + beta * torch.cat([angles.sin(), angles.cos()], -1)).to(x.dtype)


for x in (rand(2, 3, 6), rand(1, 4, 2)):
    sample("nn.add_position_encoding", x, 0.5, 2).like(encoded).confirm(
        position_encoding, alpha=0.5, beta=2.0
    )
packed = at(torch.tensor([1, 2, 1, 2, 3]))
sample("nn.add_position_encoding", rand(5, 4), 2, 1, positions=packed).like(encoded).confirm(
    lambda x, _: position_encoding(x, alpha=2.0, beta=1.0, lengths=[2, 3])
)


# The function inside the op, since the op itself has no gradient.
onnx_rotary = torch.onnx.ops._impl.rotary_embedding_23._init_fn


def rotary(x: torch.Tensor, positions: Any = None, **options: Any) -> torch.Tensor:
    """PyTorch's version of ONNX's op, which is given its sines and cosines."""
    turned = options.get("rotary_dim", x.size(-1))
    powers = torch.arange(0, turned, 2, dtype=torch.float64) / turned
    frequencies = options.get("frequencies", options.get("base", 10000) ** -powers)
    steps = torch.arange(x.size(-2)) if positions is None else positions
    angles = steps.expand(x.size(0), 1, -1)[:, 0, :, None] * frequencies.double()
    return onnx_rotary(
        x,
        angles.cos().to(x.dtype),
        angles.sin().to(x.dtype),
        interleaved=options.get("interleaved", False),
        rotary_embedding_dim=turned,
    )


x = rand(2, 1, 3, 6)
sample("nn.rotary_embedding", rand(1, 2, 3, 4)).like(rotary)
sample("nn.rotary_embedding", x, interleaved=True, base=100).like(rotary)
sample("nn.rotary_embedding", x, at(ints(2, 1, 3, low=1, high=99999)), rotary_dim=4).like(rotary)
sample("nn.rotary_embedding", x, interleaved=True, rotary_dim=4, frequencies=const(rand(2))).like(
    rotary
)
