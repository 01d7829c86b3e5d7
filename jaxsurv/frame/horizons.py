"""Logistic models for several horizons, fitted in one call."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.curves import Curves
from jaxsurv.frame.patient import plot_patient
from jaxsurv.frame.problem import Problem
from jaxsurv.frame.report import Report, Saved
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population, Specification


def for_each_horizon(fit: Callable[[Problem], Any], problem: Problem) -> Any:
    """Fit a problem; or, if its model has several horizons, each of them."""
    whole = problem.specification
    if not isinstance(horizons := getattr(whole.model, "horizon", None), tuple):
        return fit(problem)
    each = (replace(whole, model=replace(whole.model, horizon=horizon)) for horizon in horizons)
    fits = [fit(problem._replace(specification=one)) for one in each]
    return Horizons(whole, dict(zip(horizons, fits, strict=True)))


class Horizons(Report, Saved, Mapping[float, Any]):
    """A fit or a posterior for each horizon. `fits[365]` is one of them.

    Each horizon has its own coefficients, so nothing forces a risk to rise with the horizon.
    """

    def __init__(self, specification: Specification, fits: dict[float, Any]) -> None:
        self._specification, self._fits, first = specification, fits, next(iter(fits.values()))
        self.model, self.formula = specification.whole_model, first.formula
        self._restore()

    def _restore(self) -> None:
        first = next(iter(self._fits.values()))
        self.markers, self._visits = first.markers, first._visits

    def __getitem__(self, horizon: float) -> Any:
        return self._fits[horizon]

    def __iter__(self) -> Iterator[float]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def _stacked(self, table: Callable[[Any], Any]) -> Any:
        return pd.concat({h: table(fit) for h, fit in self._fits.items()}, names=["horizon"])

    @property
    def coef(self) -> pd.Series:
        """The estimates, by horizon and term."""
        return self._stacked(lambda fit: fit.coef)

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self._fits.values())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each horizon and parameter."""
        return self._stacked(lambda fit: fit.summary(level))

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Odds ratios with their intervals, by horizon and term."""
        return self._stacked(lambda fit: fit.ratios(level))

    def predict(self, data: Any = None, *, landmark: float | None = None) -> Curves:
        """As `Fit.predict`, for risks at any of the horizons."""
        return self._predict(next(iter(self._fits.values()))._read(data, landmark=landmark))

    def _predict(self, population: Population) -> Curves:
        return _Joined(self._specification, [f._predict(population) for f in self.values()])

    def marginal(self, data: Any = None, **options: Any) -> Curves:
        """As `Fit.marginal`, for risks at any of the horizons."""
        return _Joined(self._specification, [f.marginal(data, **options) for f in self.values()])

    plot_patient = plot_patient

    def _heading(self) -> list[str]:
        (formula, size, *_), lines = next(iter(self._fits.values()))._heading(), []
        headings = {horizon: fit._heading()[2:] for horizon, fit in self._fits.items()}
        for horizon, heading in headings.items():
            for line in heading:
                shared = all(line in other for other in headings.values())
                lines.append(line if shared else f"Horizon {horizon:g}: {line}")
        return [formula, f"{self.model}:{size.rpartition(':')[2]}", *dict.fromkeys(lines)]


class _Joined(Curves):
    types = ("crank",)

    @property
    def crank(self) -> np.ndarray:
        """Higher means higher risk: the cumulative hazard, summed over the horizons."""
        return self.expected_mortality(self._specification.model.horizon)

    def __init__(self, specification: Specification, parts: list[Curves]) -> None:
        super().__init__(specification, parts[0]._curves, parts[0]._note)
        self._parts = parts
        if parts[0]._centre is not None:
            self._centre = _Joined(specification, [part._centre for part in parts])

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        nearest = np.abs(points[:, None] - self._specification.model.horizon).argmin(axis=1)
        pairs = zip(nearest, points[:, None], strict=True)
        return Source.side_by_side([self._parts[i]._source(verb, point) for i, point in pairs])
