"""Score tests on risk sets: the log-rank family, and the test of proportional hazards."""

from typing import NamedTuple

import numpy as np

from jaxsurv.nonparametric.kaplan_meier import rises
from jaxsurv.nonparametric.partial import Partial
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.segments import gram, group_sums, rows_at, running_sum
from jaxsurv.outcome import Surv


def chi_square(score: np.ndarray, variance: np.ndarray) -> tuple[float, int]:
    """score' variance^-1 score, and the rank of the variance."""
    spread = np.sqrt(np.maximum(np.diagonal(variance), 0))
    spread = np.where(spread > 0, spread, np.inf)
    values, vectors = np.linalg.eigh(variance / np.outer(spread, spread))
    kept = values > 1e-10
    parts = (score / spread @ vectors[:, kept]) ** 2 / values[kept]
    return float(parts.sum()) if kept.any() else np.nan, int(kept.sum())


def cluster_variance(scores: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """The outer products of each cluster's total score."""
    totals = group_sums(scores, cluster, cluster.max() + 1)
    return totals.T @ totals


def survival_before(sets: RiskSets, weights: np.ndarray) -> np.ndarray:
    """At each event's point, the Kaplan-Meier curve of its stratum just before that time."""
    total, first = running_sum(rises(sets, weights), sets.stratum), sets.heads()
    earlier = (first > 0) & (
        True if sets.stratum is None else sets.stratum[first - 1] == sets.stratum
    )
    return np.where(earlier, np.exp(-total[first - 1]), 1)


class LogRankSums(NamedTuple):
    """For each group: weighted counts of events, and the covariance of their differences."""

    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray


def log_rank(
    at: Partial, group: np.ndarray, rho: float, gamma: float, cluster: np.ndarray | None
) -> LogRankSums:
    """Fleming and Harrington's test, which weights each time by S^rho (1 - S)^gamma.

    The variance is hypergeometric, or given `cluster` the sandwich. All risks in `at` are 1.
    """
    sets, count = at.sets, group.max() + 1
    factor = sets.dead.astype(float)
    if rho or gamma:
        before = survival_before(sets, at.weights)
        factor *= before**rho * (1 - before) ** gamma
    own = group.take(sets.row)
    observed = group_sums(rows_at(at.weights, sets.row) * factor, own, count)
    member = (np.arange(count, dtype=group.dtype)[:, None] == group).T
    means = at.means(member)
    expected = (at.deaths * factor) @ means
    if cluster is not None:
        variance = cluster_variance(at.scores(member, means, factor), cluster)
    else:
        ties = sets.ties
        deaths = at.deaths * (ties.last - ties.first + 1)[ties.pool]
        spare = np.maximum(at.total - deaths, 0) / np.where(at.total > 1, at.total - 1, np.inf)
        weight = at.deaths * spare * factor**2
        variance = np.diag(weight @ means) - gram(means, weight)
    return LogRankSums(observed, expected, variance)


def time_scale(y: Surv, transform: str) -> np.ndarray:
    """Each event's time on the scale of a test of proportional hazards. Ties share a value."""
    if transform not in ("km", "rank", "identity", "log"):
        raise ValueError(f"`transform` is 'km', 'rank', 'identity' or 'log', not {transform!r}.")
    if transform == "km":
        sets = RiskSets.of(y)
        return 1 - survival_before(sets, np.ones(len(y)))[sets.exit]
    if transform == "rank":
        sets = RiskSets.of(Surv(y.lower))
        return sets.averaged(np.arange(len(y), dtype=float))[sets.exit]
    if transform == "log" and (y.lower[y.event] == 0).any():
        raise ValueError("An event at time 0 has no logarithm. Use another `transform`.")
    return y.lower if transform == "identity" else np.log(np.where(y.event, y.lower, 1))


class Trend(NamedTuple):
    """The score for adding x * g(t) to a fitted Cox model, and its variance."""

    score: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(
        cls,
        at: Partial,
        x: np.ndarray,
        g: np.ndarray,
        bread: np.ndarray,
        cluster: np.ndarray | None,
    ) -> "Trend":
        """`g` has a value at each point, and `bread` is the fit's model-based covariance."""
        means, g = at.means(x), g - np.average(g, weights=at.deaths)
        cross = at.information(x, means, g)
        if cluster is None:
            variance = at.information(x, means, g**2) - cross @ bread @ cross
        else:
            scores = at.scores(x, means, g) - at.scores(x, means) @ (bread @ cross)
            variance = cluster_variance(scores, cluster)
        return cls(at.residuals(g) @ x, variance)

    def test(self, columns: np.ndarray) -> tuple[float, int]:
        """The statistic and degrees of freedom for some of the columns."""
        return chi_square(self.score[columns], self.variance[np.ix_(columns, columns)])
