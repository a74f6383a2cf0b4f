"""Optimizers, averages and clipping under given gradients: eagerly, compiled and built by hand.

What Paddle or MXNet alone has is stated in float32, the one dtype that all their ops take.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from foreign import foreign
from samples import const, rand, sample
from torch import optim

mx: Any
paddle: Any
fluid: Any

LUA = """function(start, grads)
  local optim, nn, results = wick.optim, wick.nn, {}
  for mode = 1, 3 do
    local p = nn.Parameter(start:clone())
    local opt, average = %s
    local function step(g)
      opt:minimize((p * g):sum())
      if average then average:update() end
    end
    if mode == 2 then step = wick.compile(step) end
    if mode == 3 then
      local program = wick.static.Program()
      program:record(step, program:input("g", p.shape, p.dtype))
      step = program
    end
    for _, g in grads:iter() do step(g) end
    if average then average:apply() end
    results[mode] = p:detach()
  end
  return results
end"""
LOOP = ("half", "grad", "second", "compiled", "free", "saved")
start, grads = rand(2, 3), rand(8, 2, 3)


def lua_value(value: Any) -> str:
    return str(value).lower().replace("(", "{").replace(")", "}")


def lua_call(name: str, options: dict[str, Any]) -> str:
    named = ", ".join(f"{key} = {lua_value(value)}" for key, value in options.items())
    return f"optim.{name}({{p}}, {{{named}}})"


def case(name: str, lua: str, reference: Callable[..., Any], narrow: bool = False) -> Any:
    inputs = [const(value.float() if narrow else value) for value in (start, grads)]
    return sample(f"{name} = {LUA % lua}", *inputs).ref(lambda *x: [reference(*x)] * 3).skip(*LOOP)


def by_torch(name: str, adjust: Any = None, **options: Any) -> Callable[..., Any]:
    def reference(first: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        p = first.clone().requires_grad_()
        opt = getattr(optim, name)([p], **options)
        for g in steps:
            p.grad = adjust(g, p.detach()) if adjust else g.clone()
            opt.step()
        return p.detach()

    return reference


def like_torch(name: str, **options: Any) -> Any:
    return case(name, lua_call(name, options), by_torch(name, **options))


def like(name: str, ours: dict[str, Any], oracle: Any, kind: str, **theirs: Any) -> None:
    case(name, lua_call(name, ours), lambda *x: oracle(*x, kind, theirs), narrow=True)


@foreign("mxnet")
def by_mxnet(first, steps, kind, options):
    multipliers = [options.pop(key, 1) for key in ("lr_mult", "wd_mult")]
    opt, p = mx.optimizer.create(kind, **options), mx.nd.array(first)
    opt.set_lr_mult({0: multipliers[0]})
    opt.set_wd_mult({0: multipliers[1]})
    state = opt.create_state(0, p)
    for g in steps:
        opt.update(0, p, mx.nd.array(g), state)
    return p


@foreign("paddle")
def by_paddle(first, steps, kind, options):
    p = paddle.create_parameter(first.shape, first.dtype.name)
    p.set_value(first)
    for key in ("L1Decay", "L2Decay"):
        if key in options:
            options["weight_decay"] = getattr(paddle.regularizer, key)(options.pop(key))
    opt = getattr(paddle.optimizer, kind)(parameters=[p], **options)
    for g in steps:
        (p * paddle.to_tensor(g)).sum().backward()
        opt.step()
        opt.clear_grad()
    return p


@foreign("fluid")
def by_fluid(first, steps, kind, options):
    main, startup, average = fluid.Program(), fluid.Program(), None
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        given = fluid.initializer.NumpyArrayInitializer(first)
        p = fluid.layers.create_parameter(first.shape, "float32", default_initializer=given)
        g = fluid.data("g", first.shape)
        loss, sgd = fluid.layers.reduce_sum(p * g), fluid.optimizer.SGD(0.1)
        if kind.islower():  # an op
            rate = fluid.layers.fill_constant([1], "float32", options.pop("learning_rate"))
            inputs, outputs = {"Param": p, "Grad": g, "LearningRate": rate}, {"ParamOut": p}
            sums = {"SquaredAccumulator": "SquaredAccumOut", "LinearAccumulator": "LinearAccumOut"}
            slots = {"proximal_adagrad": {"Moment": "MomentOut"}, "ftrl": sums}
            for slot, result in slots.get(kind, {}).items():
                zeros = fluid.layers.create_global_var(first.shape, 0, "float32", True)
                inputs[slot] = outputs[result] = zeros
            main.global_block().append_op(type=kind, inputs=inputs, outputs=outputs, attrs=options)
        elif kind == "LookaheadOptimizer":
            fluid.optimizer.LookaheadOptimizer(sgd, **options).minimize(loss)
        elif "Average" in kind:
            sgd.minimize(loss)
            average = getattr(fluid.optimizer, kind)(**options)
            if kind != "ModelAverage":
                average.update()
        else:
            getattr(fluid.optimizer, kind)(**options).minimize(loss)
        executor = fluid.Executor(fluid.CPUPlace())
        executor.run(startup)
        for step in steps:
            executor.run(main, feed={"g": step})
        if average:
            executor.run(average.apply_program)
        return np.array(fluid.global_scope().find_var(p.name).get_tensor())


like_torch("SGD", lr=0.1, momentum=0.9, weight_decay=0.1)
like_torch("SGD", lr=0.1, momentum=0.8, nesterov=True)
ours = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}
theirs = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1}
scaled = {"rescale_grad": 0.5, "clip_gradient": 0.6}
like("SGD", ours | scaled, by_mxnet, "sgd", **theirs, **scaled)
mults = {"lr_mult": 0.5, "wd_mult": 3}
for lua in (
    lua_call("SGD", ours | mults),
    "optim.SGD({{params = p, lr_mult = 0.5, wd_mult = 3}}, 0.1, 0.9, 0, 0.1)",
):
    case("multipliers", lua, lambda *x, o=theirs | mults: by_mxnet(*x, "sgd", o), narrow=True)
case(
    "AdamW",
    "optim.AdamW({p}, 0.1, {lr_mult = function() return 0.5 end, "
    "wd_mult = function() return 0 end})",
    by_torch("AdamW", lr=0.05, weight_decay=0),
)
like_torch("AdamW", lr=0.1, weight_decay=0.2)
like_torch("Adam", lr=0.1)
case(
    "Adam",
    "optim.Adam({p}, 0.1, {wick.tensor(0.5), wick.tensor{0.75}})",
    by_torch("Adam", lr=0.1, betas=(0.5, 0.75)),
)
for name in ("Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSprop"):
    like_torch(name)
    like_torch(name, lr=0.1, eps=0.01, weight_decay=0.1, maximize=True)
like_torch("Adamax", lr=0.1, betas=(0.5, 0.75))
like("Adamax", {"lr": 0.1}, by_paddle, "Adamax", learning_rate=0.1)
for name in ("NAdam", "RAdam"):
    like_torch(name, lr=0.1, betas=(0.5, 0.9), weight_decay=0.2, decoupled_weight_decay=True)
like_torch("NAdam", lr=0.1, momentum_decay=0.5)
like_torch("Adagrad", lr=0.1, lr_decay=0.3, initial_accumulator_value=0.5)
like_torch("Adadelta", rho=0.5, eps=0.1)
like_torch("RMSprop", alpha=0.8, momentum=0.5, centered=True)
for centered in (False, True):
    shared = {"momentum": 0.5, "centered": centered}
    ours = {"lr": 0.1, "alpha": 0.9, "eps": 0.1, "eps_inside": True, "lr_inside": True} | shared
    like("RMSprop", ours, by_paddle, "RMSProp", learning_rate=0.1, rho=0.9, epsilon=0.1, **shared)
ours = {"lr": 0.1, "alpha": 0.9, "eps_inside": True, "clip_weights": 1}
like("RMSprop", ours, by_mxnet, "rmsprop", learning_rate=0.1, clip_weights=1)

rate = {"learning_rate": 0.1}
ours = {"lr": 0.1, "trust_coefficient": 0.5, "weight_decay": 0.1}
theirs = {"momentum": 0.9, "lars_coeff": 0.5, "lars_weight_decay": 0.1}
like("LARS", ours, by_fluid, "LarsMomentum", **rate, **theirs)
like("LAMB", {"lr": 0.1}, by_paddle, "Lamb", **rate)
ours, theirs = {"betas": (0.5, 0.75), "weight_decay": 0.3}, {"beta1": 0.5, "beta2": 0.75}
like("LAMB", ours | {"lr": 0.1}, by_paddle, "Lamb", lamb_weight_decay=0.3, **rate, **theirs)
like("DecayedAdagrad", {"lr": 0.1}, by_fluid, "DecayedAdagrad", **rate)
ours = {"lr": 0.1, "decay": 0.5, "eps": 0.1}
like("DecayedAdagrad", ours, by_fluid, "DecayedAdagrad", decay=0.5, epsilon=0.1, **rate)
like("GroupAdagrad", {"lr": 0.1, "eps": 0.1}, by_mxnet, "groupadagrad", eps=0.1, **rate)
# The op itself: Paddle 1.8's class gives it l1 in the place of l2.
for shared in ({}, {"l1": 8.0, "l2": 0.5}, {"l1": 0.1, "l2": 0.2, "lr_power": -0.6}):
    like("FTRL", {"lr": 0.1} | shared, by_fluid, "ftrl", **rate, **shared)
like("FTML", {"lr": 0.1}, by_mxnet, "ftml", **rate)
# MXNet clips after adding the decay, so the two are stated apart.
like("FTML", {"lr": 0.1, "weight_decay": 0.1}, by_mxnet, "ftml", wd=0.1, **rate)
like("FTML", {"lr": 0.1} | scaled, by_mxnet, "ftml", **rate, **scaled)
like("Signum", {"lr": 0.1, "momentum": 0}, by_mxnet, "signum", momentum=0, **rate)
ours = {"lr": 0.1, "weight_decay": 0.3, "decoupled_decay": 0.2}
like("Signum", ours, by_mxnet, "signum", wd=0.3, wd_lh=0.2, **rate)
for name, kind in (("ProximalSGD", "proximal_gd"), ("ProximalAdagrad", "proximal_adagrad")):
    for shared in ({"l1": 1.5, "l2": 0.3}, {"l1": 0.0, "l2": 0.3}):
        lua = lua_call(name, {"lr": 0.1} | shared)
        case("proximal", lua, lambda *x, k=kind, o=rate | shared: by_fluid(*x, k, o), narrow=True)


def clipped_steps(first: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    """A plain reference: Paddle's noise cannot be repeated."""
    clipped = [g / max(1, np.linalg.norm(g) / 2.75) for g in steps.numpy()]
    return first - 0.1 * torch.from_numpy(sum(clipped)).to(first.dtype)


case("DPSGD", "optim.DPSGD({p}, 0.1, 2.75, 4, 0)", clipped_steps)

for kind, slope in (("L1Decay", torch.sign), ("L2Decay", torch.clone)):
    penalized = by_torch("Adam", lambda g, p, f=slope: g + 0.3 * f(p), lr=0.1)
    for lua in (
        f"optim.Adam({{p}}, 0.1, {{regularizer = optim.{kind}(0.3)}})",
        f"optim.Adam({{{{params = p, regularizer = optim.{kind}(0.3)}}}}, 0.1, "
        "{regularizer = optim.L2Decay(9)})",
    ):
        case("regularizers", lua, penalized).confirm(
            lambda *x, k=kind: [by_paddle(*x, "Adam", rate | {k: 0.3})] * 3
        )

SGD = "optim.SGD({p}, 0.1)"
for name, lua, kind, theirs in (
    ("wrappers", f"optim.Lookahead({SGD}, 0.3, 3)", "LookaheadOptimizer", {"alpha": 0.3, "k": 3}),
    ("EMA", f"{SGD}, optim.EMA({{p}}, 0.8)", "ExponentialMovingAverage", {"decay": 0.8}),
    *(
        (
            "wrappers",
            f"{SGD}, optim.ModelAverage({{p}}, {share}, {least}, {most})",
            "ModelAverage",
            {"average_window_rate": share, "min_average_window": least, "max_average_window": most},
        )
        for share, least, most in ((0.5, 2, 9), (0.15, 3, 9), (2.0, 1, 3), (0.7, 1, 9))
    ),
):
    case(name, lua, lambda *x, k=kind, o=theirs: by_fluid(*x, k, o), narrow=True)
for avg, merge in (("true", torch.mean), ("false", torch.sum)):
    case(
        "wrappers",
        f"optim.GradientMerge(optim.SGD({{p}}, 0.1, 0.9), 3, {avg})",
        lambda p, g, f=merge: by_torch("SGD", lr=0.1, momentum=0.9)(
            p, f(g[:6].view(2, 3, 2, 3), 1)
        ),
    )

CLIP = """clipping = function(a, b)
  local results = {}
  for _, wrap in ipairs{function(f) return f end, wick.compile} do
    local params = {wick.zeros_like(a), wick.zeros_like(b), wick.zeros(1)}
    params[1].grad, params[2].grad = a:clone(), b:clone()
    local norm = wrap(function() return wick.nn.%s end)()
    results[#results + 1] = {params[1].grad, params[2].grad, norm}
  end
  return results
end"""


def clipping(name: str, *args: Any) -> None:
    def reference(*given: torch.Tensor) -> Any:
        params = [torch.zeros_like(g) for g in given]
        for p, g in zip(params, given, strict=True):
            p.grad = g.clone()
        norm = getattr(torch.nn.utils, name)(params, *args)
        return [[p.grad for p in params] + [norm]] * 2

    lua = CLIP % f"{name}(params, {', '.join(map(str, args))})"
    sample(lua, const(start), const(rand(4))).ref(reference).skip(*LOOP)


for args in ((1.5,), (100,), (1.5, 1), (1.5, 3), (0.5, float("inf"))):
    clipping("clip_grad_norm_", *args)
clipping("clip_grad_value_", 0.75)


@foreign("paddle")
def paddle_clip(x, limit):
    return paddle.nn.clip.clip_by_norm(paddle.to_tensor(x.astype("float32")), limit)


for limit in (1.5, 100.0):
    sample("clip_by_norm", start, limit).ref(
        lambda x, m=limit: x * m / x.norm().clamp(min=m)
    ).confirm(paddle_clip, limit=limit)
