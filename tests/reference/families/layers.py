"""Layers of any arguments: steps of descent from PyTorch's state_dict, eagerly and compiled.

The results are the losses, the state after the last step, and the outputs in eval mode.
"""

import copy
from collections.abc import Callable
from math import inf
from typing import Any

import torch
from foreign import foreign
from samples import bools, const, rand, sample, tensor
from torch import nn

LUA = """function(count, ...)
  local nn, given, keys, state, results = wick.nn, {...}, {%s}, {}, {}
  local net = (%s):to(given[1])
  local function call(a, b, c, d, e, f) return {net(%s)} end
  for i, key in ipairs(keys) do state[key] = given[count + i] end
  net:load_state_dict(state)
  local opt = wick.optim.SGD(net:parameters(), 0.05)
  local function step(...)
    local loss = 0
    for _, output in ipairs(call(...)) do loss = loss + output:sin():mean() end
    opt:zero_grad()
    loss:backward()
    opt:step()
    return loss:detach()
  end
  local compiled = wick.compile(step)
  for i, run in ipairs{step, compiled, compiled} do
    results[i] = run(table.unpack(given, 1, count))
  end
  state = net:state_dict()
  for _, key in ipairs(keys) do results[#results + 1] = state[key] end
  net:eval()
  return results, wick.no_grad(call, table.unpack(given, 1, count))
end"""


def as_list(outputs: Any) -> list[torch.Tensor]:
    return [y for y in outputs if y is not None] if isinstance(outputs, tuple) else [outputs]


def train(
    name: str,
    lua: str,
    model: nn.Module,
    *inputs: torch.Tensor,
    args: str = "a",
    call: Callable[..., Any] | None = None,
) -> None:
    """`args` are Lua's for the inputs a, b, c and so on, and `call` does the same in PyTorch."""
    state = {
        key: rand(*like.shape, low=0.5 if key.endswith("_var") else -1, high=1)
        if like.is_floating_point()
        else like
        for key, like in model.state_dict().items()
    }

    def reference(*given: torch.Tensor) -> Any:
        net, losses = copy.deepcopy(model).to(given[0].dtype), []
        net.load_state_dict(dict(zip(state, given[len(inputs) :], strict=True)))
        opt = torch.optim.SGD(net.parameters(), 0.05)

        def outputs() -> list[torch.Tensor]:
            return as_list(call(net, *given[: len(inputs)]) if call else net(*given[: len(inputs)]))

        for _ in range(3):
            loss = torch.stack([y.sin().mean() for y in outputs()]).sum()
            opt.zero_grad()
            loss.backward()
            opt.step()
            losses.append(loss.detach())
        net.eval()
        return losses, list(net.state_dict().values()), [y.detach() for y in outputs()]

    body = LUA % (", ".join(f'"{key}"' for key in state), lua, args)
    tensors = [const(x) for x in (*inputs, *state.values())]
    # A training loop is not a function of its arguments that could itself be traced.
    sample(f"{name} = {body}", len(inputs), *tensors).ref(reference).skip(
        "half", "grad", "second", "strided", "compiled", "free", "saved"
    )


def after_linear(name: str, lua: str, layer: nn.Module, x: torch.Tensor) -> None:
    size = x.size(-1)
    train(
        name,
        f"nn.Sequential(nn.Linear({size}, {size}), {lua})",
        nn.Sequential(nn.Linear(size, size), layer),
        x,
    )


lines, images, volumes = rand(2, 4, 3), rand(2, 2, 2, 3), rand(2, 2, 1, 2, 3)
train(
    "Linear",
    "nn.Linear(12, 2, {start_dim = 2})",
    nn.Linear(12, 2),
    lines,
    call=lambda net, x: net(x.flatten(1)),
)
train("Bilinear", "nn.Bilinear(2, 3, 2)", nn.Bilinear(2, 3, 2), rand(3, 2), rand(3, 3), args="a, b")
after_linear(
    "BatchNorm", "nn.BatchNorm3d(2, {bias = false})", nn.BatchNorm3d(2, bias=False), volumes
)
train(
    "BatchNorm",
    "nn.BatchNorm1d(3, {dim = -1})",
    nn.BatchNorm1d(3),
    lines,
    call=lambda net, x: net(x.mT).mT,
)
fixed_scale = nn.BatchNorm2d(2)
fixed_scale.weight.requires_grad_(False)
train("BatchNorm", "nn.BatchNorm2d(2, {fixed_scale = true})", fixed_scale, images)
train(
    "LayerNorm",
    "nn.LayerNorm(4, {dim = 2})",
    nn.LayerNorm(4),
    lines,
    call=lambda net, x: net(x.mT).mT,
)
after_linear("GroupNorm", "nn.GroupNorm(2, 4)", nn.GroupNorm(2, 4), lines)
after_linear("GroupNorm", "nn.GroupNorm(1, 2, 0.1, false)", nn.GroupNorm(1, 2, 0.1, False), images)
after_linear("InstanceNorm", "nn.InstanceNorm1d(4)", nn.InstanceNorm1d(4), rand(4, 3))
after_linear(
    "InstanceNorm",
    "nn.InstanceNorm2d(2, 0.1, 0.3, true, true)",
    nn.InstanceNorm2d(2, 0.1, 0.3, True, True),
    images,
)
after_linear(
    "InstanceNorm",
    "nn.InstanceNorm3d(2, {affine = true})",
    nn.InstanceNorm3d(2, affine=True),
    volumes,
)
after_linear("RMSNorm", "nn.RMSNorm(3)", nn.RMSNorm(3), lines)
after_linear(
    "LocalResponseNorm", "nn.LocalResponseNorm(3, 0.5)", nn.LocalResponseNorm(3, 0.5), lines
)


def copyable(module: nn.Module) -> nn.Module:
    module.weight = torch.as_tensor(module.weight).detach()
    return module


for lua_dim, dim in (("1", 0), ("2", 1), ("false", None)):
    normed = copyable(nn.utils.weight_norm(nn.Conv1d(4, 2, 2), dim=dim))
    train("weight_norm", f"nn.weight_norm(nn.Conv1d(4, 2, 2), {{dim = {lua_dim}}})", normed, lines)
train(
    "spectral_norm",
    "nn.spectral_norm(nn.Linear(3, 2))",
    nn.utils.spectral_norm(nn.Linear(3, 2)),
    lines,
)
train(
    "spectral_norm",
    'nn.spectral_norm(nn.Conv1d(4, 2, 2), "weight", 2, {dim = 2})',
    nn.utils.spectral_norm(nn.Conv1d(4, 2, 2), "weight", 2, dim=1),
    lines,
)


@foreign("paddle")
def spectral_weight(weight, u, v):
    return paddle._C_ops.spectral_norm(*map(paddle.to_tensor, (weight, u, v)), 1, 3, 1e-12)


SPECTRAL = """spectral_weight = function(weight, u, v)
  local net = wick.nn.spectral_norm(wick.nn.Linear(3, 2, false), "weight", 3, 1e-12, 2):to(weight)
  net:load_state_dict{weight_orig = weight, weight_u = u, weight_v = v}
  net(u)
  return net.weight:detach()
end"""
sample(SPECTRAL, const(rand(2, 3)), const(rand(3)), const(rand(2))).ref(spectral_weight).skip(
    "half", "grad", "second", "compiled", "free", "saved"
)

MHA, Attention = "MultiheadAttention", nn.MultiheadAttention
x, memory, padding = rand(3, 2, 4), rand(2, 2, 4), tensor([[0, 0], [0, 1]], torch.bool)
future = torch.ones(3, 3, dtype=torch.bool).triu(1)
train(
    MHA,
    "nn.MultiheadAttention(4, 2)",
    Attention(4, 2),
    x,
    args="a, a, a",
    call=lambda net, x: net(x, x, x),
)
train(
    MHA,
    "nn.MultiheadAttention(4, 2, {kdim = 3, vdim = 1, bias = false})",
    Attention(4, 2, kdim=3, vdim=1, bias=False),
    x,
    rand(2, 2, 3),
    rand(2, 2, 1),
    padding.double().masked_fill(padding, -inf),
    rand(4, 3, 2),
    args="a, b, c, d, true, e, false",
    call=lambda net, a, b, c, d, e: net(a, b, c, d, True, e, False),
)
train(
    MHA,
    "nn.MultiheadAttention(4, 2, 0, true, true, true, {batch_first = true})",
    Attention(4, 2, 0, True, True, True, batch_first=True),
    rand(2, 3, 4),
    bools(2, 3),
    args="a, a, a, b, {is_causal = true}",
    call=lambda net, a, b: net(a, a, a, b, attn_mask=future),
)
train(
    MHA,
    "nn.MultiheadAttention(4, 1)",
    Attention(4, 1),
    rand(3, 4),
    rand(3, 4),
    future,
    args="a, b, b, {attn_mask = c, need_weights = false}",
    call=lambda net, a, b, c: net(a, b, b, attn_mask=c, need_weights=False),
)

train(
    "EncoderLayer",
    "nn.TransformerEncoderLayer(4, 2, 3, 0)",
    nn.TransformerEncoderLayer(4, 2, 3, 0),
    memory,
    future[:2, :2],
    padding,
    args="a, b, c",
)
train(
    "DecoderLayer",
    'nn.TransformerDecoderLayer(4, 2, 3, 0, "gelu", 0.1, false, true, false)',
    nn.TransformerDecoderLayer(4, 2, 3, 0, "gelu", 0.1, False, True, False),
    x,
    memory,
    padding,
    args="a, b, {tgt_is_causal = true, memory_key_padding_mask = c}",
    call=lambda net, a, b, c: net(a, b, future, memory_key_padding_mask=c),
)
train(
    "Encoder",
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 1, 2, 0, nn.Tanh(), "
    "{batch_first = true, norm_first = true}), 2, nn.RMSNorm(4))",
    nn.TransformerEncoder(
        nn.TransformerEncoderLayer(4, 1, 2, 0, nn.Tanh(), batch_first=True, norm_first=True),
        2,
        nn.RMSNorm(4),
        False,
    ),
    x,
)
train(
    "Transformer",
    "nn.Transformer(4, 2, 1, 1, 2, 0)",
    nn.Transformer(4, 2, 1, 1, 2, 0),
    memory,
    x,
    padding,
    args="a, b, nil, net.generate_square_subsequent_mask(3), nil, c, nil, c",
    call=lambda net, a, b, c: net(a, b, None, future, None, c, None, c),
)
