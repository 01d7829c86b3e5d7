"""Cross-validation of one model or several, on the same folds."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.holdout import Holdout
from jaxsurv.frame.maximum_likelihood import fit
from jaxsurv.frame.problem import Problem, check_aligned, prepare
from jaxsurv.frame.table import Table, is_missing
from jaxsurv.frame.text import numbered
from jaxsurv.frame.validation import Plan, score, tidy
from jaxsurv.messages import JaxsurvWarning, refuse_rows
from jaxsurv.numerics.segments import with_rows
from jaxsurv.outcome import Surv


def cross_validate(
    formula: str,
    data: Any,
    models: Any,
    *,
    folds: int = 10,
    id: Any = None,
    metrics: str | Sequence[str] | None = None,
    times: Any = None,
    landmarks: Any = None,
    weights: Any = None,
    seed: int = 0,
    method: Callable[..., Any] = fit,
) -> pd.DataFrame:
    """Fit each model without a fold and score it on that fold, for every fold.

    Folds hold whole subjects, and equal shares of the events. Knots, cuts, scaling, penalties and
    marker models are learnt without the fold. Rows that any of the models drops are left out.

    Args:
        formula: As in `fit`. So are `data` and `weights`.
        models: A model, or a list or dict of them. In place of one, a dict of its own arguments
            can be given: `{"model": js.KaplanMeier(), "formula": "Surv(time, event) ~ 1"}`.
        folds: How many.
        id: A column's name, or a label for each row. Rows with the same label share a fold. By
            default the subjects of a partly conditional model, or any `cluster()`.
        metrics: As in `validate`. So are `times` and `landmarks`.
        seed: Of the folds.
        method: `js.fit` or `js.sample`.

    Returns:
        A row for each model, fold, landmark, metric and time, with its `estimate` and `std_error`.
    """
    jobs = _jobs(formula, models)
    problems = [
        prepare(job["formula"], data, job["model"], job.get("ancillary"), weights, None)
        for job in jobs.values()
    ]
    rows = functools.reduce(np.logical_and, (problem.fitted for problem in problems))
    held, *others = (_holdout(problem)._replace(rows=rows) for problem in problems)
    for name, other in zip(list(jobs)[1:], others, strict=True):
        if not all(
            np.array_equal(*(getattr(h.y, bound)[rows] for h in (held, other)))
            for bound in ("lower", "upper")
        ):
            raise ValueError(f"{name!r} has other outcomes than the first model.")
    clusters = [each.cluster for each in (held, *others) if each.cluster is not None]
    unit = _units(id, data, clusters, held)
    fold = with_rows(np.full(len(rows), -1), rows, _deal(unit, held.y.event[rows], folds, seed))
    grouped = None if unit.max() + 1 == len(unit) else with_rows(fold * 0, rows, unit)
    found, base = [], np.ones(len(rows)) if held.weights is None else held.weights
    size, first = int(np.bincount(fold[rows]).max()), problems[0].specification.model
    plan = Plan.of(first, held.remaining[rows], metrics, times, landmarks)
    for (name, job), own in zip(jobs.items(), (held, *others), strict=True):
        for number in range(folds):
            test = own._replace(rows=fold == number, cluster=grouped)
            try:
                with warnings.catch_warnings():  # Each of these has been given once already.
                    warnings.filterwarnings("ignore", "Dropped|Left out", JaxsurvWarning)
                    fitted = method(**job, **_weighted(data, weights, base * (rows & ~test.rows)))
                    scores = score(fitted, data, test, plan, size)
            except ValueError as error:
                error.args = (f"For {name!r} without fold {number + 1}: {error}",)
                raise
            found += [{"model": name, "fold": number + 1, **row} for row in scores]
    return tidy(found)


def _weighted(data: Any, given: Any, weights: np.ndarray) -> dict[str, Any]:
    """A column of weights keeps its name, or else a formula's `.` would take it for a term."""
    if isinstance(given, str):
        return {"data": Table(data).replaced(given, weights), "weights": given}
    return {"data": data, "weights": weights}


def _jobs(formula: str, models: Any) -> dict[str, dict[str, Any]]:
    """Each model's arguments, by its name."""
    named = isinstance(models, Mapping) and "model" not in models
    given = list(
        models.values() if named else models if isinstance(models, list | tuple) else [models]
    )
    jobs = [
        {"formula": formula} | dict(m if isinstance(m, Mapping) else {"model": m}) for m in given
    ]
    names = list(models) if named else [str(job.get("model")) for job in jobs]
    if not jobs or len({*names}) < len(names) or any("model" not in job for job in jobs):
        raise ValueError("`models` needs one or more models, in a dict by name if two are alike.")
    return dict(zip(names, jobs, strict=True))


def _holdout(problem: Problem) -> Holdout:
    """The fitted rows' values, in their places in the table."""
    place, population = np.maximum(np.cumsum(problem.fitted) - 1, 0), problem.population
    y: Surv = problem.y[place]
    weights, cluster = (None if a is None else a[place] for a in population[2:4])
    return Holdout(problem.fitted, y, weights, problem.visits and problem.visits.timeline, cluster)


def _units(id: Any, data: Any, clusters: list[np.ndarray], held: Holdout) -> np.ndarray:
    """For each row that is used, a number from 0 that it shares with the rows of its subject."""
    rows, table = held.rows, Table(data)
    if id is not None:
        name = id if isinstance(id, str) else "id"
        if not isinstance(id, str):
            check_aligned(id, table.index, name)
        column = (table if isinstance(id, str) else Table({name: id})).read([name])[name]
        refuse_rows(is_missing(column) & rows, f"`{name}` is missing", "Label or drop those rows.")
        clusters = [numbered(column, name)[0], *clusters]
    elif not clusters and held.y.entry is not None:
        y = held.y[rows]
        if y.entry.any() and not y.entry.all() and np.isin(y.entry, [0, *y.lower[~y.event]]).all():
            raise ValueError(
                "Rows start where others stop, so a subject may have several. Name the subjects "
                "with `id`, or they would be scored by a model that has seen them."
            )
    if not clusters:
        return np.arange(rows.sum())
    unit = pd.factorize(clusters[0][rows])[0]
    for other in clusters[1:]:
        if pd.Series(unit).groupby(other[rows]).nunique().max() > 1:
            raise ValueError("`id` must hold whole subjects or clusters of every model.")
    return unit


def _deal(unit: np.ndarray, event: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Units are shuffled, sorted by whether they have an event, and dealt out."""
    had = np.bincount(unit, event) > 0
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= len(had):
        raise ValueError(f"`folds` is a whole number from 2 to {len(had)} here, got {folds!r}.")
    order = np.random.default_rng(seed).permutation(len(had))
    order = order[np.argsort(had[order], kind="stable")]
    return with_rows(np.empty(len(had), int), order, np.arange(len(had)) % folds)[unit]
