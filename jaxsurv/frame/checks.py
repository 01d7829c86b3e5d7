"""A model against the rows that it was fitted to: residuals and figures."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.frame import residuals
from jaxsurv.frame.likelihoods import same_outcomes
from jaxsurv.frame.observed import Group, Observed, groups_of
from jaxsurv.frame.predicting import Predicting
from jaxsurv.models.logistic import Logistic
from jaxsurv.numerics.compiling import pad
from jaxsurv.numerics.segments import as_slice
from jaxsurv.outcome import Surv

_TIMES, _CELLS = 201, 2**22


class Checked(Predicting):
    """A model that gives each of its rows a whole distribution."""

    def _thinned(self, draws: int) -> "Checked":
        """The same with about this many draws, if it has any."""
        return self._original or self

    def _blocks(self, rows: np.ndarray, draws: int, cost: int = 1) -> Iterator[tuple[Any, Any]]:
        """Blocks of positions among `rows`, padded to one size, and their predictions."""
        if isinstance(self._specification.model, Logistic):
            raise ValueError("A logistic model has no survival curve to check, only one risk.")
        model, cells = self._thinned(draws), _CELLS // (cost * (1 if self._is_point else draws))
        size = min(len(rows), max(1, cells))
        for first in range(0, len(rows), size):
            some = pad(np.arange(first, min(first + size, len(rows))), size)
            chosen = as_slice(rows[some])
            whole = isinstance(chosen, slice) and size == self.rows
            own = self._population if whole else self._population.take(chosen)
            yield some, model._predictions(own)

    _is_point = True

    @property
    def _weights(self) -> np.ndarray:
        weights = self._population.weights
        return np.ones(self.rows) if weights is None else weights

    @functools.cached_property
    def _totals(self) -> Surv:
        y = self._job.problem.remaining
        lower, upper = np.empty((2, len(y)))
        for some, curves in self._blocks(np.arange(len(y)), draws=400):
            some = as_slice(some)
            totals = residuals.transformed(curves.distr, y[some])
            lower[some], upper[some] = totals.lower, totals.upper
        return Surv.tree_unflatten(y.has_intervals, (None, lower, upper))

    def residuals(self, kind: Any = "martingale") -> Any:
        """`"martingale"`, `"deviance"` or `"cox_snell"` residuals of the fitted rows, by label.

        The last is the hazard that a row accumulated while it was at risk. An interval-censored row
        gets its expected value, and a posterior uses its predictive distribution.
        """
        if kind not in residuals.KINDS:
            raise ValueError(f"`kind` must be one of {residuals.KINDS}, got {kind!r}.")
        totals = self._totals
        expected = residuals.expected_events(totals)
        return residuals.from_expected(kind, totals.event * 1.0, expected, self._population.labels)

    def plot_residuals(self, *, ax: Any = None, save: str | Path | None = None) -> Any:
        """The Cox-Snell residuals' cumulative hazard, which follows the diagonal if all is well."""
        from jaxsurv.plots.checks import cox_snell

        observed = Observed.of(self._totals, self._weights, errors=not self._job.robust)
        return cox_snell(observed, ax=ax, save=save)

    def _expected(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        """Times, and what the group's Kaplan-Meier curve should be near if the model is right."""
        times, sums, y = np.linspace(*group.span, _TIMES), np.zeros((2, _TIMES - 1)), group.y
        for some, curves in self._blocks(group.rows, max(20, 10**5 // len(y)), _TIMES):
            some, weights = _unpadded(some), group.weights[_unpadded(some)]
            if y.entry is None:
                sums[0] += weights @ curves.predictive(times[1:])[: len(some)]
            else:  # Rows come and go, so the hazard is averaged over those at risk.
                totals = curves.distr.with_axis().cumulative_hazard(times)
                totals = np.broadcast_to(totals, (max(len(totals), len(some)), _TIMES))[: len(some)]
                inside = np.diff(np.clip(times, y.entry[some, None], y.time[some, None]))
                sums += weights @ np.array([inside * np.nan_to_num(np.diff(totals)), inside])
        if y.entry is None:
            return times, np.append([1], sums[0] / group.weights.sum())
        return times, np.exp(-np.cumsum([0, *sums[0] / np.where(sums[1] > 0, sums[1], 1)]))

    def plot_fit(
        self,
        by: Any = None,
        *,
        others: Mapping[str, "Checked"] | None = None,
        start: float | None = None,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """The fitted rows' averaged curve over their Kaplan-Meier curve, or Turnbull's.

        Args:
            by: A column of the model, or a value for each row of its table, to make panels by.
            others: More models of the same rows to draw, by name.
            start: Show survival given survival to this time. With delayed entry it is by default
                when 30 rows are first at risk.
            ax: Matplotlib axes to draw in, one for each group.
            save: A file to write the figure to.
        """
        from jaxsurv.plots.checks import Panel, curves

        if others and not all(same_outcomes(self, other) for other in others.values()):
            raise ValueError("`others` must be fitted to the same rows, in the same order.")
        model = self._specification.model
        models = {getattr(model, "family", type(model)).__name__: self}
        if set(models) & set(others or ()):
            models = {"This fit": self}
        title, groups = groups_of(self, by, start)
        panels = [
            Panel(
                group.name,
                group.span,
                Observed.of(group.y, group.weights, errors=not self._job.robust),
                {name: fit._expected(group) for name, fit in (models | dict(others or {})).items()},
            )
            for group in groups
        ]
        return curves(title, panels, ax=ax, save=save)


def _unpadded(positions: np.ndarray) -> np.ndarray:
    return positions[: positions.max() - positions[0] + 1]
