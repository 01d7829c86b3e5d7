"""Covariates that come from a subject's earlier visits: smoothed markers, and landmarks."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.marker import MarkerFit, MarkerFormula
from jaxsurv.frame.table import Column, Labels, Table, as_numbers, is_missing
from jaxsurv.frame.timeline import Timeline
from jaxsurv.messages import warn
from jaxsurv.numerics.segments import starts_of_runs
from jaxsurv.outcome import TIE_TOLERANCE

_QUANTITIES = {"blup": "blup", "blup_slope": "slope"}


@dataclass(frozen=True, eq=False)
class History:
    """The columns that place a visit, and the model behind each call of a smoother."""

    id: str
    time: str
    #: By the name of the call's column: the model, and what is taken from it.
    smoothers: Mapping[str, tuple[MarkerFit, str]] = field(default_factory=dict)

    @property
    def markers(self) -> list[MarkerFit]:
        return list(dict.fromkeys(marker for marker, _ in self.smoothers.values()))

    @property
    def columns(self) -> list[str]:
        """What the smoothers read."""
        return [name for marker in self.markers for name in marker.columns]

    def needs(self, inputs: Iterable[str], landmark: bool) -> list[str]:
        """The columns of a table that give a formula's `inputs`."""
        own = [self.id, self.time] if landmark else []
        plain = [name for name in inputs if name not in self.smoothers]
        return list(dict.fromkeys([*own, *plain, *self.columns]))

    def learn(
        self,
        calls: Iterable[Expression],
        table: Table,
        columns: Columns,
        rows: np.ndarray,
        timeline: Timeline,
    ) -> "History":
        """Fit a marker model for each call. Calls that differ only in function share one."""
        fits: dict[tuple[Any, ...], MarkerFit] = {}
        smoothers = {}
        for call in calls:
            arguments = call.arguments("x", "fixed", "random")
            marker = arguments.pop("x")
            sides = {name: side.constant() for name, side in arguments.items()}
            if not all(isinstance(side, str) for side in sides.values()):
                raise ValueError(f'In {call.label}: quote the terms, as in fixed="ns(day, df=3)".')
            key = marker.label, sides.get("fixed", f"`{self.time}`"), sides.get("random")
            if key not in fits:
                formula = MarkerFormula.parse(marker, *key[1:], self.id, self.time)
                read = {**columns, **table.read(n for n in formula.columns if n not in columns)}
                fits[key] = MarkerFit(formula, read, timeline, rows)
            smoothers[call.label] = fits[key], _QUANTITIES[str(call.function)]
            if call.function == "blup_slope":
                fits[key].check_slope()
        return replace(self, smoothers=smoothers)

    def smooth(self, columns: Columns, timeline: Timeline | None = None) -> dict[str, Column]:
        """Each smoother's column."""
        if not self.smoothers:
            return {}
        timeline = timeline or Timeline.of(columns, self.id, self.time)
        paths = {marker: marker.paths(columns, timeline) for marker in self.markers}
        return {name: getattr(paths[m], kind) for name, (m, kind) in self.smoothers.items()}

    def at_landmark(
        self, columns: Columns, landmark: float, fitted: Columns
    ) -> tuple[dict[str, Column], pd.Index]:
        """A visit of each subject at the landmark, with its latest values; and their identifiers.

        Args:
            fitted: The fit's own visits, which show which columns are functions of time.
        """
        if isinstance(landmark, bool) or not (
            isinstance(landmark, Real) and math.isfinite(landmark)
        ):
            raise ValueError(f"`landmark` must be one time, got {landmark!r}.")
        landmark, timeline = float(landmark), Timeline.of(columns, self.id, self.time)
        if not timeline.placed.all():
            warn(f"Left out {np.sum(~timeline.placed)} rows without `{self.id}` or `{self.time}`.")
        if landmark > (last := as_numbers(fitted[self.time], self.time).max()):
            warn(f"The landmark {landmark:g} is after every fitted visit; the last is at {last:g}.")
        order = timeline.order
        firsts = np.flatnonzero(starts_of_runs(timeline.subject[order]))
        past = timeline.time[order] <= landmark + TIE_TOLERANCE * abs(landmark)
        if len(unseen := order[firsts[~past[firsts]]]):
            warn(f"There is no visit by {landmark:g} of {timeline.name(unseen)}, who get NaN.")

        def latest(column: Column) -> Column:
            seen = past & ~is_missing(column)[order]
            last = np.maximum.reduceat(np.where(seen, np.arange(len(order)), -1), firsts)
            if isinstance(column, Labels):
                return replace(column, codes=np.where(last < 0, -1, column.codes[order[last]]))
            return np.where(last < 0, np.nan, column[order[last]])

        now = {name: latest(column) for name, column in columns.items()}
        behind = as_numbers(now[self.time], self.time) < landmark - TIE_TOLERANCE * abs(landmark)
        for name in columns if behind.any() else ():
            if (value := self._clock(name, fitted, landmark)) is not None:
                now[name] = np.where(past[firsts], value, np.nan)
        rows = order[np.maximum.reduceat(np.where(past, np.arange(len(order)), 0), firsts)]
        paths = {m: m.paths(columns, timeline).moved(now, rows, past[firsts]) for m in self.markers}
        now |= {name: getattr(paths[m], kind) for name, (m, kind) in self.smoothers.items()}
        return now, pd.Index(timeline.ids[timeline.subject[order[firsts]]])

    def outline(self, fitted: Columns) -> dict[str, Column]:
        """Made-up visits of one subject, which tell landmarks and figures what the fitted do.

        That is the last time, which columns vary, and which are functions of time.
        """
        timeline = Timeline.of(fitted, self.id, self.time)
        clocks = {name: _rising(c, timeline.time) for name, c in fitted.items() if name != self.id}
        found = {name: table for name, table in clocks.items() if table is not None}
        times = np.unique(timeline.time)
        kept = slice(None) if set(found) - {self.time} else np.unique([0, len(times) - 1])
        falling, steady = -np.arange(len(times[kept])), timeline.clocks(fitted, fitted)

        def stand_in(name: str, column: Column) -> Column:
            if name in found or name == self.time:
                return (times if name == self.time else found[name][1])[kept]
            varies = not isinstance(column, Labels) and timeline.varies(column)
            return falling * float(varies and name not in steady)

        return {name: stand_in(name, column) for name, column in fitted.items()}

    def _clock(self, name: str, fitted: Columns, landmark: float) -> float | None:
        """A column's value at the landmark, if it is a rising function of time alone."""
        column, time = fitted[name], as_numbers(fitted[self.time], self.time)
        if name == self.time:
            return landmark
        if name == self.id or (table := _rising(column, time)) is None:
            return None
        times, values = table
        if np.isclose(times, landmark, TIE_TOLERANCE, 0).any():
            return float(np.interp(landmark, times, values))
        line = np.polynomial.Polynomial.fit(times, values, 1)
        if np.abs(line(times) - values).max() < 1e-6 * np.ptp(values):
            return float(line(landmark))
        raise ValueError(
            f"`{name}` is a function of `{self.time}`, so it cannot be carried forward to the "
            f"landmark. Write that function in the formula, as in log1p({self.time})."
        )


def _rising(column: Column, time: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct times and a column's value at each, if it is a rising function of time."""
    if isinstance(column, Labels):
        return None
    times, first, where = np.unique(time, return_index=True, return_inverse=True)
    values = column[first].astype(float)
    rises = len(times) > 1 and np.all(np.diff(values) > 0) and np.allclose(values[where], column)
    return (times, values) if rises else None
