"""A Cox or Kaplan-Meier fit, as the rows that it came from at its estimate."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.estimands.steps.jolts import jolts, rises
from jaxsurv.inference.objective import Records
from jaxsurv.models.bands import Bands
from jaxsurv.models.design import Design
from jaxsurv.nonparametric.hazard import EventTimes, Hazard
from jaxsurv.nonparametric.partial import Partial, weighted_risk
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.segments import by_column, group_minima, group_sums, per_row, rows_at
from jaxsurv.numerics.sorting import order_within
from jaxsurv.numerics.special import square_root
from jaxsurv.outcome import TIE_TOLERANCE

_SLACK = 1 + TIE_TOLERANCE


class State(NamedTuple):
    """Coefficients and a table of the baseline, for the estimate or for each of some draws."""

    coef: np.ndarray
    total: np.ndarray
    #: The number of the first of the draws.
    first: int = 0

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The baseline at rows of its table, whose first axis is of draws or of length 1."""
        if len(positions) == 1:
            return self.total.take(positions[0], axis=1)
        return self.total[np.arange(len(positions))[:, None, None], positions]


class Covariates(NamedTuple):
    """Some rows, centred as the fit's own were."""

    x: np.ndarray
    offset: np.ndarray
    stratum: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Covariates":
        return Covariates._make(a[rows] for a in self)


class StepFit:
    """The baseline hazard of each piece, which is a stratum or one band of it, and its errors.

    Args:
        records: Already split into `bands`, if there are any.
        coef: One for each column of the design's matrix.
        bread: Their model-based covariance.
        robust: Whether errors come from the sandwich.
        product: Whether the curves are Kaplan and Meier's.
    """

    def __init__(
        self,
        records: Records,
        coef: np.ndarray,
        bread: np.ndarray,
        robust: bool,
        bands: Bands | None = None,
        product: bool = False,
    ) -> None:
        self._records, self._product, self.y = records, product, records.y
        #: Draws x columns, with one row for an estimate.
        self.all_coef = coef[None]
        self.coef, self.bread, self.bands, self._strata = coef, bread, bands, records.x.strata
        self.factors = (
            np.ones((1, len(coef))) if bands is None else bands.factors[:, records.x.sources]
        )
        self.weights = np.broadcast_to(
            np.asarray(1 if records.weights is None else records.weights, float), len(self.y)
        )
        self.cluster = None
        if robust:
            self.cluster = np.arange(len(self.y)) if records.cluster is None else records.cluster

    @functools.cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        design, bands = self._records.x, self.bands
        x = np.asarray(design.matrix(float)).T
        centre = np.array(self.weights) @ x / self.weights.sum() if x.size else self.coef
        if bands is None:
            return x - centre, centre
        varies = bands.varies[design.sources]
        return x - np.where(varies, 0, centre), np.where(
            varies, bands.centre[design.sources], centre
        )

    @property
    def x(self) -> np.ndarray:
        """Records x columns, less their means."""
        return self._centred[0]

    @functools.cached_property
    def _centre(self) -> np.ndarray:
        return self._centred[1]

    @functools.cached_property
    def _level(self) -> float:
        offset = self._records.x.offset
        return 0.0 if offset is None else self.weights @ offset / self.weights.sum()

    @property
    def offset(self) -> Any:
        """Each record's, less their mean."""
        offset = self._records.x.offset
        return 0.0 if offset is None else offset - self._level

    @functools.cached_property
    def at(self) -> Partial:
        """The risk sets at the estimate."""
        records, risk = self._records, self.weights
        if len(self.coef):
            risk = weighted_risk(self.weights, self.x @ self.coef + self.offset)
        efron = getattr(records.model, "efron", False)
        return Partial(
            RiskSets.of(self.y, self._strata, records.weights, efron), self.weights, risk
        )

    @functools.cached_property
    def hazard(self) -> Hazard:
        return Hazard(self.at, EventTimes.of(self.at.sets), self.cluster, self._product)

    #: The number of posterior draws; 0 for an estimate.
    draws = 0

    def states(self) -> Iterator[State]:
        """The estimate, or the draws, a few at a time."""
        yield State(self.coef[None], self.hazard.total[None])

    def covariates(self, design: Design) -> Covariates:
        """New rows. One without a stratum is undefined."""
        x = np.asarray(design.matrix(float)).T - self._centre
        offset = np.zeros(len(x)) if design.offset is None else design.offset - self._level
        if design.strata is None:
            return Covariates(x, offset, np.zeros(len(x), int))
        return Covariates(x, np.where(design.strata < 0, np.nan, offset), design.strata.clip(0))

    def origin(self) -> Covariates:
        """A row of each stratum whose covariates and offset are 0."""
        strata = np.arange(
            1 if self._strata is None else self._strata.max() // len(self.factors) + 1
        )
        x = np.broadcast_to(-self._centre, (len(strata), len(self.coef)))
        return Covariates(x, np.full(len(x), -self._level), strata)

    @functools.cached_property
    def grid(self) -> np.ndarray:
        """Every time at which some curve steps."""
        times = self.hazard.steps.time
        return times if self._strata is None else np.unique(times)

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """The grid between 0 and infinity, so that a count gives the time at which it begins."""
        return np.concatenate([[0], self.grid, [np.inf]])

    def count(self, times: np.ndarray) -> np.ndarray:
        """How many times of the grid each time has reached."""
        return np.searchsorted(self.grid, times * _SLACK, "right")

    @functools.cached_property
    def times(self) -> np.ndarray:
        """The time of each row of the baseline's table."""
        return np.append([0], self.hazard.steps.time)

    @functools.cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each piece, how many steps come before it, and how many it has."""
        _, time, piece = self.hazard.steps
        pieces = np.arange(len(self.spans[0]) * len(self.factors) + 1, dtype=np.int32)
        bounds = np.array([0, len(time)]) if piece is None else np.searchsorted(piece, pieces)
        return bounds[:-1], np.diff(bounds)

    @functools.cached_property
    def own_jolts(self) -> np.ndarray:
        """Where each piece's limits may turn back, as counts of its own steps."""
        piece = self.hazard.steps.stratum
        return jolts(rises(self.hazard.variance, piece), piece, len(self.runs[0]))

    @functools.cached_property
    def jolts(self) -> np.ndarray:
        """The same for all pieces together, as counts on the grid."""
        _, time, piece = self.hazard.steps
        rise = rises(self.hazard.variance, piece)
        return jolts(np.bincount(np.searchsorted(self.grid, time), rise))

    def own_count(self, piece: np.ndarray, times: np.ndarray) -> np.ndarray:
        """How many steps of its piece each time has reached."""
        (first, length), times = (a[piece] for a in self.runs), times * _SLACK
        count = np.zeros(np.broadcast_shapes(piece.shape, times.shape), int)
        for bit in reversed(range(int(length.max(initial=0)).bit_length())):
            tried = np.minimum(count + 2**bit, length)
            count = np.where(self.times[first + tried] <= times, tried, count)
        return count

    @functools.cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        _, time, piece = self.hazard.steps
        assert piece is not None
        rank = np.searchsorted(self.grid, time, "right")
        return piece.astype(np.int64) * (len(self.grid) + 1) + rank, np.append([-1], piece)

    def position(self, stratum: np.ndarray, band: int, count: np.ndarray) -> np.ndarray:
        """The row of the baseline's table, for a piece at a `count`."""
        if self._strata is None:
            return count
        piece, (keys, pieces) = stratum.astype(np.int64) * len(self.factors) + band, self._keys
        found = np.searchsorted(keys, piece * (len(self.grid) + 1) + count, "right")
        return np.where(pieces[found] == piece, found, 0)

    @functools.cached_property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """When each stratum's follow-up starts and ends."""
        y, weighted = self.y, self.weights > 0
        strata = (
            np.zeros(len(y), int) if self._strata is None else self._strata // len(self.factors)
        )
        times = np.zeros(len(y)) if y.entry is None else y.entry, -y.lower
        count, used = strata.max() + 1, slice(None) if weighted.all() else weighted
        start, end = (group_minima(t[used], strata[used], count) for t in times)
        return start, -end

    @functools.cached_property
    def known_until(self) -> np.ndarray:
        """For each stratum, the end of follow-up, or infinity if its curve has fallen to 0."""
        first, length = (a[:: len(self.factors)] for a in self.runs)
        last = self.hazard.total[(first + length) * (length > 0)]
        return np.where(np.isinf(last), np.inf, self.spans[1] * _SLACK)

    @functools.cached_property
    def points(self) -> int:
        """The number of exits and entries, which the cost of an error follows."""
        return len(self.at.sets.row)

    @functools.cached_property
    def bandwidth(self) -> float:
        """The half-width of the kernel that smooths hazards, by Silverman's rule."""
        times = self.at.sets.time[self.at.sets.dead]
        if not times.size or np.ptp(times) == 0:
            return float(self.spans[1].max())
        spread = np.ptp(np.quantile(times, [0.25, 0.75])) / 1.349
        return float(2.34 * min(times.std(), spread or np.inf) * len(times) ** -0.2)

    def _points(self, stratum: int) -> slice:
        sets = self.at.sets
        if sets.stratum is None:
            return slice(0, len(sets.row))
        return slice(*np.searchsorted(sets.stratum, [stratum, stratum + 1]))

    def at_risk(self, stratum: int, times: np.ndarray) -> np.ndarray:
        """The total risk of a stratum's rows that are under observation at some times."""
        own, start = self._points(stratum), self.spans[0][stratum]
        # At the start of follow-up, count those who enter then.
        times = np.where(np.isclose(times, start, TIE_TOLERANCE, 0), start * _SLACK**3, times)
        found = own.start + np.searchsorted(self.at.sets.time[own], times / _SLACK)
        return np.where(found < own.stop, self.at.sums.take(found, mode="clip").clip(0), 0)

    def censored(self, stratum: int) -> np.ndarray:
        """A stratum's distinct censoring times, but for those at which as many rows enter."""
        own, sets = self._points(stratum), self.at.sets
        alive = ~sets.dead[own]
        times, which = np.unique(sets.time[own][alive], return_inverse=True)
        return times if sets.sign is None else times[np.bincount(which, sets.sign[own][alive]) > 0]

    def schoenfeld(self, scaled: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each event's record, time and residuals. Scaled ones estimate the coefficients then."""
        sets = self.at.sets
        points = np.flatnonzero(sets.dead)
        if len(sets.ties.first) > 1:
            tied = np.flatnonzero(sets.ties.pool[points])
            own = points[tied]
            points[tied] = own[order_within(sets.row[own], sets.ties.pool[own])]
        rows = sets.row[points]

        def gaps(x: np.ndarray) -> np.ndarray:
            return rows_at(x, rows) - rows_at(sets.averaged(self.at.means(x)), points)

        values = by_column(gaps, self.x)
        if scaled:
            values = self.coef + self.at.deaths.sum() * values @ self.bread
        return rows, self.y.lower[rows], values

    @functools.cached_property
    def means(self) -> np.ndarray:
        """The mean covariates at risk at each point."""
        return self.at.means(self.x)

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """Each record's score residuals, times its weight."""
        return self.at.scores(self.x, self.means)

    @functools.cached_property
    def directions(self) -> np.ndarray:
        """Effects on the coefficients whose outer products sum to their covariance."""
        if self.cluster is not None:
            return group_sums(self.scores, self.cluster, self.hazard.units) @ self.bread
        return square_root(self.bread)

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """The table of the baseline's derivatives by the coefficients."""
        if not len(self.coef):
            return np.zeros((len(self.hazard.total), 0))
        hazard, falls = self.hazard, -self.at.hazard
        return by_column(lambda x: hazard.accumulate(per_row(falls, x) * self.at.means(x)), self.x)

    @property
    def independent_steps(self) -> bool:
        """Whether errors are model-based, so that steps are independent given the coefficients."""
        return self.cluster is None

    @property
    def layers(self) -> int:
        """The number of independent sources of error."""
        return self.hazard.units + (len(self.coef) if self.cluster is None else 0)

    def changes(self, by_coef: np.ndarray, by_total: np.ndarray) -> np.ndarray:
        """Each source's effect on quantities with these derivatives, which are the columns."""
        through_coef = self.directions @ (by_coef + self.slopes.T @ by_total)
        direct = self.hazard.influence(by_total)
        return np.vstack([through_coef, direct]) if self.cluster is None else through_coef + direct

    @functools.cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of some leading quantities, and the table of the baseline's with them.

        They are the coefficients and, if there are bands, each piece's whole rise.
        """
        size, rows = len(self.coef), len(self.hazard.total)
        first, length = self.runs if len(self.factors) > 1 else np.zeros((2, 0), int)
        if not len(first) and (self.cluster is None or not size):
            return self.bread, np.broadcast_to(0.0, (rows, size))
        chosen = np.zeros((rows, len(first)))
        chosen[(first + length) * (length > 0), np.arange(len(first))] = 1
        rises = self.hazard.influence(chosen)
        if self.cluster is not None:
            layers = np.hstack([self.directions, rises])
            return layers.T @ layers, self.hazard.covariance(layers)
        among = np.pad(rises.T @ rises, (size, 0))
        among[:size, :size] = self.bread
        return among, np.pad(self.hazard.covariance(rises), ((0, 0), (size, 0)))

    @functools.cached_property
    def whole_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Without bands: tables of the baseline's variance, counting the coefficients' error, and
        of its covariance with them."""
        among, with_total = self.moments
        if not len(among):
            return self.hazard.variance, with_total
        shared = self.slopes @ among + with_total
        return self.hazard.variance + np.einsum(
            "ij,ij->i", self.slopes, shared + with_total
        ), shared
