"""Batch and layer normalisation."""

from math import nan

import torch
import torch.nn.functional as F
from samples import const, rand, sample, tensor

weight, bias = rand(3), rand(3)
mean, var = const(rand(3)), const(rand(3, low=0.5, high=2))

for x in (rand(4, 3), rand(2, 3, 9), rand(2, 3, 2, 2), rand(1, 3, 2, 1, 3)):
    sample("nn.batch_norm", x, None, None, weight, bias, True)
    sample("nn.batch_norm", x, mean, var, weight, bias)
x = rand(3, 3, 2)
sample("nn.batch_norm", x, None, None, training=True, eps=0.5)
sample("nn.batch_norm", x, None, None, weight, training=True)
sample("nn.batch_norm", x, mean, var, bias=bias, eps=0.25)
sample("nn.batch_norm", rand(1, 3), mean, var)
sample("nn.batch_norm", rand(0, 3, 2), mean, var)
sample("nn.batch_norm", rand(0, 3), None, None, training=True)
sample("nn.batch_norm", tensor([[1, nan], [2, 3], [4, 5]]), None, None, training=True)


def running(x: torch.Tensor, mean: torch.Tensor, var: torch.Tensor) -> list[torch.Tensor]:
    return [F.batch_norm(x, mean, var, training=True, momentum=0.25), mean, var]


RUNNING = """running_moments = function(x, mean, var)
  mean, var = mean:clone(), var:clone()
  return wick.nn.batch_norm(x, mean, var, { training = true, momentum = 0.25 }), mean, var
end"""
for x in (rand(4, 3), rand(2, 3, 2, 2), rand(0, 3)):
    # The moments vary with x, but on purpose have no gradient.
    sample(" ".join(RUNNING.split()), x, mean, var).ref(running).skip("second")

for training in (False, True):
    sample(
        "channels_last = function(x, mean, var, weight, bias, training) "
        "return wick.nn.batch_norm(x:permute(1, 4, 2, 3), mean:clone(), var:clone(), weight, bias, "
        "training) end",
        rand(2, 2, 3, 3),
        mean,
        var,
        weight,
        bias,
        training,
    ).like(lambda x, *rest: F.batch_norm(x.permute(0, 3, 1, 2), *rest))

sample("nn.layer_norm", rand(4, 3), [3], weight, bias)
sample("nn.layer_norm", rand(2, 3, 2), [3, 2], rand(3, 2), rand(3, 2), 0.5)
sample("nn.layer_norm", rand(43), [43])
sample("nn.layer_norm", rand(2, 11), [11], rand(11))
sample("nn.layer_norm", rand(2, 3), [3], bias=bias)
sample("nn.layer_norm", rand(3, 1), [1], eps=0.25)
sample("nn.layer_norm", rand(0, 3), [3], weight, bias)
sample("nn.layer_norm", rand(2, 0), [0])
sample("nn.layer_norm", tensor([[1, nan, 2], [1, 2, 4]]), [3])
