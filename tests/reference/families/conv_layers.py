"""Convolution and pooling layers, loaded with PyTorch's weights by its names.

The results are the output, and the first and second derivatives for the input and the parameters.
Each sample works them out eagerly and compiled, and with the channels first and last.
"""

import copy
import warnings
from typing import Any

import torch
from samples import const, rand, sample
from torch import nn

warnings.filterwarnings("ignore", "Using padding='same'")

LUA = """function(x, ...)
  local nn, keys, given, state = wick.nn, {%s}, {...}, {}
  local net = (%s):to(x.dtype)
  for i, key in ipairs(keys) do state[key] = given[i] end
  net:load_state_dict(state, false)
  local function derivatives(input)
    local leaves, parameters = {input}, {}
    for name, parameter in net:named_parameters() do parameters[name] = parameter end
    for i, key in ipairs(keys) do leaves[i + 1] = parameters[key] end
    local y, penalty = net(input%s), 0
    local first = wick.grad(y:sin():mean(), leaves, {create_graph = true})
    for _, grad in ipairs(first) do penalty = penalty + grad:square():sum() end
    return {y, first, wick.grad(penalty, leaves)}
  end
  local results = derivatives(x:clone():requires_grad_())
  local last = x:clone{memory_format = "channels_last"}:requires_grad_()
  wick.testing.assert_close(derivatives(last), results)
  wick.testing.assert_close(wick.compile(derivatives)(last), results)
  return results
end"""


def lua_value(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, (tuple, list)):
        return "{" + ", ".join(map(lua_value, value)) + "}"
    return "false" if value is None else str(value).lower()


def compare(name: str, lua: str, model: nn.Module, x: torch.Tensor, *more: Any) -> None:
    state = {key: rand(*p.shape, low=-1, high=1) for key, p in model.named_parameters()}

    def reference(batch: torch.Tensor, *given: torch.Tensor) -> Any:
        net = copy.deepcopy(model).to(batch.dtype)
        net.load_state_dict(dict(zip(state, given, strict=True)), strict=False)
        leaves = [batch.clone().requires_grad_(), *net.parameters()]
        with torch.enable_grad():
            y = net(leaves[0], *more)
            first = torch.autograd.grad(y.sin().mean(), leaves, create_graph=True)
            second = torch.autograd.grad(sum(grad.square().sum() for grad in first), leaves)
        return [value.detach() for value in (y, *first, *second)]

    extra = "".join(", " + lua_value(value) for value in more)
    body = LUA % (", ".join(map(lua_value, state)), lua, extra)
    # The function makes a layer and differentiates by itself.
    sample(f"{name} = {body}", const(x), *map(const, state.values())).ref(reference).skip(
        "half", "grad", "second", "compiled", "free", "saved", "strided"
    )


def layer(name: str, x: torch.Tensor, *args: Any, call: tuple[Any, ...] = (), **named: Any) -> None:
    options = ", ".join(f"{key} = {lua_value(value)}" for key, value in named.items())
    listed = [*map(lua_value, args), *([f"{{{options}}}"] if named else [])]
    model = getattr(nn, name)(*args, **named)
    if name.startswith("Lazy"):
        model(x.float())
    compare(name.removeprefix("Lazy"), f"nn.{name}({', '.join(listed)})", model, x, *call)


class Uneven(nn.Conv2d):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(nn.functional.pad(input, (2, 0, 0, 1), "reflect"))


line, image, volume = rand(2, 2, 4), rand(1, 2, 3, 4), rand(1, 2, 3, 2, 2)
for mode in ("zeros", "reflect", "replicate", "circular"):
    layer("Conv1d", line, 2, 1, 4, padding="same", padding_mode=mode)
    layer("Conv2d", image, 2, 1, (2, 3), 2, (1, 2), padding_mode=mode)
    layer("Conv2d", image, 2, 2, 2, padding="same", dilation=(1, 3), groups=2, padding_mode=mode)
    layer("Conv3d", volume, 2, 1, 2, 2, (2, 1, 0), padding_mode=mode)
layer("Conv1d", line, 2, 1, 2, padding="valid", padding_mode="reflect")
compare(
    "Conv2d",
    'nn.Conv2d(2, 1, 3, {padding = {0, 1, 2, 0}, padding_mode = "reflect"})',
    Uneven(2, 1, 3),
    image,
)
layer("LazyConv3d", volume, 2, 2, groups=2, bias=False)

layer("ConvTranspose1d", line, 2, 2, 3, 2, 1, 1, 2, False, 2)
layer("LazyConvTranspose1d", line, 1, 2, 3, call=([13],))
layer("ConvTranspose2d", image, 2, 1, (3, 2), (2, 1), 1, (1, 0))
layer("LazyConvTranspose2d", image, 2, 2, 2, 1, groups=2, call=([1, 2, 5, 6],))
layer("ConvTranspose3d", volume, 2, 1, 2, (1, 2, 1), (1, 0, 0), dilation=(2, 1, 1))
layer("LazyConvTranspose3d", volume, 1, 1, (2, 1, 1), call=([6, 2, 2],))

for dims, x in ((1, line), (2, image), (3, volume)):
    layer(f"MaxPool{dims}d", x, 2, 2, 1, ceil_mode=True)
    layer(f"AvgPool{dims}d", x, 2, 2, 1, True, False)
    layer(f"LPPool{dims}d", x, 2, 2, 1)
    layer(f"AdaptiveAvgPool{dims}d", x, (3, None, 1)[:dims])
    layer(f"AdaptiveMaxPool{dims}d", x, (2, 1, None)[:dims])

compare(
    "ConvBlock",
    "nn.ConvBlock(2, {2, 1}, 2, {kernel_size = {1, 3}, padding = {0, 1}, "
    'batch_norm = {true, false}, activation = nn.Tanh, pool_stride = 1, pool_type = "avg"})',
    nn.Sequential(
        nn.Conv2d(2, 2, 1),
        nn.BatchNorm2d(2),
        nn.Tanh(),
        nn.Conv2d(2, 1, 3, padding=1),
        nn.Tanh(),
        nn.AvgPool2d(2, 1),
    ),
    image,
)
