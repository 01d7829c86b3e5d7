"""A table with outcomes that a model was not fitted to, read as the fitted one was."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.frame.cohort import Cohort
from jaxsurv.frame.formula import split
from jaxsurv.frame.problem import read_weights
from jaxsurv.frame.response import Response
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.table import Table, complete_rows, is_missing
from jaxsurv.frame.timeline import Timeline
from jaxsurv.inference.data import check_weights
from jaxsurv.inference.objective import Records
from jaxsurv.models.partly_conditional import Visits
from jaxsurv.outcome import Surv


class Holdout(NamedTuple):
    """Arrays have a value for each row of the table."""

    #: Those that can be scored.
    rows: np.ndarray
    y: Surv
    weights: np.ndarray | None
    timeline: Timeline | None
    cluster: np.ndarray | None

    @classmethod
    def of(
        cls, specification: Specification, population: Population, data: Any, weights: Any
    ) -> "Holdout":
        """`population` has the table's covariates."""
        table, history = Table(data), specification.history
        response = Response.parse(split(specification.formulas[""])[0])
        columns = table.read([*response.columns, *([history.id, history.time] if history else [])])
        missing = {name: is_missing(c) for name, c in (columns | population.columns).items()}
        weights, name = read_weights(weights, table)
        rows = complete_rows(missing | response.missing(columns), [])
        if weights is not None:
            check_weights(np.where(rows, weights, 1), name)
        if history is None:
            return cls(rows, response.evaluate(columns, rows), weights, None, None)
        cohort = Cohort.of(history, columns, response, np.ones(table.rows, bool), [])
        timeline = cohort.timeline
        return cls(rows & cohort.usable, cohort.y, weights, timeline, timeline.subject)

    @property
    def remaining(self) -> Surv:
        """The outcomes on the scale of predictions, which for a visit is the time since."""
        if self.timeline is None:
            return self.y
        return Surv.unchecked(
            np.where(self.rows, self.y.lower - self.timeline.time, 1), self.y.event
        )


def holdout_records(
    specification: Specification, read: Callable[[Any], Population], data: Any, weights: Any
) -> Records:
    """Its complete rows. `read` gives the covariates of a table."""
    population = read(data)
    rows, y, weights, timeline, _ = Holdout.of(specification, population, data, weights)
    x = specification.design(population.columns, len(rows)).take(lambda a: a[rows])
    weights = None if weights is None else weights[rows]
    if timeline is None:
        return Records(specification.model, x, y[rows], weights, None)
    visits = Visits(x, timeline.subject[rows], timeline.time[rows])
    return specification.whole_model.records(visits, y[rows], weights, None)
