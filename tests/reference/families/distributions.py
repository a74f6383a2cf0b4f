"""What distributions compute without drawing."""

from math import inf
from typing import Any

import torch
from samples import at, bools, const, rand, sample, tensor
from torch import distributions as D

START = "function(...) local D, a, b, c, d, v = wick.distributions, ..."


def state(name: str, body: str, *args: Any) -> Any:
    return sample(f"{name} = {START}; {body} end", *args)


def summary(p: Any, q: Any, value: torch.Tensor) -> list[torch.Tensor]:
    return [p.log_prob(value), p.entropy(), p.mean, p.stddev, p.variance, D.kl_divergence(p, q)]


SUMMARY = "p:log_prob(v), p:entropy(), p.mean, p.stddev, p.variance, D.kl_divergence(p, q)"
PAIR = "local p, q = D.{0}(a, b), D.{0}(c, d); return p:cdf(v), p:icdf(v), " + SUMMARY
level = rand(2, 1, 1, low=0.1, high=0.9)
located = (rand(3), rand(2, 1, low=0.5), rand(), rand(3, low=0.5))
bounds = (rand(3, low=-1, high=0), rand(2, 1, low=1), tensor(-1.25), rand(3, low=2.1, high=3))
for group, name, parameters in [
    ("uniform_and_normal", "Normal", located),
    ("uniform_and_normal", "Uniform", bounds),
    ("laplace", "Laplace", located),
]:
    law = getattr(D, name)

    def pair(a: Any, b: Any, c: Any, d: Any, v: Any, kind: Any = law) -> Any:
        return [kind(a, b).cdf(v), kind(a, b).icdf(v), *summary(kind(a, b), kind(c, d), v)]

    state(group, PAIR.format(name), *parameters, level).like(pair)
state(
    "uniform_and_normal",
    """local p = D.Uniform(a, 2, {validate_args = false})
    return D.kl_divergence(p, D.Normal(b, 3)), D.kl_divergence(p, D.Uniform(a * 0, 3)),
        p:log_prob(c)""",
    const(tensor([-1, 0.5])),
    const(rand(2)),
    const(tensor([[0], [2]])),
).like(
    lambda a, b, c: (
        D.kl_divergence(p := D.Uniform(a, 2, validate_args=False), D.Normal(b, 3)),
        D.kl_divergence(p, D.Uniform(a * 0, 3)),
        p.log_prob(c),
    )
)
state(
    "exponential",
    "local p, q, v = D.Exponential(a), D.Exponential(b), c; return p:cdf(v), p:icdf(v), " + SUMMARY,
    rand(3, low=0.5),
    rand(2, 1, low=0.5),
    level,
).like(
    lambda a, b, v: [(p := D.Exponential(a)).cdf(v), p.icdf(v), *summary(p, D.Exponential(b), v)]
)

DISCRETE = """local p, q = D.{0}{{{1} = a}}, D.{0}{{{1} = b}}
    return p:log_prob(c), p:entropy(), p.probs, p.logits, D.kl_divergence(p, q)"""


def discrete(name: str, form: str, *args: Any) -> Any:
    def compute(a: Any, b: Any, value: Any) -> Any:
        p, q = getattr(D, name)(**{form: a}), getattr(D, name)(**{form: b})
        return p.log_prob(value), p.entropy(), p.probs, p.logits, D.kl_divergence(p, q)

    return state(name.lower(), DISCRETE.format(name, form), *args).like(compute)


chosen = at(tensor([[1], [3], [3]], torch.int64))
discrete("Categorical", "logits", rand(2, 3), rand(3), chosen)
discrete("Categorical", "logits", rand(3), rand(2, 3), at(tensor(2, torch.int64)))
discrete("Categorical", "probs", rand(2, 3, low=0.5), rand(2, 3, low=0.5), chosen)
masked = const(tensor([[0, -inf, 1], [2, 1, 0]]))
discrete("Categorical", "logits", masked, const(tensor([1, -inf, 0])), chosen)
tosses = const(bools(2, 3).double())
discrete("Bernoulli", "logits", rand(3) * 2, rand(3), tosses)
discrete("Bernoulli", "probs", rand(3, low=0.2, high=0.8), rand(3, low=0.2, high=0.8), tosses)

vectors = (rand(2, 3), rand(2, 3, low=0.5), rand(3), rand(3, low=0.5), rand(2, 1, 3))
state(
    "independent",
    "local p, q = D.Independent(D.Normal(a, b), 1), D.Independent(D.Normal(c, d), 1); return "
    + SUMMARY,
    *vectors,
).like(
    lambda a, b, c, d, v: summary(
        D.Independent(D.Normal(a, b), 1), D.Independent(D.Normal(c, d), 1), v
    )
)

MATRICES = "p.scale_tril, p.covariance_matrix, p.precision_matrix, "
for group, form, shape, make, text in [
    ("diagonal", "covariance_matrix", (3,), torch.diag_embed, "m:diag_embed()"),
    ("diagonal", "scale_tril", (3,), torch.diag_embed, "m:diag_embed()"),
    ("full", "covariance_matrix", (3, 8), lambda m: m @ m.mT, "m:matmul(m.mT)"),
    ("full", "precision_matrix", (3, 8), lambda m: m @ m.mT, "m:matmul(m.mT)"),
    ("full", "scale_tril", (3, 3), torch.tril, "m:tril()"),
]:

    def normals(a: Any, b: Any, c: Any, d: Any, v: Any, form: str = form, make: Any = make) -> Any:
        p, q = (D.MultivariateNormal(x, **{form: make(m)}) for x, m in ((a, b), (c, d)))
        return [p.scale_tril, p.covariance_matrix, p.precision_matrix, *summary(p, q, v)]

    low = -2 if shape[-1] == 8 else 1
    state(
        group,
        f"""local function normal(x, m) return D.MultivariateNormal(x, {{{form} = {text}}}) end
        local p, q = normal(a, b), normal(c, d); return {MATRICES}{SUMMARY}""",
        *(rand(2, 3), rand(*shape, low=low), rand(3), rand(2, *shape, low=low), rand(2, 1, 3)),
    ).like(normals).conditioned(4)
