"""Recurrent layers and cells, as functions of their inputs and weights.

A sample sets the tensors that it is given as the module's parameters, so the checks reach the
gradients of those too. The parameters' names are PyTorch's.
"""

import torch
from foreign import foreign
from samples import const, rand, sample, tensor
from torch import nn
from torch.func import functional_call

LUA = """function(%s, ...)
  local nn, given = wick.nn, {...}
  local net = with_weights(function() return %s end, {%s}, given)
  return %s
end"""


def state(name, module, shapes, inputs, call, reference, witness=None, **options):
    paths = ", ".join(f'"{path}"' for path in shapes)
    weights = [rand(*shape, low=-1, high=1) for shape in shapes.values()]
    body = LUA % (", ".join(inputs), module, paths, call)
    made = sample(f"{name} = {body}", *inputs.values(), *weights).ref(reference)
    if witness:
        made.confirm(witness, **options)
    return made


def like_torch(name, lua, module, inputs, call, pack):
    shapes = {key: value.shape for key, value in module.named_parameters()}

    def reference(*tensors):
        weights = dict(zip(shapes, tensors[len(inputs) :], strict=True))
        return functional_call(module.to(tensors[0].dtype), weights, pack(*tensors[: len(inputs)]))

    return state(name, lua, shapes, inputs, call, reference)


def same(*tensors):
    return tensors


def paired(x, h, c):
    return x, (h, c)


steps, row = rand(3, 2, 2), rand(2, 2)
for name, lua, module in [
    ("RNN", "nn.RNN(2, 2, 2, {bidirectional = true})", nn.RNN(2, 2, 2, bidirectional=True)),
    ("RNN", 'nn.RNN(2, 2, 2, "relu", false, true)', nn.RNN(2, 2, 2, "relu", False, True)),
    ("GRU", "nn.GRU(2, 1, 2, {bidirectional = true})", nn.GRU(2, 1, 2, bidirectional=True)),
    ("GRU", "nn.GRU(2, 2, 1, false, true)", nn.GRU(2, 2, 1, False, True)),
]:
    count = module.num_layers * (1 + module.bidirectional)
    h = rand(count, 3 if module.batch_first else 2, module.hidden_size)
    like_torch(name, lua, module, {"x": steps, "h": h}, "net(x, h)", same)
like_torch("GRU", "nn.GRU(2, 2)", nn.GRU(2, 2), {"x": rand(3, 2)}, "net(x)", same)
both = nn.LSTM(2, 1, 2, bidirectional=True)
given = {"x": steps, "h": rand(4, 2, 1), "c": rand(4, 2, 1)}
like_torch(
    "LSTM", "nn.LSTM(2, 1, 2, {bidirectional = true})", both, given, "net(x, {h, c})", paired
)
plain = nn.LSTM(2, 2, batch_first=True)
like_torch("LSTM", "nn.LSTM(2, 2, {batch_first = true})", plain, {"x": steps}, "net(x)", same)
given = {"x": rand(2, 2), "h": rand(1, 2), "c": rand(1, 2)}
like_torch(
    "LSTM", "nn.LSTM(2, 2, 1, false)", nn.LSTM(2, 2, 1, False), given, "net(x, {h, c})", paired
)
narrow = nn.LSTM(2, 2, bidirectional=True, proj_size=1)
lua = "nn.LSTM(2, 2, {bidirectional = true, proj_size = 1})"
like_torch("projection", lua, narrow, {"x": steps}, "net(x)", same)

given = {"x": row, "h": rand(2, 2)}
like_torch("cells", "nn.RNNCell(2, 2)", nn.RNNCell(2, 2), given, "net(x, h)", same)
relu = nn.RNNCell(2, 2, False, "relu")
like_torch("cells", 'nn.RNNCell(2, 2, false, "relu")', relu, {"x": rand(2)}, "net(x)", same)
like_torch("cells", "nn.GRUCell(2, 2)", nn.GRUCell(2, 2), given, "net(x, h)", same)
like_torch(
    "cells", "nn.GRUCell(2, 2)", nn.GRUCell(2, 2), {"x": rand(2), "h": rand(2)}, "net(x, h)", same
)
given = {"x": row, "h": rand(2, 2), "c": rand(2, 2)}
like_torch("cells", "nn.LSTMCell(2, 2)", nn.LSTMCell(2, 2), given, "net(x, {h, c})", paired)
given = {"x": rand(2), "h": rand(2), "c": rand(2)}
like_torch("cells", "nn.LSTMCell(2, 2)", nn.LSTMCell(2, 2), given, "net(x, {h, c})", paired)


@foreign("fluid")
def gru_unit(x, h, w_ih, w_hh, activation, gate, origin):
    # Paddle has the update gate first, and two matrices in one tensor.
    order, size = [2, 3, 0, 1, 4, 5], h.shape[1]
    w = w_hh[order].T
    packed = np.concatenate([w[:, : 2 * size].ravel(), w[:, 2 * size :].ravel()]).reshape(w.shape)
    with fluid.dygraph.guard():
        codes = ["identity", "sigmoid", "tanh", "relu"]
        given = map(fluid.dygraph.to_variable, (x @ w_ih[order].T, h, packed, np.zeros((1, 6))))
        names = ("activation", codes.index(activation), "gate_activation", codes.index(gate))
        return fluid.core.ops.gru_unit(*given, *names, "origin_mode", origin)[2].numpy()


FUNCTIONS = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "identity": torch.clone,
}


def gru_variant(activation, gate, origin):
    def reference(x, h, w_ih, w_hh):
        (xr, xz, xn), (wr, wz, wn) = (x @ w_ih.T).chunk(3, 1), w_hh.chunk(3)
        reset, update = FUNCTIONS[gate](xr + h @ wr.T), FUNCTIONS[gate](xz + h @ wz.T)
        fresh = FUNCTIONS[activation](xn + (reset * h) @ wn.T)
        return torch.lerp(fresh, h, update) if origin else torch.lerp(h, fresh, update)

    options = f'activation = "{activation}", gate_activation = "{gate}", reset_after = false'
    lua = f"nn.GRUCell(2, 2, false, {{{options}, update_keeps = {str(origin).lower()}}})"
    shapes = {"weight_ih": (6, 2), "weight_hh": (6, 2)}
    inputs = {"x": row, "h": rand(2, 2)}
    settings = {"activation": activation, "gate": gate, "origin": origin}
    state("cell_variants", lua, shapes, inputs, "net(x, h)", reference, gru_unit, **settings)


gru_variant("tanh", "sigmoid", False)
gru_variant("relu", "tanh", True)


@foreign("fluid")
def lstmp(x, w_ih, w_hh, w_hr):
    # Paddle has the candidate first, and takes the samples one after another.
    order, (count, batch) = [4, 5, 0, 1, 2, 3, 6, 7], x.shape[:2]
    rows = (x @ w_ih[order].T).transpose(1, 0, 2).reshape(count * batch, -1)
    main, start = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, start), fluid.unique_name.guard():
        data = fluid.data("x", [None, 8], "float64", lod_level=1)
        settings = {"use_peepholes": False, "dtype": "float64", "cell_clip": 0.3, "proj_clip": 0.52}
        # Paddle applies the cell's activation to the projection too, so they must be one.
        names = {"candidate_activation": "identity", "cell_activation": "sigmoid"}
        out, _ = fluid.layers.dynamic_lstmp(
            data, 8, 1, proj_activation="sigmoid", **settings, **names
        )
    place = fluid.CPUPlace()
    executor = fluid.Executor(place)
    executor.run(start)
    for i, value in enumerate((w_hh[order].T, w_hr.T)):
        held = fluid.global_scope().find_var(main.all_parameters()[i].name)
        held.get_tensor().set(np.ascontiguousarray(value), place)
    feed = {"x": fluid.create_lod_tensor(rows, [[count] * batch], place)}
    result = executor.run(main, feed, [out], return_numpy=False)[0]
    return np.array(result).reshape(batch, count, -1).transpose(1, 0, 2)


def clipped_projection(x, w_ih, w_hh, w_hr):
    h, c, outputs = x.new_zeros(2, 1), x.new_zeros(2, 2), []
    for step in x:
        i, f, g, o = (step @ w_ih.T + h @ w_hh.T).chunk(4, 1)
        c = (f.sigmoid() * c + i.sigmoid() * g).clamp(-0.3, 0.3)
        h = ((o.sigmoid() * c.sigmoid()) @ w_hr.T).sigmoid().clamp(max=0.52)
        outputs.append(h)
    return torch.stack(outputs)


OPTIONS = (
    '{bias = false, proj_size = 1, proj_activation = "sigmoid", proj_clip = 0.52, cell_clip = 0.3, '
    'activation = "identity", cell_activation = "sigmoid"}'
)
for lua, suffix, call in [
    ("nn.LSTM", "_l0", "(net(x))"),
    ("nn.LSTMCell", "", "(nn.unroll(net, x))"),
]:
    shapes = {
        f"weight_ih{suffix}": (8, 2),
        f"weight_hh{suffix}": (8, 1),
        f"weight_hr{suffix}": (1, 2),
    }
    state(
        "projection",
        f"{lua}(2, 2, {OPTIONS})",
        shapes,
        {"x": steps},
        call,
        clipped_projection,
        lstmp,
    )


@foreign("mxnet")
def unrolled(x, *weights, build, layout, lengths):
    rnn, extra = mx.gluon.rnn, mx.gluon.contrib.rnn

    def stack(*cells):
        whole = rnn.SequentialRNNCell()
        for cell in cells:
            whole.add(cell)
        return whole

    cell = eval(build, {"rnn": rnn, "extra": extra, "stack": stack})
    cell.initialize()
    for i, parameter in enumerate(cell.collect_params().values()):
        parameter.set_data(mx.nd.array(weights[i]))
    valid = lengths and mx.nd.array(lengths)
    count = x.shape[layout.index("T")]
    settings = {"layout": layout, "merge_outputs": True, "valid_length": valid}
    return cell.unroll(count, mx.nd.array(x), **settings)


def cell_shapes(prefix, rows, inputs, hidden):
    shapes = {"weight_ih": (rows, *inputs), "weight_hh": (rows, *hidden)}
    shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
    return {prefix + key: shape for key, shape in shapes.items()}


def packed(module, x, weights, lengths):
    """PyTorch's layer on samples of these lengths, with time first."""
    named = dict(zip(dict(module.named_parameters()), weights, strict=True))
    sequence = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    outputs, last = functional_call(module.to(x.dtype), named, (sequence,))
    return nn.utils.rnn.pad_packed_sequence(outputs, total_length=len(x))[0], last


def with_lengths(x, *weights):
    outputs, (h, c) = packed(nn.LSTM(2, 1), x.transpose(0, 1), weights, [1, 2, 2])
    return outputs.transpose(0, 1), h[0], c[0]


state(
    "unroll",
    "nn.LSTMCell(2, 1)",
    cell_shapes("", 4, [2], [1]),
    {"x": steps},
    "nn.unroll(net, x, {lengths = {1, 2, 2}, batch_first = true})",
    with_lengths,
    unrolled,
    build="rnn.LSTMCell(1, input_size=2)",
    layout="NTC",
    lengths=[1, 2, 2],
)


def both_ways(x, *weights):
    outputs, h = packed(nn.GRU(2, 1, bidirectional=True), x, weights, [3, 2])
    return outputs, h[0], h[1]


PAIR = cell_shapes("forward_cell.", 3, [2], [1]) | cell_shapes("backward_cell.", 3, [2], [1])
LUA_PAIR = "nn.BidirectionalCell(nn.GRUCell(2, 1), nn.GRUCell(2, 1))"
MX_PAIR = "rnn.BidirectionalCell(rnn.GRUCell(1, input_size=2), rnn.GRUCell(1, input_size=2))"
call = "nn.unroll(net, x, {lengths = {3, 2}})"
settings = {"build": MX_PAIR, "layout": "TNC", "lengths": [3, 2]}
state("unroll", LUA_PAIR, PAIR, {"x": steps}, call, both_ways, unrolled, **settings)


def nested(x, *weights):
    inner, h = packed(nn.GRU(2, 1, bidirectional=True), x, weights[:8], [3, 3])
    outputs, last = packed(nn.RNN(2, 2), inner + x, weights[8:], [3, 3])
    return outputs + inner + x, h[0], h[1], last[0]


state(
    "composition",
    f"nn.SequentialCell{{nn.ResidualCell({LUA_PAIR}), nn.ResidualCell(nn.RNNCell(2, 2))}}",
    {f"1.cell.{key}": shape for key, shape in PAIR.items()} | cell_shapes("2.cell.", 2, [2], [2]),
    {"x": steps},
    "nn.unroll(net, x)",
    nested,
    unrolled,
    build=f"stack(rnn.ResidualCell({MX_PAIR}), rnn.ResidualCell(rnn.RNNCell(2, input_size=2)))",
    layout="TNC",
    lengths=None,
)


def conv_cell(kind, sizes, kernel, padding):
    dims, gates = len(sizes), {"RNN": 1, "LSTM": 4, "GRU": 3}[kind]
    convolve, hidden_kernel = getattr(torch, f"conv{dims}d"), [3] + [1] * (dims - 1)

    def reference(x, w_ih, w_hh, b_ih, b_hh):
        h, c, outputs = None, 0, []
        for step in x:
            a = convolve(step, w_ih, b_ih, padding=padding)
            h = torch.zeros_like(a[:, :1]) if h is None else h
            b = convolve(h, w_hh, b_hh, padding="same")
            if kind == "RNN":
                h = (a + b).tanh()
            elif kind == "LSTM":
                i, f, g, o = (a + b).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
            else:
                reset, keep = (a + b)[:, :2].sigmoid().chunk(2, 1)
                h = torch.lerp((a[:, 2:] + reset * b[:, 2:]).tanh(), h, keep)
            outputs.append(h)
        return [torch.stack(outputs), h] + [c] * (kind == "LSTM")

    def lua(sizes):
        return "{" + ", ".join(map(str, sizes)) + "}"

    kernels = f"{tuple(kernel)}, {tuple(hidden_kernel)}, i2h_pad={padding}"
    state(
        "conv_cells",
        f"nn.Conv{kind}Cell(1, 1, {lua(kernel)}, {lua(hidden_kernel)}, {padding})",
        cell_shapes("", gates, [1, *kernel], [1, *hidden_kernel]),
        {"x": rand(2, 1, 1, *sizes)},
        "nn.unroll(net, x)",
        reference,
        unrolled,
        build=f"extra.Conv{dims}D{kind}Cell({(1, *sizes)}, 1, {kernels})",
        layout="TNC",
        lengths=None,
    )


conv_cell("RNN", [3], [2], 1)
conv_cell("LSTM", [3, 2], [2, 1], 0)
conv_cell("GRU", [4], [2], 0)
for kind in ("RNN", "LSTM", "GRU"):
    conv_cell(kind, [2, 1, 2], [1, 1, 2], 0)

# Saturated gates, a NaN that must reach its own sample and no other, and no samples at all.
extremes = const(tensor([[[1e30, 0], [0.5, float("nan")]], [[-1e4, 1e4], [1, 1]]]))
for name in ("RNN", "LSTM", "GRU"):
    made = like_torch(
        "extremes", f"nn.{name}(2, 2)", getattr(nn, name)(2, 2), {"x": extremes}, "net(x)", same
    )
    made.skip("half", "grad", "second")
    like_torch(
        "extremes",
        f"nn.{name}(2, 2)",
        getattr(nn, name)(2, 2),
        {"x": rand(2, 0, 2)},
        "net(x)",
        same,
    )
