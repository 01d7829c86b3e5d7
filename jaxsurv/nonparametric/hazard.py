"""An estimated cumulative hazard, and how the rows that it came from move it. All in NumPy."""

import functools
from typing import NamedTuple

import numpy as np

from jaxsurv.nonparametric.kaplan_meier import product_limit
from jaxsurv.nonparametric.partial import Partial
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.segments import group_sums, per_row, rows_at, running_sum, with_rows
from jaxsurv.numerics.sorting import order_within
from jaxsurv.outcome import Surv


class EventTimes(NamedTuple):
    """The steps of some risk sets: their distinct event times, by stratum and time."""

    #: The point of each step's last event.
    point: np.ndarray
    time: np.ndarray
    stratum: np.ndarray | None

    @classmethod
    def of(cls, sets: RiskSets) -> "EventTimes":
        point = np.flatnonzero(
            with_rows(sets.dead & (sets.ties.pool == 0), sets.ties.last[1:], True)
        )
        return cls(
            point, sets.time.take(point), None if sets.stratum is None else sets.stratum[point]
        )


class Hazard:
    """The Nelson-Aalen estimate at the risks of a `Partial`: Breslow's or Efron's baseline.

    Tables have a row for each step, after a first row of zeros.

    Args:
        cluster: Each row's independent unit, for sandwich errors; None for model-based ones.
        product: Estimate -log of the Kaplan-Meier curve instead.
    """

    def __init__(
        self, at: Partial, steps: EventTimes, cluster: np.ndarray | None, product: bool = False
    ) -> None:
        self.at, self.cluster, self._product = at, cluster, product
        self.steps = steps

    def accumulate(self, values: np.ndarray) -> np.ndarray:
        """The table of running totals of a value at each point."""
        return with_zeros(running_sum(values, self.at.sets.stratum)[self.steps.point])

    def _of_steps(self, values: np.ndarray) -> np.ndarray:
        if self.steps.stratum is None:
            table = np.zeros((len(values) + 1, *values.shape[1:]))
            np.cumsum(values, axis=0, out=table[1:])
            return table
        return with_zeros(running_sum(values, self.steps.stratum))

    @functools.cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each step's events, and of the rows that outlive it."""
        sets, point = self.at.sets, self.steps.point
        (_, first, last, _), sums = sets.ties, self.at.sums
        deaths, survivors = (
            rows_at(rows_at(self.at.weights, sets.row), point).copy(),
            sets.after(sums, point),
        )
        if len(last) > 1:
            ends = np.searchsorted(point, last[1:])
            deaths[ends] = sums.take(first[1:]) - survivors.take(ends)
        if sets.sign is not None:  # Entries leave rounding error in a risk set that is empty.
            survivors *= survivors > deaths * np.finfo(float).eps
        return deaths, survivors

    @functools.cached_property
    def total(self) -> np.ndarray:
        """The estimate."""
        if self._product:
            return self._of_steps(product_limit(*self.table))
        return self.accumulate(self.at.hazard)

    @functools.cached_property
    def _step_of_point(self) -> np.ndarray:
        """For each point, the row in a table of the latest step that is not after its time."""
        sets = self.at.sets
        ends = np.zeros(len(sets.row), np.int32)
        ends[self.steps.point] = 1
        step = np.cumsum(ends) + (sets.dead & (ends == 0))
        if sets.stratum is None or self.steps.stratum is None:
            return step
        return np.where(np.append([-1], self.steps.stratum)[step] == sets.stratum, step, 0)

    @functools.cached_property
    def _gain(self) -> np.ndarray:
        """How much one more event at each point would raise the estimate."""
        if not self._product:
            return np.where(self.at.sets.dead, 1 / self.at.total, 0)
        survivors = with_zeros(self.table[1])[self._step_of_point]
        return self.at.sets.dead / np.where(survivors > 0, survivors, np.inf)

    @property
    def step_variance(self) -> np.ndarray:
        """Greenwood's or Aalen's term for each step."""
        if self._product:
            deaths, survivors = self.table
            pairs = (survivors + deaths) * survivors
            pairs[pairs == 0] = np.inf
            return np.divide(deaths, pairs, out=pairs)
        rows = len(self.steps.time) + 1
        return group_sums(self.at.hazard * self._gain, self._step_of_point, rows)[1:]

    @property
    def units(self) -> int:
        """The number of independent sources of error: clusters, or else steps."""
        return len(self.steps.time) if self.cluster is None else int(self.cluster.max()) + 1

    def influence(self, slopes: np.ndarray) -> np.ndarray:
        """Each unit's effect on sums of the table's rows, whose coefficients are the columns."""
        by_step = running_sum(slopes[1:], self.steps.stratum, reverse=True)
        if self.cluster is None:
            return np.sqrt(self.step_variance)[:, None] * by_step
        layers, by_step = np.empty((self.units, slopes.shape[1])), with_zeros(by_step)
        width = max(1, 2**21 // len(self._gain))
        for first in range(0, slopes.shape[1], width):
            some = slice(first, first + width)
            values = by_step[:, some][self._step_of_point] * self._gain[:, None]
            layers[:, some] = group_sums(self.at.martingale_sums(values), self.cluster, self.units)
        return layers

    def covariance(self, layers: np.ndarray) -> np.ndarray:
        """The table of covariances with quantities that have these effects of each unit."""
        if self.cluster is None:
            return self._of_steps(np.sqrt(self.step_variance)[:, None] * layers)
        at, values = self.at, layers[self.cluster]
        observed = at.sets.deaths(at.weights[:, None] * values)
        expected = at.hazard[:, None] * at.sets.at_risk(at.risk[:, None] * values)
        return self.accumulate(per_row(self._gain, values) * (observed - expected))

    @functools.cached_property
    def variance(self) -> np.ndarray:
        """The table of variances, at fixed risks."""
        if self.cluster is None:
            return self._of_steps(self.step_variance)
        # Between its rows' entries and exits, a cluster's effect is a - b * spent(t). So the sum
        # of their squares needs only the changes in a * a, a * b and b * b at those points.
        at, sets, step = self.at, self.at.sets, self._step_of_point
        spent = self.accumulate(at.hazard * self._gain)
        begun = 0 if sets.entry is None else at.risk * spent[step[sets.entry]]
        whole = at.martingale_sums(self._gain)
        # a is summed from the start and b from the end, where each is 0.
        a, b, point = whole - begun, at.risk, sets.exit
        cell, row_step = self.cluster.astype(np.int64), step[sets.exit]
        if sets.stratum is not None:
            cell = np.unique(cell << 32 | sets.stratum[sets.exit], return_inverse=True)[1]
        if sets.entry is not None:
            a, b, cell = np.append(a, begun), np.append(b, -b), np.tile(cell, 2)
            point, row_step = np.append(point, sets.entry), np.append(row_step, step[sets.entry])
        order = order_within(point, cell)
        a, b, cell, row_step = (each[order] for each in (a, b, cell, row_step))
        a_after, b_before = running_sum(a, cell), running_sum(b, cell, reverse=True)
        a_before, b_after, rows = a_after - a, b_before - b, len(spent)
        squares = self._of_steps(group_sums(a_after**2 - a_before**2, row_step, rows)[1:])
        falls = np.stack([a_before * b_before - a_after * b_after, b_before**2 - b_after**2], 1)
        falls = group_sums(falls, row_step, rows)[1:]
        cross, risks = with_zeros(running_sum(falls, self.steps.stratum, True) - falls).T
        return np.maximum(squares - 2 * cross * spent + risks * spent**2, 0)


def product_limit_curve(y: Surv, weights: np.ndarray, errors: bool) -> tuple[np.ndarray, ...]:
    """The event times, and the tables of -log S and, with `errors`, of Greenwood's variance."""
    sets = RiskSets.of(Surv.unchecked(y.lower, y.event, y.entry), None, weights)
    hazard = Hazard(Partial(sets, weights, weights), EventTimes.of(sets), None, product=True)
    return hazard.steps.time, hazard.total, *([hazard.variance] if errors else [])


def with_zeros(values: np.ndarray) -> np.ndarray:
    """With a first row of zeros."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), values])
