"""Predictions and averages of Cox and Kaplan-Meier fits, whose curves are step functions."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.mixture import Mixture
from jaxsurv.distributions.steps import Baseline, Steps
from jaxsurv.estimands.steps import verbs
from jaxsurv.estimands.steps.average import Average
from jaxsurv.estimands.steps.fit import Covariates, State, StepFit
from jaxsurv.estimands.steps.rows import OwnSteps, Rows, blocks
from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.curves import Curves, Predictions, checked_points
from jaxsurv.frame.marginal import Standardised
from jaxsurv.frame.source import Source, Tile
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.uncertainty import IntervalMethod, delta_interval
from jaxsurv.messages import check_size, warn
from jaxsurv.numerics.segments import as_slice


class Baselines(NamedTuple):
    """The fit behind survival curves, and that behind hazards. They differ for Kaplan-Meier."""

    survival: StepFit
    hazard: StepFit


def _band(level: float, method: IntervalMethod) -> verbs.Band:
    def band(total: np.ndarray, error: np.ndarray) -> np.ndarray:
        alive = np.exp(-total)
        with np.errstate(divide="ignore", invalid="ignore"):
            return -np.log(delta_interval(alive, alive * error, level, "survival", method)[::-1])

    return band


_USUAL = _band(0.95, "equal_tailed")


class StepCurves(Curves):
    """Curves that end with follow-up, and whose hazard is smoothed."""

    _baselines: Baselines

    @abstractmethod
    def _views(
        self, fit: StepFit, state: State, curves: np.ndarray, verb: Verb
    ) -> Iterator[verbs.View]:
        """The chosen curves in order, some at a time."""

    @abstractmethod
    def _strata(self) -> np.ndarray:
        """The strata that the curves rest on."""

    def _name(self, verb: Verb, name: str) -> str:
        if verb == "cumulative_hazard" and self._baselines.hazard is not self._baselines.survival:
            return "Cumulative hazard (Nelson-Aalen)"
        return "Smoothed hazard" if verb == "hazard" else name

    def _fit(self, verb: Verb) -> StepFit:
        return self._baselines[verb in ("hazard", "cumulative_hazard")]

    def _tile(
        self, verb: Verb, points: np.ndarray, function: Callable[..., Any], *more: Any
    ) -> Tile:
        fit = self._fit(verb)

        def tile(curves: np.ndarray, times: slice) -> np.ndarray:
            def at(state: State) -> np.ndarray:
                views = self._views(fit, state, curves, verb)
                return np.hstack([function(view, verb, points[times], *more) for view in views])

            return np.vstack([at(part) for state in fit.states() for part in self._parts(state)])

        return tile

    def _parts(self, state: State) -> Iterator[State]:
        """As many draws at a time as a view can hold."""
        yield state

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        fit, steps = self._fit(verb), verb not in ("hazard", "rmst")
        end = fit.known_until[self._strata()].min(initial=np.inf)
        if verb == "mean" and end < np.inf:
            warn(
                f"The mean is NaN for a curve that is still above 0 when follow-up ends, as one is "
                f"at {end:g}. Use rmst() up to such a time, or a js.Parametric model."
            )
        elif verb != "quantile" and points.max() > end:
            warn(
                f"Nobody was followed beyond {end:g} on some of these curves, which are NaN from "
                "there on. Only a js.Parametric model can extrapolate."
            )
        values = self._tile(verb, points, verbs.values)
        if fit.draws:
            return Source(values, None, fit.draws, steps=steps)
        changes, errors = (
            self._tile(verb, points, f, _USUAL) for f in (verbs.changes, verbs.errors)
        )

        def limits(level: float, method: IntervalMethod) -> Tile:
            return self._tile(verb, points, verbs.limits, _band(level, method))

        return Source(
            values, changes, fit.layers, errors, limits if verb == "quantile" else None, steps
        )


def _rows_of(fit: StepFit, state: State, rows: Covariates) -> Rows:
    return (OwnSteps if fit.bands is None else Rows).of(fit, state, rows)


class RowCurves(StepCurves):
    """One curve for each of some rows."""

    def __init__(
        self,
        specification: Specification,
        baselines: Baselines,
        rows: Covariates,
        curves: pd.DataFrame,
        note: str,
    ) -> None:
        Curves.__init__(self, specification, curves, note)
        self._baselines, self._rows = baselines, rows

    def _strata(self) -> np.ndarray:
        return self._rows.stratum[~np.isnan(self._rows.offset)]

    def _views(self, fit: StepFit, state: State, curves: np.ndarray, verb: Verb) -> Iterator[Rows]:
        # The rows of one view share the work of their areas.
        together = verb in ("mean", "rmst") and not fit.draws and fit.bands is None
        cost = 16 * len(state.coef) * len(fit.factors)
        for block in [slice(None)] if together else blocks(len(curves), cost):
            yield _rows_of(fit, state, self._rows.take(curves[block]))


class StepPredictions(RowCurves, Predictions):
    """One curve for each row of a table; see `Fit.predict`."""

    def __init__(
        self, specification: Specification, baselines: Baselines, population: Population
    ) -> None:
        self._design = specification.design(population.columns, len(population.labels))
        Curves.__init__(self, specification, population.keys, f" for each {population.key}")
        self._baselines = baselines

    @functools.cached_property
    def _rows(self) -> Covariates:  # type: ignore[override]
        return self._baselines.survival.covariates(self._design)

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        if verb == "predictor":
            return Source(lambda rows, _: self._predictor(rows)[..., None], None, self._draws)
        source, rows = super()._source(verb, points), self._rows
        if rows.x.size:
            return source
        kinds = np.where(np.isnan(rows.offset), -1, rows.stratum)  # Rows of a group are alike.
        _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
        return source.select(first[kind])

    def predictive(self, times: Any) -> np.ndarray:
        if self._centre is not None:
            return self._centre.predictive(times)
        fit, rows = self._baselines.survival, self._rows
        times = checked_points(times, "time")[None]
        check_size((len(self), times.size))
        alive = np.zeros((len(self), times.size))
        for state in fit.states():
            for block in blocks(len(self), len(state.coef) * times.size):
                view = _rows_of(fit, state, rows.take(block))
                totals = view.totals(view.count(times)[None])
                alive[block] += np.exp(np.negative(totals, out=totals), out=totals).sum(axis=0)
        return alive / self._draws

    @property
    def _draws(self) -> int:
        return max(1, self._baselines.survival.draws)

    def _predictor(self, rows: np.ndarray) -> np.ndarray:
        fit, design = self._baselines.survival, self._design.take(lambda a: a[as_slice(rows)])
        if not len(fit.coef):
            raise ValueError("Kaplan-Meier curves have no linear predictor.")
        predictor = (fit.all_coef * fit.factors.mean(axis=0)) @ np.asarray(design.matrix(float))
        return predictor if design.offset is None else predictor + design.offset

    @property
    def crank(self) -> np.ndarray:
        """Higher means higher risk: `lp`, or for Kaplan-Meier curves the expected mortality."""
        fit = self._baselines.hazard
        if self._centre is not None:
            return self._centre.crank
        if len(fit.coef):
            return self.lp
        # A step's height counts once for each time of the grid until its stratum's next step.
        _, time, stratum = fit.hazard.steps
        stratum = np.zeros(len(time), int) if stratum is None else stratum
        rank, more = fit.count(time), np.append(stratum[1:] == stratum[:-1], False)[: len(time)]
        kept = np.where(more, np.roll(rank, -1), len(fit.grid) + 1) - rank
        mortality = np.bincount(stratum, kept * fit.hazard.total[1:], len(fit.spans[0]))
        return mortality[self._rows.stratum] + self._rows.offset

    @functools.cached_property
    def distr(self) -> Distribution:
        """Each row's distribution; for a posterior, the posterior predictive one."""
        if self._centre is not None:
            return self._centre.distr
        fit, rows = self._baselines.survival, self._rows
        (_, time, piece), bands = fit.hazard.steps, len(fit.factors)
        check_size((self._draws, max(len(time), len(self) * bands)))
        pieces = None if piece is None else rows.stratum[:, None, None] * bands + np.arange(bands)
        first, stop = Baseline(time, piece, None).runs(pieces)
        total = np.vstack([np.roll(state.total, -1, axis=1) for state in fit.states()])
        log_ratio = np.einsum("ij,bj,dj->idb", rows.x, fit.factors, fit.all_coef, optimize=True)
        law = Steps(
            np.append(time, time.max(initial=0)),
            total.ravel(),
            log_ratio + rows.offset[:, None, None],
            first,
            stop,
            np.arange(self._draws)[:, None],
        )
        return Mixture(law) if fit.draws else law[:, 0]


class StepMarginal(StepCurves, Standardised):
    """One population-averaged curve for each grid point; see `Fit.marginal`."""

    def __init__(
        self,
        specification: Specification,
        baselines: Baselines,
        population: Population,
        at: Mapping[str, Any],
        average: str,
        covariates: str,
        seed: int,
    ) -> None:
        Standardised.__init__(self, specification, population, at, average, covariates)
        self._baselines, self._seed = baselines, seed

    def _strata(self) -> np.ndarray:
        strata = self._specification.predictors[""].strata
        if strata is None:
            return np.zeros(1, int)
        moves = any(name in self._at for variable in strata.variables for name in variable.columns)
        designs = map(self._design_at, range(len(self) if moves else 1))
        return np.unique(np.concatenate([np.unique(x.strata[self._weights > 0]) for x in designs]))

    def _drawn_weights(self, fit: StepFit, state: State) -> np.ndarray:
        weights = self._weights.astype(float)[None]
        if self._units is None or not fit.draws:
            return weights
        rng, (unit, size) = np.random.default_rng([self._seed, 2, state.first]), self._units
        return weights * (rng.gamma(size, size=(len(state.coef), len(size))) / size)[:, unit]

    def _parts(self, state: State) -> Iterator[State]:
        cost = len(self._rows) * len(self._baselines.survival.factors) // 4
        for block in blocks(len(state.coef), cost):
            yield State(state.coef[block], state.total[block], state.first + block.start)

    def _views(
        self, fit: StepFit, state: State, curves: np.ndarray, verb: Verb
    ) -> Iterator[Average]:
        weights = self._drawn_weights(fit, state)
        individual = self._individual and verb in ("hazard", "cumulative_hazard", "quantile")
        for point in curves:
            rows = Rows.of(fit, state, fit.covariates(self._design_at(point)))
            yield Average(rows, weights, self._units, individual)

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        source = super()._source(verb, points)
        return replace(source, limits=None) if self._individual else source
