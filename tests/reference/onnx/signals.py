"""Fourier transforms and windows, with constant arguments and free dimensions."""

import numpy as np
from cases import floats, parse, write

write(
    "signal/dft",
    parse(
        17,
        """g (float[N, L, 3, 1] x) => (float[] full, float[] half, float[] back, float[] cut) {
            full = DFT(x)
            half = DFT<onesided = 1>(x, seven)
            back = DFT<inverse = 1, axis = 2>(full)
            cut = DFT<axis = -2>(full, two)
        }""",
        seven=np.int64(7),
        two=np.int64(2),
    ),
    [floats(2, 4, 3, 1)],
)
write(
    "signal/axis",
    parse(20, 'g (float[N, L, 3, 2] x, int64 axis) => (float[] y) { y = DFT(x, "", axis) }'),
    [floats(2, 2, 3, 2), np.int64(0)],
    [floats(1, 4, 3, 2), np.int64(-3)],
)
write(
    "signal/stft",
    parse(
        17,
        """g (float[N, L, 1] x) => (float[] a, float[] b, float[] c,
                double[] blackman, float[] mel) {
            hann = HannWindow(length)
            hamming = HammingWindow<periodic = 0>(length)
            blackman = BlackmanWindow<output_datatype = 11>(length)
            a = STFT(x, step, hann)
            b = STFT<onesided = 0>(x, step, hamming, length)
            pair = Concat<axis = 2>(x, x)
            c = STFT<onesided = 0>(pair, step, "", length)
            mel = MelWeightMatrix(length, points, rate, low, high)
        }""",
        length=np.int64(6),
        step=np.int64(4),
        points=np.int64(32),
        rate=np.int64(16000),
        low=np.float32(20),
        high=np.float32(7600),
    ),
    [floats(2, 13, 1)],
)
