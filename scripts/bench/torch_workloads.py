"""The workloads of workloads.lua, in eager PyTorch."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Run = Callable[[], object]

PROMPT, NEW_TOKENS, POSITIONS = 16, 48, 128


def perceptron(sizes: list[int], activation: Any) -> Any:
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


def small_convolutional() -> Any:
    def stage(inputs: int, outputs: int) -> Any:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))

    head = perceptron([64 * 7 * 7, 128, 10], nn.ReLU)
    return nn.Sequential(stage(1, 32), stage(32, 64), nn.Flatten(), head)


def encoder() -> Any:
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    layers = nn.TransformerEncoder(layer, 6)
    return nn.Sequential(nn.Embedding(30522, 384), nn.LayerNorm(384), layers)


class DecoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        feed = perceptron([width, 4 * width, width], partial(nn.GELU, "tanh"))
        self.feed = nn.Sequential(nn.LayerNorm(width), feed)
        self.cache = torch.zeros(2, 1, heads, POSITIONS, width // heads)

    def forward(self, x: Any, position: int | None) -> Any:
        """With a position, `x` is the one token there, and the cache has those before it."""
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts
        if position is not None:
            self.cache[..., position : position + 1, :] = parts[1:]
            key, value = self.cache[..., : position + 1, :]
        mix = functional.scaled_dot_product_attention(query, key, value, is_causal=position is None)
        x = x + self.merge(mix.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, depth: int, width: int, heads: int, words: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(words, width))
        self.places = nn.Parameter(0.02 * torch.randn(POSITIONS, width))
        self.layers = nn.ModuleList(DecoderLayer(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Any, position: int | None = None) -> Any:
        places = self.places if position is None else self.places[position]
        x = functional.embedding(ids, self.words) + places
        for layer in self.layers:
            x = layer(x, position)
        return functional.linear(self.norm(x), self.words)


def vision(name: str, times: int) -> tuple[Any, Any]:
    import torchvision

    return torchvision.models.get_model(name), torch.randn(times, 3, 224, 224)


INFERENCE: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "mlp": lambda times: (perceptron([64, 256, 128, 16], nn.Tanh), torch.randn(times, 64)),
    "lstm": lambda times: (nn.LSTM(128, 256, 2), torch.randn(64, times, 128)),
    "resnet18": partial(vision, "resnet18"),
    "resnet50": partial(vision, "resnet50"),
    "mobilenet_v2": partial(vision, "mobilenet_v2"),
    "encoder": lambda times: (encoder(), torch.randint(30000, (times, 128))),
}

TRAINING: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "train_mlp": lambda times: (
        perceptron([784, 512, 256, 10], nn.ReLU),
        torch.randn(128 * times, 784),
    ),
    "train_cnn": lambda times: (small_convolutional(), torch.randn(64 * times, 1, 28, 28)),
    "train_gpt": lambda times: (Decoder(4, 128, 4, 256), torch.randint(256, (16 * times, 128))),
}

WITH_GRADIENTS = {*TRAINING, "tiny_backward"}


def in_each_format(net: Any, x: Any) -> list[tuple[Any, Any]]:
    if x.ndim != 4:
        return [(net, x)]
    last = {"memory_format": torch.channels_last}
    return [(net, x), (copy.deepcopy(net).to(**last), x.contiguous(**last))]


def training_step(net: Any, x: Any) -> Run:
    rows, classes = net(x).flatten(0, -2).shape
    labels = torch.randint(classes, (rows,))
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-6, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(net(x).flatten(0, -2), labels).backward()
        optimizer.step()

    return step


def next_token() -> Run:
    model, ids = Decoder(6, 768, 12, 50257), torch.zeros(1, 1, dtype=torch.int64)
    positions = itertools.cycle(range(PROMPT, PROMPT + NEW_TOKENS))
    return lambda: ids.copy_(model(ids, next(positions)).argmax(-1))


def tiny_backward() -> Run:
    first, second = nn.Linear(16, 32), nn.Linear(32, 4)
    a, a_bias, b, b_bias = first.weight, first.bias, second.weight, second.bias
    x, target = torch.randn(8, 16), torch.randn(8, 4)

    def step() -> None:
        a.grad = a_bias.grad = b.grad = b_bias.grad = None
        hidden = functional.linear(x, a, a_bias).tanh()
        functional.mse_loss(functional.linear(hidden, b, b_bias), target).backward()

    return step


def single_op(name: str) -> Run:
    op, size = name.rsplit("_", 1)
    shape = (4096, 1024) if size == "4m" else (int(size),) * (2 if op == "matmul" else 1)
    x, y, row = torch.randn(shape), torch.randn(shape), torch.randn(shape[-1])
    ops: dict[str, Run] = {
        "add": partial(torch.add, x, y),
        "matmul": partial(torch.mm, x, y),
        "exp": x.exp,
        "sum": x.sum,
        "softmax": partial(torch.softmax, x, -1),
        "layer_norm": partial(torch.layer_norm, x, row.shape, row, row),
        "transpose": lambda: x.t().contiguous(),
    }
    return ops[op]


def ways_to_run(name: str, times: int) -> list[Run]:
    if name in INFERENCE:
        return [partial(net.eval(), x) for net, x in in_each_format(*INFERENCE[name](times))]
    if name in TRAINING:
        return [training_step(net, x) for net, x in in_each_format(*TRAINING[name](times))]
    special = {"decode": next_token, "tiny_backward": tiny_backward}
    return [special[name]() if name in special else single_op(name)]
