"""Groups of fitted rows, and their curves without a model."""

from typing import Any, NamedTuple

import numpy as np

from jaxsurv.frame.table import as_labels
from jaxsurv.nonparametric.hazard import product_limit_curve
from jaxsurv.nonparametric.turnbull import turnbull
from jaxsurv.outcome import Surv

_MOST_GROUPS, _ENOUGH_AT_RISK = 12, 30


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


def groups_of(fit: Any, by: Any, start: float | None) -> tuple[str, list[Group]]:
    """What `by` is called, and its groups; see `plot_fit`."""
    y, weights = fit._job.problem.remaining, fit._weights
    members = {"All": np.arange(len(y))}
    if by is not None:
        labels = as_labels(fit._fitted_column(by, "by"))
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


def _well_observed(y: Surv) -> float:
    """When enough rows are first at risk for a Kaplan-Meier curve to mean something."""
    if y.entry is None:
        return 0.0
    entries = np.sort(y.entry)
    at_risk = np.arange(1, len(y) + 1) - np.searchsorted(np.sort(y.time), entries, "right")
    return float(entries[np.argmax(at_risk >= min(_ENOUGH_AT_RISK, at_risk.max() / 2))])
