"""A model against the rows that it was fitted to: residuals and figures."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.frame import residuals
from jaxsurv.frame.likelihoods import same_outcomes
from jaxsurv.frame.predicting import Predicting
from jaxsurv.frame.table import as_labels
from jaxsurv.models.logistic import Logistic
from jaxsurv.nonparametric.censoring import Censoring, just_before
from jaxsurv.nonparametric.hazard import product_limit_curve
from jaxsurv.nonparametric.turnbull import turnbull
from jaxsurv.numerics.compiling import pad
from jaxsurv.outcome import Surv

_TIMES, _CELLS, _MOST_GROUPS, _ENOUGH_AT_RISK = 201, 2**22, 12, 30


class Observed(NamedTuple):
    """A step curve that needs no model."""

    time: np.ndarray
    survival: np.ndarray
    #: The standard error of -log S, where it is known.
    error: np.ndarray | None
    name: str

    @classmethod
    def of(cls, y: Surv, weights: np.ndarray, errors: bool = False) -> "Observed":
        if np.any(y.event & (y.lower < y.upper)):
            return cls(*turnbull(y, weights), None, "Turnbull")
        time, total, *variance = product_limit_curve(y, weights, errors)
        error = np.sqrt(variance[0][1:]) if errors else None
        return cls(time, np.exp(-total[1:]), error, "Kaplan-Meier")


class Group(NamedTuple):
    """Some fitted rows, from the time at which their curves start."""

    name: str
    rows: np.ndarray
    y: Surv
    weights: np.ndarray
    span: tuple[float, float]


class Checked(Predicting):
    """A model that gives each of its rows a whole distribution."""

    def _thinned(self, draws: int) -> "Checked":
        """The same with about this many draws, if it has any."""
        return self._original or self

    def _laws(self, rows: np.ndarray, draws: int, cost: int = 1) -> Iterator[tuple[Any, Any]]:
        """Blocks of positions among `rows`, padded to one size, and their distributions."""
        if isinstance(self._specification.model, Logistic):
            raise ValueError("A logistic model has no survival curve to check, only one risk.")
        model, cells = self._thinned(draws), _CELLS // (cost * (1 if self._is_point else draws))
        size = min(len(rows), max(1, cells))
        for first in range(0, len(rows), size):
            some = pad(np.arange(first, min(first + size, len(rows))), size)
            yield some, model._predictions(self._population.take(rows[some])).distr

    _is_point = True

    @property
    def _weights(self) -> np.ndarray:
        weights = self._population.weights
        return np.ones(self.rows) if weights is None else weights

    @functools.cached_property
    def _totals(self) -> Surv:
        y = self._job.problem.remaining
        lower, upper = np.empty((2, len(y)))
        for some, law in self._laws(np.arange(len(y)), draws=400):
            totals = residuals.transformed(law, y[some])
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

    def _groups(self, by: Any, start: float | None) -> tuple[str, list[Group]]:
        y, weights = self._job.problem.remaining, self._weights
        members = {"All": np.arange(len(y))}
        if by is not None:
            labels = as_labels(self._fitted_column(by, "by"))
            if len(levels := labels.used()) > _MOST_GROUPS:
                raise ValueError(
                    f"`by` has {len(levels)} values, and a figure can show {_MOST_GROUPS}. Group "
                    "them, as pandas.qcut does."
                )
            text = labels.text()
            members = {level: np.flatnonzero(text == level) for level in levels}
        if start is None:
            start = max(_well_observed(y[rows]) for rows in members.values())
        groups = []
        for name, rows in members.items():
            if not len(rows := rows[(y.lower[rows] > start) | (start == 0)]):
                raise ValueError(f"Nobody in {name!r} is followed after {start:g}. Lower `start`.")
            own = y[rows]
            if start:
                entry = np.maximum(0 if own.entry is None else own.entry, np.full(len(own), start))
                own = Surv.tree_unflatten(own.has_intervals, (entry, own.lower, own.upper))
            end = np.where(own.event, own.upper, own.lower).max()
            groups.append(Group(name, rows, own, weights[rows], (start, end)))
        return by if isinstance(by, str) else getattr(by, "name", None) or "", groups

    def _expected(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        """Times, and what the group's Kaplan-Meier curve should be near if the model is right."""
        times, sums, y = np.linspace(*group.span, _TIMES), np.zeros((2, _TIMES - 1)), group.y
        for some, law in self._laws(group.rows, max(20, 10**5 // len(y)), _TIMES):
            some, weights = _unpadded(some), group.weights[_unpadded(some)]
            totals = law.with_axis().cumulative_hazard(times)
            totals = np.broadcast_to(totals, (max(len(totals), len(some)), _TIMES))[: len(some)]
            if y.entry is None:
                sums[0] += weights @ np.exp(-totals[:, 1:])
            else:  # Rows come and go, so the hazard is averaged over those at risk.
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
        title, groups = self._groups(by, start)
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

    def _replicated(self, group: Group, draws: int, rng: np.random.Generator) -> list[Observed]:
        """The group's curve in data sets that are simulated from some draws, and censored."""
        y, entry = group.y, np.zeros(len(group.y)) if group.y.entry is None else group.y.entry
        counts = np.where(np.all(group.weights % 1 == 0), group.weights, 1).astype(int)
        if counts.sum() > 10 * _CELLS // draws:
            counts = np.ones_like(counts)
        copies = np.repeat(np.arange(len(y)), counts)
        lifetimes = np.empty((len(copies), draws))
        for some, law in self._laws(group.rows[copies], draws):
            law = law.members[:, :draws]
            totals = law.cumulative_hazard(entry[copies[some], None])
            lifetimes[some] = law.inverse_cumulative_hazard(
                totals + rng.exponential(size=totals.shape)
            )
        ends = _censoring_times(y[copies], entry[copies], draws, rng)
        weights, entry = (
            (group.weights / counts)[copies],
            None if y.entry is None else entry[copies],
        )
        return [
            Observed.of(Surv.unchecked(np.minimum(life, end), life <= end, entry), weights)
            for life, end in zip(lifetimes.T, ends.T, strict=True)
        ]


def _unpadded(positions: np.ndarray) -> np.ndarray:
    return positions[: positions.max() - positions[0] + 1]


def _well_observed(y: Surv) -> float:
    """When enough rows are first at risk for a Kaplan-Meier curve to mean something."""
    if y.entry is None:
        return 0.0
    entries = np.sort(y.entry)
    at_risk = np.arange(1, len(y) + 1) - np.searchsorted(np.sort(y.time), entries, "right")
    return float(entries[np.argmax(at_risk >= min(_ENOUGH_AT_RISK, at_risk.max() / 2))])


def _censoring_times(y: Surv, entry: np.ndarray, draws: int, rng: Any) -> np.ndarray:
    """Rows x draws. A row with an event draws one from the follow-up of those censored later."""
    followed = np.where(y.event, y.upper, y.lower) - entry
    censoring = Censoring.of(Surv.unchecked(followed, y.event), np.ones(len(y)))
    totals = censoring.at(just_before(followed))[:, None] + rng.exponential(size=(len(y), draws))
    drawn = censoring.time.take(np.searchsorted(censoring.total, totals), mode="clip")
    own = followed[:, None]
    return entry[:, None] + np.where(y.event[:, None], np.maximum(drawn, own), own)


def chosen_terms(table: pd.DataFrame, terms: Any, most: int) -> pd.DataFrame:
    """Some rows of a table by term, for a figure."""
    names = [terms] if isinstance(terms, str) else list(table.index if terms is None else terms)
    if unknown := [name for name in names if name not in table.index]:
        raise ValueError(f"There is no term {unknown} to draw. Choose from {[*table.index[:40]]}.")
    if not 0 < len(names) <= most:
        raise ValueError(f"This figure shows 1 to {most} terms, not {len(names)}. See `terms`.")
    return table.loc[names]
