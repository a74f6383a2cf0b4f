"""Quantised ops, with constant weights and free dimensions."""

import numpy as np
from cases import floats, parse, rng, write


def levels(dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return rng.uniform(0.01, 0.05, shape).astype(np.float32)


write(
    "quantized/linear",
    parse(
        21,
        """g (float[N, 3, W] x) => (uint8[] plain, int8[] q, float[] back, int16[] wide,
                uint8[] blocks, float[] from_blocks, float[] bias,
                uint8[] d, float[] ds, uint8[] dz) {
            plain = QuantizeLinear(x, half)
            q = QuantizeLinear<axis = -2>(x, s3, z3)
            back = DequantizeLinear(q, s3, z3)
            wide = QuantizeLinear<output_dtype = 5>(x, tiny)
            blocks = QuantizeLinear<axis = 1, block_size = 2>(w, sb, zb)
            from_blocks = DequantizeLinear<axis = 1, block_size = 2>(blocks, sb, zb)
            bias = DequantizeLinear<axis = 0>(b, s3)
            d, ds, dz = DynamicQuantizeLinear(x)
        }""",
        half=np.float32(0.5),
        tiny=np.float32(5e-5),
        s3=scales(3),
        z3=levels(np.int8, 3),
        w=floats(2, 5),
        sb=scales(2, 3),
        zb=levels(np.uint8, 2, 3),
        b=levels(np.int32, 3),
    ),
    [np.float32([[[0.25, 0.75, 1.25], [-0.25, 200, -200], [1, 2, 3]]])],
    [floats(2, 3, 2)],
    [np.zeros((1, 3, 1), np.float32)],
)

write(
    "quantized/products",
    parse(
        10,
        """g (uint8[B, N, 5] a, uint8[N, 4, H, 5] x) => (int32[] m, uint8[] qm,
                int32[] c, uint8[] qc, uint8[] same) {
            m = MatMulInteger(a, b, za, z4)
            qm = QLinearMatMul(a, s, za, b, s4, z4, sy, za)
            c = ConvInteger<group = 2, pads = [1, 0, 0, 2], strides = [2, 1]>(x, w, za, za)
            qc = QLinearConv<group = 2, pads = [1, 1, 1, 1], dilations = [1, 2]>(
                x, s, za, w, s4, same4, sy, za, bias)
            same = QLinearConv<group = 2, auto_pad = "SAME_LOWER">(x, s, za, w, s, za, sy, za)
        }""",
        b=levels(np.uint8, 5, 4),
        w=levels(np.uint8, 4, 2, 2, 2),
        za=np.uint8(119),
        z4=levels(np.uint8, 4),
        same4=np.full(4, 131, np.uint8),
        s=scales(),
        s4=scales(4),
        sy=np.float32(0.21),
        bias=levels(np.int16, 4).astype(np.int32),
    ),
    [levels(np.uint8, 2, 1, 5), levels(np.uint8, 1, 4, 3, 5)],
    [levels(np.uint8, 1, 2, 5), levels(np.uint8, 2, 4, 2, 5)],
)

# The sums are odd and above 2^24, where float32 has only even numbers.
write(
    "quantized/long_sums",
    parse(
        10,
        """g (uint8[1, 1] x) => (int32[] m, int32[] c) {
            row = Expand(x, row_shape)
            column = Transpose(row)
            m = MatMulInteger(row, column)
            image = Expand(x, image_shape)
            weight = Expand(x, weight_shape)
            all = ConvInteger(image, weight)
            c = ReduceMin(all)
        }""",
        row_shape=np.int64([1, 1001]),
        image_shape=np.int64([1, 65, 18, 18]),
        weight_shape=np.int64([32, 65, 3, 3]),
    ),
    [np.uint8([[255]])],
)
