"""The cumulative hazards of single rows."""

import functools
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsurv.estimands.steps.fit import Covariates, State, StepFit

#: How many values are worked on at once.
BLOCK_CELLS = 2**20


def blocks(length: int, cost: int) -> list[slice]:
    """Slices of some items, each of which takes `cost` values to work on."""
    width = max(1, BLOCK_CELLS // max(1, cost))
    return [slice(first, first + width) for first in range(0, length, width)]


@dataclass(frozen=True, eq=False)
class Rows:
    """Curves at each draw of a state. Times are given as counts of the fit's grid.

    Arrays are draws x curves x times. Counts may have a length of 1 on either of the first two.
    """

    fit: StepFit
    state: State
    x: np.ndarray
    #: Bands x draws x curves.
    log_ratio: np.ndarray
    stratum: np.ndarray

    @classmethod
    def of(cls, fit: StepFit, state: State, rows: Covariates) -> "Rows":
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
        stratum = self.stratum[:1] if np.ptp(self.stratum) == 0 else self.stratum
        return [self.fit.position(stratum[:, None], b, counts) for b in range(len(self.ratio))]

    def totals(self, counts: np.ndarray, rough: bool = False) -> np.ndarray:
        """H(t)."""
        pairs = zip(self.ratio, self.positions(counts), strict=True)
        return functools.reduce(operator.iadd, (ratio * self.state.at(at) for ratio, at in pairs))

    def errors(self, counts: np.ndarray) -> np.ndarray:
        """The standard error of H(t) at an estimate, in a time that does not grow with its data."""
        fit, (among, with_total), size = self.fit, self.fit.moments, self.x.shape[1]
        shape = np.broadcast_shapes(counts.shape[1:], (len(self.x), 1))
        if len(parts := blocks(shape[1], len(self.x) * len(among))) > 1:
            return np.concatenate([self.errors(counts[..., part]) for part in parts], axis=-1)
        band: np.ndarray | int = 0
        if fit.bands is not None:
            band = fit.bands.of_times(fit.edges[counts[0]])
        slopes, ratio, position = np.zeros((*shape, len(among))), 0.0, 0
        for b, (own, at) in enumerate(zip(self.ratio[:, 0], self.positions(counts), strict=True)):
            if size:
                direct = fit.hazard.total[at[0], None] * (self.x * fit.factors[b])[:, None]
                slopes[..., :size] += own[..., None] * (direct + fit.slopes[at[0]])
            if fit.bands is not None:  # A band that is over counts among the leading quantities.
                column = size + self.stratum * len(self.ratio) + b
                slopes[np.arange(len(column)), :, column] = own * (b < band)
            ratio, position = ratio + own * (b == band), position + at[0] * (b == band)
        variance = ratio**2 * fit.hazard.variance[position]
        if len(among):
            paired = slopes @ among + 2 * np.asarray(ratio)[..., None] * with_total[position]
            variance = variance + np.einsum("...i,...i", slopes, paired)
        return np.where(np.isinf(fit.hazard.total[position]), np.nan, np.sqrt(abs(variance)))[None]

    def take(self, rows: Any) -> "Rows":
        own = {
            "x": self.x[rows],
            "log_ratio": self.log_ratio[..., rows],
            "stratum": self.stratum[rows],
        }
        return replace(self, **own)
