"""A baseline hazard for each posterior draw or bootstrap refit."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from jaxsurv.estimands.steps.fit import State, StepFit
from jaxsurv.inference.bootstrap import Resampling
from jaxsurv.inference.objective import Records
from jaxsurv.models.bands import Bands
from jaxsurv.nonparametric.kaplan_meier import rises
from jaxsurv.numerics.segments import group_sums

_BLOCK_CELLS, _KEPT_CELLS = 2**18, 2**25


class StepDraws(StepFit, ABC):
    """Draws x columns of coefficients, whose baselines are worked out a few at a time."""

    def __init__(
        self,
        records: Records,
        coef: np.ndarray,
        robust: bool,
        bands: Bands | None,
        seed: int,
        product: bool = False,
    ) -> None:
        super().__init__(records, coef.mean(axis=0), np.empty(0), robust, bands, product)
        self.draws, self.all_coef, self._seed = len(coef), coef, seed

    def states(self) -> Iterator[State]:
        size = max(1, _KEPT_CELLS // len(self.hazard.total))
        if self.draws <= size:
            return iter([self._whole])
        return (self._state(first, size) for first in range(0, self.draws, size))

    @functools.cached_property
    def _whole(self) -> State:
        return self._state(0, self.draws)

    def _state(self, first: int, size: int) -> State:
        coef, rng = (
            self.all_coef[first : first + size],
            np.random.default_rng([self._seed, 1, first]),
        )
        total = np.empty((len(coef), len(self.hazard.total)))
        width = max(4, _BLOCK_CELLS // len(self.at.deaths))
        for start in range(0, len(coef), width):
            some = first + np.arange(start, min(start + width, len(coef)))
            shifts = (self.all_coef[some] - self.coef).T
            risk = self.at.risk[:, None] * np.exp(self.x @ shifts)
            total[start : start + width] = self.hazard.accumulate(self._rises(some, risk, rng)).T
        return State(coef, total, first)

    @abstractmethod
    def _rises(self, some: np.ndarray, risk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Points x draws of the baseline's steps, from rows x draws of risks."""


class StepBootstrap(StepDraws):
    """Each baseline is the estimate under the weights of its refit.

    Args:
        replicates: The number of each draw's refit.
    """

    def __init__(
        self,
        records: Records,
        coef: np.ndarray,
        bands: Bands | None,
        resampling: Resampling,
        replicates: np.ndarray,
        product: bool,
    ) -> None:
        super().__init__(records, coef, False, bands, resampling.seed, product)
        self._resampling, self._replicates, self._product = resampling, replicates, product

    def _rises(self, some: np.ndarray, risk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sets, factors = self.at.sets, self._resampling.factors(self._replicates[some]).T
        weights, risk = self.at.weights[:, None] * factors, risk * factors
        if self._product:
            return rises(sets, weights)
        events = sets.deaths(weights)
        return events / np.where(events > 0, sets.at_risk(risk), 1)


class StepPosterior(StepDraws):
    """Given the coefficients, each step of the baseline has a gamma distribution.

    With sandwich errors the steps are dependent. They then come from a Bayesian bootstrap of the
    clusters, whose weights are tilted so that they would give the draw's own coefficients.
    """

    def _rises(self, some: np.ndarray, risk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        at, coef = self.at, self.all_coef[some]
        shifts, dead = (coef - self.coef).T, at.sets.dead
        if self.cluster is None:
            events = rng.gamma(at.deaths[dead, None], size=(dead.sum(), len(coef)))
        else:
            scores, inverse, information = self._clusters
            factors = rng.exponential(size=(len(scores), len(coef)))
            tilt = scores @ (inverse @ (information @ shifts - scores.T @ (factors - 1)))
            factors = (factors * np.exp(tilt))[self.cluster]
            risk, events = risk * factors, at.sets.deaths(at.weights[:, None] * factors)[dead]
        hazard = np.zeros((len(dead), len(coef)))
        hazard[dead] = events / at.sets.at_risk(risk)[dead]
        return hazard

    @functools.cached_property
    def _clusters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.cluster is not None
        scores = group_sums(self.scores, self.cluster, self.hazard.units)
        return scores, np.linalg.inv(scores.T @ scores), self.at.information(self.x, self.means)
