"""Metrics. Each sample gives two batches, and expects the second one's score and that of both."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from foreign import foreign
from samples import at, bools, const, ints, rand, sample

Batch = tuple[torch.Tensor, ...]


def scores(name: str, options: str, oracle: Callable[..., Any], *tensors: Any) -> None:
    """The tensors hold both batches in their first dim; `oracle` takes a list of batches."""
    names = "abc"[: len(tensors)]
    first, second = (", ".join(f"{n}:select(1, {i})" for n in names) for i in (1, 2))

    def expected(*given: torch.Tensor) -> list[torch.Tensor]:
        batches = [
            [t[i].double() if t.is_floating_point() else t[i] for t in given] for i in (0, 1)
        ]
        found = oracle(batches[1:]), oracle(batches)
        return [torch.as_tensor(np.asarray(value, dtype=np.float64)) for value in found]

    sample(
        f"""{name} = function({", ".join(names)})
          local metric = wick.metrics.{name}({options})
          metric:reset()
          metric:update({first})
          return metric({second}), metric:compute()
        end""",
        *tensors,
    ).ref(expected).conditioned(100)  # MXNet totals in float32


def joined(batches: list[Batch]) -> list[Any]:
    return [np.concatenate([t.numpy() for t in part]) for part in zip(*batches, strict=True)]


def accuracy(k: int) -> Callable[..., Any]:
    def score(batches: list[Batch]) -> Any:
        preds, labels, *weight = joined(batches)
        best = np.argsort(-preds.reshape(labels.size, -1))[:, :k]
        return np.average((best == labels.reshape(-1, 1)).any(1), weights=(weight or [None])[0])

    return score


logits, labels = const(rand(2, 6, 4)), at(ints(2, 6, low=1, high=3))
weight, chances, truths = const(rand(2, 6, low=0.25)), rand(2, 12, low=0, high=1), bools(2, 12)
columns = const(torch.stack([1 - chances, chances], -1))
scores("Accuracy", "", accuracy(1), logits, labels)
scores("Accuracy", "2", accuracy(2), logits, labels, weight)
scores("Accuracy", "9", accuracy(9), logits, at(labels.value.unsqueeze(-1)))
scores("Accuracy", "", accuracy(1), logits, at(labels.value.reshape(2, 2, 3)))
scores(
    "Accuracy",
    "{dim = -1}",
    accuracy(1),
    const(rand(2, 2, 3, 4)),
    at(labels.value.reshape(2, 2, 3)),
)
scores(
    "Accuracy", "", lambda b: np.mean((joined(b)[0] > 0.5) == joined(b)[1]), const(chances), truths
)


def fraction(name: str, average: str) -> Callable[..., Any]:
    def score(batches: list[Batch]) -> Any:
        preds, labels, *weight = joined(batches)
        table = np.zeros((preds.shape[1],) * 2)
        np.add.at(table, (labels.astype(int), preds.argmax(1)), (weight or [1])[0])
        hits, actual, predicted = table.diagonal(), table.sum(1), table.sum(0)
        if average == "micro":
            hits, actual, predicted = hits.sum(), actual.sum(), predicted.sum()
        with np.errstate(invalid="ignore"):
            p, r = np.nan_to_num(hits / predicted), np.nan_to_num(hits / actual)
            each = {"Precision": p, "Recall": r, "F1": np.nan_to_num(2 * p * r / (p + r))}[name]
        if average in ("macro", "weighted"):
            return np.average(
                each, weights=actual if average == "weighted" else actual + predicted > 0
            )
        return each[1] if average == "binary" else each

    return score


for name in "Precision", "Recall", "F1":
    scores(name, "", fraction(name, "binary"), columns, truths)
    for average in "micro", "macro", "weighted", "none":
        scores(name, f'4, "{average}"', fraction(name, average), logits, labels, weight)


@foreign("mxnet")
def in_mxnet(batches, name, **options):
    metric = getattr(mx.metric, name)(**options)
    for preds, labels in batches:
        metric.update([mx.nd.array(labels)], [mx.nd.array(preds)])
    return np.array(metric.get()[1], dtype=float)


for average in "micro", "macro":
    scores(
        "MCC",
        f'2, "{average}"',
        lambda b, a=average: in_mxnet(b, "MCC", average=a),
        columns,
        truths,
    )
scores("MCC", "4", lambda b: in_mxnet(b, "PCC"), logits, labels)

likely = const(rand(2, 6, 4, low=0.0625, high=0.5))
scores("NLL", "", lambda b: in_mxnet(b, "NegativeLogLikelihood"), likely, labels)
scores("NLL", "2", lambda b: in_mxnet(b, "Perplexity", ignore_label=1).log(), likely, labels)
scores("Perplexity", "", lambda b: in_mxnet(b, "Perplexity", ignore_label=None), likely, labels)
scores(
    "Perplexity",
    "{ignore_index = 2, from_logits = true}",
    lambda b: in_mxnet([(p.softmax(1), t) for p, t in b], "Perplexity", ignore_label=1),
    logits,
    labels,
)


@foreign("paddle")
def paddle_auc(preds, labels, thresholds):
    metric = paddle.metric.Auc(num_thresholds=thresholds)
    metric.update(preds, labels.astype(int).reshape(-1, 1))
    return np.array(metric.accumulate())


def auc(thresholds: int, window: int = 2) -> Callable[..., Any]:
    def score(batches: list[Batch]) -> Any:
        preds, labels = joined(batches[-window:])
        return paddle_auc(preds.reshape(len(labels), -1)[:, [0, -1]], labels, thresholds)

    return score


scores("AUC", "", auc(4095), columns, truths)
scores("AUC", "4", auc(4), const(chances), at(truths.long() + 1))
scores("AUC", "8, {window = 1}", auc(8, 1), const(chances.unsqueeze(-1)), truths)
scores("AUC", "8, {window = 3}", auc(8, 3), columns, truths)


@foreign("fluid")
def paddle_iou(preds, labels, classes):
    with fluid.program_guard(fluid.Program()):
        given = {"preds": preds.astype("int32"), "labels": labels.astype("int32")}
        inputs = [fluid.data(name, value.shape, "int32") for name, value in given.items()]
        mean = fluid.layers.mean_iou(inputs[0], inputs[1], classes)[0]
        return fluid.Executor(fluid.CPUPlace()).run(feed=given, fetch_list=[mean])[0].reshape(())


masks = at(ints(2, 1, 3, 4, low=1, high=3))
scores(
    "MeanIoU", "5", lambda b: paddle_iou(*joined(b), 5), at(ints(2, 1, 3, 4, low=1, high=4)), masks
)
scores(
    "MeanIoU",
    "3",
    lambda b: paddle_iou(joined(b)[0].argmax(1), joined(b)[1], 3),
    const(rand(2, 1, 3, 3, 4)),
    masks,
)

x, y = const(rand(2, 6)), const(rand(2, 6))
scores("Pearson", "", lambda b: np.corrcoef(*joined(b))[0, 1], x, y)


def weighted_pearson(batches: list[Batch]) -> Any:
    x, y, weight = joined(batches)
    cov = np.cov(x, y, aweights=weight)
    return cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])


scores("Pearson", "", weighted_pearson, x, y, weight)
scores("Mean", "", lambda b: joined(b)[0].mean(), x)
scores("Mean", "", lambda b: np.average(joined(b)[0], weights=joined(b)[1]), x, weight)
