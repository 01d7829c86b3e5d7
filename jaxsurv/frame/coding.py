"""How one variable of a formula becomes numbers, learnt once and repeated on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.splines import natural_spline, quantile_knots
from jaxsurv.frame.table import (
    Column,
    Labels,
    as_labels,
    as_numbers,
    is_missing,
    label,
    parse_numbers,
)
from jaxsurv.frame.text import check_levels, spells_numbers
from jaxsurv.messages import listing, refuse_rows

MAX_LEVELS = 1000

Columns = Mapping[str, Column]


def finite_numbers(source: Expression, columns: Columns, rows: np.ndarray | None) -> np.ndarray:
    """An expression's value, which must be finite in `rows`, or wherever its inputs are there."""
    values = as_numbers(source.evaluate(columns), source.label)
    bad = ~np.isfinite(values)
    if bad.any():
        if rows is None:
            rows = ~np.any([is_missing(columns[name]) for name in source.columns], axis=0)
        remedy = "Correct or drop those rows, or use a transformation that is defined there."
        refuse_rows(bad & rows, f"`{source.label}` is infinite or undefined", remedy, values)
    return values


@dataclass(frozen=True, eq=False)
class Coding:
    """A numeric variable, used as it is."""

    source: Expression

    def suffixes(self, full: bool) -> list[str]:
        """What follows the variable's label in each column's name."""
        return [""]

    def encode(self, columns: Columns, rows: np.ndarray | None, full: bool) -> list[np.ndarray]:
        """The variable's columns, with a column for the reference level too if `full`."""
        return [finite_numbers(self.source, columns, rows)]


@dataclass(frozen=True, eq=False)
class Spline(Coding):
    knots: np.ndarray
    boundary: np.ndarray

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{i + 1}]" for i in range(len(self.knots) + 1)]

    def encode(self, columns: Columns, rows: np.ndarray | None, full: bool) -> list[np.ndarray]:
        x = finite_numbers(self.source, columns, rows)
        return list(natural_spline(np.where(np.isinf(x), np.nan, x), self.knots, self.boundary).T)


@dataclass(frozen=True, eq=False)
class Levels(Coding):
    levels: tuple[str, ...]

    def positions(self, columns: Columns, rows: np.ndarray | None) -> np.ndarray:
        """Each row's level, counted from 0, or NaN."""
        labels = as_labels(self.source.evaluate(columns))
        if labels.levels == self.levels and labels.codes.min(initial=0) >= 0:
            return labels.codes.astype(float)
        known = {level: float(position) for position, level in enumerate(self.levels)}
        positions = labels.lookup(known.get(level, np.nan) for level in labels.levels)
        unseen = np.isnan(positions) & (labels.codes >= 0) & (True if rows is None else rows)
        if unseen.any():
            problem = f"`{self.source.label}` has a level that the model does not know"
            refuse_rows(
                unseen,
                problem,
                f"Its levels are {listing(self.levels)}; merge a rare one with another.",
                labels.text(),
            )
        return positions


class Factor(Levels):
    """An indicator for each level but the first."""

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{level}]" for level in self.levels[not full :]]

    def encode(self, columns: Columns, rows: np.ndarray | None, full: bool) -> list[np.ndarray]:
        positions = self.positions(columns, rows)
        indicators = [positions == level for level in range(not full, len(self.levels))]
        missing = np.isnan(positions)
        return [np.where(missing, np.nan, a) for a in indicators] if missing.any() else indicators


class Monotonic(Levels):
    """The position of the level."""

    def encode(self, columns: Columns, rows: np.ndarray | None, full: bool) -> list[np.ndarray]:
        return [self.positions(columns, rows)]


@dataclass(frozen=True, eq=False)
class TimeVarying(Coding):
    """A copy of another coding's columns for each function of a spline in time."""

    inner: Coding
    spline: Spline

    def suffixes(self, full: bool) -> list[str]:
        return [
            own + part for own in self.inner.suffixes(False) for part in self.spline.suffixes(full)
        ]

    def encode(self, columns: Columns, rows: np.ndarray | None, full: bool) -> list[np.ndarray]:
        copies = self.spline.suffixes(full)
        return [column for column in self.inner.encode(columns, rows, False) for _ in copies]

    def factors(self, times: np.ndarray) -> np.ndarray:
        """Times x columns: what each column is multiplied by."""
        basis = natural_spline(times, self.spline.knots, self.spline.boundary)
        return np.tile(basis, len(self.inner.suffixes(False)))


def time_varying(
    variable: Expression, columns: Columns, rows: np.ndarray, times: np.ndarray
) -> Coding:
    """The coding of tt(), with knots among the event `times`."""
    arguments = variable.arguments("x", "df", "knots")
    inner = learn(arguments.pop("x"), columns, rows)
    if isinstance(inner, Monotonic):
        raise ValueError(f"In {variable.label}: a monotonic effect cannot vary with time.")
    return TimeVarying(inner.source, inner, _spline(variable, inner.source, arguments, times, 3))


def learn(variable: Expression, columns: Columns, rows: np.ndarray) -> Coding:
    """The coding that a variable has in the chosen rows."""
    if variable.function == "ns":
        arguments = variable.arguments("x", "df", "knots", "Boundary.knots")
        source = arguments.pop("x")
        return _spline(variable, source, arguments, finite_numbers(source, columns, rows)[rows], 1)
    if variable.function not in ("C", "factor", "mo"):
        values = variable.evaluate(columns)
        if not isinstance(values, Labels) or spells_numbers(values, variable.label):
            return Coding(variable)
        return Factor(variable, _checked(values[rows].used(), variable, rows))

    monotonic = variable.function == "mo"
    arguments = variable.arguments("x", "levels", *([] if monotonic else ["reference"]))
    source = arguments["x"]
    values = source.evaluate(columns)
    levels = as_labels(values[rows]).used()
    if "levels" in arguments:
        order = dict.fromkeys(map(label, np.array(arguments["levels"].constant(), object, ndmin=1)))
        levels = tuple(level for level in order if level in levels)
        Levels(source, tuple(order)).positions(columns, rows)
    elif monotonic and not (isinstance(values, Labels) and values.ordered):
        levels = _integer_levels(levels, source.label)
    else:
        check_levels(values, source.label)
    if "reference" in arguments:
        reference = label(arguments["reference"].constant())
        if reference not in levels:
            raise ValueError(f"In {variable.label}: the levels are {listing(levels)}.")
        levels = (reference, *(level for level in levels if level != reference))
    return (Monotonic if monotonic else Factor)(source, _checked(levels, source, rows))


def _checked(levels: tuple[str, ...], source: Expression, rows: np.ndarray) -> tuple[str, ...]:
    if len(levels) < 2:
        raise ValueError(
            f"`{source.label}` is {listing(levels)} in every row that is used, so it has no "
            "effect to estimate. Take it out of the formula."
        )
    if len(levels) > min(MAX_LEVELS, max(50, rows.sum() // 2)):
        raise ValueError(
            f"`{source.label}` has {len(levels)} levels in {rows.sum()} rows, such as "
            f"{listing(levels[:3])}. A factor can have {MAX_LEVELS}, and one for every two rows. "
            "If it is an identifier, take it out of the formula or put it in cluster()."
        )
    return levels


def _integer_levels(levels: tuple[str, ...], name: str) -> tuple[str, ...]:
    numbers = parse_numbers(levels)
    if not (np.all(numbers == numbers.round()) and numbers.max() < numbers.min() + MAX_LEVELS):
        raise ValueError(
            f"mo() needs ordered categories or whole numbers within {MAX_LEVELS} of each other, "
            f"but `{name}` holds {listing(levels)}. Make it an ordered category, or give the "
            f'order: mo({name}, levels=["low", "high"]).'
        )
    return tuple(map(str, range(int(numbers.min()), int(numbers.max()) + 1)))


def _spline(
    variable: Expression,
    source: Expression,
    arguments: Mapping[str, Expression],
    x: np.ndarray,
    default_df: int,
) -> Spline:
    given = {name: np.array(value.constant(), float, ndmin=1) for name, value in arguments.items()}
    boundary = np.sort(given.get("Boundary.knots", np.array([x.min(), x.max()])))
    df = given.get("df", np.full(1, default_df))
    if boundary.shape != (2,) or df.shape != (1,) or df[0] not in range(1, MAX_LEVELS):
        raise ValueError(
            f"In {variable.label}: `df` is a whole number from 1, and `Boundary.knots` a pair."
        )
    knots = np.sort(
        given["knots"] if "knots" in given else quantile_knots(x, int(df[0]) - 1, boundary)
    )
    if not (boundary[0] < boundary[1] and np.all((boundary[0] < knots) & (knots < boundary[1]))):
        raise ValueError(
            f"In {variable.label}: the knots ({listing(knots)}) must lie strictly between "
            f"{boundary[0]:g} and {boundary[1]:g}. Lower `df`, or give `knots`."
        )
    return Spline(source, knots, boundary)
