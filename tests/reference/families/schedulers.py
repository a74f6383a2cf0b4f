"""The steps that each schedule gives under a gradient of -1, eagerly and compiled."""

from collections.abc import Callable
from typing import Any

import torch
from foreign import foreign
from samples import fixed, sample, tensor
from torch.optim import lr_scheduler as S

mx: Any
paddle: Any

STEPS = 14
LUA = """function(metrics)
  local S, results = wick.optim.lr_scheduler, {}
  for _, wrap in ipairs{function(f) return f end, wick.compile} do
    local p, moves = wick.nn.Parameter(wick.zeros({}, {dtype = "float64"})), {}
    local opt = wick.optim.SGD({p}, 0.5, %s)
    local schedulers = {%s}
    local step = wrap(function()
      p:detach():zero_()
      opt:minimize(-p)
      return p:detach():clone()
    end)
    for i, metric in metrics:iter() do
      moves[i] = step()
      for _, scheduler in ipairs(schedulers) do scheduler:step(scheduler.best and metric) end
    end
    results[#results + 1] = wick.stack(moves)
  end
  return results
end"""
METRICS = tensor([5, 4, 4, 3.875, 4, 3, 3, 3.5, 4, 6, 6, 6, 2.875, 6])


def case(name: str, lua: str, moves: Callable[[], Any], momentum: float = 0) -> None:
    sample(f"{name} = {LUA % (momentum, lua)}", fixed(METRICS)).ref(
        lambda _: [tensor(moves())] * 2
    ).skip("half", "grad", "second", "compiled", "free", "saved", "strided")


def like_torch(name: str, lua: str, make: Callable[..., Any], momentum: float = 0) -> None:
    def moves() -> list[float]:
        p, found = tensor(0).requires_grad_(), []
        opt = torch.optim.SGD([p], 0.5, momentum)
        made = make(opt)
        for metric in METRICS:
            p.detach().zero_()
            p.grad = tensor(-1)
            opt.step()
            found.append(p.item())
            for one in made if isinstance(made, list) else [made]:
                one.step(*[metric] * isinstance(one, S.ReduceLROnPlateau))
        return found

    case(name, lua, moves, momentum)


def lua_value(value: Any) -> str:
    return repr(value).lower().replace("[", "{").replace("]", "}")


def same(name: str, kind: str, *args: Any, momentum: float = 0, **options: Any) -> None:
    named = ", ".join(f"{key} = {lua_value(value)}" for key, value in options.items())
    lua = f"S.{kind}({', '.join(['opt', *map(lua_value, args)])}, {{{named}}})"
    like_torch(name, lua, lambda opt: getattr(S, kind)(opt, *args, **options), momentum)


@foreign("paddle")
def paddle_rates(code, count):
    scheduler, rates = eval(code, vars(paddle.optimizer.lr)), []
    for _ in range(count):
        rates.append(scheduler())
        scheduler.step()
    return rates


@foreign("mxnet")
def mxnet_rates(code, count):
    scheduler = eval(code, vars(mx.lr_scheduler))
    return [scheduler(update) for update in range(1, count + 1)]


def like(name: str, lua: str, oracle: Any, code: str) -> None:
    case(name, lua, lambda: oracle(code, STEPS))


same("steps", "StepLR", 3)
same("steps", "MultiStepLR", [2, 5, 5, 9], 0.5)
like("steps", "S.StepLR(opt, 3, 0.5)", paddle_rates, "StepDecay(0.5, 3, 0.5)")
like(
    "steps",
    "S.StepLR(opt, 2, 0.5, {min_lr = 0.05})",
    mxnet_rates,
    "FactorScheduler(2, 0.5, 0.05, 0.5)",
)
like("steps", "S.MultiStepLR(opt, {2, 7})", paddle_rates, "MultiStepDecay(0.5, [2, 7])")
like(
    "steps",
    "S.PiecewiseLR(opt, {2, 7}, {1, 3, 2})",
    paddle_rates,
    "PiecewiseDecay([2, 7], [1, 3, 2])",
)

same("decays", "ExponentialLR", 0.8)
same("decays", "PolynomialLR", 9, 2)
for lua, code in {
    "ExponentialLR(opt, 0.8, {decay_steps = 4})": "ExponentialDecay(0.5, 0.8 ** 0.25)",
    "ExponentialLR(opt, 0.8, {decay_steps = 4, staircase = true})": "StepDecay(0.5, 4, 0.8)",
    "NaturalExpLR(opt, 0.3)": "NaturalExpDecay(0.5, 0.3)",
    "InverseTimeLR(opt, 0.3)": "InverseTimeDecay(0.5, 0.3)",
    "PolynomialLR(opt, 5, 2, {end_lr = 0.1})": "PolynomialDecay(0.5, 5, 0.1, 2)",
    "PolynomialLR(opt, 5, 2, {end_lr = 0.1, cycle = true})": (
        "PolynomialDecay(0.5, 5, 0.1, 2, True)"
    ),
    "LambdaLR(opt, function(t) return 2 / (t + 3) end)": "LambdaDecay(0.5, lambda t: 2 / (t + 3))",
}.items():
    like("decays", "S." + lua, paddle_rates, code)

same("cosine", "CosineAnnealingLR", 6)
same("cosine", "CosineAnnealingLR", 9, 0.1)
same("restarts", "CosineAnnealingWarmRestarts", 4)
same("restarts", "CosineAnnealingWarmRestarts", 2, 2, 0.1)

for lua, code in {
    "NoamLR(opt, 16, 4)": "NoamDecay(16, 4, 0.5)",
    "LinearWarmup(opt, 4, 0.1)": "LinearWarmup(0.5, 4, 0.1, 0.5)",
    "LinearWarmup(opt, 4, {end_lr = 0.7, after = S.PolynomialLR(opt, 6)})": (
        "LinearWarmup(PolynomialDecay(0.5, 6, 0), 4, 0, 0.7)"
    ),
}.items():
    like("warmup", "S." + lua, paddle_rates, code)

same("plateau", "ReduceLROnPlateau", "min", 0.5, 1)
same("plateau", "ReduceLROnPlateau", "min", 0.5, 0, 0.05, cooldown=2)
same("plateau", "ReduceLROnPlateau", "max", 0.5, 1, 1.5, "abs", min_lr=0.1)
same("plateau", "ReduceLROnPlateau", patience=0, eps=0.01)

same("factors", "ConstantLR")
same("factors", "LinearLR")
same("factors", "LinearLR", 1, 0.25, 8)
same("one_cycle", "OneCycleLR", 2, STEPS, momentum=0.5)
same("one_cycle", "OneCycleLR", 2, epochs=2, steps_per_epoch=8, cycle_momentum=False)
same("one_cycle", "OneCycleLR", 2, 15, three_phase=True, anneal_strategy="linear", momentum=0.5)
like_torch(
    "combined",
    "S.SequentialLR(opt, {S.LinearLR(opt, 0.1, 1, 3), S.CosineAnnealingLR(opt, 6), "
    "S.ExponentialLR(opt, 0.9)}, {3, 8})",
    lambda opt: S.SequentialLR(
        opt,
        [S.LinearLR(opt, 0.1, 1, 3), S.CosineAnnealingLR(opt, 6), S.ExponentialLR(opt, 0.9)],
        [3, 8],
    ),
)
like_torch(
    "combined",
    "S.LinearLR(opt), S.ExponentialLR(opt, 0.9), S.MultiStepLR(opt, {4, 9})",
    lambda opt: [S.LinearLR(opt), S.ExponentialLR(opt, 0.9), S.MultiStepLR(opt, [4, 9])],
)
like_torch(
    "combined",
    "S.CosineAnnealingLR(opt, 20, 0.01), S.StepLR(opt, 5, 0.5)",
    lambda opt: [S.CosineAnnealingLR(opt, 20, 0.01), S.StepLR(opt, 5, 0.5)],
)
