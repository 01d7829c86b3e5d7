"""Predictions and averages of MTLR models, which also give each interval's probability."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.estimate import Estimate
from jaxsurv.frame.marginal import Marginal
from jaxsurv.outcome import TIE_TOLERANCE


class IntervalCurves(Curves):
    """Curves that the model determines up to its last cut, and that are continued from there."""

    @property
    def starts(self) -> np.ndarray:
        """Where each interval starts: 0, and then the cuts."""
        return np.append([0], self._specification.cuts)

    def survival_to_starts(self) -> Estimate:
        """The probability of reaching each interval, which is 1 for the first."""
        return self.survival(self.starts)

    def probabilities(self) -> Estimate:
        """The probability of an event in each interval, by its start. They sum to one."""
        alive = self._source("survival", self.starts)

        def falls(tile: Any) -> Any:
            def by_interval(curves: np.ndarray, times: slice) -> np.ndarray:
                whole = tile(curves, slice(None))
                return -np.diff(whole, append=whole[..., :1] * 0)[..., times]

            return tile and by_interval

        def values(curves: np.ndarray, times: slice) -> np.ndarray:
            return np.maximum(falls(alive.values)(curves, times), 0)

        source = replace(
            alive, values=values, changes=falls(alive.changes), errors=None, steps=True
        )
        centre = self._centre and self._centre.probabilities()
        name, starts = "Probability of the interval", pd.Index(self.starts, name="time")
        return Estimate(
            name, self._curves, starts, False, "risk", source, self._note, _centre=centre
        )

    def _estimate(self, verb: Verb, name: str, at: Any, *rest: Any, **more: Any) -> Estimate:
        estimate, last = super()._estimate(verb, name, at, *rest, **more), self.starts[-1]

        def marks() -> np.ndarray:
            if verb == "mean":
                return self.survival([last]).value > 1e-9
            if verb == "quantile":
                if getattr(self, "_individual", False):  # Some row's own quantile may be later.
                    return np.ones((len(self), np.size(at)), bool)
                return estimate.value.reshape(len(self), -1) > last
            later = np.ravel(at) > last * (1 + (-1 if verb == "hazard" else 1) * TIE_TOLERANCE)
            return np.broadcast_to(later, (len(self), len(later)))

        return replace(estimate, _marks=marks)


class IntervalPredictions(IntervalCurves, Predictions):
    """One curve for each row of a table; see `Fit.predict`."""

    @property
    def lp(self) -> np.ndarray:
        raise ValueError("MTLR has a predictor for each cut, not one for each row. Use `crank`.")

    @functools.cached_property
    def crank(self) -> np.ndarray:
        """Higher means higher risk: minus the restricted mean survival time up to the last cut."""
        return -self.rmst(self.starts[-1]).value


class IntervalMarginal(IntervalCurves, Marginal):
    """One population-averaged curve for each grid point; see `Fit.marginal`."""

    def _grouping(self) -> None:
        return None
