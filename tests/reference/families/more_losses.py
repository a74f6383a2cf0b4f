"""Losses beyond the four commonest, the rarer options of those, and distances."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
import torch
from foreign import foreign
from samples import at, const, ints, rand, sample, tensor
from torch import nn
from torch.nn import functional

REDUCTIONS = ("mean", "sum", "none")
x, y, z = rand(4, 3), rand(4, 3), rand(4, 3)
chances, shares = rand(4, 3, low=0.05, high=0.95), rand(4, 3, low=0, high=1)
rates, weights, by_class = (rand(*shape, low=0.25, high=3) for shape in ((4, 3), (4, 3), (3,)))
bits = ints(4, 3, low=0, high=1).double()
signs, pair_signs = const(2 * bits - 1), const(tensor([1, -1, -1, 1]))
labels, gaps = (at(tensor(row, torch.int64)) for row in ([3, 1, 2, 3], [3, -100, 1, 1]))
maps, label_maps = rand(2, 3, 4), at(ints(2, 4, low=1, high=3))
by_sample = const(tensor([2, 0, 0.5, 1]))


@foreign("paddle")
def in_paddle(*tensors, name, **options):
    return getattr(paddle.nn.functional, name)(*map(paddle.to_tensor, tensors), **options)


@foreign("fluid")
def in_fluid(*tensors, op, inputs, outputs, **attributes):
    """The first output of an operator, in float32."""
    with fluid.program_guard(fluid.Program()):
        block = fluid.default_main_program().global_block()
        feed = {
            name: value.astype("float32" if value.dtype.kind == "f" else "int64")
            for name, value in zip(inputs, tensors)  # noqa: B905
        }
        given = {name: fluid.data(name, value.shape, value.dtype) for name, value in feed.items()}
        made = {name: block.create_var(name=name, dtype="float32") for name in outputs}
        block.append_op(type=op, inputs=given, outputs=made, attrs=attributes)
        return fluid.Executor(fluid.CPUPlace()).run(feed=feed, fetch_list=outputs[:1])[0]


@foreign("mxnet")
def in_gluon(*tensors, name, **options):
    return getattr(mx.gluon.loss, name)(**options)(*map(mx.nd.array, tensors))


# What PyTorch has: the function, its layer, its tensors, and options other than the defaults.
LOSSES: list[tuple[str, str, tuple[Any, ...], dict[str, Any]]] = [
    ("cross_entropy", "CrossEntropyLoss", (x, gaps), {"label_smoothing": 0.25}),
    ("nll_loss", "NLLLoss", (x, gaps), {"weight": const(by_class)}),
    ("mse_loss", "MSELoss", (x, y), {}),
    ("l1_loss", "L1Loss", (x, y), {}),
    ("huber_loss", "HuberLoss", (x, y), {"delta": 1.3}),
    ("smooth_l1_loss", "SmoothL1Loss", (x, y), {"beta": 1.3}),
    ("binary_cross_entropy", "BCELoss", (chances, shares), {"weight": const(by_class)}),
    (
        "binary_cross_entropy_with_logits",
        "BCEWithLogitsLoss",
        (x, shares),
        {"pos_weight": const(by_class), "weight": const(weights)},
    ),
    ("soft_margin_loss", "SoftMarginLoss", (x, signs), {}),
    (
        "multilabel_soft_margin_loss",
        "MultiLabelSoftMarginLoss",
        (x, shares),
        {"weight": const(by_class)},
    ),
    ("kl_div", "KLDivLoss", (x, shares), {"log_target": True}),
    ("poisson_nll_loss", "PoissonNLLLoss", (chances, rates), {"log_input": False, "full": True}),
    ("gaussian_nll_loss", "GaussianNLLLoss", (x, y, rates), {"full": True}),
    ("margin_ranking_loss", "MarginRankingLoss", (x, y, signs), {"margin": 0.3}),
    ("hinge_embedding_loss", "HingeEmbeddingLoss", (x, signs), {"margin": 0.3}),
    (
        "multi_margin_loss",
        "MultiMarginLoss",
        (x, labels),
        {"p": 2, "margin": 0.3, "weight": const(by_class)},
    ),
    ("triplet_margin_loss", "TripletMarginLoss", (x, y, z), {"margin": 2, "p": 3, "swap": True}),
    ("cosine_embedding_loss", "CosineEmbeddingLoss", (x, y, pair_signs), {"margin": -0.7}),
]


def layer_sample(layer: str, tensors: tuple[Any, ...], **options: Any) -> None:
    """The layer is made from the last argument, and called with the others."""
    operands = ", ".join("abc"[: len(tensors)])
    body = f"function({operands}, options) return wick.nn.{layer}(options)({operands}) end"
    stated = sample(f"{layer} = {body}", *tensors, **options)
    stated.like(lambda *given, **named: getattr(nn, layer)(**named)(*given))
    if "weight" in options:
        stated.skip("compiled")  # a program cannot make a buffer


def weighted(function: Callable[..., Any]) -> Callable[..., Any]:
    def reference(*tensors: torch.Tensor) -> torch.Tensor:
        losses = function(*tensors[:-1], reduction="none")
        return (losses.movedim(0, -1) * tensors[-1] * 1.5).sum()

    return reference


for name, layer, tensors, options in LOSSES:
    sample(f"nn.{name}", *tensors)
    for reduction in ("sum", "none"):
        sample(f"nn.{name}", *tensors, reduction=reduction, **options)
    layer_sample(layer, tensors, reduction="mean", **options)
    sample(f"nn.{name}", *tensors, reduction="sum", loss_weight=1.5, sample_weight=by_sample).ref(
        weighted(getattr(functional, name))
    )
    if name.endswith(("huber_loss", "logits", "div", "ranking_loss", "triplet_margin_loss")):
        sample(f"nn.{name}", *[rand(0, 3)] * len(tensors), reduction="sum")


def moved(scores: torch.Tensor, target: torch.Tensor, *weight: torch.Tensor, dim: int) -> Any:
    target = target.movedim(dim, 1) if target.is_floating_point() else target
    return functional.cross_entropy(scores.movedim(dim, 1), target, *weight, reduction="none")


name = "nn.cross_entropy"
sample(name, maps, at(ints(2, 3, low=1, high=4)), dim=-1, reduction="none").ref(
    lambda *tensors: moved(*tensors, dim=2)
)
sample(name, maps, rand(2, 3, 4, low=0, high=1), rand(2), dim=1, reduction="none").ref(
    lambda *tensors: moved(*tensors, dim=0)
)
sample(name, x.t(), labels, dim=1, reduction="none").ref(lambda *tensors: moved(*tensors, dim=0))
sample(name, maps, label_maps, sample_weight=const(rand(2, 4))).ref(
    lambda x, labels, w: (functional.cross_entropy(x, labels, reduction="none") * w).mean()
)
sample(name, x, gaps, loss_weight=3).ref(lambda x, labels: 3 * functional.cross_entropy(x, labels))

name = "nn.nll_loss"
sample(name, maps, label_maps, const(by_class)).confirm(in_paddle, name="nll_loss")
for reduction in REDUCTIONS:
    sample(name, chances, gaps, const(by_class), from_probabilities=True, reduction=reduction).ref(
        lambda p, labels, w, r=reduction: functional.nll_loss(p.log(), labels, w, reduction=r)
    )
sample(name, chances, labels, from_probabilities=True, reduction="none").ref(
    lambda p, labels: functional.nll_loss(p.log(), labels, reduction="none")
).confirm(in_paddle, name="cross_entropy", use_softmax=False, reduction="none")
sample(name, chances, shares, from_probabilities=True, reduction="none").ref(
    lambda p, target: -(target * p.log()).sum(1)
).confirm(in_fluid, op="cross_entropy", inputs=["X", "Label"], outputs=["Y"], soft_label=True)
sample(name, maps, rand(2, 3, 4, low=0, high=1), by_class).ref(
    lambda x, target, w: -(target * x * w[:, None]).sum(1).mean()
)

name = "nn.binary_cross_entropy"
sample(name, const(tensor([0, 0, 1, 1])), const(tensor([0, 1, 0, 1])), reduction="none")
sample(name, chances[:, :1], shares[:, :1], eps=0.125, reduction="none").ref(
    lambda p, t: -t * (p + 0.125).log() - (1 - t) * (1.125 - p).log()
).confirm(in_fluid, op="log_loss", inputs=["Predicted", "Labels"], outputs=["Loss"], epsilon=0.125)

far = tensor([-1000, -30, 0, 30, 1000])
name = "nn.binary_cross_entropy_with_logits"
for target in (0, 1):
    sample(name, far, const(tensor([target] * 5)), reduction="none")
sample("nn.soft_margin_loss", far, const(tensor([1] * 5)), reduction="none").ref(
    lambda x, t: -functional.logsigmoid(x * t)
)


def ignoring(x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    losses = functional.binary_cross_entropy_with_logits(x, target, reduction="none")
    return losses * (target != -1) / (target != -1).sum()


holes = const(ints(4, 3, low=-1, high=1).double())
sample(name, x, holes, ignore_index=-1, normalize=True, reduction="none").ref(ignoring).confirm(
    in_fluid,
    op="sigmoid_cross_entropy_with_logits",
    inputs=["X", "Label"],
    outputs=["Out"],
    ignore_index=-1,
    normalize=True,
)
sample(name, x, holes, ignore_index=-1).ref(lambda x, target: ignoring(x, target).sum())
sample(name, x, shares, normalize=True, reduction="sum").ref(
    functional.binary_cross_entropy_with_logits
)
sample(name, x, shares, pos_weight=by_class).ref(
    lambda x, t, w: (w * t * functional.softplus(-x) + (1 - t) * functional.softplus(x)).mean()
)

sample("nn.huber_loss", x, y, "mean", 0.5, const(weights))
sample("nn.smooth_l1_loss", x, y, beta=0)
sample("nn.huber_loss", x, y, inner_weight=by_class).ref(
    lambda x, y, inner: functional.huber_loss(x * inner, y * inner)
)
sample(
    """rows_of_smooth_l1 = function(x, y, options)
      return wick.nn.smooth_l1_loss(x, y, options):sum(2)
    end""",
    x,
    y,
    beta=4,
    inner_weight=rates,
    reduction="none",
    weight=weights,
).ref(
    lambda x, y, inner, outer: (
        functional.smooth_l1_loss(x * inner, y * inner, beta=4, reduction="none") * outer
    ).sum(1)
).confirm(
    in_fluid,
    op="smooth_l1_loss",
    inputs=["X", "Y", "InsideWeight", "OutsideWeight"],
    outputs=["Out", "Diff"],
    sigma=0.5,
)

sample("nn.kl_div", x, shares, reduction="batchmean")
sample("nn.kl_div", x, const(bits), reduction="none")
sample("nn.kl_div", rand(), tensor(0.25), reduction="batchmean")
sample("nn.poisson_nll_loss", x, const(ints(4, 3, low=0, high=4).double()), True, True)
sample("nn.gaussian_nll_loss", x, y, rates[:, 0])
sample("nn.gaussian_nll_loss", x, y, rates, eps=1).skip("second")  # the gradient ignores the limit
sample("nn.multi_margin_loss", x[0], at(tensor(2, torch.int64)))


def modified_huber(x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    agreement = x * (2 * target - 1)
    return torch.where(agreement < -1, -4 * agreement, (1 - agreement).relu() ** 2)


sample("nn.modified_huber_loss", x.view(-1, 1), const(bits.view(-1, 1)), reduction="none").ref(
    modified_huber
).confirm(in_fluid, op="modified_huber_loss", inputs=["X", "Y"], outputs=["Out", "IntermediateVal"])
sample("nn.modified_huber_loss", x, signs).ref(lambda x, t: modified_huber(x, (t + 1) / 2).mean())

name = "nn.hinge_loss"
for squared, layer in (False, "HingeLoss"), (True, "SquaredHingeLoss"):
    sample(name, x[:, 0], pair_signs, 1.5, reduction="none", squared=squared).ref(
        lambda x, t, p=1 + squared: (1.5 - x * t).relu() ** p
    ).confirm(in_gluon, name=layer, margin=1.5)
    sample(name, maps, label_maps, one_vs_rest=True, squared=squared).ref(
        lambda x, t, p=1 + squared: (
            ((1 - x * (2 * functional.one_hot(t, 3).mT - 1)).relu() ** p).sum(1).mean()
        )
    )
sample(name, x, bits.long()).ref(lambda x, t: (1 - x * (2 * t - 1)).relu().mean())

sample("nn.triplet_margin_loss", x, y, z, 2, squared=True, reduction="none").ref(
    lambda a, p, n: (((a - p) ** 2 - (a - n) ** 2).sum(1) + 2).relu()
).confirm(in_gluon, name="TripletLoss", margin=2)
sample("nn.cosine_embedding_loss", x[0], y[0], const(tensor(1)))


@foreign("paddle")
def npair_in_paddle(anchor, positive, labels):
    tensors = (paddle.to_tensor(value.astype("float32")) for value in (anchor, positive, labels))
    return paddle.nn.functional.npair_loss(*tensors, l2_reg=0.1)


def npair(anchor: torch.Tensor, positive: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    alike = (labels[:, None] == labels).to(anchor.dtype)
    size = (anchor**2 + positive**2).sum(1).mean()
    return functional.cross_entropy(anchor @ positive.T, alike / alike.sum(1, True)) + size / 40


sample("nn.npair_loss", x, y, labels, 0.1).ref(npair).confirm(npair_in_paddle)


@foreign("fluid")
def center_in_fluid(x, labels, centers):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        start = fluid.initializer.NumpyArrayInitializer(centers.astype("float32"))
        data = fluid.data("x", x.shape), fluid.data("labels", [len(x), 1], "int64")
        loss = fluid.layers.center_loss(*data, len(centers), 0.25, fluid.ParamAttr("c", start))
        executor = fluid.Executor(fluid.CPUPlace())
        executor.run(fluid.default_startup_program())
        feed = {"x": x.astype("float32"), "labels": labels[:, None]}
        return executor.run(feed=feed, fetch_list=[loss, "c"])


def center_step(x: torch.Tensor, labels: torch.Tensor, centers: torch.Tensor) -> Any:
    gaps, marks = x - centers[labels], functional.one_hot(labels, len(centers)).to(x.dtype).T
    return (gaps**2).sum(1) / 2, centers + 0.25 * marks @ gaps.detach() / (1 + marks.sum(1, True))


centers = rand(5, 3)
sample("nn.center_loss", x, labels, centers).ref(lambda *tensors: center_step(*tensors)[0].mean())
sample(
    """moving_centers = function(x, labels, start)
      local centers = start:clone()
      return wick.nn.center_loss(x, labels, centers, 0.25, true, {reduction = "none"}), centers
    end""",
    x,
    labels,
    const(centers),
).ref(center_step).confirm(center_in_fluid).skip("second")  # the centres move unseen by gradients


def margin_softmax(cosines: torch.Tensor, labels: torch.Tensor, margins: tuple[float, ...]) -> Any:
    shifted = (margins[0] * cosines.acos() + margins[1]).cos() - margins[2]
    scores = margins[3] * torch.where(functional.one_hot(labels, 3) == 1, shifted, cosines)
    return functional.cross_entropy(scores, labels, reduction="none"), scores.softmax(1)


def margin_softmax_in_numpy(cosines: torch.Tensor, labels: torch.Tensor, margins: Any) -> Any:
    """From the ArcFace paper, since Paddle's op needs a GPU."""
    scores, own = cosines.numpy().copy(), (np.arange(len(labels)), labels.numpy())
    scores[own] = np.cos(margins[0] * np.arccos(scores[own]) + margins[1]) - margins[2]
    odds = np.exp(margins[3] * scores)
    odds /= odds.sum(1, keepdims=True)
    return -np.log(odds[own]), odds


name, cosines = "nn.margin_cross_entropy", rand(4, 3, low=-0.9, high=0.9)
for margins in (1.35, 0.3, 0.2, 4), (1, 0, 0.35, 2):
    sample(name, cosines, labels, *margins, return_softmax=True, reduction="none").ref(
        lambda *tensors, m=margins: margin_softmax(*tensors, m)
    ).confirm(margin_softmax_in_numpy, margins=margins)
sample(name, cosines, labels).ref(lambda *given: margin_softmax(*given, (1, 0.5, 0, 64))[0].mean())

name = "nn.label_smooth"
sample(name, shares).ref(lambda x: 0.9 * x + 0.1 / 3).confirm(in_paddle, name="label_smooth")
sample(name, shares, chances[:1], 0.25).ref(lambda x, prior: 0.75 * x + 0.25 * prior).confirm(
    in_paddle, name="label_smooth", epsilon=0.25
)
sample(name, bits.long(), epsilon=0.75).ref(lambda x: 0.25 * x + 0.25)

name = "nn.cosine_similarity"
sample(name, x, y)
sample(name, x, y[:1])
sample(name, maps, rand(3, 1), at(3))
sample(name, x, y, at(1))
sample(name, const(tensor([[0, 0], [0.125, 0]])), const(tensor([[1, 2], [3, 4]])), eps=0.5)
sample(name, rand(0, 3), rand(3))
layer_sample("CosineSimilarity", (x, y), eps=3e-8)

name = "nn.pairwise_distance"
for p in (2, 1, 3, inf):
    sample(name, x, y, p)
sample(name, maps, rand(4), eps=0.125, keepdim=True)
sample(name, x[0], y[0])
sample(name, x, y[:1], keepdim=True, squared=True).ref(lambda x, y: ((x - y) ** 2).sum(1, True))
layer_sample("PairwiseDistance", (x, y), p=1, keepdim=True)
