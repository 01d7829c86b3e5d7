"""Each row's log-likelihood under a posterior, and leave-one-out cross-validation from it."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.report import Report
from jaxsurv.inference.data import are_counts
from jaxsurv.messages import check_size, listing, warn
from jaxsurv.models.cox import Cox
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import pad
from jaxsurv.numerics.precision import cast, precision
from jaxsurv.numerics.segments import group_sums

_CELLS = 2**23


@functools.lru_cache(maxsize=32)
def _kernel(model: Any) -> Batched:
    return Batched(model.log_likelihood, in_axes=(0, None, None))


def why_no_rows(posterior: Any) -> str | None:
    """The reason that a posterior is not its prior times a factor for each row, if there is one."""
    if isinstance(posterior._specification.model, Cox):
        return "A partial likelihood has no term for each row"
    if posterior._job.robust:
        return "This posterior is calibrated to the sandwich variance, and has no term for each row"
    return None


def _blocks(posterior: Any) -> Iterator[np.ndarray]:
    """Rows x draws of unweighted log-likelihoods, some rows at a time."""
    if reason := why_no_rows(posterior):
        raise ValueError(f"{reason}. Compare such models on rows that they were not fitted to.")
    (model, x, y, *_), parameters = posterior._job.records, posterior._parameters()
    dtype = posterior._specification.dtype
    size = math.ceil(len(y) / math.ceil(len(y) * parameters.size / _CELLS))
    for first in range(0, len(y), size):
        rows = np.arange(first, min(first + size, len(y)))
        chosen = pad(rows, size)
        with precision(dtype):
            some = x.take(lambda a, chosen=chosen: a[chosen]), cast(y[chosen], dtype)
            values = _kernel(model).on_host(parameters.draws, *some)
        yield np.ascontiguousarray(values.T[: len(rows)], float)


def log_likelihood(posterior: Any) -> np.ndarray:
    """Draws x rows, times the rows' weights."""
    check_size((posterior._parameters().size, posterior.rows))
    weights = posterior._population.weights
    return np.vstack(list(_blocks(posterior))).T * (1 if weights is None else weights)


class Loo(Report):
    """Pareto-smoothed leave-one-out cross-validation (Vehtari, Gelman and Gabry, 2017)."""

    def __init__(self, posterior: Any) -> None:
        population, draws = posterior._population, posterior._parameters().size
        weights, labels = population.weights, population.labels
        efficiency = float(np.clip(posterior._diagnostics.ess_bulk.mean() / draws, 0.01, 1))
        self._counts, self._unit = np.ones(posterior.rows), "rows"
        blocks: Any = _blocks(posterior)
        if population.cluster is not None:
            clusters, self._unit = population.cluster.max() + 1, "clusters"
            blocks = [group_sums(log_likelihood(posterior).T, population.cluster, clusters)]
            self._counts, labels = np.ones(clusters), pd.RangeIndex(clusters, name="cluster")
        elif weights is not None and are_counts(weights):
            self._counts = weights  # One of the repeats is left out at a time.
        elif weights is not None:
            blocks = [log_likelihood(posterior).T]
        values = np.vstack([_smoothed(block, efficiency) for block in blocks])
        #: For each row: its log predictive density, its effective parameters and its Pareto k.
        self.pointwise = pd.DataFrame(values, labels, ["elpd_loo", "pareto_k", "p_loo"])
        self.pareto_k = self.pointwise.pareto_k
        #: The expected log predictive density, its standard error, and the effective parameters.
        self.elpd_loo, self.se = self._total(values[:, 0])
        self.p_loo = self._total(values[:, 2])[0]
        self._limit = min(1 - 1 / math.log10(draws), 0.7)
        if problems := self._problems():
            warn(problems[0])

    def _total(self, values: np.ndarray) -> tuple[float, float]:
        total, count = float(self._counts @ values), self._counts.sum()
        squares = self._counts @ (values - total / count) ** 2
        return total, math.sqrt(squares * count / max(count - 1, 1))

    def difference(self, other: "Loo") -> tuple[float, float]:
        """This `elpd_loo` less that of another model of the same rows, and its standard error."""
        if (self._unit, len(self._counts)) != (other._unit, len(other._counts)):
            raise ValueError("Both models must leave out the same rows or clusters.")
        return self._total(self.pointwise.elpd_loo.to_numpy() - other.pointwise.elpd_loo.to_numpy())

    def summary(self) -> pd.DataFrame:
        """`elpd_loo`, `p_loo` and `looic`, with their standard errors."""
        rows = [
            (self.elpd_loo, self.se),
            self._total(self.pointwise.p_loo.to_numpy()),
            (-2 * self.elpd_loo, 2 * self.se),
        ]
        return pd.DataFrame(rows, ["elpd_loo", "p_loo", "looic"], ["estimate", "std_error"])

    def _shown(self) -> pd.DataFrame:
        return self.summary().map("{:.1f}".format)

    def _problems(self) -> list[str]:
        bad = self.pareto_k.index[~(self.pareto_k <= self._limit)]
        message = (
            f"Pareto k is above {self._limit:.2g} for {len(bad)} of {len(self.pareto_k)} "
            f"{self._unit} (labelled {listing(bad[:10], len(bad))}). They move the posterior so "
            "much that their part of elpd_loo is too hopeful: check them, or refit without each."
        )
        return [message] * bool(len(bad))

    def _heading(self) -> list[str]:
        size = f"PSIS-LOO of {len(self.pareto_k)} {self._unit}"
        return [f"{size}; the largest Pareto k is {self.pareto_k.max():.2f}", *self._problems()]


def _smoothed(values: np.ndarray, efficiency: float) -> np.ndarray:
    from arviz_stats.base import array_stats

    # A row that says nothing, such as one censored at 0, has no tail to smooth.
    found, varies = np.outer(values[:, 0], [1, 0, 0]), ~(np.ptp(values, axis=1) < 1e-12)
    if varies.any():
        with np.errstate(all="ignore"):
            found[varies] = np.transpose(array_stats.loo(values[varies, None], r_eff=efficiency))
    return found
