"""Curves given survival to some time."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsurv.distributions.base import Distribution
from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.parts import source_of
from jaxsurv.frame.source import Source


class Given(Curves):
    """See `Curves.given`. Each verb is a function of the same curves' unconditional ones."""

    def __init__(self, curves: Curves, start: float) -> None:
        note = f"{curves._note}, given survival to {start:g}"
        Curves.__init__(self, curves._specification, curves._curves, note)
        self._whole, self._start = curves, start
        self._centre = curves._centre and curves._centre.given(start)

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        start, later = self._start, points > self._start
        if verb == "quantile":
            raise ValueError("Conditional quantiles are for single rows: use predict().given().")
        at_start, reached = np.array([start]), np.maximum(points, start)
        if verb == "hazard":
            return _combined(
                lambda h, k: (h * (points >= start)[k], [(points >= start)[k]]),
                self._whole._source(verb, reached),
            )
        alive = self._whole._source("survival", at_start)
        if verb in ("rmst", "mean"):
            base = np.minimum(points, start) if verb == "rmst" else at_start

            def area(whole: Any, early: Any, alive: Any, k: slice) -> Any:
                rest = (whole - early) / alive
                return base[k] + rest, [1 / alive, -1 / alive, -rest / alive]

            areas = self._whole._source(verb, reached), self._whole._source("rmst", at_start)
            return _combined(area, *areas, alive)

        def curve(own: Any, first: Any, k: slice) -> Any:
            ratio = np.where(later[k], np.minimum(own / first, 1), first / first)
            forms = {"survival": (ratio, 1), "risk": (1 - ratio, -1)}
            value, slope = forms.get(verb) or (-np.log(ratio), -1 / ratio)
            return value, [later[k] * slope / first, later[k] * -slope * ratio / first]

        return _combined(curve, self._whole._source("survival", reached), alive)


def _combined(function: Any, first: Source, *at_start: Source) -> Source:
    """`function` takes the sources' values and a slice of times, and gives a value and slopes."""

    def tiles(name: str, chosen: np.ndarray, times: slice) -> list[np.ndarray]:
        return [getattr(first, name)(chosen, times)] + [
            getattr(each, name)(chosen, slice(None)) for each in at_start
        ]

    @np.errstate(divide="ignore", invalid="ignore")
    def values(chosen: np.ndarray, times: slice) -> np.ndarray:
        return function(*tiles("values", chosen, times), times)[0]

    @np.errstate(divide="ignore", invalid="ignore")
    def changes(chosen: np.ndarray, times: slice) -> np.ndarray:
        slopes = function(*tiles("values", chosen, times), times)[1]
        return sum(map(np.multiply, slopes, tiles("changes", chosen, times)))  # type: ignore[return-value]

    return replace(
        first, values=values, changes=first.changes and changes, errors=None, limits=None
    )


class GivenRows(Given, Predictions):
    """The same for single rows. Their quantiles are those of `distr`, and have no errors."""

    _whole: Any

    @property
    def types(self) -> tuple[str, ...]:
        return self._whole.types

    lp = property(lambda self: self._whole.lp)

    @property
    def crank(self) -> np.ndarray:
        return self._whole.crank if "lp" in self.types else -self.response

    @functools.cached_property
    def distr(self) -> Distribution:
        return self._whole.distr.given(self._start)

    def predictive(self, times: Any) -> np.ndarray:
        both = self._whole.predictive(np.maximum(np.append([0], times), self._start))
        with np.errstate(invalid="ignore"):
            return both[:, 1:] / both[:, :1]

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        if verb == "quantile":
            return source_of(self.distr, len(self), verb, points)
        return super()._source(verb, points)
