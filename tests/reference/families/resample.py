"""Resizing, shuffles and patches of images."""

import torch
from foreign import foreign
from samples import const, fixed, ints, rand, sample, tensor
from torch import nn
from torch.nn import functional

signal, image, volume = rand(2, 2, 5), rand(1, 2, 3, 4), rand(1, 1, 2, 3, 2)
large, pixels = rand(1, 1, 7, 9), ints(1, 2, 3, 4, low=0, high=255, dtype=torch.uint8)
LAST = "%s = function(x, ...) return wick.nn.%s(x:to{memory_format = 'channels_last'}, ...) end"


def resize(group: str, *args, last=False, **options):
    """The samples of one group of modes share a test."""
    call = LAST if last else "%s = function(...) return wick.nn.%s(...) end"
    return sample(call % (group, "interpolate"), *args, **options).like(functional.interpolate)


def rounded(x, *args, **options):
    return (functional.interpolate(x.double(), *args, **options) + 0.5).clamp(0, 255).byte()


@foreign("paddle")
def paddle_resize(x, **options):
    return paddle.nn.functional.interpolate(paddle.to_tensor(x), **options)


def by_paddle(**options):
    """A resize is linear, so Paddle's results for unit inputs give its matrix."""

    def compute(x):
        units = torch.eye(x[0, 0].numel(), dtype=torch.float64).reshape(-1, 1, *x.shape[2:])
        matrix = torch.as_tensor(paddle_resize(units, **options)).to(x.dtype)
        return torch.tensordot(x.flatten(2), matrix[:, 0], 1)

    return compute


@foreign("fluid")
def nearest_corners(x):
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(x)
        return fluid.layers.resize_nearest(x, [4, 6], align_corners=True).numpy()


for mode in "nearest", "nearest-exact":
    resize("nearest", signal, 7, mode=mode)
    resize("nearest", image, [5, 3], mode=mode)
    resize("nearest", image, None, [1.7, 0.6], mode, last=True)
    resize("nearest", volume, scale_factor=[2, 0.5, 1.5], mode=mode)
    resize("nearest", pixels, [4, 3], mode=mode)
resize("nearest", image, tensor([2, 5], torch.int64)).ref(
    lambda x, _: functional.interpolate(x, [2, 5])
)
resize("nearest", image, None, fixed(tensor([1.5, 0.5]))).ref(
    lambda x, _: functional.interpolate(x, None, [1.5, 0.5])
)
resize("nearest", image, [4, 6], align_corners=True).ref(
    lambda x: x[:, :, [0, 1, 1, 2]][..., [0, 1, 1, 2, 2, 3]]
).confirm(nearest_corners)
resize("nearest", rand(0, 2, 3), 4)

for x, mode, size in (
    (signal, "linear", [8]),
    (image, "bilinear", [6, 2]),
    (volume, "trilinear", [4, 2, 4]),
):
    for corners in False, True:
        resize("linear", x, size, None, mode, corners)
        resize("linear", x, None, 1.7, mode, corners, last=x.ndim > 3)
    resize("linear", x, size, mode=mode, half_pixel=False).ref(
        by_paddle(size=size, mode=mode, align_mode=1, data_format="NC" + "DHW"[-len(size) :])
    )
resize("linear", signal, 1, mode="linear", align_corners=True)
resize("linear", signal, None, 1.1, "linear")
resize("linear", signal, None, 0.7, "linear", recompute_scale_factor=True)
resize("linear", image, [3, 4], mode="bilinear", last=True)
resize("linear", pixels, [6, 8], mode="bilinear").like(rounded)
resize("linear", pixels, [6, 2], mode="bilinear", last=True).like(rounded)

for corners in False, True:
    resize("cubic", image, [5, 3], None, "bicubic", corners)
    resize("cubic", image, None, [0.7, 1.6], "bicubic", corners, last=True)
resize("cubic", rand(1, 1, 1, 2), 3, mode="bicubic")
resize("cubic", pixels, [6, 8], mode="bicubic").like(rounded)

for mode in "bilinear", "bicubic", "lanczos":
    resize("antialias", large, [3, 4], mode=mode, antialias=True)
    resize("antialias", image, None, [1.5, 0.6], mode, antialias=True)
resize("antialias", large, [3, 4], None, "bilinear", True, antialias=True)

for x, size in (signal, 3), (image, [5, 3]), (volume, [1, 2, 3]), (rand(1, 1, 140), 2):
    resize("area", x, size, mode="area")
resize("area", large, None, 0.4, "area")
# PyTorch has no gradient for this mode, and rounds its weights to float32.
for size in [3, 4], [9, 11], [3, 10]:
    resize("area", const(large.float()), size, mode="inter-area")

deep, cube = rand(1, 8, 2, 2), rand(1, 2, 4, 2)
for name, x, factor in (
    ("pixel_shuffle", deep, 2),
    ("pixel_unshuffle", cube, 2),
    ("channel_shuffle", rand(2, 6, 1, 2), 3),
):
    function, layer = getattr(functional, name), name.title().replace("_", "")
    sample("nn." + name, x, factor)
    sample("nn." + name, x.mul(9).short(), 1)
    sample("nn." + name, x[0] if factor == 2 else x[:, :, 0], factor)
    sample("nn." + name, x.unsqueeze(0 if factor == 2 else 2), factor)
    sample(LAST % (name, name), x, factor).like(function)
    sample(f"{name} = function(x, n) return wick.nn.{layer}(n)(x) end", x, factor).like(function)


@foreign("mxnet")
def move_blocks(x, name):
    return getattr(mx.nd, name)(mx.nd.array(x), 2)


for name, x, formula in (
    ("space_to_depth", cube, lambda x: x.reshape(2, 2, 2, 1, 2).permute(2, 4, 0, 1, 3)),
    ("depth_to_space", deep, lambda x: x.reshape(2, 2, 2, 2, 2).permute(2, 3, 0, 4, 1)),
):
    shape = (1, 8, 2, 1) if x is cube else (1, 2, 4, 4)
    for call in "nn." + name, LAST % (name, name):
        sample(call, x, 2).ref(lambda x, f=formula, shape=shape: f(x).reshape(shape)).confirm(
            move_blocks, name=name
        )

for x, options in (
    (image, (2,)),
    (image, ([2, 3], 1, [1, 0], [2, 1])),
    (large[0], (2, [3, 2], 1, 3)),
    (rand(2, 1, 1, 2), (2, 3, 2, [1, 2])),
):
    sample("nn.unfold", x, *options)
    sample("nn.fold", rand(*functional.unfold(x, *options).shape), list(x.shape[-2:]), *options)
sample("nn.unfold", pixels > 99, [3, 2])
sample("nn.unfold", rand(0, 1, 2, 2), kernel_size=2)


def layer(test: str, name: str, x, *args, **options):
    call = f"{test} = function(x, ...) return wick.nn.{name}(...)(x) end"
    sample(call, x, *args, **options).ref(getattr(nn, name)(*args, **options))


layer("Upsample", "Upsample", image, scale_factor=2)
layer("Upsample", "Upsample", image, (2, 5), None, "bicubic", True)
layer("Upsample", "UpsamplingNearest2d", image, 2)
layer("Upsample", "UpsamplingBilinear2d", image, scale_factor=(1.5, 0.5))
layer("Unfold", "Unfold", image, 2, stride=2, padding=1)
layer("Fold", "Fold", rand(1, 4, 2), (2, 3), 2)
layer("Unflatten", "Unflatten", image, -1, (2, -1))
for kind in "Constant", "Zero", "Reflection", "Replication", "Circular":
    value = [1.5] if kind == "Constant" else []
    for dims, x, padding in (
        (1, signal, 2),
        (2, image, (1, 0, 2, 1)),
        (3, volume, (1, 0, 0, 1, 1, 0)),
    ):
        layer("pad_layers", f"{kind}Pad{dims}d", x, padding, *value)
