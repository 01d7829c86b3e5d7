"""A formula and a table, checked and turned into the arrays that a fit takes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.cohort import Cohort
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.predictor import Predictor, patterns
from jaxsurv.frame.request import Request, takes_intercept
from jaxsurv.frame.response import Response
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.table import (
    Table,
    as_numbers,
    complete_rows,
    is_missing,
    read_column,
)
from jaxsurv.frame.text import numbered
from jaxsurv.inference.data import check_weights
from jaxsurv.inference.objective import Records
from jaxsurv.messages import listing, refuse_rows
from jaxsurv.models.bands import Bands
from jaxsurv.models.cox import Cox
from jaxsurv.models.design import Design
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.models.parametric import Parametric
from jaxsurv.models.partly_conditional import Visits
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.numerics.precision import chosen_type
from jaxsurv.outcome import Surv


class Problem(NamedTuple):
    """The complete rows of a table, ready to be fitted."""

    specification: Specification
    x: Design
    y: Surv
    population: Population
    visits: Cohort | None
    #: What was left out, in words.
    notes: list[str]
    #: The labels of all rows of the table, and which of them are fitted.
    labels: pd.Index
    fitted: np.ndarray

    @property
    def records(self) -> Records:
        """What the whole model takes at the array level."""
        x: Any = self.x
        if self.visits is not None:
            timeline, fitted = self.visits.timeline, self.visits.fitted
            x = Visits(x, timeline.subject[fitted], timeline.time[fitted])
        model, population = self.specification.whole_model, self.population
        return Records(model, x, self.y, population.weights, population.cluster)

    @property
    def remaining(self) -> Surv:
        """The outcomes on the scale of predictions, which for a visit is the time since."""
        if self.visits is None:
            return self.y
        return Surv.unchecked(self.y.lower - self.records.x.time, self.y.event)


def prepare(
    formula: str,
    data: Any,
    model: Any,
    ancillary: Mapping[str, str] | None,
    weights: Any,
    dtype: Any,
) -> Problem:
    """Parse the formulas, read and check their columns, and drop incomplete rows."""
    asked, dtype = dtype is not None, chosen_type(dtype)
    table = Table(data)
    request = Request.parse(formula, model, ancillary or {}, table.names, weights)
    if getattr(request.model, "encoder", None) is not None and not asked:
        dtype = np.dtype(np.float32)
    history, response, columns = request.history, request.response, table.read(request.columns)
    missing = {name: is_missing(column) for name, column in columns.items()}
    needed = set(request.covariates)
    missing |= {name: m for name, m in response.missing(columns).items() if name not in needed}
    weights, weights_name = read_weights(weights, table)
    wanted = np.ones(table.rows, bool)
    if weights is not None:
        missing[weights_name], wanted = np.isnan(weights), weights != 0
    visits, notes = None, list[str]()
    if history is not None:
        visits = Cohort.of(history, columns, response, wanted, notes)
        wanted = visits.usable
        history = history.learn(request.smoothers, table, columns, wanted, visits.timeline)
        columns |= table.read(name for name in history.columns if name not in columns)
        columns |= history.smooth(columns, visits.timeline)
        missing |= {name: is_missing(columns[name]) for name in history.smoothers}
    rows = complete_rows(missing, notes)
    if weights is not None:
        check_weights(np.where(rows, weights, 1), weights_name)
    if not (rows := rows & wanted).any():
        raise ValueError(f"`{weights_name}` is 0 in every row, so there is nothing to fit.")

    def kept(column: Any) -> Any:
        return column if column is None or rows.all() else column[rows]

    y = response.evaluate(columns, rows) if visits is None else visits.y
    _check_events(y, rows, response, request.model)
    y, start = kept(y), 0 if visits is None else kept(visits.timeline.time)
    specification, x = _learn(request._replace(history=history), columns, rows, y, start, dtype)
    cluster, labels = request.cluster, None
    if cluster is not None:
        labels = _cluster_numbers(cluster, columns, rows)
    if visits is not None:
        visits = visits.keep(rows, columns, specification.inputs, history)
        labels = visits.clusters(labels, cluster)
    inputs = {name: kept(columns[name]) for name in specification.inputs}
    population = Population(inputs, kept(table.index), kept(weights), labels)
    return Problem(specification, x, y, population, visits, notes, table.index, rows)


def _learn(
    request: Request, columns: Columns, rows: np.ndarray, y: Surv, start: Any, dtype: np.dtype
) -> tuple[Specification, Design]:
    """Levels, knots and bands of time from the chosen rows, and their design."""
    model, times = request.model, None
    if any(variable.function == "tt" for variable in request.terms[""].variables):
        times = (y.lower - start)[y.event]
    predictors = {n: Predictor.learn(t, columns, rows, times) for n, t in request.terms.items()}
    if not takes_intercept(model):
        predictors[""] = replace(predictors[""], intercept=False)
    specification = Specification(
        model, request.formulas, predictors, dtype, request.history, groups=request.groups
    )
    _check_names(specification)
    x = specification.design(columns, rows)
    if times is not None:
        cuts, middles = Bands.divide(times)
        bands = Bands.of(cuts, predictors[""].time_factors(middles), x.x)
        specification = replace(specification, bands=bands)
    return specification, x.replace(ancillary={n: _by_pattern(z) for n, z in x.ancillary.items()})


def check_aligned(values: Any, labels: pd.Index, name: str) -> None:
    """Refuse an argument that does not have one value for each row of a table."""
    if np.shape(values) != (len(labels),):
        raise ValueError(f"`{name}` must be a column's name or have {len(labels)} values.")
    if isinstance(values, pd.Series) and not values.index.equals(labels):
        raise ValueError(f"`{name}` has another index than the table. Use a column of the table.")


def read_weights(weights: Any, table: Table) -> tuple[np.ndarray | None, str]:
    """Weights from a column's name or from one value per row, and what to call them."""
    if weights is None:
        return None, "weights"
    if isinstance(weights, str):
        return as_numbers(table.read([weights])[weights], weights), weights
    check_aligned(weights, table.index, "weights")
    return as_numbers(read_column(pd.Series(np.asarray(weights)), "weights"), "weights"), "weights"


def _cluster_numbers(term: Expression, columns: Columns, rows: np.ndarray) -> np.ndarray:
    numbers, found = pd.factorize(numbered(term.evaluate(columns), term.label)[0][rows])
    if len(found) < 2:
        raise ValueError(f"`{term.label}` has one value only; cluster() needs many clusters.")
    return numbers


def _check_events(y: Surv, rows: np.ndarray, response: Response, model: Any) -> None:
    name = {role: part.label for role, part in response.parts.items()}
    if not (isinstance(model, KaplanMeier) or (y.event & rows).any()):
        raise ValueError(
            f"There are no events: by `{name.get('event', name.get('upper'))}`, every row is "
            "censored, so there is nothing to estimate from. An event is 1 or True."
        )
    if isinstance(model, Parametric) and not model.family.has_events_at_zero:
        refuse_rows(
            (y.upper == 0) & rows,
            f"`{name.get('time', name.get('upper'))}` is 0 for an event",
            f"A {model.family.__name__} has no finite density there. If times were rounded, give "
            "the event as an interval, with Surv(lower, upper, type='interval2').",
        )


def _check_names(specification: Specification) -> None:
    counts = Counter(parameter.name for parameter in specification.parameters)
    if not counts and isinstance(specification.model, Cox):
        raise ValueError("A Cox model needs a covariate. Without any, use js.KaplanMeier().")
    if not counts and not isinstance(specification.model, KaplanMeier | MTLR):
        raise ValueError("The formula leaves nothing to estimate. Write `~ 1` for an intercept.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"Two parameters would be named {listing(repeated)}. Rename the column.")


def _by_pattern(part: Design) -> Design:
    """A design with each distinct row once, where there are few."""
    columns = [*part.x.T, *([] if part.offset is None else [part.offset])]
    found = patterns(columns, len(part)) if columns else None
    if found is None:
        return part
    first, rows = found
    return jax.tree.map(lambda a: a[first], part).replace(rows=rows)
