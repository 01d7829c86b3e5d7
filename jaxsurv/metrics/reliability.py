"""Whether predicted probabilities come true as often as they say."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax.scipy.special import gammaincc
from scipy.special import chdtrc

from jaxsurv.metrics.accuracy import distribution_of
from jaxsurv.metrics.sample import Sample, Weighting
from jaxsurv.nonparametric.hazard import product_limit_curve
from jaxsurv.numerics.segments import group_sums, running_sum
from jaxsurv.outcome import Surv, tolerance


def _check_bins(bins: Any) -> None:
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= 1000:
        raise ValueError(f"`bins` must be a whole number from 2 to 1000, got {bins!r}.")


class DCalibration(NamedTuple):
    """The weight in each bin of S(T), lowest first, and Pearson's test that they are equal."""

    counts: Any
    statistic: Any
    p_value: Any


def d_calibration(y: Surv, distr: Any, bins: int = 10, *, weights: Any = None) -> DCalibration:
    """Whether each row's S at its own time is uniform (Haider, Hoehn, Davis and Greiner, 2020).

    A censored row is spread evenly over the values below its own, which makes the test cautious.

    Args:
        distr: The rows' distribution, or predictions.
        weights: Numbers of repeats.
    """
    _check_bins(bins)
    law = distribution_of(distr, y)
    sample = Sample(y, weights, None, law)
    xp, y = sample.xp, sample.exact("D-calibration", entry=True)
    before = 0 if y.entry is None else law.cumulative_hazard(y.entry)
    alive = xp.exp(before - sample.floats(law.cumulative_hazard(y.lower)))
    place = sample.predicted(alive, "survival", (len(y),)) * bins
    own = xp.clip(xp.floor(place), 0, bins - 1)
    spread = xp.where(y.event | (own == 0), 0, sample.weights / xp.maximum(place, 1))
    counts, passed = (
        group_sums(a, own.astype("int32"), bins) for a in (sample.weights - spread * own, spread)
    )
    counts = sample.defined(counts + running_sum(passed, reverse=True) - passed, alive)
    statistic = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    half = (bins - 1) / 2, statistic / 2
    return DCalibration(
        counts, statistic, gammaincc(*half) if sample.traced else chdtrc(bins - 1, statistic)
    )


class Calibration(NamedTuple):
    """Predicted and observed risks by a time."""

    time: float
    #: For each group of similar predictions: its `rows`, its mean `predicted` risk, and the
    #: Kaplan-Meier risk `observed`, with 95% limits. It is NaN if their follow-up ends early.
    table: pd.DataFrame
    #: The observed risk of all rows over their mean predicted risk.
    observed_over_expected: float

    def plot(self, *, ax: Any = None, save: str | Path | None = None) -> Any:
        from jaxsurv.plots.scores import calibration

        return calibration(self.table, self.time, ax=ax, save=save)


def calibration(
    y: Surv, survival: Any, time: float, bins: int = 10, *, weights: Any = None
) -> Calibration:
    """Observed against predicted risk by one time, in up to `bins` equally large groups.

    It needs concrete data, since equal predictions stay in one group.
    """
    _check_bins(bins)
    sample = Sample(y, weights, None, survival)
    if sample.traced or np.ndim(time):
        raise TypeError("Calibration is at one time, and does not work under jit or vmap.")
    weighting, weights = Weighting(sample, "Calibration", None), sample.weights
    risk = 1 - sample.probabilities(survival, weighting.horizons(time)[0])[:, 0]

    def summary(rows: np.ndarray) -> list[float]:
        own, used = weighting.y[rows], weights[rows]
        times, total, variance = product_limit_curve(own, used, errors=True)
        step = np.searchsorted(times, time * (1 + tolerance(float)), "right")
        level, error = total[step], np.sqrt(variance[step])
        with np.errstate(all="ignore"):
            totals = level * np.exp(
                np.array([0, -1.959964, 1.959964]) * np.nan_to_num(error / level)
            )
        known = own.lower.max() >= time or level == np.inf
        return [
            used.sum(),
            used @ risk[rows] / used.sum(),
            *np.where(known, -np.expm1(-totals), np.nan),
        ]

    shares = np.arange(1, bins) / bins
    group = np.searchsorted(np.quantile(risk, shares, weights=weights, method="inverted_cdf"), risk)
    rows = [summary((group == each) & (weights > 0)) for each in np.unique(group[weights > 0])]
    table = pd.DataFrame(rows, columns=["rows", "predicted", "observed", "conf_low", "conf_high"])
    _, expected, observed, *_ = summary(weights > 0)
    return Calibration(time, table, float(observed / expected))
