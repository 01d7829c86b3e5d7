"""A formula and a table, checked and turned into the arrays that a fit takes."""

import copy
import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.formula import Terms, parse_terms, split
from jaxsurv.frame.predictor import CodedTerm, Predictor, patterns
from jaxsurv.frame.response import Response
from jaxsurv.frame.table import Column, Labels, Table, as_numbers, is_missing, read_column
from jaxsurv.inference.data import check_weights
from jaxsurv.messages import listing, refuse_rows, warn
from jaxsurv.models.design import Design
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.precision import cast, widest_type
from jaxsurv.outcome import Surv


class Population(NamedTuple):
    """Rows to predict for or to average over."""

    columns: dict[str, Column]
    labels: pd.Index
    weights: np.ndarray | None = None
    cluster: np.ndarray | None = None

    def copy(self) -> "Population":
        """One that later changes to the user's table cannot reach."""
        return self._replace(columns=copy.deepcopy(self.columns), weights=copy.copy(self.weights))


class Parameter(NamedTuple):
    """One number among a model's parameters."""

    name: str
    key: str  #: Its array in `params`.
    position: tuple[int, ...]  #: Its place in that array.
    term: CodedTerm | None  #: None for an intercept.

    @property
    def is_weight(self) -> bool:
        return "simplex" in self.key


@dataclass(frozen=True, eq=False)
class Specification:
    """A model with its formulas: all that is needed to turn new rows into a design."""

    model: Parametric
    formulas: dict[str, str]
    predictors: dict[str, Predictor]  #: The main one under "", and the ancillary ones by name.
    dtype: np.dtype

    @property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        return sorted({n for p in self.predictors.values() for names in p.inputs for n in names})

    def design(self, columns: Columns, rows: int | np.ndarray) -> Design:
        """The design of the rows in a mask, or of all `rows` rows."""
        parts = {name: p.design(columns, rows, self.dtype) for name, p in self.predictors.items()}
        return parts.pop("").replace(ancillary=parts)

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        """Every parameter, in the order of the flattened `params`."""
        found = []
        for name, predictor in sorted(self.predictors.items()):
            prefix = f"{name}:" if name else ""
            if predictor.intercept is True:
                found.append(Parameter(f"{prefix}Intercept", f"{prefix}intercept", (), None))
            for j, (column, term) in enumerate(zip(predictor.names, predictor.owners, strict=True)):
                found.append(Parameter(prefix + column, f"{prefix}coef", (j,), term))
            for j, levels in predictor.monotonic.items():
                term = predictor.owners[j]
                found += [
                    Parameter(f"{prefix}{term.label}[{level}]", f"{prefix}simplex[{j}]", (i,), term)
                    for i, level in enumerate(levels[1:])
                ]
        return found

    def flatten(self, params: Mapping[str, Any]) -> np.ndarray:
        """The parameters along one last axis."""
        return np.stack([params[p.key][(..., *p.position)] for p in self.parameters], axis=-1)


class Problem(NamedTuple):
    """The complete rows of a table, ready to be fitted."""

    specification: Specification
    x: Design
    y: Surv
    population: Population


def prepare(
    formula: str,
    data: Any,
    model: Any,
    ancillary: Mapping[str, str] | None,
    weights: Any,
    dtype: Any,
) -> Problem:
    """Parse the formulas, read and check their columns, and drop incomplete rows."""
    if not isinstance(model, Parametric):
        raise TypeError(
            f"`model` must be a model such as js.Parametric(js.Weibull), got {model!r}."
        )
    dtype = widest_type() if dtype is None else np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"`dtype` must be float32 or float64, got {dtype}.")
    table, (left, right) = Table(data), split(formula)
    response = Response.parse(left)
    taken = {*response.columns, *([weights] if isinstance(weights, str) else [])}
    others = tuple(name for name in table.names if name not in taken)
    sides = {"": right} | _ancillary_sides(model, ancillary or {})
    terms = {name: parse_terms(side, others) for name, side in sides.items()}
    cluster = _cluster_term(terms)
    needed = [name for each in terms.values() for name in each.columns]
    columns = table.read([*response.columns, *needed, *(cluster.columns if cluster else [])])

    missing = {name: is_missing(column) for name, column in columns.items()}
    missing |= {name: m for name, m in response.missing(columns).items() if name not in needed}
    weights, weights_name = read_weights(weights, table)
    if weights is not None:
        missing[weights_name] = np.isnan(weights)
    rows = _complete_rows(missing)
    if weights is not None:
        check_weights(np.where(rows, weights, 1), weights_name)
        rows &= weights > 0
    if not rows.any():
        raise ValueError(f"`{weights_name}` is 0 in every row, so there is nothing to fit.")

    y = response.evaluate(columns, rows)
    _check_events(y, rows, response, model)
    predictors = {name: Predictor.learn(each, columns, rows) for name, each in terms.items()}
    specification = Specification(model, {"": formula, **(ancillary or {})}, predictors, dtype)
    _check_names(specification)

    def kept(column: Any) -> Any:
        return column if column is None or rows.all() else column[rows]

    population = Population(
        {name: kept(columns[name]) for name in specification.inputs},
        kept(table.index),
        kept(weights),
        None if cluster is None else _cluster_numbers(cluster, kept(cluster.evaluate(columns))),
    )
    x = specification.design(columns, rows)
    x = x.replace(ancillary={name: _by_pattern(part) for name, part in x.ancillary.items()})
    return Problem(specification, x, cast(kept(y), dtype), population)


def read_weights(weights: Any, table: Table) -> tuple[np.ndarray | None, str]:
    """Weights from a column's name or from one value per row, and what to call them."""
    if weights is None:
        return None, "weights"
    if isinstance(weights, str):
        return as_numbers(table.read([weights])[weights], weights), weights
    if np.shape(weights) != (table.rows,):
        raise ValueError(f"`weights` must be a column's name or have {table.rows} values.")
    if isinstance(weights, pd.Series) and not weights.index.equals(table.index):
        raise ValueError("`weights` has another index than the table. Give a column's name.")
    return as_numbers(read_column(pd.Series(np.asarray(weights)), "weights"), "weights"), "weights"


def _ancillary_sides(model: Parametric, ancillary: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(ancillary, Mapping) or set(ancillary) - set(model.family.ancillary):
        raise ValueError(
            f"`ancillary` maps parameters to terms, and {model.family.__name__} has "
            f"{list(model.family.ancillary) or 'none'}; got {ancillary!r}."
        )
    sides = dict.fromkeys(model.family.ancillary, "1")
    for name, formula in ancillary.items():
        left, sides[name] = split(formula)
        if left is not None and left.label != name:
            raise ValueError(f'Give only the terms for {name}, as in "0 + rx"; got {formula!r}.')
    return sides


def _cluster_term(terms: Mapping[str, Terms]) -> Expression | None:
    clusters = [cluster for each in terms.values() for cluster in each.clusters]
    if len(clusters) > 1:
        raise ValueError("A model can have one cluster() term. Use the coarsest grouping.")
    return clusters[0] if clusters else None


def _cluster_numbers(term: Expression, labels: Column) -> np.ndarray:
    numbers, found = pd.factorize(labels.codes if isinstance(labels, Labels) else labels)
    if len(found) < 2:
        raise ValueError(f"`{term.label}` has one value only; cluster() needs many clusters.")
    return numbers


def _complete_rows(missing: Mapping[str, np.ndarray]) -> np.ndarray:
    incomplete = functools.reduce(np.logical_or, missing.values())
    if incomplete.any():
        counts = ", ".join(f"`{name}`: {m.sum()}" for name, m in missing.items() if m.any())
        if incomplete.all():
            raise ValueError(f"Every row has a missing value ({counts}). Leave such columns out.")
        warn(f"Dropped {incomplete.sum()} of {len(incomplete)} rows for missing values ({counts}).")
    return ~incomplete


def _check_events(y: Surv, rows: np.ndarray, response: Response, model: Parametric) -> None:
    name = {role: part.label for role, part in response.parts.items()}
    if not (y.event & rows).any():
        raise ValueError(
            f"There are no events: by `{name.get('event', name.get('upper'))}`, every row is "
            "censored, so the time scale cannot be estimated. An event is 1 or True."
        )
    if not model.family.has_events_at_zero:
        refuse_rows(
            (y.upper == 0) & rows,
            f"`{name.get('time', name.get('upper'))}` is 0 for an event",
            f"A {model.family.__name__} has no finite density there. If times were rounded, give "
            "the event as an interval, with Surv(lower, upper, type='interval2').",
        )


def _check_names(specification: Specification) -> None:
    counts = Counter(parameter.name for parameter in specification.parameters)
    if not counts:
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
