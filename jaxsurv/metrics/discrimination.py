"""Scores of a ranking: concordance, and the time-dependent ROC curve."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.inference.data import number_labels, one_per_row
from jaxsurv.metrics.sample import NotEstimable, Sample, Weighting
from jaxsurv.metrics.score import Score
from jaxsurv.nonparametric import concordance as pairs
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.segments import group_sums, rows_at
from jaxsurv.numerics.sorting import order_within
from jaxsurv.outcome import Surv, tolerance


def concordance(
    y: Surv,
    crank: Any,
    method: Literal["harrell", "uno"] = "harrell",
    *,
    tau: Any = None,
    train: Surv | None = None,
    strata: Any = None,
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """The share of comparable pairs in which the row that dies first has the higher `crank`.

    Equal ranks count half. A row outlives an event at its own censoring time, and two events at one
    time are not compared. The error is the infinitesimal jackknife, as in R's survival.

    Args:
        method: Uno's weights each pair by 1 / G(T-) ** 2, so that it does not depend on censoring.
        tau: Count only events up to this time. Events past the end of G never count.
        strata: A label for each row. Only rows with the same label are compared.
    """
    if method not in ("harrell", "uno") or (train is not None and method == "harrell"):
        raise ValueError("`method` is 'harrell' or 'uno', and only the second takes `train`.")
    sample = Sample(y, weights, cluster, crank, tau, train, strata)
    y, crank = sample.exact("Concordance", True), sample.ranking(crank)
    strata = (
        None if strata is None else number_labels(one_per_row(strata, "strata", len(y)), "strata")
    )
    sets, slack = RiskSets.of(y, strata, sample.weights), 1 + tolerance(sample.dtype)
    emphasis = 1 if tau is None else (sets.time <= tau * slack).astype(sample.dtype)
    if method == "uno":
        weighting = Weighting(sample, "Uno's concordance", train)
        inverse = rows_at(
            weighting.cases / sample.xp.where(sample.weights > 0, sample.weights, 1), sets.row
        )
        emphasis = emphasis * sample.xp.where(sets.time <= weighting.end * slack, inverse**2, 0)
    value, changes = pairs.concordance(sets, sample.weights, crank, emphasis)
    if not sample.traced and np.isnan(value):
        raise NotEstimable("No row outlives another's event, so there are no pairs to compare.")
    name = f"{method.capitalize()}'s concordance"
    return Score(name, sample.defined(value, crank), lambda: sample.units(changes, False))


class _Ranked:
    """The rows in order of a marker, with the bounds of their ties."""

    def __init__(self, weighting: Weighting, crank: Any) -> None:
        xp, self.order = weighting.sample.xp, order_within(crank + 0.0)
        self._weighting, self.crank = weighting, rows_at(crank, self.order)
        rows = weighting.y.lower, weighting.cases, weighting.sample.weights
        self._time, self._cases, self._weights = (rows_at(a, self.order) for a in rows)
        self._ties = None
        if xp is not np or np.any(self.crank[1:] == self.crank[:-1]):
            self._ties = [xp.searchsorted(self.crank, self.crank, s) for s in ("left", "right")]

    def groups(self, time: Any) -> tuple[Any, Any]:
        """The weights of the cases and of the controls. All controls share one G."""
        alive = self._time > time * self._weighting.slack
        return self._cases * ~alive, self._weights * alive

    def below(self, weights: Any) -> tuple[Any, Any]:
        """For each row, the weight of those ranked lower, with equals counting half; and of all."""
        xp = self._weighting.sample.xp
        sums = xp.cumsum(weights)
        if self._ties is None:
            return sums - weights / 2, sums[-1]
        sums = xp.pad(sums, (1, 0))
        return (sums[self._ties[0]] + sums[self._ties[1]]) / 2, sums[-1]

    def area(self, time: Any) -> Any:
        cases, controls = self.groups(time)
        lower, total = self.below(controls)
        return (cases * lower).sum() / (cases.sum() * total)

    def changes(self, time: Any) -> Any:
        (cases, controls), area = self.groups(time), self.area(time)
        (lower, all_controls), (lower_cases, all_cases) = self.below(controls), self.below(cases)
        shares = cases * (lower / all_controls - area) / all_cases
        shares += controls * (1 - lower_cases / all_cases - area) / all_controls
        shares = group_sums(shares, self.order, len(shares))
        return shares + self._weighting.from_censoring(shares, time)


def auc(
    y: Surv,
    crank: Any,
    times: Any,
    train: Surv | None = None,
    *,
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """At each time, the chance that a row with an event by then outranks one without.

    `crank` may also be rows x times. Predictions are ranked by their risk at each time.
    """
    sample = Sample(y, weights, cluster, crank, times, train)
    weighting = Weighting(sample, "The AUC", train)
    points, unknown = weighting.horizons(times, events=True)
    crank = sample.ranking(crank, points)
    fixed = _Ranked(weighting, crank) if crank.ndim == 1 else None

    def at(method: Any) -> Any:
        return sample.each(
            lambda k: method(fixed or _Ranked(weighting, crank[:, k]), points[k]), len(points)
        )

    value = sample.defined(at(_Ranked.area) + unknown, crank)
    return Score("AUC", value, lambda: sample.units(at(_Ranked.changes)), points).shaped_like(times)


class Roc(NamedTuple):
    """The share of controls and of cases whose `crank` is at least each threshold."""

    threshold: Any
    false_positive_rate: Any
    true_positive_rate: Any

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._asdict()).drop_duplicates(ignore_index=True)

    def plot(self, *, ax: Any = None, save: str | Path | None = None) -> Any:
        from jaxsurv.plots.scores import roc

        return roc(self.false_positive_rate, self.true_positive_rate, ax=ax, save=save)


def roc(y: Surv, crank: Any, time: Any, train: Surv | None = None, *, weights: Any = None) -> Roc:
    """The curve under which `auc` is the area, at one time."""
    if np.ndim(time):
        raise ValueError(f"`time` is one time, got {time!r:.60}.")
    sample = Sample(y, weights, None, crank, time, train)
    weighting, xp = Weighting(sample, "The ROC curve", train), sample.xp
    points, unknown = weighting.horizons(time, events=True)
    ranked = _Ranked(weighting, sample.ranking(crank, points).reshape(len(y)))
    first = xp.searchsorted(ranked.crank, ranked.crank)[::-1]
    cases, controls = (
        xp.pad(xp.cumsum(a[::-1])[::-1][first] / a.sum(), (1, 0)) + unknown
        for a in ranked.groups(points[0])
    )
    return Roc(xp.pad(ranked.crank[::-1], (1, 0), constant_values=np.inf), controls, cases)
