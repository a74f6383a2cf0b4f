"""Activations beyond relu, and derivatives of higher order."""

from math import nan

import torch
from foreign import foreign
from samples import at, const, ints, rand, sample, tensor
from torch.nn import functional

x, far = rand(2, 5, low=-7, high=7), tensor([-1000, -90, -30, 30, 90, 1000])
spoilt, number = const(tensor([nan, 1])), tensor(0.625)


@foreign("mxnet")
def in_mxnet(x, name, **options):
    return getattr(mx.nd, name)(mx.nd.array(x), **options)


@foreign("paddle")
def in_paddle(*tensors, name, **options):
    return getattr(paddle.nn.functional, name)(*map(paddle.to_tensor, tensors), **options)


@foreign("fluid")
def in_fluid(x, op, **options):
    with fluid.dygraph.guard():
        attributes = [item for pair in options.items() for item in pair]
        return getattr(fluid.core.ops, op)(fluid.dygraph.to_variable(x), *attributes)


NAMES = "relu6 elu selu celu mish hardswish hardtanh softplus logsigmoid softsign silu"
for name in (*NAMES.split(), "hardshrink", "softshrink", "tanhshrink"):
    function = getattr(functional, name)
    sample(name, x).like(function)
    sample(name, far).like(function)
    sample(name, spoilt).like(function)
sample("softsign", x).confirm(in_mxnet, name="softsign")
sample("softplus", x).confirm(in_mxnet, name="Activation", act_type="softrelu")
sample("sigmoid", x).confirm(in_mxnet, name="sigmoid")
sample("tanh", x).confirm(in_mxnet, name="tanh")

# On a kink there are no differences to compare with.
for name, kinks in {"relu6": [0, 6], "hardtanh": [-1, 1], "hardswish": [-3, 3], "elu": [0]}.items():
    sample(name, tensor(kinks)).skip("second")
for name in ("relu6", "hardtanh"):
    sample(name, ints(2, 3))
sample("hardtanh", x, -2.5, 4)
sample("elu", x, 0.5)
sample("celu", x, 1.5)
sample("celu", x / 4, -1.5)
sample("softplus", x, 2, 5)
sample("softplus", x, beta=-0.5)
sample("hardshrink", x, 3)
sample("softshrink", x, 3)
sample("threshold", x, 1, -2)
sample("threshold", spoilt, 1, -2)
sample("elu", x, number).ref(lambda x, alpha: torch.where(x > 0, x, alpha * x.expm1()))
sample("celu", x, number).ref(lambda x, alpha: torch.where(x > 0, x, alpha * (x / alpha).expm1()))
sample("softplus", x, number).ref(lambda x, beta: functional.softplus(x * beta) / beta)
sample("selu", x, alpha=number, scale=tensor(1.5)).ref(
    lambda x, alpha, scale: scale * torch.where(x > 0, x, alpha * x.expm1())
)
sample("selu", x, scale=1.5, alpha=2).ref(lambda x: 1.5 * functional.elu(x, 2)).confirm(
    in_paddle, name="selu", scale=1.5, alpha=2.0
)
sample("silu", x, beta=2.5).ref(lambda x: x * (2.5 * x).sigmoid()).confirm(
    in_fluid, op="swish", beta=2.5
)
sample("mish", x, threshold=1).ref(lambda x: x * functional.softplus(x, 1, 1).tanh())
sample("hardswish", x, threshold=5, scale=4, offset=2).ref(
    lambda x: x * (x + 2).clamp(0, 5) / 4
).confirm(in_fluid, op="hard_swish", threshold=5.0, scale=4.0, offset=2.0)

# PyTorch's own gradient has a float32 sixth in it.
for value in (x, far, spoilt):
    sample("hardsigmoid", value).ref(lambda x: functional.relu6(x + 3) / 6)
sample("hardsigmoid", x, slope=0.2, offset=0.625).ref(
    lambda x: (0.2 * x + 0.625).clamp(0, 1)
).confirm(in_mxnet, name="hard_sigmoid", alpha=0.2, beta=0.625)
sample("hardsigmoid", x, offset=number, slope=tensor(0.125)).ref(
    lambda x, offset, slope: (slope * x + offset).clamp(0, 1)
)

sample("nn.glu", rand(3, 4))
sample("nn.glu", rand(2, 3), at(1))
sample("nn.glu", rand(3, 0))

maps = rand(2, 3, 2, 2)
for slopes in (rand(1), rand(3)):
    sample("nn.prelu", maps, slopes).confirm(in_paddle, name="prelu")
sample("nn.prelu", rand(4, 3), rand(3))
for value in (rand(4), rand(), rand(0, 2)):
    sample("nn.prelu", value, rand(1))


@foreign("paddle")
def prelu_by_element(x, slopes):
    slopes = paddle.to_tensor(slopes.reshape(1, *x.shape[1:]))
    return paddle._C_ops.prelu(paddle.to_tensor(x), slopes, "NCHW", "element")


for slopes in (rand(3, 2, 2), rand(1, 3, 2, 2)):
    sample("nn.prelu", maps, slopes).ref(lambda x, w: torch.where(x > 0, x, w * x)).confirm(
        prelu_by_element
    )

DERIVATIVES = """function(x)
  local leaf, found = x:detach():requires_grad_(), {}
  local y = (%s) ^ 4
  for order = 1, 3 do
    y = wick.grad(y:sum(), leaf, {create_graph = true})
    found[order] = y:detach()
  end
  return found
end"""


def derivatives(name: str, lua: str, function: object, value: torch.Tensor) -> None:
    """The first three of a power of the function, so that none of them is zero."""

    def reference(x: torch.Tensor) -> list[torch.Tensor]:
        found = [function(x.requires_grad_()) ** 4]
        for _ in range(3):
            found += torch.autograd.grad(found[-1].sum(), x, create_graph=True)
        return [derivative.detach() for derivative in found[1:]]

    sample(f"{name} = {DERIVATIVES % lua}", const(value)).ref(reference).skip("half")


small, positive = rand(6), rand(6, low=0.5, high=2)
for name in ("relu", "leaky_relu", "elu", "celu", "sigmoid", "tanh", "square", "abs"):
    function = getattr(functional, name, None) or getattr(torch, name)
    derivatives("derivatives", f"leaf:{name}()", function, small)
for name in ("sqrt", "rsqrt", "log"):
    derivatives(
        "derivatives", f"leaf:{name}() + 1", lambda x, f=name: getattr(x, f)() + 1, positive
    )
derivatives("derivatives", "leaf + leaf[1]", lambda x: x + x[0], small)
