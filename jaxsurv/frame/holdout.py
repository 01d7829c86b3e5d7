"""A table with outcomes that a model was not fitted to, read as the fitted one was."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsurv.frame.cohort import Cohort
from jaxsurv.frame.formula import split
from jaxsurv.frame.problem import read_weights
from jaxsurv.frame.response import Response
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.table import Table, complete_rows, is_missing
from jaxsurv.inference.data import check_weights
from jaxsurv.inference.objective import Records
from jaxsurv.models.partly_conditional import Visits


def holdout_records(
    specification: Specification, read: Callable[[Any], Population], data: Any, weights: Any
) -> Records:
    """Its complete rows. `read` gives the covariates of a table."""
    table, history = Table(data), specification.history
    response, population = Response.parse(split(specification.formulas[""])[0]), read(data)
    columns = table.read([*response.columns, *([history.id, history.time] if history else [])])
    missing = {name: is_missing(column) for name, column in (columns | population.columns).items()}
    weights, name = read_weights(weights, table)
    rows = complete_rows(missing | response.missing(columns), [])
    if weights is not None:
        check_weights(np.where(rows, weights, 1), name)
    x = specification.design(population.columns, table.rows)
    if history is None:
        y, weights = response.evaluate(columns, rows), None if weights is None else weights[rows]
        return Records(specification.model, x.take(lambda a: a[rows]), y[rows], weights, None)
    cohort = Cohort.of(history, columns, response, np.ones(table.rows, bool), [])
    rows, timeline = rows & cohort.usable, cohort.timeline
    visits = Visits(x.take(lambda a: a[rows]), timeline.subject[rows], timeline.time[rows])
    weights = None if weights is None else weights[rows]
    return specification.whole_model.records(visits, cohort.y[rows], weights, None)
