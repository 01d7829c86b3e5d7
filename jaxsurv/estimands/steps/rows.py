"""The cumulative hazards of single rows."""

import functools
import operator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jaxsurv.estimands.steps.fit import Covariates, State, StepFit

#: How many values are worked on at once.
BLOCK_CELLS = 2**20


def blocks(length: int, cost: int) -> list[slice]:
    """Slices of some items, each of which takes `cost` values to work on."""
    width = BLOCK_CELLS // max(1, cost)
    width = width if width >= 8 else 1  # NumPy is slow along a short last axis.
    return [slice(first, first + width) for first in range(0, length, width)]


class OnGrid:
    """Curves whose times are given as counts of the times at which any curve of the fit steps."""

    fit: StepFit

    @property
    def last(self) -> np.ndarray:
        """Curves x 1: the highest count."""
        return np.full((1, 1), len(self.fit.grid))

    def count(self, times: np.ndarray) -> np.ndarray:
        """The counts at curves x times."""
        return self.fit.count(times)

    def edges(self, counts: np.ndarray) -> np.ndarray:
        """When each count begins; infinity after the last."""
        return self.fit.edges[counts]

    @property
    def jolts(self) -> np.ndarray:
        """Curves x rising counts at which a confidence limit may turn back."""
        return self.fit.jolts


@dataclass(frozen=True, eq=False)
class Rows(OnGrid):
    """Curves at each draw of a state.

    Arrays are draws x curves x times. Counts may have a length of 1 on either of the first two.
    """

    fit: StepFit
    state: State
    x: np.ndarray
    #: Bands x draws x curves.
    log_ratio: np.ndarray
    stratum: np.ndarray

    @classmethod
    def of(cls, fit: StepFit, state: State, rows: Covariates) -> Self:
        log_ratio = (fit.factors[:, None] * state.coef) @ rows.x.T + rows.offset
        return cls(fit, state, rows.x, log_ratio, rows.stratum)

    @functools.cached_property
    def ratio(self) -> np.ndarray:
        """With a last axis for times."""
        return np.exp(self.log_ratio)[..., None]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of draws and of curves."""
        return self.log_ratio.shape[1], self.log_ratio.shape[2]

    @property
    def spans(self) -> tuple[np.ndarray, ...]:
        """Each curve's start and end of follow-up, and the last time at which it is known."""
        return tuple(a[self.stratum, None] for a in (*self.fit.spans, self.fit.known_until))

    def positions(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each band, the rows of the baseline's table."""
        return [self.fit.position(self._strata, b, counts) for b in range(len(self.ratio))]

    @functools.cached_property
    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The strata that have curves, and the place of each curve's among them."""
        present = np.bincount(self.stratum) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[self.stratum]

    @functools.cached_property
    def _strata(self) -> np.ndarray:
        """Curves x 1, or 1 x 1 if they are all of one stratum."""
        return self.stratum[: 1 if np.ptp(self.stratum) == 0 else None, None]

    def totals(self, counts: np.ndarray, rough: bool = False) -> np.ndarray:
        """H(t)."""
        pairs = zip(self.ratio, self.positions(counts), strict=True)
        return functools.reduce(operator.iadd, (ratio * self.state.at(at) for ratio, at in pairs))

    def errors(self, counts: np.ndarray) -> np.ndarray:
        """The standard error of H(t) at an estimate, in a time that does not grow with its data."""
        fit, (among, with_total), size = self.fit, self.fit.moments, self.x.shape[1]
        if fit.bands is None:
            return self._plain_errors(self.positions(counts)[0][0])[None]
        shape = np.broadcast_shapes(counts.shape[1:], (len(self.x), 1))
        if len(parts := blocks(shape[1], len(self.x) * len(among))) > 1:
            return np.concatenate([self.errors(counts[..., part]) for part in parts], axis=-1)
        band = fit.bands.of_times(fit.edges[counts[0]])
        slopes, ratio, position = np.zeros((*shape, len(among))), 0.0, 0
        for b, (own, at) in enumerate(zip(self.ratio[:, 0], self.positions(counts), strict=True)):
            direct = fit.hazard.total[at[0], None] * (self.x * fit.factors[b])[:, None]
            slopes[..., :size] += own[..., None] * (direct + fit.slopes[at[0]])
            # A band that is over counts among the leading quantities.
            column = size + self.stratum * len(self.ratio) + b
            slopes[np.arange(len(column)), :, column] = own * (b < band)
            ratio, position = ratio + own * (b == band), position + at[0] * (b == band)
        paired = slopes @ among + 2 * np.asarray(ratio)[..., None] * with_total[position]
        variance = ratio**2 * fit.hazard.variance[position] + np.vecdot(slopes, paired)
        return np.sqrt(abs(variance))[None]

    def _plain_errors(self, at: np.ndarray) -> np.ndarray:
        total, (variance, shared) = self.fit.hazard.total[at], self.fit.whole_moments
        if not self.x.size:
            return np.where(np.isinf(total), np.nan, np.sqrt(variance[at])) * self.ratio[0, 0]
        if len(at) == 1:
            paired = self.x @ shared[at[0]].T
        else:
            parts = blocks(at.shape[1], self.x.size)
            paired = np.hstack([np.vecdot(shared[at[:, part]], self.x[:, None]) for part in parts])
        return self.with_own_ratio(total, variance[at], paired) * self.ratio[0, 0]

    @functools.cached_property
    def _ratio_variance(self) -> np.ndarray:
        return np.vecdot(self.x @ self.fit.moments[0], self.x)[:, None]

    def with_own_ratio(self, value: Any, variance: Any, paired: Any) -> np.ndarray:
        """The standard error of a quantity plus `value` times each curve's log ratio.

        `variance` is the quantity's, and `paired` its covariance with the log ratio.
        """
        return np.sqrt(abs(variance + value * (2 * paired + value * self._ratio_variance)))

    def take(self, rows: Any) -> Self:
        own = {
            "x": self.x[rows],
            "log_ratio": self.log_ratio[..., rows],
            "stratum": self.stratum[rows],
        }
        return replace(self, **own)


class OwnSteps(Rows):
    """Rows of a fit without bands, which count only the steps of their own stratum."""

    @property
    def last(self) -> np.ndarray:
        return self.fit.runs[1][self._strata]

    def positions(self, counts: np.ndarray) -> list[np.ndarray]:
        counts, first = np.minimum(counts, self.last), self.fit.runs[0][self._strata]
        return [(first + counts) * (counts > 0) if first.any() else counts]

    def count(self, times: np.ndarray) -> np.ndarray:
        if len(times) == 1 and len(self._strata) > len(self.fit.runs[0]):
            every = np.arange(len(self.fit.runs[0]))[:, None]
            return self.fit.own_count(every, times)[self.stratum]
        return self.fit.own_count(self._strata, times)

    def edges(self, counts: np.ndarray) -> np.ndarray:
        return np.where(counts > self.last, np.inf, self.fit.times[self.positions(counts)[0]])

    @property
    def jolts(self) -> np.ndarray:
        return self.fit.own_jolts[self._strata[:, 0]]

    def at_ratios(self, log_ratio: np.ndarray, stratum: np.ndarray) -> Self:
        """Other curves at the same draws, which have no covariates of their own."""
        x = np.broadcast_to(0.0, (len(stratum), self.x.shape[1]))
        log_ratio = np.broadcast_to(log_ratio, (1, self.shape[0], len(stratum)))
        return replace(self, x=x, log_ratio=log_ratio, stratum=stratum)

    def baselines(self) -> tuple[Self, np.ndarray]:
        """A curve with a ratio of 1 for each stratum, and which of them each curve follows."""
        strata, own = self.groups
        return self.at_ratios(np.zeros(1), strata), own
