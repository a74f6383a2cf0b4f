"""Cases for what ONNX's own leave out: free dimensions, constants, functions and loops."""

import numpy as np
import onnx
from cases import floats, ints, parse, write
from onnx import helper

HUGE = np.iinfo(np.int64).max

for opset in (11, 13):
    text = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }"
    write(f"graphs/softmax_{opset}", parse(opset, text), [np.zeros((1, 2, 2), np.float32)])

SIZES = """g (float[n, t, 6] x) => (float[n, 2, t, 3] heads, float[n, t] wide, int64[m] half) {
  s = Shape(x)
  zero = Constant<value_int = 0>()
  n = Gather(s, zero)
  n1 = Unsqueeze(n, first)
  t1 = Slice(s, one, two)
  split = Concat<axis = 0>(n1, t1, two, rest)
  parts = Reshape(x, split)
  heads = Transpose<perm = [0, 2, 1, 3]>(parts)
  nt = Concat<axis = 0>(n1, rest)
  ones = ConstantOfShape<value = int64[1] {1}>(two)
  keeps = Equal(nt, rest)
  target = Where(keeps, ones, nt)
  row = Slice(table, first, t1)
  wide = Expand(row, target)
  count = Size(x)
  seven = Constant<value_int = 7>()
  step = Constant<value_int = 2>()
  limit = Div(count, seven)
  half = Range(zero, limit, step)
}"""
model = parse(17, SIZES, first=ints(0), one=ints(1), two=ints(2), rest=ints(-1), table=floats(8))
write("graphs/sizes", model, [floats(2, 5, 6)], [floats(1, 1, 6)])

SLICES = """g (float[n, m] x) => (float[a, b] y) {
  tail = Slice(x, back, huge, last)
  head = Slice(x, zero, back, last)
  mirror = Slice(x, last, lowest, last, last)
  sparse = Slice(x, huge, zero, last, back)
  none = Slice(x, huge, back, last)
  a, b = Split<axis = 1, num_outputs = 2>(x)
  rows = Reshape(pads, pairs)
  swapped = Transpose(rows)
  amounts = Reshape(swapped, last)
  padded = Pad<mode = "edge">(x, amounts)
  picked = Gather<axis = 1>(x, places)
  y = Concat<axis = 1>(tail, head, mirror, sparse, none, b, a, padded, picked)
}"""
model = parse(
    18,
    SLICES,
    back=ints(-2),
    huge=ints(HUGE),
    lowest=ints(-HUGE),
    last=ints(-1),
    zero=ints(0),
    pads=ints(0, 0, 2, 1),
    pairs=ints(-1, 2),
    places=ints(-1, 0, 1, -2),
)
write("graphs/slices", model, [floats(2, 7)], [floats(1, 2)])

FUNCTIONS = """g (float[n] x) => (float[n] y) {
  a = local.Twice<slope = 0.5>(x)
  y = local.Twice(a, x)
}
<domain: "local", opset_import: ["" : 17, "local" : 1]>
Twice <slope: float = 0.25> (x, limit) => (y) {
  h = local.Bend<alpha: float = @slope>(x)
  k = local.Bend<alpha: float = @slope>(h)
  y = Identity(k)
}
<domain: "local", opset_import: ["" : 17]>
Bend <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }"""
write("graphs/functions", parse(17, FUNCTIONS), [floats(6)])

LOOP = """g (float[n, 2] x, int64 turns) => (float[k, 2] grown, float[n, 2] sum, float[t] trail,
    float[k2, 2] joined) {
  yes = Constant<value = bool {1}>()
  empty = SequenceEmpty()
  grown, sum, list, trail = Loop(turns, yes, x, x, empty) <body = b (int64 i, bool go,
      float[?, 2] g0, float[n, 2] s0, seq(float) l0) => (bool more, float[?, 2] g1, float[n, 2] s1,
      seq(float) l1, float total) {
    g1 = Concat<axis = 0>(g0, s0)
    two = Constant<value_int = 2>()
    early = Less(i, two)
    s1 = If(early) <then_branch = t () => (float[n, 2] r) { r = MatMul(s0, w) },
                    else_branch = e () => (float[n, 2] r) { r = Add(s0, x) }>
    l1 = SequenceInsert(l0, g1)
    total = ReduceSum<keepdims = 0>(s1)
    three = Constant<value_int = 3>()
    more = Less(i, three)
  }>
  joined = ConcatFromSequence<axis = 0>(list)
}"""
model = parse(17, LOOP, w=floats(2, 2))
write("graphs/loop", model, [floats(2, 2), np.int64(3)], [floats(1, 2), np.int64(HUGE)])

SCAN = """g (float[3] h, float[3, t] xs) => (float[3] last, float[3, t] ys) {
  last, ys = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
      scan_output_axes = [-1], scan_output_directions = [1],
      body = b (float[3] h0, float[3] x) => (float[3] h1, float[3] y) {
    m = Mul(h0, w)
    h1 = Add(m, x)
    y = Tanh(h1)
  }>(h, xs)
}"""
write("graphs/scan", parse(17, SCAN, w=floats(3)), [floats(3), floats(3, 4)])

# Nodes in reverse order, and weights in the typed fields, where raw bytes are usual.
TYPED = """g (float[2] x) => (double[2] y) {
  a = Cast<to = 11>(x)
  b = Cast<to = 11>(half)
  c = Cast<to = 11>(small)
  d = Cast<to = 11>(single)
  e = Cast<to = 11>(large)
  y = Sum(a, b, c, d, e, wide)
}"""
model = parse(17, TYPED)
nodes = list(model.graph.node)
model.graph.ClearField("node")
model.graph.node.extend(reversed(nodes))
for name, kind, items in (
    ("half", onnx.TensorProto.FLOAT16, [-1.5, 0.25]),
    ("small", onnx.TensorProto.INT8, [-128, 7]),
    ("single", onnx.TensorProto.FLOAT, [0.5, -3]),
    ("large", onnx.TensorProto.INT64, [-300, 200]),
    ("wide", onnx.TensorProto.DOUBLE, [0.125, 9]),
):
    model.graph.initializer.append(helper.make_tensor(name, kind, [2], items))
write("graphs/typed_fields", model, [floats(2)])

LAYERS = """g (float[batch, 3] x) => (float[batch, 2] y) {
  h = Gemm<transB = 1>(x, w1, b1)
  r = Relu(h)
  s = Mul(r, scale)
  y = MatMul(s, w2)
}"""
weights = {"w1": floats(4, 3), "b1": floats(4), "w2": floats(4, 2), "scale": np.float32(0.5)}
model = parse(17, LAYERS, **weights)
folder = write("graphs/external", model, [floats(5, 3)])
onnx.save(
    model, folder / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
)
