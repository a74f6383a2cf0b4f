"""Cases for the ops of layers, with constant weights, free dimensions and old opsets."""

import numpy as np
from cases import floats, ints, parse, write
from onnx import ValueInfoProto, helper


def case(name, opset, inputs, nodes, feed, use_reference=False, **weights):
    """Every result whose name does not start with an underscore is an output."""
    model = parse(opset, f"g ({inputs}) => () {{ {nodes} }}", **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    results = [output for node in model.graph.node for output in node.output]
    model.graph.output.extend(ValueInfoProto(name=r) for r in results if r and r[0] != "_")
    write(f"layers/{name}", model, feed, use_reference=use_reference)


def reals(*items):
    return np.array(items, np.float32)


def short(*items):
    return np.array(items, np.int32)


IMAGE = "float[n, 2, h, w] x"

NODES = """
  _conv = Conv<pads = [1, 1, 1, 1]>(x, k, b)
  _norm = BatchNormalization(_conv, scale, b, mean, var)
  _pool = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(_norm)
  _near = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
    (_pool, "", twice)
  _shape = Shape(_near)
  _kept = Slice(_shape, zero, two)
  _sizes = Concat<axis = 0>(_kept, size)
  _linear = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">
    (_near, "", "", _sizes)
  y = LayerNormalization(_linear, row)"""
case(
    "usual_vision",
    17,
    IMAGE,
    NODES,
    [floats(2, 2, 5, 6)],
    k=floats(2, 2, 3, 3),
    b=floats(2),
    scale=floats(2),
    mean=floats(2),
    var=reals(0.5, 2),
    twice=reals(1, 1, 2, 2),
    zero=ints(0),
    two=ints(2),
    size=ints(4, 5),
    row=floats(5),
)

NODES = """
  _steps = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r, b, lengths)
  _heads = Transpose<perm = [2, 1, 0, 3]>(_steps)
  y = Attention<is_causal = 1>(_heads, _heads, _heads)"""
INPUTS = "float[t, n, 3] x, int32[n] lengths"
FEED = [floats(4, 3, 3), short(4, 0, 2)]
WEIGHTS = {"w": floats(2, 8, 3), "r": floats(2, 8, 2), "b": floats(2, 16)}
case("usual_sequence", 23, INPUTS, NODES, FEED, **WEIGHTS)

NODES = """
  peeping, "", cells = LSTM<hidden_size = 2, direction = "bidirectional", clip = 0.8>
    (x, w, r, b, lengths, "", "", p)
  coupled = LSTM<hidden_size = 2, direction = "bidirectional", input_forget = 1,
    activations = ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "Affine", "Tanh"],
    activation_alpha = [0.3, 0.7, 0.5], activation_beta = [0.4, 0.1]>(x, w, r)
  "", reset_first = GRU<hidden_size = 2, direction = "reverse">(x, gw, gr, gb)
  reset_after = GRU<hidden_size = 2, linear_before_reset = 1>(x, gw, gr, gb, lengths)
  "", relu = RNN<hidden_size = 2, activations = ["Relu"]>(x, rw, rr)"""
WEIGHTS |= {"gw": floats(1, 6, 3), "gr": floats(1, 6, 2), "gb": floats(1, 12)}
WEIGHTS |= {"rw": floats(1, 2, 3), "rr": floats(1, 2, 2), "p": floats(2, 6)}
case("recurrent", 7, INPUTS, NODES, FEED, **WEIGHTS)

NODES = """
  lower = Conv<auto_pad = "SAME_LOWER", strides = [2, 1], group = 2>(x, k)
  uneven = Conv<pads = [0, 1, 2, 0], dilations = [2, 1]>(x, wide, b)
  spread = ConvTranspose<strides = [2, 1], pads = [1, 0, 0, 1], output_padding = [1, 0]>(x, k)
  same = ConvTranspose<strides = [1, 2], auto_pad = "SAME_UPPER">(x, k)
  shaped = ConvTranspose<strides = [2, 2], output_shape = [9, 8]>(x, k)
  maxima, places = MaxPool<kernel_shape = [2, 3], strides = [2, 2], pads = [1, 0, 0, 2],
    ceil_mode = 1, storage_order = 1>(x)
  _best, _at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
  _shape = Shape(x)
  unpooled = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(_best, _at, _shape)
  inside = AveragePool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)
  counted = AveragePool<kernel_shape = [2, 3], strides = [3, 2], pads = [1, 0, 0, 1],
    dilations = [2, 1], ceil_mode = 1, count_include_pad = 1>(x)
  cubes = LpPool<kernel_shape = [2, 2], strides = [2, 3], pads = [0, 1, 0, 0], p = 3>(x)
  whole = GlobalLpPool<p = 1>(x)"""
WEIGHTS = {"k": floats(2, 1, 2, 3), "wide": floats(1, 2, 2, 2), "b": floats(1)}
case("windows", 19, IMAGE, NODES, [floats(2, 2, 5, 4)], **WEIGHTS)

# ONNX Runtime misplaces dilated blocks unless there are two dims, and refuses an even LRN.
NODES = """
  _columns = Reshape(x, columns)
  line = Col2Im<dilations = [2], pads = [1, 0]>(_columns, length, block)
  even = LRN<size = 2, alpha = 0.5>(x)"""
WEIGHTS = {"columns": ints(2, 4, 3), "length": ints(4), "block": ints(2)}
case("by_definition", 18, IMAGE, NODES, [floats(2, 2, 2, 3)], True, **WEIGHTS)

NODES = """
  by_group = GroupNormalization<num_groups = 1>(x, one, one)
  instance = InstanceNormalization(x, two, two)
  broadcast, "", spread = LayerNormalization<axis = 1>(x, row, one)
  unit = LpNormalization<p = 1, axis = 1>(x)"""
WEIGHTS = {"one": floats(1), "two": floats(2), "row": floats(3)}
case("norms", 18, "float[n, 2, h, 3] x", NODES, [floats(2, 2, 2, 3)], **WEIGHTS)

NODES = """
  by_pixel = BatchNormalization<spatial = 0>(x, s, s, s, var)
  linear = Upsample<mode = "linear", scales = [1.0, 1.0, 1.5, 2.0]>(x)"""
WEIGHTS = {"s": floats(2, 2, 3), "var": abs(floats(2, 2, 3))}
case("opset_7", 7, "float[n, 2, 2, 3] x", NODES, [floats(2, 2, 2, 3)], **WEIGHTS)

PLANE, MODE = "float[n, 1, h, w] x", "coordinate_transformation_mode"
NODES = "y = Resize(x, scales)"
case("opset_10", 10, PLANE, NODES, [floats(1, 1, 10, 3)], scales=reals(1, 1, 0.7, 1.5))

NODES = f"""
  thirds = Resize<{MODE} = "asymmetric", nearest_mode = "floor">(x, "", third)
  ties = Resize<nearest_mode = "round_prefer_ceil">(x, "", tied)
  lone = Resize<mode = "cubic", {MODE} = "pytorch_half_pixel", axes = [2, 3]>(x, "", "", row)
  smooth = Resize<mode = "linear", antialias = 1>(x, "", third)
  inside = Resize<mode = "cubic", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5>
    (x, "", third)
  fitted = Resize<mode = "linear", axes = [3, 2], keep_aspect_ratio_policy = "not_larger">
    (x, "", "", box)
  cropped = Resize<mode = "linear", {MODE} = "tf_crop_and_resize", extrapolation_value = 9.0,
    axes = [2, 3]>(x, roi, "", box)"""
WEIGHTS = {"third": reals(1, 1, 1 / 3, 1 / 3), "tied": reals(1, 1, 1, 0.3), "row": ints(1, 4)}
WEIGHTS |= {"box": ints(5, 4), "roi": reals(-0.2, 0.1, 0.7, 0.9)}
case("resize", 19, PLANE, NODES, [floats(1, 1, 6, 25)], **WEIGHTS)

NODES = """
  cached = Attention<is_causal = 1>(q, k, k, "", "", "", lengths)
  capped = Attention<is_causal = 1, softcap = 1.5>(q, k, k)
  turned = RotaryEmbedding<interleaved = 1, rotary_embedding_dim = 2>(q, cos, sin, places)"""
INPUTS = "float[n, 2, t, 4] q, float[n, 1, s, 4] k, int64[n] lengths, int64[n, t] places"
FEED = [floats(2, 2, 2, 4), floats(2, 1, 4, 4), ints(3, 4), ints([1, 2], [2, 3])]
case("attention", 24, INPUTS, NODES, FEED, cos=floats(4, 1), sin=floats(4, 1))

NODES = """
  _embedded, _lengths = com.microsoft.EmbedLayerNormalization(ids, "", table, table, "", g, b, mask)
  _seen = com.microsoft.Attention<num_heads = 2>(_embedded, qkv, qkv_bias, _lengths)
  _normal, "", "", sum = com.microsoft.SkipLayerNormalization(_seen, _embedded, g, b, b)
  _wide = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(_normal, square)
  _exact = com.microsoft.BiasGelu(_wide, b)
  _fast = com.microsoft.FastGelu(_exact, b)
  _root = com.microsoft.SkipSimplifiedLayerNormalization(_fast, _normal, g)
  _turned = com.microsoft.RotaryEmbedding(_root, start, cos, sin)
  y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>
    (_turned, _root, _fast, qkv_bias, mask)"""
WEIGHTS = {"table": floats(5, 4), "g": floats(4), "b": floats(4), "square": floats(4, 4)}
WEIGHTS |= {"qkv": floats(4, 12), "qkv_bias": floats(12), "start": ints(1)}
WEIGHTS |= {"cos": floats(4, 1), "sin": floats(4, 1)}
FEED = [short([4, 0, 2], [1, 3, 0]), short([1, 1, 1], [1, 1, 0])]
case("fused_encoder", 17, "int32[n, t] ids, int32[n, t] mask", NODES, FEED, **WEIGHTS)

NODES = """
  y, keys, values = com.microsoft.GroupQueryAttention
    <num_heads = 2, kv_num_heads = 1, do_rotary = 1, local_window_size = 3>
    (qkv, "", "", past, past, last, total, cos, sin)"""
INPUTS = "float[n, t, 64] qkv, float[n, 1, p, 16] past, int32[n] last, int32 total"
FEED = [floats(1, 2, 64), floats(1, 1, 2, 16), short(3), np.int32(4)]
case("fused_decoder", 17, INPUTS, NODES, FEED, cos=floats(4, 8), sin=floats(4, 8))

NODES = """y = com.microsoft.FusedConv<activation = "HardSigmoid", activation_params = [0.3, 0.4]>
  (x, k, b, x)"""
case("fused_conv", 17, IMAGE, NODES, [floats(1, 2, 2, 3)], k=floats(2, 2, 1, 1), b=floats(2))
