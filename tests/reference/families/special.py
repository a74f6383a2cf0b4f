"""Special functions, and arithmetic beyond the operators."""

from math import inf, nan

import numpy as np
import torch
from foreign import foreign
from samples import const, ints, rand, sample, tensor

x, y, row, number = rand(2, 3), rand(2, 3), rand(3), tensor(0.625)
positive, whole = rand(2, 3, low=0.25, high=4), ints(2, 3)
specials = const(tensor([nan, inf, -inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 20]))
down, edges = (
    const(tensor([[nan], [inf], [-inf], [0], [-2]])),
    const(tensor([nan, inf, -inf, 0, 3])),
)


@foreign("mxnet")
def in_mxnet(x, name, **options):
    home = mx.nd.contrib if name == "quadratic" else mx.nd
    return getattr(home, name)(mx.nd.array(x, dtype="float64"), **options)


@foreign("paddle")
def in_paddle(*tensors, name, **options):
    return getattr(paddle, name)(*map(paddle.to_tensor, tensors), **options)


for name in ("exp2", "deg2rad", "rad2deg", "frac"):
    sample(name, x)
    sample(name, specials)
sample("deg2rad", whole)
for name in ("isposinf", "isneginf"):
    sample(name, specials)
    sample(name, whole)
sample("signbit", const(tensor([-inf, -1, -0.0, 0.0, 2])))
sample("signbit", whole)


def cbrt(x: torch.Tensor) -> torch.Tensor:
    return x.sign() * x.abs() ** (1 / 3)


sample("cbrt", x).ref(cbrt).confirm(lambda x: np.cbrt(x.numpy()))
sample("cbrt", specials).ref(lambda x: torch.from_numpy(np.cbrt(x.numpy())))
sample("rcbrt", x).ref(lambda x: 1 / cbrt(x)).confirm(lambda x: 1 / np.cbrt(x.numpy()))
sample("rcbrt", specials).ref(lambda x: 1 / torch.from_numpy(np.cbrt(x.numpy())))

sample("erfinv", rand(2, 4, low=-0.95, high=0.95))
sample("erfinv", const(tensor([1 - 2**-20, 2**-20 - 1, 2**-10, 2**-40])))
sample("erfinv", specials)
sample("erf", x).confirm(in_mxnet, name="erf")
between_poles = tensor([-30.5, -2.25, -0.625, 0.125, 1.5, 11, 1000])
sample("lgamma", between_poles).confirm(in_mxnet, name="gammaln")
sample("lgamma", specials)
sample("lgamma", whole.abs())
sample("gamma", positive).ref(lambda x: x.lgamma().exp()).confirm(in_mxnet, name="gamma")
sample("gamma", tensor([-2.25, -0.625])).ref(lambda x: -x.lgamma().exp()).confirm(
    in_mxnet, name="gamma"
)
sample("digamma", between_poles).skip("grad")  # PyTorch's trigamma has only nine digits
sample("digamma", positive + 20)
sample("digamma", specials)
sample("polygamma", 2, between_poles)
sample("polygamma", 5, positive)
sample("polygamma", 1, positive + 20)

for name in ("fmax", "fmin", "logaddexp", "copysign"):
    sample(name, x, row)
    sample(name, down, const(edges.value[1:]) if name == "copysign" else edges)
for name in ("fmax", "fmin"):
    sample(name, whole, whole[0])
sample("logaddexp", tensor([-1000, 1000, 1000]), tensor([-1000, 1000, -1000]))
for name, function in {"xlogy": torch.xlogy, "xlog1py": torch.special.xlog1py}.items():
    sample(name, row, positive).like(function)
    sample(name, x, 0.3).like(function)
    sample(name, down, edges).like(function)
sample("hypot", x, 0.3).ref(lambda x: torch.hypot(x, torch.full_like(x, 0.3)))
for name in ("bitwise_left_shift", "bitwise_right_shift"):
    for dtype in torch.int8, torch.int64:
        sample(name, tensor([[-101], [77]], dtype), tensor([0, 3, 7, 8, 63, 64, -1], dtype))


def heaviside(x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return torch.where(x == 0, values, (x.sign() + 1) / 2)


steps = tensor([[-1.5, 0, 2], [0, 0, -inf]])
sample("heaviside", const(steps), row).ref(heaviside).confirm(in_paddle, name="heaviside")
sample("heaviside", x, number).ref(heaviside).confirm(in_paddle, name="heaviside")
sample("heaviside", tensor([-3, 0, 2], torch.int64), tensor([7], torch.int64))

sample("scale", x, 1.5, 2).ref(lambda x: x * 1.5 + 2).confirm(
    in_paddle, name="scale", scale=1.5, bias=2.0
)
sample("scale", x, 1.5, 2, False).ref(lambda x: (x + 2) * 1.5).confirm(
    in_paddle, name="scale", scale=1.5, bias=2.0, bias_after_scale=False
)
sample("scale", x, number).ref(lambda x, by: x * by).confirm(in_paddle, name="scale")
sample("scale", whole, 3, -1).ref(lambda x: x * 3 - 1)
sample("scale", tensor([40000]), 2, -60000).ref(lambda x: x * 2 - 60000)
sample("add", tensor([-60000]), tensor([40000]), alpha=2)

sample("quadratic", x, 0.3, -2, 1.5).ref(lambda x: 0.3 * x * x - 2 * x + 1.5).confirm(
    in_mxnet, name="quadratic", a=0.3, b=-2, c=1.5
)
sample("quadratic", x, b=row).ref(lambda x, b: b * x)

for terms in (
    [x, y, positive],
    [x],
    [whole, whole],
    [rand(0, 2)] * 2,
    [rand(2) for _ in range(20)],
):
    sample("add_n", terms).like(sum).confirm(lambda *terms: np.sum(np.stack(terms), 0))

for name in ("addcmul", "addcdiv"):
    sample(name, x, row, positive)
    sample(name, row, x, positive, value=-0.3)
sample("addcmul", whole, whole, whole, value=2)

sample("nan_to_num", tensor([nan, 1.5, inf, -inf]), 0.25, 7, -8)
sample("nan_to_num", tensor([nan, 1.5, inf]), nan, posinf=2)
sample("nan_to_num", whole)
for dtype in torch.float16, torch.bfloat16, torch.float32:
    sample("nan_to_num", const(specials.value.to(dtype)))

ties = const(tensor([0.5, 1.5, 2.5, -0.5, -2.5, 0.4375, nan, inf]))
sample("round", ties).confirm(lambda x: np.rint(x.numpy()))
sample("round", ties, ties="away").ref(lambda x: x.sign() * (x.abs() + 0.5).floor()).confirm(
    in_mxnet, name="round"
)
sample("round", x, decimals=1)
sample("round", const(x * 128), decimals=-2)
sample("round", const(tensor([0.125, 0.375])), decimals=2)

mask = tensor([True, False], torch.bool)
sample("where", mask, rand(2, 2), rand(2, 2), per_row=True).ref(
    lambda c, x, y: torch.where(c[:, None], x, y)
)
sample(":where", rand(2, 1, 2), mask, 0, per_row=True).ref(
    lambda x, c: torch.where(c[:, None, None], x, 0)
)
