"""Convolution in three dims, transposed, with uneven padding and with channels last."""

import warnings
from typing import Any

import torch
import torch.nn.functional as F
from samples import const, rand, sample

warnings.filterwarnings("ignore", "Using padding='same'")


def small(*shape: int) -> torch.Tensor:
    return rand(*shape, low=-1, high=1)


def uneven(dims: int, x: torch.Tensor, w: torch.Tensor, padding: list[int], **options: Any) -> None:
    """PyTorch lacks this padding, so its input is padded first."""
    margins = [side for dim in reversed(range(dims)) for side in padding[2 * dim : 2 * dim + 2]]
    convolve = getattr(F, f"conv{dims}d")
    sample(f"nn.conv{dims}d", x, w, padding=padding, **options).ref(
        lambda x, w: convolve(F.pad(x, margins), w, **options)
    )


line, image, volume = small(2, 2, 4), small(2, 2, 2, 3), small(2, 2, 3, 2, 3)
taps, square, cube = small(2, 2, 3), small(2, 2, 3, 2), small(2, 2, 2, 2, 2)
bias = small(2)

uneven(1, line, taps, [0, 3], stride=2)
uneven(2, image, square, [2, 0, 0, 1])
uneven(2, image, small(2, 1, 2, 2), [1, 2, 3, 0], stride=2, dilation=[1, 2], groups=2)
sample("nn.conv3d", volume, cube, bias)
sample("nn.conv3d", volume, cube, None, [2, 1, 3], [2, 0, 1], [2, 1, 1])
sample("nn.conv3d", volume[0], cube, bias, padding="same", dilation=[3, 1, 2])
sample("nn.conv3d", volume, const(cube), bias, padding="valid")
sample("nn.conv3d", volume[0], const(cube), bias)
sample("nn.conv3d", volume, small(4, 1, 3, 1, 2), small(4), stride=2, padding=[1, 0, 0], groups=2)
sample("nn.conv3d", volume, small(1, 2, 1, 1, 1), stride=2)
sample("nn.conv3d", rand(0, 2, 3, 2, 3), cube, bias)
uneven(3, volume[0], cube, [0, 2, 1, 0, 0, 1], stride=[2, 1, 2])

name = "nn.conv_transpose1d"
sample(name, line, taps, bias)
sample(name, line, taps, None, 3, 2, 1, 2, 2)
sample(name, line[0], taps, bias, stride=2, dilation=4, output_padding=3)
sample(name, line, small(2, 1, 1), stride=3, output_padding=2)
sample(name, line, taps, stride=2, output_size=[10]).ref(
    lambda x, w: F.conv_transpose1d(x, w, stride=2, output_padding=1)
)
sample(name, line, taps, padding=[2, 1]).ref(lambda x, w: F.conv_transpose1d(x, w)[..., 2:-1])

name = "nn.conv_transpose2d"
sample(name, image[0], square, bias)
sample(name, image, square, None, [2, 1], [1, 0], [1, 0])
sample(name, image[0], square, small(4), stride=[1, 2], padding=[2, 1], groups=2, dilation=[2, 1])
sample(name, image[0], const(square), bias, dilation=[2, 3], padding=2, output_padding=[1, 2])
sample(name, rand(0, 2, 2, 3), square, bias)
sample(name, image[:1], square, stride=2, padding=1, output_size=[1, 2, 4, 4]).ref(
    lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1, output_padding=[1, 0])
)
sample(name, image[0], square, stride=[2, 3], padding="same").ref(
    lambda x, w: F.conv_transpose2d(x, w, stride=[2, 3], output_padding=[0, 1])[:, :-1]
)

name, block, narrow = "nn.conv_transpose3d", small(2, 2, 2, 1, 2), small(2, 1, 3, 2, 2)
sample(name, block, narrow, small(1))
sample(name, block, narrow, bias, [2, 1, 2], [1, 0, 1], [1, 0, 0], 2)
sample(name, block[0], narrow, dilation=[2, 1, 1], padding=[2, 0, 0], output_padding=[1, 0, 0])
sample(name, block[0], small(2, 1, 1, 1, 2), stride=[3, 1, 1], output_padding=[1, 0, 0])
sample(name, block[0], narrow, padding="valid").ref(F.conv_transpose3d)
sample(name, block[0], narrow, padding="same").ref(
    lambda x, w: F.conv_transpose3d(x, w)[:, 1:-1, :-1, :-1]
)
sample(name, block[0], narrow, padding=[0, 2, 1, 0, 0, 1]).ref(
    lambda x, w: F.conv_transpose3d(x, w)[:, :-2, 1:, :-1]
)

LAST = """function(x, w)
  local format = {memory_format = "channels_last"}
  return wick.nn.%s(x:movedim(-1, 2), w:contiguous(format), nil, 2, 1):movedim(2, -1)
end"""

for x, w in ((line, taps), (image, square), (block, cube)):
    for name in (f"conv{x.ndim - 2}d", f"conv_transpose{x.ndim - 2}d"):
        convolve = getattr(F, name)
        given = volume if name == "conv_transpose3d" else x
        sample(f"{name}_channels_last = {LAST % name}", given[:1].movedim(1, -1), w).ref(
            lambda x, w, f=convolve: f(x.movedim(-1, 1), w, None, 2, 1).movedim(1, -1)
        )
