"""Fourier transforms. NumPy confirms PyTorch's values."""

import numpy as np
import torch
from samples import at, ints, rand, sample


def transform(name, x, **options):
    def lift(x):
        return x if name.startswith("rfft") else torch.complex(x[..., 0], x[..., 1])

    def lower(y):
        return torch.view_as_real(y) if y.is_complex() else y

    def in_torch(x, **given):
        in_torch.options = given
        return lower(getattr(torch.fft, name)(lift(x), **given))

    def in_numpy(x):
        renamed = {"dim": "axis" if name.endswith("fft") else "axes"}
        given = {renamed.get(key, key): value for key, value in in_torch.options.items()}
        return lower(torch.from_numpy(getattr(np.fft, name)(lift(x).numpy(), **given)))

    sample(f"fft.{name}", x, **options).like(in_torch).confirm(in_numpy)


for name in ("fft", "ifft", "rfft", "irfft"):
    pair = () if name == "rfft" else (2,)
    transform(name, rand(2, 6, *pair))
    transform(name, rand(5, 2, *pair), dim=at(1), norm="ortho")
    transform(name, rand(5, *pair), n=3, norm="forward")
    transform(name, rand(3, *pair), n=8)
    transform(name, rand(2, *pair), n=1)
    transform(name, rand(19 if name == "irfft" else 37, *pair, low=-1, high=1), n=37)
    transform(name + "2", rand(2, 2, 3, *pair))
    transform(name + "n", rand(2, 2, 3, *pair), norm="ortho")
    transform(name + "n", rand(3, 2, 2, *pair), s=[3, 4], dim=at([3, 1]))
sample("fft.rfft", ints(4)).ref(lambda x: torch.view_as_real(torch.fft.rfft(x)))
for n in (4, 5):
    sample("fft.fftfreq", n, 0.5)
    sample("fft.rfftfreq", n, dtype="float64")


def stft(x, *args, **options):
    return torch.view_as_real(torch.stft(x, *args, **options, return_complex=True))


def istft(x, *args, **options):
    return torch.istft(torch.complex(x[..., 0], x[..., 1]), *args, **options)


def frames_in_numpy(x, window):
    padded = np.pad(x.numpy(), ((0, 0), (2, 2)), "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 4, 1)[:, ::3] * window.numpy()
    return torch.view_as_real(torch.from_numpy(np.fft.rfft(frames)).mT)


window = rand(4, low=0.5)
sample("fft.stft", rand(2, 7), 4, 3, window=window).like(stft).confirm(frames_in_numpy)
sample("fft.stft", rand(5), 4).like(stft)
sample("fft.stft", rand(9), 7, 2, 4, window, center=False, normalized=True).like(stft)
sample("fft.stft", rand(6), 3, 2, pad_mode="constant", onesided=False).like(stft)
sample("fft.istft", rand(2, 3, 3, 2), 4, 2, window=window).like(istft)
sample("fft.istft", rand(3, 3, 2), 5, 2, 4, window, normalized=True, length=3).like(istft)
sample("fft.istft", rand(4, 2, 2), 4, 3, center=False, length=9).like(istft)
