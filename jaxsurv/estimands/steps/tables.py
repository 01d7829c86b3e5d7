"""What predictions need of a Cox or Kaplan-Meier fit, without the rows that it came from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.estimands.steps.fit import State, StepFit
from jaxsurv.messages import Absent
from jaxsurv.nonparametric.hazard import EventTimes
from jaxsurv.numerics.segments import running_sum
from jaxsurv.numerics.special import square_root

_MOST_CELLS = 2**24


class HazardTables(NamedTuple):
    """Those of a `Hazard`."""

    steps: EventTimes
    total: np.ndarray
    variance: np.ndarray | None
    table: tuple[np.ndarray, np.ndarray] | None


class StepTables(StepFit):
    """The same answers as the `StepFit` that it was made of."""

    at: Any = Absent()
    y: Any = Absent()
    weights: Any = Absent()
    hazard: Any

    def __init__(self, fit: StepFit, counts: bool) -> None:
        """With `counts`, it keeps the numbers of events and of survivors at each step."""
        self.coef, self.all_coef, self.bread, self.draws = (
            fit.coef,
            fit.all_coef,
            fit.bread,
            fit.draws,
        )
        self.bands, self.factors, self._centre, self._level = (
            fit.bands,
            fit.factors,
            fit._centre,
            fit._level,
        )
        self.spans, self.bandwidth, self.points = fit.spans, fit.bandwidth, fit.points
        self._strata = None if fit._strata is None else fit._strata.max(keepdims=True)
        own, steps = fit.hazard, fit.hazard.steps._replace(point=np.zeros(0, int))
        self.hazard = HazardTables(
            steps, own.total, None if fit.draws else own.variance, own.table if counts else None
        )
        self._totals = np.vstack([state.total for state in fit.states()]) if fit.draws else None
        self._step_errors = self._root = None
        self.slopes, self.moments = (None, None) if fit.draws else (fit.slopes, fit.moments)  # type: ignore[assignment]
        if not fit.draws and fit.cluster is None:
            self._step_errors = np.sqrt(own.step_variance)
        elif not fit.draws and (own.units + len(own.total)) * len(own.total) <= _MOST_CELLS:
            # Any root of the covariance serves, and this one has no row for each cluster.
            effects = np.hstack([fit.directions, own.influence(np.eye(len(own.total)))])
            self._root = np.linalg.qr(effects, mode="r")

    def states(self) -> Iterator[State]:
        yield State(
            self.all_coef, self.hazard.total[None] if self._totals is None else self._totals
        )

    @property
    def independent_steps(self) -> bool:
        return self._step_errors is not None

    @property
    def layers(self) -> int:
        return (
            len(self.coef) + len(self.hazard.total) - 1 if self._root is None else len(self._root)
        )

    def changes(self, by_coef: np.ndarray, by_total: np.ndarray) -> np.ndarray:
        by_coef = by_coef + self.slopes.T @ by_total
        if self._root is not None:
            return self._root @ np.vstack([by_coef, by_total])
        if self._step_errors is None:
            raise Absent.error("With sandwich errors and so many event times, this error")
        by_step = running_sum(by_total[1:], self.hazard.steps.stratum, reverse=True)
        return np.vstack([square_root(self.bread) @ by_coef, self._step_errors[:, None] * by_step])
