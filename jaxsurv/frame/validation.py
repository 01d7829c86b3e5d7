"""Scores of a fit on other rows, as a tidy table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv import metrics
from jaxsurv.frame.curves import checked_points
from jaxsurv.frame.formula import parse_terms, split
from jaxsurv.frame.holdout import Holdout
from jaxsurv.frame.horizons import Horizons
from jaxsurv.frame.specification import Population
from jaxsurv.frame.table import Table, is_missing, label
from jaxsurv.frame.text import numbered
from jaxsurv.frame.timeline import Timeline
from jaxsurv.messages import listing, refuse_rows, warn
from jaxsurv.metrics.sample import NotEstimable
from jaxsurv.models.partly_conditional import after_follow_up
from jaxsurv.numerics.compiling import pad
from jaxsurv.outcome import Surv

_AT_TIMES = {"brier": metrics.brier, "auc": metrics.auc, "ipa": metrics.ipa}
METRICS = ("concordance", "uno", "integrated_brier", "log_loss", *_AT_TIMES)
_GRID = 50


class Plan(NamedTuple):
    """What to score."""

    metrics: tuple[str, ...]
    times: np.ndarray
    #: Of the integral. Its end is Uno's `tau`.
    grid: np.ndarray
    landmarks: Any

    @classmethod
    def of(cls, model: Any, y: Surv, names: Any, times: Any, landmarks: Any) -> "Plan":
        """`y` is on the scale of the predictions."""
        horizon = getattr(model, "horizon", None)
        times = horizon if times is None else times
        if names is None and (y.has_intervals or y.entry is not None):
            names = ["log_loss"] if y.has_intervals else ["concordance"]
        elif names is None and (horizon is not None or landmarks is not None):
            names = ["auc", "brier"]
        elif names is None:
            names = ["concordance", "integrated_brier", *["auc", "brier"] * (times is not None)]
        names = (names,) if isinstance(names, str) else tuple(names)
        if not names or set(names) - set(METRICS):
            raise ValueError(f"`metrics` are among {METRICS}, got {names}.")
        if times is None and set(names) & set(_AT_TIMES):
            raise ValueError(
                f"Give the `times` at which to score {listing(set(names) & set(_AT_TIMES))}."
            )
        points = np.zeros(0) if times is None else checked_points(times, "time")
        end = np.quantile(y.time, 0.8) if times is None else points.max()
        landmarks = None if landmarks is None else checked_points(landmarks, "time")
        return cls(names, points, np.linspace(0, end, _GRID), landmarks)


def _scores(curves: Any, y: Surv, weights: Any, cluster: Any, plan: Plan) -> list[dict[str, Any]]:
    """`curves` may have spare rows at the end."""
    rows, found, options = len(y), [], {"weights": weights, "cluster": cluster}

    def add(name: str, time: float, score: Any, *arguments: Any, **more: Any) -> None:
        row: dict[str, Any]
        try:
            result = score(y, *arguments, **options, **more)
            row = {"estimate": float(result.value), "std_error": float(result.std_error)}
        except NotEstimable as error:
            row = {"estimate": np.nan, "std_error": np.nan, "problem": str(error)}
        found.append({"metric": name, "time": time, "rows": rows, **row})

    alive = curves.predictive(plan.times)[:rows] if set(plan.metrics) & set(_AT_TIMES) else None
    for name in plan.metrics:
        if name == "concordance":
            add(name, np.nan, metrics.concordance, curves.crank[:rows])
        elif name == "uno":
            add(name, np.nan, metrics.concordance, curves.crank[:rows], "uno", tau=plan.grid[-1])
        elif name == "integrated_brier":
            add(
                name,
                np.nan,
                metrics.integrated_brier,
                curves.predictive(plan.grid)[:rows],
                plan.grid,
            )
        elif name == "log_loss":
            add(name, np.nan, metrics.log_loss, curves.distr[:rows])
        elif alive is not None:
            for time, own in zip(plan.times, alive.T, strict=True):
                add(name, time, _AT_TIMES[name], -own if name == "auc" else own, time)
    return found


def score(fit: Any, data: Any, held: Holdout, plan: Plan, size: int = 0) -> list[dict[str, Any]]:
    """The rows of the table. Predictions are made for `size` rows, to share compiled code."""
    first = next(iter(fit.values())) if isinstance(fit, Horizons) else fit
    history, rows = first._specification.history, np.flatnonzero(held.rows)

    def curves(population: Population, rows: np.ndarray) -> Any:
        try:
            return fit._predict(population.take(pad(rows, max(size, len(rows)))))
        except ValueError:  # Raise it again with the rows numbered as in the table.
            first._specification.design(
                population.columns, np.isin(range(len(population.labels)), rows)
            )
            raise

    if plan.landmarks is None:
        weights = None if held.weights is None else held.weights[rows]
        cluster = None if held.cluster is None else held.cluster[rows]
        return _scores(
            curves(first._read(data), rows), held.remaining[rows], weights, cluster, plan
        )
    if history is None or held.timeline is None:
        raise ValueError("Only a js.PartlyConditional model can be scored at `landmarks`.")
    found: list[dict[str, Any]] = []
    for landmark in plan.landmarks:
        subjects = _at_risk(held, held.timeline, landmark)
        if not len(subjects):
            raise ValueError(f"Nobody is at risk at the landmark {landmark:g}.")
        own = held.rows & np.isin(held.timeline.subject, held.timeline.subject[subjects])
        population = first._at_landmark(data, landmark, own)
        wanted = map(label, held.timeline.ids[held.timeline.subject[subjects]])
        order = population.labels.map(label).get_indexer(list(wanted))
        y = Surv.unchecked(held.y.lower[subjects] - landmark, held.y.event[subjects])
        weights = None if held.weights is None else held.weights[subjects]
        scores = _scores(curves(population, order), y, weights, None, plan)
        found += [{"landmark": landmark, **row} for row in scores]
    return found


def _at_risk(held: Holdout, timeline: Timeline, landmark: float) -> np.ndarray:
    """A row of each subject that has had a visit by the landmark, and is followed beyond it."""
    seen = held.rows & (timeline.time <= landmark) & ~after_follow_up(landmark, held.y)
    return np.flatnonzero(seen)[np.unique(timeline.subject[seen], return_index=True)[1]]


def tidy(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """With a warning of the scores that are NaN."""
    table = pd.DataFrame(rows)
    if "problem" in table:
        problems = table.pop("problem").dropna()
        first = table.loc[problems.index[0], table.columns[: table.columns.get_loc("time")]]
        where = ", ".join(f"{name} {label(value)}" for name, value in first.items())
        warn(f"{len(problems)} of {len(table)} scores are NaN. For {where}: {problems.iloc[0]}")
    return table


def _clusters(formula: str, data: Any) -> np.ndarray | None:
    """A number for each row, if the formula has cluster()."""
    table = Table(data)
    for term in parse_terms(split(formula)[1], tuple(table.names)).clusters:
        labels = term.evaluate(table.read(term.columns))
        refuse_rows(is_missing(labels), f"`{term.label}` is missing", "Label or drop those rows.")
        return numbered(labels, term.label)[0]
    return None


def validate(
    fit: Any,
    data: Any,
    *,
    metrics: str | Sequence[str] | None = None,
    times: Any = None,
    landmarks: Any = None,
    weights: Any = None,
) -> pd.DataFrame:
    """Score a fit or a posterior on a table with outcomes.

    Args:
        fit: Of any model.
        data: Rows that it was not fitted to, or else the scores are too hopeful.
        metrics: Any of `"concordance"`, `"uno"`, `"integrated_brier"`, `"log_loss"`, `"brier"`,
            `"auc"` and `"ipa"`. By default those that the outcomes and `times` suggest.
        times: Of the last three. The integral and Uno's concordance run to the latest, or by
            default to the 80th percentile of the follow-up times.
        landmarks: For a partly conditional model, score the subjects who are at risk at each of
            these times, with `times` counted from it. By default every visit is scored.
        weights: A column's name, or one value for each row.

    Returns:
        A row for each landmark, metric and time, with its `estimate` and `std_error`.
    """
    first = next(iter(fit.values())) if isinstance(fit, Horizons) else fit
    held = Holdout.of(first._specification, first._read(data), data, weights)
    if (labels := _clusters(first.formula, data)) is not None:
        held = held._replace(cluster=labels)
    plan = Plan.of(fit._specification.model, held.remaining[held.rows], metrics, times, landmarks)
    return tidy(score(fit, data, held, plan))
