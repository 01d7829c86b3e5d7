"""The result of a log-rank test."""

import math

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jaxsurv.estimands.steps.fit import StepFit
from jaxsurv.frame.report import Report
from jaxsurv.frame.strata import Strata
from jaxsurv.nonparametric.partial import Partial
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.nonparametric.score_tests import chi_square, log_rank

MAX_GROUPS, _MAX_CELLS = 1000, 2**28


def _distinct(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each distinct row, in their order, and which of them each row is."""
    numbers = np.zeros(len(levels), np.int64)
    for own in levels.T:
        _, first, numbers = np.unique(numbers * (own.max() + 1) + own, True, True)
    return first, numbers.astype(np.int32)


class LogRank(Report):
    """See `js.logrank`. It has `statistic`, `df`, `p_value` and the scores' `variance`."""

    def __init__(
        self, fit: StepFit, strata: Strata | None, groups: int, rho: float, gamma: float
    ) -> None:
        if strata is None or not groups:
            raise ValueError("A log-rank test needs groups to compare, outside any strata().")
        if not (0 <= rho < math.inf and 0 <= gamma < math.inf):
            raise ValueError(f"`rho` and `gamma` are numbers from 0, got {rho} and {gamma}.")
        levels, cell = strata.levels, fit._strata
        names = [variable.label for variable in strata.variables[:groups]]
        first, group = _distinct(levels[:, :groups])
        if not 2 <= len(first) <= min(MAX_GROUPS, _MAX_CELLS // len(cell)):
            raise ValueError(
                f"A log-rank test compares 2 to {MAX_GROUPS} groups, with up to {_MAX_CELLS:,} "
                f"groups x rows; {', '.join(names)} gives {len(first)}. Try js.Cox()."
            )
        within = None
        if levels.shape[1] > groups:
            within = _distinct(levels[:, groups:])[1][cell]
        at = Partial(RiskSets.of(fit.y, within, fit.weights), fit.weights, fit.weights)
        self._sums = log_rank(at, group[cell], rho, gamma, fit.cluster)
        self._index = strata.keys_of(levels[first, :groups]).set_index(names).index
        self.variance = pd.DataFrame(self._sums.variance, self._index, self._index)
        self.statistic, self.df = chi_square(
            self._sums.observed - self._sums.expected, self._sums.variance
        )
        if not self.df:
            raise ValueError("No event happened while two groups of its stratum were at risk.")
        self.p_value = float(chdtrc(self.df, self.statistic))
        name = f"Fleming-Harrington({rho:g}, {gamma:g})" if rho or gamma else "log-rank"
        name = "stratified " * (within is not None) + "robust " * (fit.cluster is not None) + name
        self._name = name[0].upper() + name[1:]

    def summary(self) -> pd.DataFrame:
        """Each group's observed and expected events, with the weights of the test."""
        return pd.DataFrame(
            {"observed": self._sums.observed, "expected": self._sums.expected}, self._index
        )

    @property
    def caption(self) -> str:
        """The test and its p-value, for a figure."""
        return f"{self._name} p {'< 0.0001' if self.p_value < 1e-4 else f'= {self.p_value:.2g}'}"

    def _heading(self) -> list[str]:
        result = f"chi-square {self.statistic:.4g} on {self.df} df, p = {self.p_value:.2g}"
        return [f"{self._name} test: {result}"]
