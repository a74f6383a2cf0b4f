"""Normalisation over groups, instances, neighbours and lengths."""

from math import inf, nan
from typing import Any

import torch
import torch.nn.functional as F
from foreign import foreign
from samples import at, const, rand, sample, tensor

weight, bias = rand(4), rand(4)
mean, var = const(rand(4)), const(rand(4, low=0.5, high=2))


def moved(function: Any) -> Any:
    """For channels in the last dim."""
    return lambda x, *rest, dim, **options: function(x.movedim(dim, 1), *rest, **options).movedim(
        1, dim
    )


sample("nn.batch_norm", rand(2, 3, 4), None, None, weight, bias, True, dim=at(3)).like(
    moved(F.batch_norm)
)
sample("nn.batch_norm", rand(4, 2, 2), mean, var, None, bias, dim=at(1)).like(moved(F.batch_norm))
sample("nn.batch_norm", rand(2, 4, 3), mean, var, weight, bias)
sample("nn.layer_norm", rand(2, 4, 3), [4], weight, bias, dim=at(2)).ref(
    lambda x, w, b: F.layer_norm(x.mT, [4], w, b).mT
)
sample("nn.layer_norm", rand(2, 2, 9), [2, 9], rand(2, 9))
sample("nn.layer_norm", rand(2, 3), [3])

sample("nn.group_norm", rand(2, 4, 9), 2, weight, bias)
sample("nn.group_norm", rand(3, 4), 2, weight, bias, 0.5)
sample("nn.group_norm", rand(2, 18), 2, rand(18))
sample("nn.group_norm", rand(1, 4, 2, 2), 1)
sample("nn.group_norm", rand(2, 2, 1, 4), 4, weight, bias, dim=-1).like(moved(F.group_norm))
sample("nn.group_norm", rand(0, 4, 2), 2, weight, bias).ref(lambda x, w, b: x * (w + b)[:, None])
sample("nn.group_norm", rand(2, 4, 0), 2, weight, bias).ref(lambda x, w, b: x * (w + b)[:, None])
sample("nn.group_norm", tensor([[[1, nan], [2, 4]]]), 2)

for x in (rand(2, 4, 3), rand(1, 4, 2, 3), rand(1, 4, 2, 1, 2)):
    sample("nn.instance_norm", x, None, None, weight, bias)
sample("nn.instance_norm", rand(2, 2, 3), eps=0.25)
sample("nn.instance_norm", rand(2, 4, 2), mean, var, weight, bias, False)
RUNNING = (
    "instance_moments = function(x, mean, var) mean, var = mean:clone(), var:clone() "
    "return wick.nn.instance_norm(x, mean, var, {momentum = 0.25}), mean, var end"
)
# The moments vary with x, but on purpose have no gradient.
sample(RUNNING, rand(2, 4, 3), mean, var).ref(
    lambda x, m, v: [F.instance_norm(x, m, v, momentum=0.25), m, v]
).skip("second")

sample("nn.rms_norm", rand(2, 11), [11], rand(11))
sample("nn.rms_norm", rand(2, 2, 3), [2, 3], eps=0.5)
sample("nn.rms_norm", rand(0, 4), [4], weight)
sample("nn.rms_norm", tensor([[1, nan], [inf, 1], [3, 4]]), [2]).skip("grad")

for size in (1, 2, 3, 12):
    sample("nn.local_response_norm", rand(2, 4, 2), size, 0.5, 0.75, 2)
sample("nn.local_response_norm", rand(1, 3, 2, 2), 2)
sample("nn.local_response_norm", rand(1, 2, 2, 4), 3, 1.5, dim=at(4)).like(
    moved(F.local_response_norm)
)
sample("nn.local_response_norm", rand(0, 3, 2), 3)


@foreign("mxnet")
def l2_normalization(x, mode):
    return mx.nd.L2Normalization(mx.nd.array(x), mode=mode)


images = rand(2, 2, 2, 2)
sample("nn.normalize", images).confirm(l2_normalization, mode="channel")
sample("nn.normalize", images, dim=at([2, 3, 4])).confirm(l2_normalization, mode="instance")
sample("nn.normalize", images, dim=at([3, 4])).confirm(l2_normalization, mode="spatial")
sample("nn.normalize", rand(3, 2), 1, at(1))
sample("nn.normalize", tensor([[0, 0], [0.125, 0], [3, 4]]), eps=0.5).skip("second")  # a kink at 0
sample("nn.normalize", rand(0, 3))


@foreign("fluid")
def affine_channel(x, scale, shift, layout):
    with fluid.program_guard(fluid.Program()):
        feed = {"x": x, "scale": scale, "shift": shift}
        given = [fluid.data(name, value.shape, "float64") for name, value in feed.items()]
        result = fluid.layers.affine_channel(*given, data_layout=layout)
        return fluid.Executor(fluid.CPUPlace()).run(feed=feed, fetch_list=[result])


sample("nn.affine_channel", rand(2, 4, 1, 2), weight, bias).ref(
    lambda x, w, b: x * w[:, None, None] + b[:, None, None]
).confirm(affine_channel, layout="NCHW")
sample("nn.affine_channel", rand(2, 1, 2, 4), weight, bias, dim=-1).ref(
    lambda x, w, b: x * w + b
).confirm(affine_channel, layout="NHWC")
sample("nn.affine_channel", rand(2, 4), weight).ref(torch.mul)

# What is random is in tests/ops/dropout_spec.lua.
for name, shape in {
    "dropout1d": (2, 2),
    "dropout2d": (1, 2, 2, 1),
    "dropout3d": (2, 1, 2, 1),
}.items():
    sample(f"nn.{name}", rand(*shape), 1)
    sample(f"nn.{name}", rand(*shape), training=False)
for name in ("alpha_dropout", "feature_alpha_dropout"):
    sample(f"nn.{name}", rand(2, 2), 1, True)
    sample(f"nn.{name}", rand(2, 2))
