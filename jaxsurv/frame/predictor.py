"""From the terms of a formula to the columns of a design."""

import ast
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import (
    Coding,
    Columns,
    Factor,
    Monotonic,
    TimeVarying,
    finite_numbers,
    learn,
    time_varying,
)
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.formula import Term, Terms
from jaxsurv.frame.strata import Strata
from jaxsurv.frame.table import Column, Labels
from jaxsurv.models.design import FEW_PATTERNS, Design

MAX_COLUMNS, MAX_CELLS = 5000, 2**31


class CodedTerm(NamedTuple):
    """A term, with each variable's coding and whether it keeps its reference level."""

    variables: Term
    codings: tuple[tuple[Coding, bool], ...]
    #: Whether the first column is left out because the constant is already in the model.
    drops_first: bool

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def inputs(self) -> set[str]:
        return {name for variable in self.variables for name in variable.columns}

    def is_just(self, tree: ast.expr) -> bool:
        """Whether the term is this one variable."""
        return [ast.dump(variable.tree) for variable in self.variables] == [ast.dump(tree)]

    @property
    def varying(self) -> TimeVarying | None:
        """The coding, if this is a tt() term."""
        coding = self.codings[0][0]
        return coding if isinstance(coding, TimeVarying) else None

    @property
    def width(self) -> int:
        return math.prod(len(c.suffixes(full)) for c, full in self.codings) - self.drops_first

    @property
    def names(self) -> list[str]:
        parts = [
            [variable.label + suffix for suffix in coding.suffixes(full)]
            for variable, (coding, full) in zip(self.variables, self.codings, strict=True)
        ]
        return [":".join(each) for each in _combinations(parts)][self.drops_first :]

    def encode(self, columns: Columns, rows: np.ndarray | None) -> Iterator[np.ndarray]:
        parts = [coding.encode(columns, rows, full) for coding, full in self.codings]
        for each in itertools.islice(_combinations(parts), self.drops_first, None):
            yield functools.reduce(np.multiply, each)


def _combinations(parts: list[list]) -> Iterator[tuple]:
    """Every choice of one from each part. The first part varies fastest, as in R."""
    return (each[::-1] for each in itertools.product(*parts[::-1]))


@dataclass(frozen=True, eq=False)
class Predictor:
    """One linear predictor's formula, with the levels and knots that it learnt from the data."""

    terms: tuple[CodedTerm, ...]
    offsets: tuple[Expression, ...]
    intercept: bool | tuple[int, ...]
    strata: Strata | None = None

    @classmethod
    def learn(
        cls, formula: Terms, columns: Columns, rows: np.ndarray, times: np.ndarray | None = None
    ) -> "Predictor":
        """`times` are those of the events, if any effect varies with time."""
        codings = {
            variable: (
                time_varying(variable, columns, rows, times)
                if variable.function == "tt" and times is not None
                else learn(variable, columns, rows)
            )
            for variable in formula.variables
        }
        factors = {variable for variable, coding in codings.items() if isinstance(coding, Factor)}
        earlier: list[set[Expression]] = [set()] if formula.intercept else []

        def spanned(margin: set[Expression]) -> bool:
            return any(margin <= term and term - margin <= factors for term in earlier)

        terms: list[CodedTerm] = []
        intercept: bool | tuple[int, ...] = formula.intercept
        width = 0
        for term in formula.terms:
            # A factor keeps its reference level unless the rest of its term is already there.
            full = [v in factors and not spanned(set(term) - {v}) for v in term]
            pairs = tuple((codings[v], keep) for v, keep in zip(term, full, strict=True))
            terms.append(CodedTerm(term, pairs, all(full) and spanned(set())))
            start, width = width, width + terms[-1].width
            if width > MAX_COLUMNS or width * len(rows) > MAX_CELLS:
                raise ValueError(
                    f"With {terms[-1].label}, the model has {width} columns for {len(rows)} rows. "
                    f"The limits are {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. "
                    "Use fewer interactions or levels."
                )
            if all(full) and not intercept:
                intercept = tuple(range(start, width))
            earlier.append(set(term))
        strata = Strata.learn(formula.strata, columns, rows) if formula.strata else None
        return cls(tuple(terms), formula.offsets, intercept, strata)

    @functools.cached_property
    def owners(self) -> list[CodedTerm]:
        """The term of each column."""
        return [term for term in self.terms for _ in range(term.width)]

    @functools.cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        return [name for term in self.terms for name in term.names]

    @property
    def linear_owners(self) -> list[CodedTerm]:
        """The term of each column, with a monotonic one repeated for each of its steps."""
        steps = {j: levels[1:] for j, levels in self.monotonic.items()}
        return [term for j, term in enumerate(self.owners) for _ in steps.get(j, "1")]

    @property
    def linear_names(self) -> list[str]:
        """The name of each column, and of each step in place of a monotonic one."""
        steps = {j: [f"[{level}]" for level in own[1:]] for j, own in self.monotonic.items()}
        return [name + step for j, name in enumerate(self.names) for step in steps.get(j, [""])]

    @property
    def inputs(self) -> list[set[str]]:
        """The table's columns that each term, offset and stratifying variable reads."""
        others = [*self.offsets, *(self.strata.variables if self.strata else ())]
        return [term.inputs for term in self.terms] + [set(other.columns) for other in others]

    def time_factors(self, times: np.ndarray) -> np.ndarray:
        """Times x columns: what each column is multiplied by."""
        parts = [
            term.varying.factors(times) if term.varying else np.ones((len(times), term.width))
            for term in self.terms
        ]
        return np.hstack(parts)

    @property
    def stand_ins(self) -> list[str]:
        """The names of the columns that take the place of an intercept."""
        return [] if isinstance(self.intercept, bool) else [self.names[j] for j in self.intercept]

    @property
    def monotonic(self) -> dict[int, tuple[str, ...]]:
        """The levels of each monotonic column."""
        codings = {j: term.codings[0][0] for j, term in enumerate(self.owners)}
        return {j: coding.levels for j, coding in codings.items() if isinstance(coding, Monotonic)}

    def design(
        self, columns: Columns, rows: int | np.ndarray, dtype: np.dtype, check: bool = True
    ) -> Design:
        """The design of the rows in a mask; or, given their number, of all, with NaN if missing."""
        mask = None if isinstance(rows, int) else rows
        count = rows if isinstance(rows, int) else int(rows.sum())
        kept = slice(None) if mask is None or mask.all() else mask
        mask = mask if check else np.zeros(count, bool)
        x = np.empty((count, len(self.owners)), dtype, order="F")
        with np.errstate(invalid="ignore"):
            for j, values in enumerate(
                c for term in self.terms for c in term.encode(columns, mask)
            ):
                x[:, j] = values[kept]
        offsets = [finite_numbers(offset, columns, mask)[kept] for offset in self.offsets]
        return self.design_of(x).replace(
            offset=np.sum(offsets, axis=0).astype(dtype) if offsets else None,
            strata=None if self.strata is None else self.strata.numbers(columns, mask)[kept],
        )

    def design_of(self, x: np.ndarray) -> Design:
        """The design of columns that have been coded."""
        steps = tuple((j, len(levels) - 1) for j, levels in self.monotonic.items())
        return Design(x).replace(monotonic=steps, intercept=self.intercept)


def patterns(columns: Sequence[Column], rows: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The first row of each distinct pattern of values, and each row's pattern, if they are few."""
    codes = np.zeros(rows, np.int64)
    for column in columns:
        own, found = pd.factorize(column.codes if isinstance(column, Labels) else column, sort=True)
        codes, found = pd.factorize(codes * len(found) + own, sort=True)
        if len(found) > FEW_PATTERNS:
            return None
    first = np.array([np.argmax(codes == code) for code in range(codes.max() + 1)])
    return first, codes.astype(np.int32)
