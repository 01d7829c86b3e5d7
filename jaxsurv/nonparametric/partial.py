"""The partial likelihood at given risks: its hazards, scores and information."""

import functools
from typing import Any

import numpy as np

from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.segments import by_column, chosen, gram, library, per_row


class Partial:
    """Rows with a risk each, over their risk sets.

    Where a method takes `factor`, the covariates are multiplied by it at each point.

    Args:
        risk: Each row's weight times its relative risk.
        deaths: `sets.deaths(weights)`, if it is at hand.
    """

    def __init__(self, sets: RiskSets, weights: Any, risk: Any, deaths: Any = None) -> None:
        self.sets, self.weights, self.risk, self._deaths = sets, weights, risk, deaths
        #: `RiskSets.sums` of `risk`.
        self.sums = sets.sums(risk)

    @functools.cached_property
    def deaths(self) -> Any:
        """For each point, the weight of its event."""
        return self.sets.deaths(self.weights) if self._deaths is None else self._deaths

    @functools.cached_property
    def total(self) -> Any:
        """For each point, the total `risk` of the rows at risk; 1 for a point without an event."""
        return chosen(self.sets.dead, self.sets.totals(self.sums), 1)

    @functools.cached_property
    def events(self) -> Any:
        """Each row's weight if it is an event, or else 0."""
        return chosen(self.sets.died, self.weights, 0)

    @functools.cached_property
    def hazard(self) -> Any:
        """For each point, the rise of the cumulative hazard of a row of risk 1."""
        return self.deaths / self.total

    def log_likelihood(self, observed: Any) -> Any:
        """`observed` is the sum of `events` times the rows' log risks."""
        xp = library(self.total)
        return observed - (np.dot if xp is np else matmul)(self.deaths, xp.log(self.total))

    def expected(self, factor: Any = 1) -> Any:
        """Each row's expected number of events, times its weight."""
        return self.risk * self.sets.while_at_risk(self.hazard * factor)

    def means(self, x: Any) -> Any:
        """For each point, the risk-weighted mean of the covariates of the rows at risk."""
        sets, risk, total = self.sets, self.risk, self.total
        return by_column(lambda x: sets.at_risk(per_row(risk, x) * x) / per_row(total, x), x)

    def martingale_sums(self, values: Any) -> Any:
        """For each row, the points' values summed over its observed less its expected events."""
        observed = per_row(self.events, values) * self.sets.at_event(values)
        spent = self.sets.while_at_risk(per_row(self.hazard, values) * values)
        return observed - per_row(self.risk, values) * spent

    def residuals(self, factor: Any = None) -> Any:
        """Each row's observed less its expected events. Times x, they sum to the score."""
        return self.events - self.expected() if factor is None else self.martingale_sums(factor)

    def scores(self, x: Any, means: Any, factor: Any = None) -> Any:
        """Each row's score residuals, times its weight."""
        residuals = self.residuals(factor)

        def scores(x: Any, means: Any) -> Any:
            means = means if factor is None else per_row(factor, means) * means
            return per_row(residuals, x) * x - self.martingale_sums(means)

        return by_column(scores, x, means)

    def information(self, x: Any, means: Any, factor: Any = 1) -> Any:
        """The sum over events of the covariance of the covariates at risk, in NumPy."""
        return gram(x, self.expected(factor)) - gram(means, self.deaths * factor)


def weighted_risk(weights: Any, log_risk: Any) -> Any:
    """`weights * exp(log_risk)`, where a row of weight zero cannot overflow."""
    xp = library(weights, log_risk)
    return weights * xp.exp(xp.where(weights > 0, log_risk, 0))
