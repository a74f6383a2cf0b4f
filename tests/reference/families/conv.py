"""Convolution and pooling."""

import math
import warnings

from samples import const, rand, sample, tensor

warnings.filterwarnings("ignore", "Using padding='same'")

x, weight, bias = rand(2, 2, 4, 5), rand(2, 2, 3, 2, low=-1, high=1), rand(2)
sample("nn.conv2d", x, weight, bias)
sample("nn.conv2d", x, weight, None, 2, 1)
sample("nn.conv2d", x, weight, bias, stride=[2, 3], padding=[2, 0], dilation=[2, 1])
sample("nn.conv2d", x, weight, padding="same")
sample("nn.conv2d", x[0], weight, bias, padding="same", dilation=[1, 3])
sample("nn.conv2d", x, const(weight), bias, padding="valid")
sample("nn.conv2d", x[0], const(weight), bias)
sample("nn.conv2d", const(x), weight, const(bias))
sample("nn.conv2d", x, rand(4, 1, 2, 2), rand(4), stride=2, groups=2)
sample("nn.conv2d", x, rand(1, 2, 1, 1), stride=3)
sample("nn.conv2d", rand(0, 2, 4, 5), weight, bias)

line, taps = rand(2, 2, 7), rand(3, 2, 2)
sample("nn.conv1d", line, taps, rand(3))
sample("nn.conv1d", line, taps, stride=2, padding=[3], dilation=3)
sample("nn.conv1d", line[0], taps, padding="same")
sample("nn.conv1d", line, rand(2, 1, 3), groups=2)

image = rand(2, 1, 5, 6)
sample("nn.max_pool2d", image, 2)
sample("nn.max_pool2d", rand(1, 4, 8), 2)
sample("nn.max_pool2d", image, 3, 2, 1)
sample("nn.max_pool2d", image, [2, 3], stride=[1, 2], dilation=[2, 1], ceil_mode=True)
sample("nn.max_pool2d", image, 2, 2, 1, ceil_mode=True, return_indices=True).positions(2)
sample("nn.max_pool2d", image[0], 3, 2, return_indices=True).positions(2)
sample("nn.max_pool2d", rand(1, 2, 2), 3, 2, ceil_mode=True)
sample("nn.max_pool2d", rand(0, 2, 4, 4), 2)
odd = tensor([[[1, math.nan, -math.inf, -math.inf], [2, 0, -math.inf, -math.inf]]])
sample("nn.max_pool2d", odd, 2, return_indices=True).positions(2)
sample("nn.max_pool1d", line, 2)
sample("nn.max_pool1d", line[0], 3, 2, 1, 2, True, True).positions(2)

sample("nn.avg_pool2d", image, 2)
sample("nn.avg_pool2d", rand(1, 4, 8), 2)
sample("nn.avg_pool2d", image, 3, 2, 1, True)
sample("nn.avg_pool2d", image, [2, 3], padding=1, ceil_mode=True, count_include_pad=False)
sample("nn.avg_pool2d", image[0], 2, 1, divisor_override=3)
sample("nn.avg_pool2d", rand(0, 2, 4, 4), 2)
for size in (1, [3, 4], [7, 2]):
    sample("nn.adaptive_avg_pool2d", image, size)
sample("nn.adaptive_avg_pool2d", image[0], 2)
sample("nn.adaptive_avg_pool2d", rand(0, 2, 4, 4), 2)
