"""What a fit has learnt of its formulas, and the rows that it answers for."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.history import History
from jaxsurv.frame.predictor import CodedTerm, Predictor
from jaxsurv.frame.table import Column
from jaxsurv.models.bands import Bands
from jaxsurv.models.design import Design
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.models.partly_conditional import PartlyConditional


class Population(NamedTuple):
    """Rows to predict for or to average over."""

    columns: dict[str, Column]
    labels: pd.Index
    weights: np.ndarray | None = None
    cluster: np.ndarray | None = None
    #: What the labels are.
    key: str = "row"

    @property
    def keys(self) -> pd.DataFrame:
        """What tells the rows' curves apart."""
        return pd.DataFrame({self.key: self.labels.to_flat_index()}, copy=False)

    def take(self, rows: np.ndarray) -> "Population":
        """Some of the rows, to predict for."""
        return Population({name: c[rows] for name, c in self.columns.items()}, self.labels[rows])


class Parameter(NamedTuple):
    """One number among a model's parameters."""

    name: str
    key: str  #: Its array in `params`.
    position: tuple[int, ...]  #: Its place in that array.
    term: CodedTerm | None  #: None for an intercept.
    #: In MTLR, the name of the column that the weight is for.
    column: str = ""

    @property
    def prefix(self) -> str:
        """That of its predictor, such as `"shape:"`."""
        return "".join(self.key.rpartition(":")[:2])

    @property
    def is_weight(self) -> bool:
        return "simplex" in self.key


@dataclass(frozen=True, eq=False)
class Specification:
    """A model with its formulas: all that is needed to turn new rows into a design."""

    model: Any
    formulas: dict[str, str]
    predictors: dict[str, Predictor]  #: The main one under "", and the ancillary ones by name.
    dtype: np.dtype
    #: For a partly conditional model, whose inner one is `model`.
    history: History | None = None
    bands: Bands | None = None
    #: For Kaplan-Meier curves, how many of the stratifying variables are not in strata().
    groups: int = 0
    #: For MTLR, where its cuts were placed.
    cuts: tuple[float, ...] = ()

    @property
    def whole_model(self) -> Any:
        """The model as the user gave it."""
        history = self.history
        return (
            self.model
            if history is None
            else PartlyConditional(self.model, history.id, history.time)
        )

    @property
    def kernel(self) -> Any:
        """The model that gives each row's distribution."""
        return getattr(self.model, "kernel", self.model)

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
        if isinstance(self.model, MTLR):
            return self._parameters_by_cut()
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

    def _parameters_by_cut(self) -> list[Parameter]:
        predictor, cuts = self.predictors[""], [f"[{cut:.10g}]" for cut in self.cuts]
        columns = list(enumerate(zip(predictor.names, predictor.owners, strict=True)))
        return [Parameter(f"Intercept{cut}", "bias", (j,), None) for j, cut in enumerate(cuts)] + [
            Parameter(name + cut, "weights", (j, f), term, name)
            for j, cut in enumerate(cuts)
            for f, (name, term) in columns
        ]

    def flatten(self, params: Mapping[str, Any]) -> np.ndarray:
        """The parameters along one last axis."""
        return np.stack([params[p.key][(..., *p.position)] for p in self.parameters], axis=-1)
