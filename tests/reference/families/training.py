"""Layers and optimizers: a few steps from the same weights, eagerly and compiled.

The weights are loaded strictly by PyTorch's names. The results are the losses, the state after
the last step, and the output in eval mode.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from samples import at, const, ints, rand, sample
from torch import nn, optim

STEPS = 5
LUA = """function(x, target, ...)
  local nn, optim, keys, given, state, results = wick.nn, wick.optim, {%s}, {...}, {}, {}
  local net, criterion = nn.Sequential{%s}:to(given[1]), %s:to(given[1])
  for i, key in ipairs(keys) do state[key] = given[i] end
  net:load_state_dict(state)
  local opt = %s
  local step = %s(function(batch, labels)
    opt:zero_grad()
    local loss = criterion(net(batch), labels)
    loss:backward()
    opt:step()
    return loss:detach()
  end)
  for i = 1, %d do
    if i == 4 then opt.param_groups[1].lr = 0.02 end
    results[i] = step(x, target)
  end
  state = net:state_dict()
  for _, key in ipairs(keys) do results[#results + 1] = state[key] end
  return results, wick.no_grad(net:eval(), x)
end"""

Both = tuple[str, Any]
PLAIN: Both = ("optim.SGD(net:parameters(), 0.1)", lambda net: optim.SGD(net.parameters(), 0.1))
MSE: Both = ("nn.MSELoss()", nn.MSELoss())


def start_value(key: str, like: torch.Tensor) -> torch.Tensor:
    if not like.is_floating_point():
        return like
    return rand(*like.shape, low=0.5 if key.endswith("_var") else -1, high=1)


def train(name: str, layers: Both, x: Any, target: Any, loss: Both = MSE, by: Both = PLAIN) -> None:
    model = nn.Sequential(*layers[1])
    state = {key: start_value(key, value) for key, value in model.state_dict().items()}

    def reference(batch: torch.Tensor, labels: torch.Tensor, *given: torch.Tensor) -> Any:
        net, criterion = (copy.deepcopy(part).to(given[0].dtype) for part in (model, loss[1]))
        net.load_state_dict(dict(zip(state, given, strict=True)))
        opt, losses = by[1](net), []
        for i in range(1, STEPS + 1):
            if i == 4:
                opt.param_groups[0]["lr"] = 0.02
            opt.zero_grad()
            value = criterion(net(batch), labels)
            value.backward()
            opt.step()
            losses.append(value.detach())
        return losses, list(net.state_dict().values()), net.eval()(batch).detach()

    keys = ", ".join(f'"{key}"' for key in state)
    for suffix, wrap in WRAPS.items():
        body = LUA % (keys, layers[0], loss[0], by[0], wrap, STEPS)
        # A training loop is not a function of its arguments that could itself be traced.
        sample(f"{name}{suffix} = {body}", x, target, *map(const, state.values())).ref(
            reference
        ).skip("half", "grad", "second", "compiled", "free", "saved")


WRAPS = {"": "", "_compiled": "wick.compile"}
rows, wanted = const(rand(4, 3)), const(rand(4, 2))
labels = at(ints(4, low=1, high=2))


def after_linear(name: str, lua: str, layer: nn.Module) -> None:
    train(name, (f"nn.Linear(3, 2), {lua}", [nn.Linear(3, 2), layer]), rows, wanted)


after_linear("Linear", "nn.Linear(2, 2, false)", nn.Linear(2, 2, False))
for plain in ("Identity", "ReLU", "LeakyReLU", "GELU", "SiLU", "Sigmoid", "Tanh"):
    after_linear("activations", f"nn.{plain}()", getattr(nn, plain)())
after_linear("activations", "nn.ReLU(true)", nn.ReLU(True))
after_linear("activations", "nn.LeakyReLU(0.3, true)", nn.LeakyReLU(0.3, True))
after_linear("activations", 'nn.GELU("tanh")', nn.GELU("tanh"))
after_linear("Softmax", "nn.Softmax(1)", nn.Softmax(0))
after_linear("Softmax", "nn.LogSoftmax{dim = -1}", nn.LogSoftmax(-1))


def before_linear(name: str, lua: str, layers: list[nn.Module], x: torch.Tensor) -> None:
    width = copy.deepcopy(nn.Sequential(*layers)).double()(x).flatten(1).size(1)
    head = [nn.Flatten(), nn.Linear(width, 2)]
    both = (f"{lua}, nn.Flatten(), nn.Linear({width}, 2)", layers + head)
    gentle = ("optim.SGD(net:parameters(), 0.01)", lambda net: optim.SGD(net.parameters(), 0.01))
    train(name, both, const(x), wanted, by=gentle)


images, lines = rand(4, 2, 4, 4, low=-1, high=1), rand(4, 2, 5, low=-1, high=1)
before_linear(
    "Conv2d",
    'nn.Conv2d(2, 2, {3, 2}, {padding = "same"}), nn.MaxPool2d(3, 2, {ceil_mode = true})',
    [nn.Conv2d(2, 2, (3, 2), padding="same"), nn.MaxPool2d(3, 2, ceil_mode=True)],
    images,
)
before_linear(
    "Conv2d",
    "nn.Conv2d(2, 4, 2, 1, 1, 2, 2, false), nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d{1, 2}",
    [nn.Conv2d(2, 4, 2, 1, 1, 2, 2, False), nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d((1, 2))],
    images,
)
before_linear(
    "Conv1d",
    "nn.Conv1d(2, 3, 2, {padding = 1}), nn.MaxPool1d(2)",
    [nn.Conv1d(2, 3, 2, padding=1), nn.MaxPool1d(2)],
    lines,
)
before_linear("BatchNorm", "nn.BatchNorm2d(2)", [nn.BatchNorm2d(2)], images)
before_linear("BatchNorm", "nn.BatchNorm1d(2, 0.1, 0.4)", [nn.BatchNorm1d(2, 0.1, 0.4)], lines)
before_linear(
    "BatchNorm", "nn.BatchNorm1d(2, {momentum = false})", [nn.BatchNorm1d(2, momentum=None)], lines
)
before_linear(
    "BatchNorm",
    "nn.BatchNorm1d(3, {track_running_stats = false}), nn.BatchNorm1d(3, {affine = false})",
    [nn.BatchNorm1d(3, track_running_stats=False), nn.BatchNorm1d(3, affine=False)],
    rand(4, 3),
)
before_linear("LayerNorm", "nn.LayerNorm(5)", [nn.LayerNorm(5)], lines)
before_linear(
    "LayerNorm",
    "nn.LayerNorm({2, 5}, {eps = 0.1, bias = false})",
    [nn.LayerNorm((2, 5), eps=0.1, bias=False)],
    lines,
)
lookup: Both = ("nn.Embedding(3, 2, 2)", [nn.Embedding(3, 2, 1)])
train("Embedding", lookup, at(torch.tensor([1, 2, 3, 1])), wanted)

linear: Both = ("nn.Linear(3, 2)", [nn.Linear(3, 2)])
class_weight = torch.tensor([0.5, 2.0])
train("losses", linear, rows, labels, ("nn.CrossEntropyLoss()", nn.CrossEntropyLoss()))
smooth = nn.CrossEntropyLoss(class_weight, label_smoothing=0.25)
train(
    "losses",
    linear,
    rows,
    labels,
    ("nn.CrossEntropyLoss({0.5, 2}, {label_smoothing = 0.25})", smooth),
)
summed = nn.NLLLoss(ignore_index=0, reduction="sum")
train("losses", linear, rows, labels, ('nn.NLLLoss{ignore_index = 1, reduction = "sum"}', summed))
train("losses", linear, rows, wanted, ("nn.L1Loss()", nn.L1Loss()))

deep: Both = (
    "nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 2)",
    [nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 2)],
)


def lua_value(value: Any) -> str:
    return str(value).lower().replace("(", "{").replace(")", "}")


def stepping(name: str, **options: Any) -> None:
    named = ", ".join(f"{key} = {lua_value(value)}" for key, value in options.items())
    make: Callable[..., Any] = getattr(optim, name)
    lua = f"optim.{name}(net:parameters(), {{{named}}})"
    train(name, deep, rows, wanted, by=(lua, lambda net: make(net.parameters(), **options)))


stepping("SGD")
stepping("SGD", lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1)
stepping("SGD", lr=0.1, momentum=0.8, nesterov=True)
stepping("SGD", lr=0.01, weight_decay=0.2, maximize=True)
for adam in ("Adam", "AdamW"):
    stepping(adam)
    stepping(adam, lr=0.2, betas=(0.5, 0.25), eps=0.01, weight_decay=0.1, amsgrad=True)
    stepping(adam, lr=0.05, weight_decay=0.3, maximize=True)
GROUPS: Both = (
    "optim.AdamW({{params = net[1]:parameters()}, "
    "{params = net[3].weight, lr = 0.3, weight_decay = 0}}, 0.1)",
    lambda net: optim.AdamW(
        [{"params": net[0].parameters()}, {"params": net[2].weight, "lr": 0.3, "weight_decay": 0}],
        0.1,
    ),
)
train("groups", deep, rows, wanted, by=GROUPS)
