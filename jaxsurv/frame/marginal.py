"""Population-averaged curves over a grid of covariate values."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.estimands.averages import Units
from jaxsurv.estimands.marginal import Averager, Grid
from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.curves import Curves, padded
from jaxsurv.frame.predictor import patterns
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.table import is_missing, label, read_column
from jaxsurv.frame.uncertainty import Parameters
from jaxsurv.inference.data import are_counts, check_weights
from jaxsurv.messages import listing, refuse_rows
from jaxsurv.models.design import Design
from jaxsurv.numerics.compiling import pad, round_up
from jaxsurv.numerics.precision import precision

MAX_GRID_POINTS = 100_000
_AVERAGES = {"curve": "of the curve averaged over", "individual": "averaged over"}


class Standardised(Curves):
    """A population that is moved to each point of a grid."""

    def __init__(
        self,
        specification: Specification,
        population: Population,
        at: Mapping[str, Any],
        average: str,
        covariates: str,
    ) -> None:
        if average not in _AVERAGES:
            raise ValueError(f"`average` must be 'curve' or 'individual', got {average!r}.")
        if covariates not in ("fixed", "sampled"):
            raise ValueError(f"`covariates` must be 'fixed' or 'sampled', got {covariates!r}.")
        grid, size = _grid(at, specification.inputs), len(population.labels)
        note = f" {_AVERAGES[average]} {size} rows, covariates treated as {covariates}"
        Curves.__init__(self, specification, grid, note)
        weights = _checked_weights(population)
        self._at = {name: read_column(grid[name], name) for name in grid}
        self._columns = {n: c for n, c in population.columns.items() if n not in self._at}
        for name, column in (self._columns | self._at).items():
            remedy = "An average needs every row: drop or fill in the incomplete ones first."
            refuse_rows(is_missing(column), f"`{name}` is missing", remedy)

        # Copies of the first row, without weight, let similar populations share compiled code.
        self._rows = pad(np.arange(size), round_up(size, 8))
        self._weights = pad(weights.astype(specification.dtype), len(self._rows), 0)
        self._individual, self._units = average == "individual", None
        if covariates == "sampled":
            self._units = _units(population, self._weights, self._rows)
        self._design(np.zeros(len(grid), int), np.arange(len(grid)))  # Refuses unseen levels.

    def _design(self, rows: np.ndarray, points: np.ndarray) -> Design:
        """The design of some rows of the population, each moved to a grid point."""
        columns = {name: column[rows] for name, column in self._columns.items()}
        columns |= {name: column[points] for name, column in self._at.items()}
        return self._specification.design(columns, len(rows))

    def _design_at(self, point: int) -> Design:
        return self._design(self._rows, np.full(len(self._rows), point))


class Marginal(Standardised):
    """One population-averaged curve for each grid point; see `Fit.marginal`."""

    def __init__(
        self,
        specification: Specification,
        parameters: Parameters,
        population: Population,
        at: Mapping[str, Any],
        average: str,
        covariates: str,
        seed: int,
    ) -> None:
        super().__init__(specification, population, at, average, covariates)
        self._parameters = parameters
        self._averager = Averager(
            specification.kernel,
            parameters.draws,
            Grid(self._design_at, self._grouping()),
            self._weights,
            self._units,
            seed if parameters.is_posterior else None,
            self._individual,
        )
        self._extra_layers = 0 if self._units is None else len(self._units.size)

    def _grouping(self) -> tuple[np.ndarray, Design] | None:
        """Groups within which the grid moves all rows alike, and one row of each at every point.

        Rows of a group share whatever meets a grid column in an interaction, or enters an
        ancillary parameter. Only the main predictor then tells them apart, by a constant.
        """
        main, *others = self._specification.predictors.values()
        shared = [names for names in main.inputs if names & set(self._at)]
        shared += [names for other in others for names in other.inputs]
        names = sorted({name for each in shared for name in each} - set(self._at))
        found = patterns([self._columns[name][self._rows] for name in names], len(self._rows))
        if found is None:
            return None
        first, groups = found
        points = np.repeat(np.arange(len(self)), len(first))
        return groups, self._design(np.tile(self._rows[first], len(self)), points)

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        parameters, points = self._parameters, points.astype(self._specification.dtype)

        def tile(compute: Any, curves: np.ndarray, times: slice) -> np.ndarray:
            with precision(self._specification.dtype):
                return compute(verb, curves, padded(points[times]))[..., : len(points[times])]

        def changes(*arguments: Any) -> np.ndarray:
            return self._averager.changes(parameters.directions, *arguments)

        tiles = (functools.partial(tile, each) for each in (self._averager.values, changes))
        return Source.of(parameters, next(tiles), next(tiles), self._extra_layers)


def _grid(at: Mapping[str, Any], inputs: list[str]) -> pd.DataFrame:
    values = {}
    for name, given in at.items():
        if name not in inputs:
            raise ValueError(f"The model does not use `{name}`; it uses {listing(inputs)}.")
        values[name] = list(np.array(given, object, ndmin=1))
        if np.ndim(given) > 1 or not 0 < len({*map(label, values[name])}) == len(values[name]):
            raise ValueError(
                f"`at` needs one or more distinct values of `{name}`, got {given!r:.60}."
            )
    if (size := math.prod(map(len, values.values()))) > MAX_GRID_POINTS:
        raise ValueError(f"The grid has {size:,} points; the limit is {MAX_GRID_POINTS:,}.")
    return pd.DataFrame(list(itertools.product(*values.values())), columns=list(values))


def _checked_weights(population: Population) -> np.ndarray:
    if population.weights is None:
        return np.ones(len(population.labels))
    check_weights(population.weights)
    if not population.weights.any():
        raise ValueError("`weights` is 0 in every row, so there is nothing to average.")
    return population.weights


def _units(population: Population, weights: np.ndarray, rows: np.ndarray) -> Units:
    """What was sampled independently: clusters, rows, or the rows that whole weights count."""
    if population.cluster is not None:
        return Units(population.cluster[rows], np.ones(population.cluster.max() + 1, weights.dtype))
    counts = np.maximum(weights, 1) if are_counts(weights) else np.ones_like(weights)
    return Units(np.arange(len(weights)), counts)
