"""Scores of whole probabilities: Brier's and the log loss."""

from typing import Any, Literal

import numpy as np

from jaxsurv.distributions.base import Distribution
from jaxsurv.messages import refuse_rows
from jaxsurv.metrics.sample import Sample, Weighting
from jaxsurv.metrics.score import Score
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import Surv

_BLOCK_CELLS = 2**16


def _dot(a: Any, b: Any) -> Any:
    return a @ b if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else matmul(a, b)


class _Brier:
    """The score at some times, of any predictions for the same rows."""

    def __init__(self, sample: Sample, times: Any, train: Surv | None) -> None:
        self.sample, self.weighting = sample, Weighting(sample, "The Brier score", train)
        self.times, self.unknown = self.weighting.horizons(times)
        self._cases, self._late = self.weighting.cases, self.weighting.inverse(self.times)

    def value(self, survival: Any) -> Any:
        sample, limits = self.sample, (self.times * self.weighting.slack)[None]
        size = len(survival) if sample.traced else max(1, _BLOCK_CELLS // len(self.times))

        def block(number: int) -> Any:
            rows = slice(number * size, (number + 1) * size)
            alive = (sample.y.lower[rows, None] > limits).astype(sample.dtype)
            errors = survival[rows] - alive
            errors *= errors
            alive *= errors
            cases = self._cases[rows]
            both = _dot(sample.xp.stack([sample.weights[rows], cases]), alive)
            return both[0] * self._late + _dot(cases, errors) - both[1]

        total = block(0) if sample.traced else sample.each(block, -(-len(survival) // size)).sum(0)
        return sample.defined(total / sample.weights.sum() + self.unknown)

    def changes(self, survival: Any) -> Any:
        """Times x rows."""
        sample, weights = self.sample, self.sample.weights

        def at(k: Any) -> Any:
            alive, own = sample.y.lower > self.times[k] * self.weighting.slack, survival[:, k]
            shares = sample.xp.where(
                alive, weights * self._late[k] * (1 - own) ** 2, self._cases * own**2
            )
            direct = shares - weights * (shares.sum() / weights.sum())
            return (direct + self.weighting.from_censoring(shares, self.times[k])) / weights.sum()

        return sample.each(at, len(self.times))

    def of_kaplan_meier(self) -> Any:
        """Rows x times of the one curve that scores best, which is Kaplan and Meier's."""
        shape = len(self.sample.y), len(self.times)
        alive, dead = (
            self.value(self.sample.xp.broadcast_to(self.sample.floats(p), shape)) for p in (0, 1)
        )
        return self.sample.xp.broadcast_to((alive / (alive + dead))[None], shape)


def _setup(y: Surv, survival: Any, times: Any, train: Any, weights: Any, cluster: Any) -> Any:
    scorer = _Brier(Sample(y, weights, cluster, survival, times, train), times, train)
    return scorer, scorer.sample.probabilities(survival, scorer.times)


def brier(
    y: Surv,
    survival: Any,
    times: Any,
    train: Surv | None = None,
    *,
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """The mean squared error of the survival probabilities at each time, weighted for censoring."""
    scorer, survival = _setup(y, survival, times, train, weights, cluster)
    score = Score(
        "Brier score",
        scorer.value(survival),
        lambda: scorer.sample.units(scorer.changes(survival)),
        scorer.times,
    )
    return score.shaped_like(times)


def integrated_brier(
    y: Surv,
    survival: Any,
    times: Any,
    train: Surv | None = None,
    *,
    rule: Literal["trapezoid", "step"] = "trapezoid",
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """The mean of `brier` over increasing times.

    Args:
        rule: `"trapezoid"` averages from the first time to the last, as scikit-survival does.
            `"step"` holds each score until the next time and averages from 0, as riskRegression.
    """
    if rule not in ("trapezoid", "step"):
        raise ValueError(f"`rule` must be 'trapezoid' or 'step', got {rule!r}.")
    scorer, survival = _setup(y, survival, times, train, weights, cluster)
    sample, gaps = scorer.sample, scorer.sample.xp.diff(scorer.times)
    if not len(gaps) or not (sample.traced or np.all(gaps > 0)):
        raise ValueError("An integral needs two or more increasing `times`.")
    after, before = (sample.xp.pad(gaps, ends) for ends in ((0, 1), (1, 0)))
    shares = after / scorer.times[-1] if rule == "step" else (before + after) / (2 * gaps.sum())
    value = _dot(shares, scorer.value(survival))
    return Score(
        "Integrated Brier score",
        value,
        lambda: sample.units(_dot(shares, scorer.changes(survival))),
    )


def ipa(
    y: Surv,
    survival: Any,
    times: Any,
    train: Surv | None = None,
    *,
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """The index of prediction accuracy: 1 - `brier` / that of these rows' Kaplan-Meier curve."""
    scorer, survival = _setup(y, survival, times, train, weights, cluster)
    unknown, plain = scorer.weighting.horizons(times, events=True)[1], scorer.of_kaplan_meier()
    own, null = scorer.value(survival), scorer.value(plain) + unknown

    def influence() -> Any:
        changes = (own / null)[:, None] * scorer.changes(plain) - scorer.changes(survival)
        return scorer.sample.units(changes / null[:, None])

    return Score(
        "Index of prediction accuracy", 1 - own / null, influence, scorer.times
    ).shaped_like(times)


def log_loss(y: Surv, distr: Any, *, weights: Any = None, cluster: Any = None) -> Score:
    """Minus the mean log-likelihood, for any kind of censoring and delayed entry.

    Args:
        distr: The rows' distribution, or predictions. Step curves have no density, and so no loss.
    """
    law = distribution_of(distr, y)
    sample = Sample(y, weights, cluster, law)
    values, weights = -sample.floats(law.log_likelihood(sample.y)), sample.weights
    if not sample.traced:
        remedy = "A step curve has no density; use `brier`."
        refuse_rows(np.isnan(values) & (weights > 0), "The log loss is undefined", remedy)
    shares = weights / weights.sum() * sample.xp.where(weights > 0, values, 0)
    value = sample.defined(shares.sum())
    return Score("Log loss", value, lambda: sample.units(shares - weights / weights.sum() * value))


def distribution_of(distr: Any, y: Surv) -> Distribution:
    """That of some predictions, if it is one for each row."""
    law = distr if isinstance(distr, Distribution) else getattr(distr, "distr", None)
    if law is None:
        raise TypeError(f"This score needs predictions or a distribution, not {type(distr)}.")
    if law.batch_shape not in ((), (1,), np.shape(getattr(y, "lower", y))):
        raise ValueError(f"There are {law.batch_shape} distributions for {len(y)} outcomes.")
    return law
